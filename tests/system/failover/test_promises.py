import re

from tests.support.paths import REPOSITORY


def test_each_promise_names_a_test_that_exists():
    named = set(re.findall(r"`(test_\w+)`", (REPOSITORY / "docs/promises.md").read_text()))
    sources = "".join(path.read_text() for path in (REPOSITORY / "tests").rglob("test_*.py"))
    assert named
    assert not named - set(re.findall(r"def (test_\w+)", sources))

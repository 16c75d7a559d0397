"""The reference says what the code does, and the manual's links lead somewhere."""

import re

from tests.system.docs.manual import DOCS, PAGES, REPOSITORY
from tests.system.docs.reference import pages


def links(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())
    return {(page.parent / target).resolve() for target in targets}


def test_the_generated_pages_are_current(request):
    for name, text in pages().items():
        path = DOCS / "reference" / name
        if request.config.getoption("--regenerate"):
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        assert path.read_text() == text, f"{name} is stale: run this test with --regenerate"


def test_every_link_leads_to_a_file():
    assert [(page, link) for page in PAGES for link in links(page) if not link.exists()] == []


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in DOCS.rglob("*.md")} <= links(REPOSITORY / "README.md")

"""Jobs start on any build of Python, and no failure to start one ends the supervisor."""

import sys

from tests.support.node import driving, supervisors

LIKE_CONDA = """
import os
def posix_spawn(*args, real=os.posix_spawn, **options):
    if options.get("setsid"):
        raise NotImplementedError("posix_spawn: setsid unavailable on this platform")
    return real(*args, **options)
os.posix_spawn = posix_spawn
"""
BROKEN = """
import os
def fail(path, real=os.chdir):
    if path == "/usr":
        raise RuntimeError("unforeseen")
    real(path)
os.chdir = fail
"""


def customize_python(folder, monkeypatch, code):
    (folder / "sitecustomize.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(folder))


async def test_a_python_whose_posix_spawn_lacks_setsid_starts_jobs(tmp_path, monkeypatch):
    customize_python(tmp_path, monkeypatch, LIKE_CONDA)
    leads = [sys.executable, "-c", "import os; print(os.getsid(0) == os.getpid())"]
    async with driving(tmp_path) as node:
        end, output = await node.run(leads)
    assert (end.how, end.exit_code, output) == ("exited", 0, "True\n")


async def test_an_unforeseen_error_fails_only_that_start(tmp_path, monkeypatch):
    customize_python(tmp_path, monkeypatch, BROKEN)
    async with driving(tmp_path) as node:
        before = supervisors(tmp_path)
        end, _ = await node.run("true", cwd="/usr")
        assert (end.how, end.blame) == ("start-failed", "node") and "unforeseen" in end.detail
        assert (await node.run("exit 3"))[0].exit_code == 3
        assert supervisors(tmp_path) == before

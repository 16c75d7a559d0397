"""`--fast` stops every test that is not pure, and hides no failure of a pure one."""

import re
import subprocess
import sys

from tests.support.paths import REPOSITORY

SAMPLE = """
import asyncio, contextlib, socket, subprocess
import pytest

def touch():
    subprocess.run(["touch", "touched"])

@pytest.fixture(scope="module")
def server():
    touch()

@pytest.fixture
def checked_afterwards():
    yield
    assert False

def test_pure(): asyncio.run(asyncio.sleep(0))
def test_process(): touch()
def test_wrong(): assert False
def test_socket():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
def test_fixture(server): pass
def test_fixture_again(server): pass
def test_caught():
    with contextlib.suppress(BaseException):
        touch()
async def start_in_background():
    task = asyncio.create_task(asyncio.create_subprocess_exec("touch", "touched"))
    await asyncio.Event().wait()
def test_background(): asyncio.run(start_in_background())
@pytest.mark.asyncio
async def test_asynchronous(): touch()
def test_stopped_half_way(checked_afterwards): touch()
def test_wrong_afterwards(checked_afterwards): pass
@pytest.mark.slow
def test_slow(): pass
"""


def test_only_quick_pure_tests_run(tmp_path):
    (tmp_path / "test_sample.py").write_text(SAMPLE)
    options = ["-o", f"pythonpath={REPOSITORY}", "-p", "tests.support.fast", "--fast", "-v"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *options], cwd=tmp_path, capture_output=True, text=True
    )
    assert dict(re.findall(r"^test_sample.py::test_(\w+) ([A-Z]+)", result.stdout, re.M)) == {
        "pure": "PASSED",
        "process": "SKIPPED",
        "wrong": "FAILED",
        "socket": "SKIPPED",
        "fixture": "SKIPPED",
        "fixture_again": "SKIPPED",
        "caught": "SKIPPED",
        "background": "SKIPPED",
        "asynchronous": "SKIPPED",
        "stopped_half_way": "SKIPPED",
        "wrong_afterwards": "ERROR",
    }, result.stdout + result.stderr
    assert not (tmp_path / "touched").exists()

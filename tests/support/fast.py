"""The pytest plugin behind `--fast`, which runs only the pure tests.

A test is pure if it starts no process and binds or connects no socket. Nobody has to declare that:
an audit hook stops any other test just before its first such act, and it is reported as skipped.
A pure test that takes several seconds is left out by marking it `slow`.
"""

import asyncio
import sys
from contextlib import suppress

import pytest

IMPURE_EVENTS = {
    "os.exec",
    "os.fork",
    "os.forkpty",
    "os.posix_spawn",
    "os.system",
    "socket.bind",
    "socket.connect",
    "socket.sendto",
    "subprocess.Popen",
}
REASON = "--fast leaves out a test that starts a process or opens a socket"


class Impure(pytest.skip.Exception, KeyboardInterrupt):
    """Stops a test that is not pure.

    As an interrupt, it ends an event loop even from a task that nobody awaits. As a skip, it is
    remembered by a shared fixture, which raises it again for each later test.
    """


class PurityGuard:
    def __init__(self):
        self._watching = False
        self._stopped = False
        sys.addaudithook(self._audit)

    def _audit(self, event, _arguments):
        if event in IMPURE_EVENTS and self._watching:
            self._stopped = True
            with suppress(RuntimeError):  # There may be no event loop.
                # Otherwise asyncio logs the exception during some later test.
                if task := asyncio.current_task():
                    task.add_done_callback(lambda done: done.cancelled() or done.exception())
            raise Impure(event)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self):
        self._stopped = False
        return (yield from self._watch())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        return (yield from self._watch())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self):
        """Ignore what fixtures find wrong after a test that was stopped half-way."""
        try:
            return (yield)
        except Exception:
            if not self._stopped:
                raise

    def _watch(self):
        """Run one phase of a test, and skip the test if it was stopped, even if it caught that."""
        self._watching = True
        try:
            result = yield
        except BaseException as error:
            if self._stopped or isinstance(error, Impure):
                pytest.skip(REASON)
            raise
        finally:
            self._watching = False
        if self._stopped:
            pytest.skip(REASON)
        return result


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="run only the quick, pure tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: a pure test that takes too long for --fast")
    if config.getoption("--fast"):
        config.pluginmanager.register(PurityGuard())


def pytest_collection_modifyitems(config, items):
    if config.getoption("--fast"):
        config.hook.pytest_deselected(items=[each for each in items if _is_slow(each)])
        items[:] = [each for each in items if not _is_slow(each)]


def _is_slow(item):
    return item.get_closest_marker("slow") is not None

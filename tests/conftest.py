import gc
import os
import signal
import time

import pytest

pytest_plugins = ["tests.support.fast"]

os.environ["TZ"] = "UTC"  # Tables are in local time.
time.tzset()
# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption(
        "--regenerate",
        action="store_true",
        help="write expected facts and docs' transcripts afresh",
    )


def pytest_make_parametrize_id(val, argname):
    """Parallel workers must collect the same ids, and gzip's bytes hold the time."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def collector_back_on():
    """Some commands switch the garbage collector off for good, and tests call them in process."""
    yield
    gc.enable()

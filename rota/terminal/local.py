"""Reads and writes this process's standard input and output, which may or may not be a terminal."""

import asyncio
import os
import select
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import TypeVar

from rota_events.model.spec import DEFAULT_WINDOW, WindowSize
from rota_events.protocol.terminals import MAX_CHUNK_BYTES

T = TypeVar("T")

STDIN, STDOUT, STDERR = 0, 1, 2


def window_size() -> WindowSize:
    for file in (STDOUT, STDIN):
        with suppress(termios.error):
            if all(size := termios.tcgetwinsize(file)):
                return size
    return DEFAULT_WINDOW


@contextmanager
def raw_mode() -> Iterator[None]:
    """Pass every key on as it is, Ctrl-C included, for the length of the block."""
    if not os.isatty(STDIN):
        yield
        return
    before = termios.tcgetattr(STDIN)
    try:
        tty.setraw(STDIN, termios.TCSANOW)  # The default would drop what was typed ahead.
        if not os.isatty(STDOUT):  # A program such as `tee` is writing plain lines to the screen.
            modes = termios.tcgetattr(STDIN)
            modes[tty.OFLAG] = before[tty.OFLAG]
            termios.tcsetattr(STDIN, termios.TCSANOW, modes)
        yield
    finally:
        with suppress(termios.error):  # The terminal may have gone.
            termios.tcsetattr(STDIN, termios.TCSANOW, before)


def print_on_stderr(text: str) -> None:
    """Print the text so that its lines are whole in raw mode too."""
    with suppress(OSError):
        os.write(STDERR, (text.replace("\n", "\r\n") if os.isatty(STDERR) else text).encode())


async def read_input() -> bytes:
    """Return the next input, which is empty at its end."""

    def read() -> bytes:
        try:
            select.select([STDIN], [], [])  # Another program may have left it non-blocking.
            return os.read(STDIN, MAX_CHUNK_BYTES)
        except OSError:
            return b""

    return await _in_a_daemon_thread(read)


async def write_output(data: bytes) -> None:
    def write() -> None:
        left = data
        while left:
            select.select([], [STDOUT], [])
            left = left[os.write(STDOUT, left) :]

    await _in_a_daemon_thread(write)


async def _in_a_daemon_thread(call: Callable[[], T]) -> T:
    """Return the result of a call that may block for ever. `to_thread` would delay the exit."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(call())
        except OSError as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)

"""File locks between processes, which the kernel frees however their holder dies.

A lock belongs to the open file, and is never released by a call. So a child that inherits the
descriptor goes on holding it after the parent has closed its own, as a node's supervisor does.
"""

import fcntl
import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TextIO


def lock_file(path: Path, *, wait: bool = False, mode: int = 0o600) -> TextIO:
    """Open the file for appending, creating it if need be, and lock it until it is closed.

    Raises BlockingIOError if another holds the lock, unless told to `wait`. The holder may remove
    the file before closing it.
    """
    while True:
        with ExitStack() as stack:
            file = stack.enter_context(
                open(path, "a", opener=lambda name, flags: os.open(name, flags, mode))
            )
            fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have removed the file between our open and our lock.
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    stack.pop_all()
                    return file


def is_locked(path: Path) -> bool:
    """Return whether a process holds this file's lock. A missing file is not locked."""
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False

"""Carries jobs' output from their pipes to their files.

A job writes to a pipe, because `> /dev/stderr` opens its output anew, which would empty a file. If
the supervisor read that pipe, the job could not outlive it. So each job gets a `cat` of its own as
its copier. A job that ends within `UNREAD_US` is spared that cost: what it wrote waits in the pipe,
and is copied as it ends.
"""

import os
import shutil
from contextlib import suppress
from typing import NamedTuple

from rota_events.times import SECOND

UNREAD_US = SECOND // 50
PIPE_BYTES = 1 << 16
MOST_READS = 16  # A job may enlarge its pipe to 1 MiB.
CAT = shutil.which("cat", path=os.defpath) or shutil.which("cat") or "/bin/cat"
COPY = """
exec 2> /dev/null
until "$0"; do
  case $? in 126 | 127) exit 1 ;; esac
  lost=1
done
exit ${lost:-0}
"""
"""Runs `cat` again after a failed write, since a pipe with no reader would kill the job."""


class OutputPipe(NamedTuple):
    """The reading end of a job's pipe, and its output file."""

    reader: int
    file: int

    def start_copier(self) -> int:
        actions = [(os.POSIX_SPAWN_DUP2, self.reader, 0), (os.POSIX_SPAWN_DUP2, self.file, 1)]
        pid = os.posix_spawn(
            "/bin/sh", ["sh", "-c", COPY, CAT], {}, file_actions=actions, setpgroup=0
        )
        self._close()
        return pid

    def drain(self) -> None:
        """Copy what the pipe holds, and close it."""
        try:
            os.set_blocking(self.reader, False)
            with suppress(BlockingIOError):
                for _ in range(MOST_READS):
                    if not (data := os.read(self.reader, PIPE_BYTES)):
                        return
                    while data:
                        data = data[os.write(self.file, data) :]
        finally:
            self._close()

    def _close(self) -> None:
        os.close(self.reader)
        os.close(self.file)


class OutputRelay:
    """Keeps the pipes and copiers of the supervisor's jobs, by allocation.

    `copiers` maps each copier's pid to its allocation.
    """

    def __init__(self) -> None:
        self.copiers: dict[int, str] = {}
        self._unread: dict[str, tuple[int, OutputPipe]] = {}
        self._copying: set[str] = set()
        self._failed: set[str] = set()

    @property
    def unread(self) -> int:
        return len(self._unread)

    def add(self, allocation: str, pipe: OutputPipe, now_us: int) -> None:
        self._unread[allocation] = (now_us + UNREAD_US, pipe)

    def start_copiers(self, now_us: int) -> int | None:
        """Start the copiers that are due, and return when the next one is."""
        for allocation, (due_us, pipe) in list(self._unread.items()):
            if due_us > now_us:
                return due_us
            try:
                self.copiers[pipe.start_copier()] = allocation
            except OSError:  # No process can be had just now. At worst the job waits to write.
                return now_us + UNREAD_US
            self._copying.add(allocation)
            del self._unread[allocation]
        return None

    def copier_exited(self, pid: int, status: int) -> str:
        """Note the exit, and return the copier's allocation."""
        allocation = self.copiers.pop(pid)
        if status and allocation in self._copying:
            self._failed.add(allocation)
        self._copying.discard(allocation)
        return allocation

    def is_copying(self, allocation: str) -> bool:
        return allocation in self._copying

    def finish(self, allocation: str) -> bool:
        """Forget a job whose processes are gone, and return whether all its output was written."""
        self._copying.discard(allocation)
        if allocation in self._failed:
            self._failed.remove(allocation)
            return False
        try:
            if unread := self._unread.pop(allocation, None):
                unread[1].drain()
        except OSError:
            return False
        return True

"""Runs child processes that are restarted when they die, and do not outlive their parent.

On Linux the kernel stops them when the parent is killed. They are also listed in a file, so that
the next parent can end any that remain, without being fooled by a reused process id. A copy of that
file in another folder is ignored, since it lists the children of a parent that may be alive.
"""

import asyncio
import ctypes
import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import IO

import msgspec
import psutil
import structlog

from rota_events.folder import write_private

log = structlog.get_logger()

FIRST_BACKOFF_S = 0.1
LAST_BACKOFF_S = 10.0
HEALTHY_AFTER_S = 5.0
STOP_GRACE_S = 10.0
PR_SET_PDEATHSIG = 1

_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


def _stop_with_parent() -> None:
    if _LIBC:
        _LIBC.prctl(PR_SET_PDEATHSIG, int(signal.SIGTERM))


class _PidFileContents(msgspec.Struct):
    folder_inode: int
    children: dict[str, tuple[int, float]]


class PidFile:
    """Keeps each child's process id and start time in a file, by the child's name."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries: dict[str, tuple[int, float]] = {}

    def read(self) -> dict[str, psutil.Process]:
        """Return the processes in the file that still run."""
        found = {}
        with suppress(OSError, msgspec.DecodeError):
            listing = msgspec.json.decode(self._path.read_bytes(), type=_PidFileContents)
            if listing.folder_inode != self._path.parent.stat().st_ino:
                return {}
            for name, (pid, started) in listing.children.items():
                with suppress(psutil.Error, ValueError):
                    process = psutil.Process(pid)
                    if process.create_time() == started and _alive(process):
                        found[name] = process
        return found

    async def end_leftovers(self) -> None:
        """End the processes that an earlier parent left running."""
        for how in (signal.SIGTERM, signal.SIGKILL):
            for process in self.read().values():
                with suppress(psutil.Error):
                    process.send_signal(how)
            give_up = monotonic() + STOP_GRACE_S
            while self.read() and monotonic() < give_up:
                await asyncio.sleep(FIRST_BACKOFF_S)

    def add(self, name: str, pid: int) -> None:
        with suppress(psutil.Error, OSError):  # a full disk must not keep a worker down
            self._entries[name] = (pid, psutil.Process(pid).create_time())
            listing = _PidFileContents(self._path.parent.stat().st_ino, self._entries)
            write_private(self._path, msgspec.json.encode(listing).decode())


def _alive(process: psutil.Process) -> bool:
    return process.status() != psutil.STATUS_ZOMBIE


class Child:
    def __init__(
        self,
        name: str,
        command: list[str],
        env: dict[str, str],
        pid_file: PidFile,
        output: IO[bytes] | None = None,
    ) -> None:
        self.name = name
        self._command = command
        self._env = env
        self._pid_file = pid_file
        self._output = output or sys.stderr
        self._process: asyncio.subprocess.Process | None = None
        self._started = 0.0

    async def start(self, *once: str) -> None:
        """Start the process. `once` are extra arguments that a restart leaves out."""
        # A session of its own keeps Ctrl-C from it, so that the parent stops things in order.
        self._process = await asyncio.create_subprocess_exec(
            *self._command,
            *once,
            env=self._env,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,
            preexec_fn=_stop_with_parent,
        )
        self._started = monotonic()
        self._pid_file.add(self.name, self._process.pid)

    async def exited(self) -> int:
        return await self._process.wait() if self._process else 0

    async def keep_running(self, wanted: Callable[[str], Awaitable[bool]]) -> None:
        """Restart the process whenever it exits, until it is not `wanted` or this is cancelled."""
        backoff = FIRST_BACKOFF_S
        while True:
            status = await self.exited()
            if not await wanted(self.name):
                log.info("not restarting", child=self.name)
                return
            if monotonic() - self._started >= HEALTHY_AFTER_S:
                backoff = FIRST_BACKOFF_S
            log.warning("restarting", child=self.name, status=status, delay=backoff)
            await asyncio.sleep(backoff)
            backoff = min(2 * backoff, LAST_BACKOFF_S)
            try:
                await self.start()
            except OSError as error:
                self._started = monotonic()
                log.error("cannot start a child process", child=self.name, reason=str(error))

    async def stop(self) -> None:
        for how in (signal.SIGTERM, signal.SIGKILL):
            if self._process is None or self._process.returncode is not None:
                return
            with suppress(ProcessLookupError, TimeoutError):
                self._process.send_signal(how)
                await asyncio.wait_for(self._process.wait(), STOP_GRACE_S)

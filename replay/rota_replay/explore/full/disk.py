"""Stands in for the disk under a scheduler's log, and for the thread that writes to it.

The log is a real SQLite file, written by the real `LogWriter`. Each transaction takes virtual time,
so a scheduler can die before it, or after it and before it learns the outcome.
"""

import asyncio
import sqlite3
from collections.abc import Callable
from typing import Any, Literal, Self, TypeVar, cast

from rota_events.log.sqlite import async_writer, writer
from rota_events.log.sqlite.async_writer import AsyncLogWriter
from rota_events.log.sqlite.writer import LogWriter
from rota_events.times import SECOND
from rota_replay.explore.full.kernel import EventLoop, Host, settle
from rota_replay.explore.full.system import StandIns

T = TypeVar("T")

DiskTrouble = Literal["full", "in doubt", "hung"]
"""A commit fails and is undone, or fails although it is stored, or waits."""


class Disk:
    """One host's disk. A write takes about `write_us`, and meets `trouble` until `until_us`."""

    def __init__(self, host: Host, write_us: int) -> None:
        self.write_us = write_us
        self.trouble: DiskTrouble = "full"
        self.until_us = 0
        self._kernel = host.kernel

    @property
    def present_trouble(self) -> DiskTrouble | None:
        return self.trouble if self._kernel.now_us < self.until_us else None


class Disks(dict[Host, Disk]):
    """The schedulers' disks. `on_written` is given each log when its writer has done something."""

    def __init__(self, snapshot_every_bytes: int, on_written: Callable[[LogWriter], None]) -> None:
        self._snapshot_every_bytes = snapshot_every_bytes
        self._on_written = on_written

    def stand_ins(self) -> StandIns:
        return {
            (sqlite3, "connect"): self._connect,
            (writer, "LogWriter"): lambda loop, path: LogWriter(path, self._snapshot_every_bytes),
            (async_writer, "AsyncLogWriter"): self._open_writer,
        }

    def _connect(self, loop: EventLoop, *args: Any, **named: Any) -> sqlite3.Connection:
        connection = sqlite3.connect(*args, factory=_Connection, **named)
        connection.disk = self[loop.host]
        return connection

    def _open_writer(self, loop: EventLoop, log: LogWriter) -> AsyncLogWriter:
        return _Writer(log, loop, self[loop.host], self._on_written)


class _Connection(sqlite3.Connection):
    disk: Disk

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        if sql != "COMMIT" or (trouble := self.disk.present_trouble) in (None, "hung"):
            return super().execute(sql, parameters)
        if trouble == "in doubt":
            super().execute(sql)
        error = sqlite3.OperationalError(f"the simulated disk is {trouble}")
        error.sqlite_errorcode = sqlite3.SQLITE_FULL if trouble == "full" else sqlite3.SQLITE_IOERR
        raise error


class _Writer(AsyncLogWriter):
    """Does on the virtual clock what aiosqlite does on its thread: each piece of work, in order."""

    def __init__(
        self, log: LogWriter, loop: EventLoop, disk: Disk, on_written: Callable[[LogWriter], None]
    ) -> None:
        super().__init__(log)
        self._loop, self._disk, self._on_written = loop, disk, on_written
        self._free_at_us = 0

    async def __aenter__(self) -> Self:
        return self

    async def close(self) -> None:
        await self._run(self.log.close, closes=True)

    async def _run(self, work: Callable[[], T], closes: bool = False) -> T:
        loop, kernel, disk = self._loop, self._loop.kernel, self._disk
        hung_until_us = disk.until_us if disk.present_trouble == "hung" else 0
        done_at_us = max(self._free_at_us, hung_until_us, kernel.now_us)
        done_at_us += kernel.between(1, disk.write_us)
        self._free_at_us = done_at_us + 1
        outcome = loop.create_future()

        def write() -> None:
            settle(outcome, work)
            if not closes:
                self._on_written(self.log)

        loop.call_later((done_at_us - kernel.now_us) / SECOND, write)
        try:
            return cast(T, await outcome)
        finally:
            if outcome.done() and not outcome.cancelled():
                await asyncio.sleep(kernel.between(1, disk.write_us) / SECOND)

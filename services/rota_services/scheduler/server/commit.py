"""Where a record becomes final. Until `commit` returns, nothing of its decision may leave."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from math import inf
from pathlib import Path
from time import monotonic
from typing import Protocol

import structlog

from rota_events.log.chain import Head, Link
from rota_events.log.record import Record, hash_of
from rota_events.log.sqlite.database import WriteFailed
from rota_events.log.sqlite.writer import LogWriter
from rota_events.state import State
from rota_events.state.entities import Job
from rota_services.monitoring.monitor import MONITOR

log = structlog.get_logger()

FIRST_RETRY_S = 0.05
LAST_RETRY_S = 1.0
HUNG_DISK_S = 15


class CommitPoint(Protocol):
    """One that is shared ends the lead by raising from any method: nothing more is then sent."""

    @property
    def log(self) -> LogWriter:
        """Holds every record committed so far, and no other."""

    @property
    def head(self) -> Head: ...

    async def restore(self) -> State:
        """The state as of `head`."""

    async def confirm(self) -> None:
        """Returns when no other scheduler can be leading. Call it just before speaking."""

    async def commit(self, stored: bytes, record: Record, finished: list[Job]) -> None: ...

    @property
    def chores_due(self) -> bool: ...

    async def keep_up(self, state: State) -> None:
        """Chores between commits. `state` is as of `head`, and stays so during the call."""


class FileCommit:
    """The scheduler's own file is the commit point. A thread writes it, while the loop listens."""

    def __init__(self, path: Path | str) -> None:
        self.log = LogWriter(path)
        self._failing_from = inf
        self._writer = ThreadPoolExecutor(1, "log")

    def close(self) -> None:
        self._writer.shutdown()
        self.log.close()

    @property
    def head(self) -> Head:
        return self.log.head

    async def restore(self) -> State:
        return await asyncio.wrap_future(self._writer.submit(self.log.restore))

    @property
    def failing(self) -> bool:
        """Whether the disk refuses an append, or has sat on one for long. For any thread."""
        return monotonic() >= self._failing_from

    async def confirm(self) -> None:
        """The file's lock keeps a second writer out."""

    async def commit(self, stored: bytes, record: Record, finished: list[Job]) -> None:
        await self.append([(Link(record, stored, hash_of(stored)), finished)])

    async def append(self, batch: list[tuple[Link, list[Job]]]) -> None:
        """Tries until the disk takes it."""
        delay, record = 0.0, batch[0][0].record
        self._failing_from = monotonic() + HUNG_DISK_S
        while True:
            try:
                await asyncio.wrap_future(self._writer.submit(self.log.append_all, batch))
            except WriteFailed as error:
                self._failing_from = 0
                MONITOR.problems["log"] = f"the log cannot be written: {error}"
                if not delay:
                    log.error("append failed, retrying", record=record.number, reason=str(error))
                delay = min(2 * delay or FIRST_RETRY_S, LAST_RETRY_S)
                await asyncio.sleep(delay)
            else:
                self._failing_from = inf
                if delay:
                    MONITOR.problems["log"] = ""
                    log.info("append recovered", record=record.number)
                return

    @property
    def chores_due(self) -> bool:
        return self.log.snapshot_due

    async def keep_up(self, state: State) -> None:
        if self.log.snapshot_due:
            try:
                await asyncio.wrap_future(self._writer.submit(self.log.save_snapshot, state))
            except WriteFailed as error:
                log.warning("snapshot failed", reason=str(error))

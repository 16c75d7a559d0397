"""The commit point, where a record becomes final.

Nothing of a decision may leave the scheduler until `commit` has returned for its record.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from math import inf
from pathlib import Path
from time import monotonic
from typing import Protocol, Self

import structlog
from tenacity import AsyncRetrying, retry_if_exception_type, wait_exponential

from rota_events.log.chain import Head, Link
from rota_events.log.record import Record, hash_of
from rota_events.log.sqlite.async_writer import AsyncLogWriter, open_async_writer
from rota_events.log.sqlite.database import WriteFailed
from rota_events.log.sqlite.file_system import network_warning
from rota_events.log.sqlite.writer import LogWriter
from rota_events.state import State
from rota_events.state.entities import Job
from rota_services.monitoring.monitor import MONITOR

log = structlog.get_logger()

FIRST_RETRY_S = 0.05
LAST_RETRY_S = 1.0
HUNG_DISK_S = 15


class CommitPoint(Protocol):
    """Stores a leader's records, in its own file or in a stream that standbys share.

    A shared one ends the lead by raising from any method. Nothing more is then sent.
    """

    @property
    def log(self) -> LogWriter:
        """The log, which holds every record committed so far and no other."""

    @property
    def head(self) -> Head:
        """The end of the committed records."""

    async def restore(self) -> State:
        """Return the state as of `head`."""

    async def confirm(self) -> None:
        """Return once no other scheduler can be leading. Call it just before sending anything."""

    async def commit(self, stored: bytes, record: Record, finished: list[Job]) -> None:
        """Store the record, whose bytes are `stored`, and index the jobs that it finished."""

    @property
    def chores_due(self) -> bool:
        """Whether `keep_up` has anything to do."""

    async def keep_up(self, state: State) -> None:
        """Do the upkeep that is due between commits, such as a snapshot.

        `state` is as of `head`, and must not change during the call.
        """


class FileCommit:
    """The commit point of a scheduler that has only its own file."""

    def __init__(self, writer: AsyncLogWriter) -> None:
        self.log = writer.log
        self._writer = writer
        self._failing_from = inf

    @classmethod
    @asynccontextmanager
    async def open(cls, path: Path | str) -> AsyncIterator[Self]:
        """Open the log at `path` as its one writer, creating it if need be."""
        if warning := network_warning(Path(path)):
            log.warning(warning)
        async with open_async_writer(path) as writer:
            yield cls(writer)

    @property
    def head(self) -> Head:
        return self.log.head

    async def restore(self) -> State:
        return await self._writer.restore()

    @property
    def failing(self) -> bool:
        """Whether the disk refuses an append or is taking too long over one. Any thread may ask."""
        return monotonic() >= self._failing_from

    async def confirm(self) -> None:
        """Return at once, since the file's lock keeps a second writer out."""

    async def commit(self, stored: bytes, record: Record, finished: list[Job]) -> None:
        await self.append([(Link(record, stored, hash_of(stored)), finished)])

    async def append(self, batch: list[tuple[Link, list[Job]]]) -> None:
        """Commit the records in one transaction, trying again until the disk takes them."""
        self._failing_from = monotonic() + HUNG_DISK_S
        try:
            await self._append_once(batch)
        except WriteFailed as error:
            number = batch[0][0].record.number
            log.error("append failed, retrying", record=number, reason=str(error))
            await AsyncRetrying(
                retry=retry_if_exception_type(WriteFailed),
                wait=wait_exponential(FIRST_RETRY_S, max=LAST_RETRY_S),
            )(self._append_once, batch)
            MONITOR.problems["log"] = ""
            log.info("append recovered", record=number)
        self._failing_from = inf

    async def _append_once(self, batch: list[tuple[Link, list[Job]]]) -> None:
        try:
            await self._writer.append_all(batch)
        except WriteFailed as error:
            self._failing_from = 0
            MONITOR.problems["log"] = f"the log cannot be written: {error}"
            raise

    @property
    def chores_due(self) -> bool:
        return self.log.snapshot_due

    async def keep_up(self, state: State) -> None:
        if self.log.snapshot_due:
            try:
                await self._writer.save_snapshot(state)
            except WriteFailed as error:
                log.warning("snapshot failed", reason=str(error))

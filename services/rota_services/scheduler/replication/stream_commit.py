"""Commits records under `--replicas`: to the log stream first, then to the scheduler's file.

JetStream acknowledges before it syncs, so nothing is acted on until the file has the record too.
"""

import asyncio
import os
from contextlib import suppress

from rota_events.log.chain import Head
from rota_events.log.record import Record
from rota_events.log.sqlite.writer import LogWriter
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.times import SECOND
from rota_services.scheduler.replication.frames import AppendOutcome, blocks, frame, read_back
from rota_services.scheduler.replication.renewer import (
    LeadershipLost,
    LeaseRenewer,
    WaitLogger,
    now_us,
)
from rota_services.scheduler.replication.streams import Stream, StreamMissing, StreamUnavailable
from rota_services.scheduler.server.commit import FileCommit

RETRY_S = 0.1
IDLE_CHECK_US = 2 * SECOND
# The oldest record of the newest that together fit in so many bytes.
_OLDEST_THAT_FITS = """
SELECT min(number) FROM (
    SELECT number, sum(length(body)) OVER (ORDER BY number DESC) AS size FROM records
) WHERE size <= ?
"""


class StreamCommit:
    """Appends after `sequence`, to a stream that can keep at least `max_bytes`."""

    def __init__(
        self, file: FileCommit, stream: Stream, sequence: int, renewer: LeaseRenewer, max_bytes: int
    ) -> None:
        self._file = file
        self._stream = stream
        self._sequence = sequence
        self._renewer = renewer
        self._max_bytes = max_bytes
        self._writer = os.urandom(8).hex().encode()
        self._check_at_us = now_us() + IDLE_CHECK_US

    @property
    def log(self) -> LogWriter:
        return self._file.log

    @property
    def head(self) -> Head:
        return self._file.head

    async def restore(self) -> State:
        return await self._file.restore()

    async def confirm(self) -> None:
        await self._renewer.confirm()

    async def commit(self, stored: bytes, record: Record, finished: list[Job]) -> None:
        await self._append_block(record.number, [stored])
        await self._file.commit(stored, record, finished)

    async def fill(self, after: int) -> None:
        """Append the file's records after number `after` to the stream, or the newest that fit."""
        fits = self.log.query(_OLDEST_THAT_FITS, self._max_bytes)[0][0] or self.head.number
        number = max(after + 1, fits)
        records = (link.stored for link in self.log.links(number))
        for block in blocks(records, self._stream.part_bytes):
            await self._append_block(number, block)
            number += len(block)

    @property
    def chores_due(self) -> bool:
        return self._file.chores_due or now_us() >= self._check_at_us

    async def keep_up(self, state: State) -> None:
        """Save a snapshot if one is due, and check that an idle stream has lost no records."""
        await self._file.keep_up(state)
        if now_us() < self._check_at_us:
            return
        with suppress(StreamUnavailable):
            if (await self._span())[1] != self._sequence:
                raise LeadershipLost("the stream does not end where this scheduler left it")
        self._check_at_us = now_us() + IDLE_CHECK_US

    async def _span(self) -> tuple[int, int]:
        try:
            state = (await self._stream.info()).state
        except StreamMissing:
            raise LeadershipLost("the log's stream has been deleted") from None
        return state.first_seq, state.last_seq

    async def _append_block(self, first: int, records: list[bytes]) -> None:
        messages = frame(self._writer, first, records, self._stream.part_bytes)
        with WaitLogger() as waits:
            await self._make_room(2 * sum(map(len, messages)), waits)
            for message in messages:
                await self._append(message, waits)
                self._sequence += 1
        self._check_at_us = now_us() + IDLE_CHECK_US

    async def _make_room(self, size: int, waits: WaitLogger) -> None:
        """Grow the stream to `size`.

        Otherwise it would drop a large record's first part to take its last.
        """
        while size > self._max_bytes:
            await self.confirm()
            try:
                await self._span()
                await self._stream.grow(max_bytes=size)
                self._max_bytes = size
            except StreamUnavailable as error:
                waits.for_jetstream("no room for a large record, retrying", error)
                await asyncio.sleep(RETRY_S)

    async def _append(self, message: bytes, waits: WaitLogger) -> None:
        await self.confirm()
        while not await self._stream.append(self._sequence, message):
            outcome = await self._read_back(message, waits)
            if outcome is AppendOutcome.STORED:
                return
            if outcome is AppendOutcome.OVERTAKEN:
                raise LeadershipLost("another scheduler has appended to the log")
            if outcome is AppendOutcome.SHRUNK:
                raise LeadershipLost("the stream has lost messages that it had acknowledged")
            reason = self._stream.append_failure or "JetStream did not store the record"
            waits.for_jetstream("append failed, retrying", reason)
            await asyncio.sleep(RETRY_S)
            await self.confirm()

    async def _read_back(self, message: bytes, waits: WaitLogger) -> AppendOutcome:
        """Find out what became of an append that was not acknowledged."""
        while True:
            try:
                first, last = await self._span()
                found = await self._stream.get(self._sequence + 1)
            except StreamUnavailable as error:
                waits.for_jetstream("append in doubt, reading back", error)
                await asyncio.sleep(RETRY_S)
                await self.confirm()
            else:
                data = None if found is None else found.data or b""
                return read_back(message, self._sequence, data, first, last)

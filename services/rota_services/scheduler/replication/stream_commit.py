"""The commit point under `--replicas`: the stream first, and then the scheduler's own file.

JetStream acknowledges before it syncs, so nothing is acted on until the file has it too.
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
from rota_services.scheduler.replication.frames import Outcome, blocks, frame, read_back
from rota_services.scheduler.replication.renewer import Deposed, Reasons, Tenure, now_us
from rota_services.scheduler.replication.streams import Missing, Stream, Unavailable
from rota_services.scheduler.server.commit import FileCommit

RETRY_S = 0.1
IDLE_LOOK_US = 2 * SECOND
# The oldest record of the newest that together fit in so many bytes.
_OLDEST_THAT_FITS = """
SELECT min(number) FROM (
    SELECT number, sum(length(body)) OVER (ORDER BY number DESC) AS size FROM records
) WHERE size <= ?
"""


class StreamCommit:
    """Appends after `sequence`, to a stream with at least `max_bytes` of room."""

    def __init__(
        self, file: FileCommit, stream: Stream, sequence: int, tenure: Tenure, max_bytes: int
    ) -> None:
        self._file = file
        self._stream = stream
        self._sequence = sequence
        self._tenure = tenure
        self._max_bytes = max_bytes
        self._writer = os.urandom(8).hex().encode()
        self._look_at_us = now_us() + IDLE_LOOK_US

    @property
    def log(self) -> LogWriter:
        return self._file.log

    @property
    def head(self) -> Head:
        return self._file.head

    async def restore(self) -> State:
        return await self._file.restore()

    async def confirm(self) -> None:
        await self._tenure.confirm()

    async def commit(self, stored: bytes, record: Record, finished: list[Job]) -> None:
        await self._append_block(record.number, [stored])
        await self._file.commit(stored, record, finished)

    async def fill(self, after: int) -> None:
        """Give a stream that ends with record `after` the rest of the file, or what fits."""
        fits = self.log.query(_OLDEST_THAT_FITS, self._max_bytes)[0][0] or self.head.number
        number = max(after + 1, fits)
        records = (link.stored for link in self.log.links(number))
        for block in blocks(records, self._stream.part_bytes):
            await self._append_block(number, block)
            number += len(block)

    @property
    def chores_due(self) -> bool:
        return self._file.chores_due or now_us() >= self._look_at_us

    async def keep_up(self, state: State) -> None:
        """An idle leader, too, must notice a stream that has lost records."""
        await self._file.keep_up(state)
        if now_us() < self._look_at_us:
            return
        with suppress(Unavailable):
            if (await self._span())[1] != self._sequence:
                raise Deposed("the stream does not end where this scheduler left it")
        self._look_at_us = now_us() + IDLE_LOOK_US

    async def _span(self) -> tuple[int, int]:
        try:
            state = (await self._stream.info()).state
        except Missing:
            raise Deposed("the log's stream is gone") from None
        return state.first_seq, state.last_seq

    async def _append_block(self, first: int, records: list[bytes]) -> None:
        messages = frame(self._writer, first, records, self._stream.part_bytes)
        await self._make_room(2 * sum(map(len, messages)))
        for message in messages:
            await self._append(message)
            self._sequence += 1
        self._look_at_us = now_us() + IDLE_LOOK_US

    async def _make_room(self, size: int) -> None:
        """Or the stream would drop a record's first part to take its last."""
        reasons = Reasons()
        while size > self._max_bytes:
            await self.confirm()
            try:
                await self._span()
                await self._stream.grow(max_bytes=size)
                self._max_bytes = size
            except Unavailable as error:
                reasons.say("no room for a large record, retrying", str(error))
                await asyncio.sleep(RETRY_S)

    async def _append(self, message: bytes) -> None:
        await self.confirm()
        reasons = Reasons()
        while not await self._stream.append(self._sequence, message):
            outcome = await self._read_back(message, reasons)
            if outcome is Outcome.STORED:
                return
            if outcome is Outcome.OVERTAKEN:
                raise Deposed("another scheduler has appended to the log")
            if outcome is Outcome.SHRUNK:
                raise Deposed("the stream ends before what it had acknowledged")
            reasons.say("append failed, retrying", "JetStream did not store the record")
            await asyncio.sleep(RETRY_S)
            await self.confirm()

    async def _read_back(self, message: bytes, reasons: Reasons) -> Outcome:
        while True:
            try:
                first, last = await self._span()
                found = await self._stream.get(self._sequence + 1)
            except Unavailable as error:
                reasons.say("append in doubt, reading back", str(error))
                await asyncio.sleep(RETRY_S)
                await self.confirm()
            else:
                data = None if found is None else found.data or b""
                return read_back(message, self._sequence, data, first, last)

"""Copies the log stream into a scheduler's own file, and checks each record by the hash chain.

The stream has a size limit. Records that it has dropped are fetched from the leader, which has them
in its file, and the hash in the stream's first record then proves them.
"""

import asyncio
from contextlib import suppress
from pathlib import Path

import msgspec

from rota_events.bus import NoAnswer, decode, encode
from rota_events.bus.nats import NatsBus
from rota_events.errors import BadInput
from rota_events.log.chain import DamagedLog, Head, Link, chain_error, decode_link
from rota_events.log.sqlite.database import sync_folder
from rota_events.log.sqlite.writer import fold_record
from rota_events.protocol import subjects
from rota_events.protocol.queries import Answer, ReadRecords, Records
from rota_events.state import State
from rota_services.scheduler.replication.frames import (
    BlockAssembler,
    BlockPart,
    StreamDiverged,
    unframe,
)
from rota_services.scheduler.replication.streams import StreamUnavailable, log_stream
from rota_services.scheduler.server.commit import FileCommit

READ_AT_ONCE = 64
ASK_LEADER_S = 5

_RECORDS = msgspec.json.Decoder(Answer[Records])


class ReplicatedMarker:
    """Records, in a file beside a log, that the stream once had every record that the log has."""

    def __init__(self, log: Path) -> None:
        self._path = log.with_name(f"{log.name}.replicated")

    def __bool__(self) -> bool:
        return self._path.exists()

    def set(self, marked: bool) -> None:
        if marked == bool(self):
            return
        try:
            self._path.touch(0o600) if marked else self._path.unlink()
            sync_folder(self._path.parent)
        except OSError as error:
            raise BadInput(f"cannot write {self._path}: {error.strerror}") from None


class Follower:
    """Follows the stream.

    `state` is as of the file's end, and `sequence` is the last message read.
    """

    def __init__(self, bus: NatsBus, file: FileCommit, state: State) -> None:
        self.state = state
        self.sequence = 0
        self._bus = bus
        self._file = file
        self._stream = log_stream(bus)
        self._assembler = BlockAssembler()
        self._created: object = None
        self._positioned = False

    @property
    def reached(self) -> int:
        """The number of the stream's last record.

        It is below the file's only if the stream lacks records.
        """
        return self._assembler.reached

    def start_again(self) -> None:
        """Make the next `catch_up` compare the file's end with the stream again."""
        self._positioned = False

    async def catch_up(self) -> None:
        """Copy records up to the stream's present end.

        Raises StreamDiverged or StreamUnavailable.
        """
        info = await self._stream.info()
        first, last = max(info.state.first_seq, 1), info.state.last_seq
        if not (
            self._positioned
            and info.created == self._created
            and first - 1 <= self.sequence <= last
        ):
            self._assembler, self._created = BlockAssembler(), info.created
            self._positioned = False
            self.sequence = await self._find_overlap(first, last) - 1
        while self.sequence < last:
            self._positioned = False  # until all that was read is in the file
            upto = min(last, self.sequence + READ_AT_ONCE)
            await self._take(await self._read(range(self.sequence + 1, upto + 1)))
            self.sequence = upto
        self._positioned = True

    async def _find_overlap(self, low: int, high: int) -> int:
        """Return the sequence at which a block before the file's last record starts.

        If there is no such block, return the stream's first sequence.
        """
        start = first = low
        while low <= high:
            middle = (low + high) // 2
            (part,) = await self._read(range(middle, middle + 1))
            if part.first < self._file.head.number:
                start, low = max(first, middle - part.position), middle + 1
            else:
                high = middle - 1
        return start

    async def _read(self, sequences: range) -> list[BlockPart]:
        parts = []
        messages = await asyncio.gather(*map(self._stream.get, sequences))
        for sequence, message in zip(sequences, messages, strict=True):
            if message is None:
                raise StreamUnavailable(f"{self._stream.name} did not give its message {sequence}")
            parts.append(unframe(sequence, message.data or b""))
        return parts

    async def _take(self, parts: list[BlockPart]) -> None:
        records: list[tuple[int, bytes]] = []
        for part in parts:
            if part.first - 1 > max(self.reached, self._file.head.number):
                await self._store(records)
                records = []
                await self._ask_leader(part.first - 1)
            records += self._assembler.add(part)
        await self._store(records)

    async def _ask_leader(self, upto: int) -> None:
        """Fetch from the leader the records up to `upto`, which the stream has dropped."""
        while (number := self._file.head.number + 1) <= upto:
            answer = Answer[Records](error="no scheduler is leading")
            with suppress(NoAnswer):
                question = encode(ReadRecords(number=number))
                data = await self._bus.request(
                    subjects.query(self._bus.user), question, ASK_LEADER_S
                )
                answer = decode(data, _RECORDS)
            if not answer.value or not answer.value.stored:
                raise StreamUnavailable(
                    f"the stream no longer holds record {number}, and no scheduler sent it "
                    f"({answer.error}): start a scheduler that has it, or copy that one's log here"
                )
            await self._store(list(enumerate(answer.value.stored[: upto - number + 1], number)))

    async def _store(self, records: list[tuple[int, bytes]]) -> None:
        head, fresh = self._file.head, []
        for number, stored in records:
            if (link := self._check(head, number, stored)).record.number > head.number:
                fresh.append(link)
                head = link.head
        if fresh:
            ReplicatedMarker(self._file.log.path).set(True)
            await self._file.append(
                [(link, fold_record(self.state, link.record)) for link in fresh]
            )
            await self._file.keep_up(self.state)

    def _check(self, head: Head, number: int, stored: bytes) -> Link:
        """Decode a record, and raise StreamDiverged unless it matches or extends the file."""
        try:
            link = decode_link(self._stream.name, number, stored)
        except DamagedLog as damage:
            raise StreamDiverged(f"record {number} is damaged: {damage.cause}") from None
        theirs, ours, log = link.record.cluster, self.state.snapshot.cluster, self._file.log
        if theirs and ours and theirs != ours:
            raise StreamDiverged(f"it is cluster {theirs}'s, and the file is cluster {ours}'s")
        if number > head.number:
            if cause := chain_error(head, link.record):
                raise StreamDiverged(f"it forks at or before record {number}: {cause}")
        elif number > log.head.number:
            raise StreamDiverged(f"it holds record {number} twice")
        elif number > log.archived and log.link(number).hash != link.hash:
            raise StreamDiverged(f"it forks at or before record {number}, which differs")
        return link

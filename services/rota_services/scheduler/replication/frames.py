"""Defines how records are laid out in the log stream, and how to tell if an append succeeded.

A block is one or more records, one on each line. It is cut into parts, one in each message, and
counts only once its last part is stored. A writer appends a part only straight after the one
before, so any other message in between voids the block. That is how a successor discards an
unfinished record.
"""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from rota_events.errors import RotaError

MAGIC = b"rota1"


class StreamDiverged(RotaError):
    """The stream does not hold the history that this scheduler has seen."""


class BlockPart(NamedTuple):
    """Holds one message of the stream.

    `first` is the number of the block's first record. `writer` is new each time a scheduler begins
    to lead.
    """

    writer: bytes
    first: int
    position: int
    total: int
    data: bytes


def frame(writer: bytes, first: int, records: list[bytes], part_bytes: int) -> list[bytes]:
    """Return the messages that carry these records as one block."""
    data = b"\n".join(records)
    starts = range(0, len(data), part_bytes)
    return [
        b"%b %b %d %d %d\n" % (MAGIC, writer, first, position, len(starts))
        + data[start : start + part_bytes]
        for position, start in enumerate(starts)
    ]


def unframe(sequence: int, message: bytes) -> BlockPart:
    """Decode one message of the stream."""
    label, _, data = message.partition(b"\n")
    match label.split(b" "):
        case [magic, writer, *numbers] if magic == MAGIC and len(numbers) == 3:
            if all(number.isdigit() and len(number) < 20 for number in numbers):
                first, position, total = map(int, numbers)
                return BlockPart(writer, first, position, total, data)
    raise StreamDiverged(f"its message {sequence} is not part of a record")


def blocks(records: Iterable[bytes], block_bytes: int) -> Iterator[list[bytes]]:
    """Group records into blocks of at most `block_bytes`. A larger record is a block by itself."""
    block: list[bytes] = []
    size = 0
    for stored in records:
        if block and size + len(stored) > block_bytes:
            yield block
            block, size = [], 0
        block.append(stored)
        size += len(stored) + 1
    if block:
        yield block


class BlockAssembler:
    """Puts records together from consecutive messages, starting anywhere in the stream.

    `reached` is the last record that the stream is known to have committed.
    """

    def __init__(self) -> None:
        self.reached = 0
        self._parts: list[BlockPart] = []

    def add(self, part: BlockPart) -> list[tuple[int, bytes]]:
        """Return the records that this part completes, with their numbers."""
        self.reached = max(self.reached, part.first - 1)
        if not self._continues(part):
            self._parts = []
            if part.position:
                return []
        self._parts.append(part)
        if len(self._parts) < part.total:
            return []
        records = b"".join(each.data for each in self._parts).split(b"\n")
        self._parts = []
        self.reached = max(self.reached, part.first + len(records) - 1)
        return list(enumerate(records, part.first))

    def _continues(self, part: BlockPart) -> bool:
        return bool(self._parts) and (part.writer, part.first, part.position) == (
            self._parts[0].writer,
            self._parts[0].first,
            len(self._parts),
        )


class AppendOutcome(Enum):
    """Says what became of an append that was not acknowledged."""

    STORED = auto()
    ABSENT = auto()
    """It is not stored yet. Sending it again is safe, since only one can take the sequence."""
    OVERTAKEN = auto()
    """Another writer has taken the sequence."""
    SHRUNK = auto()
    """The stream has lost messages that came before it."""


def is_acknowledged(after: int, acknowledged: int | None) -> bool:
    """Return whether the server acknowledged the very sequence that was asked for.

    Servers have acknowledged, with another sequence, appends that they never stored.
    """
    return acknowledged == after + 1


def read_back(
    message: bytes, after: int, found: bytes | None, first: int, last: int
) -> AppendOutcome:
    """Return what became of a message that was to be appended after the sequence `after`.

    `found` is the message in that place, if any, and the stream spans `first` to `last`.
    """
    if found is not None:
        return AppendOutcome.STORED if found == message else AppendOutcome.OVERTAKEN
    if last < after:
        return AppendOutcome.SHRUNK
    return AppendOutcome.OVERTAKEN if first > after + 1 else AppendOutcome.ABSENT

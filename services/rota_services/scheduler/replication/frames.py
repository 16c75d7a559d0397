"""How records lie in the log's stream, and what an append's outcome means.

A block is one or more records, one a line. It is cut into parts, one a message, and counts only
with its last part. A writer appends a part only straight after the one before, so any other
message in between voids the block: that is how a successor ends an unfinished record.
"""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from rota_events.errors import RotaError

MAGIC = b"rota1"


class Diverged(RotaError):
    """The stream is not the history that this scheduler has seen."""


class Part(NamedTuple):
    """`first` is the number of the block's first record. `writer` differs with every lead."""

    writer: bytes
    first: int
    position: int
    total: int
    data: bytes


def frame(writer: bytes, first: int, records: list[bytes], part_bytes: int) -> list[bytes]:
    data = b"\n".join(records)
    starts = range(0, len(data), part_bytes)
    return [
        b"%b %b %d %d %d\n" % (MAGIC, writer, first, position, len(starts))
        + data[start : start + part_bytes]
        for position, start in enumerate(starts)
    ]


def unframe(sequence: int, message: bytes) -> Part:
    label, _, data = message.partition(b"\n")
    match label.split(b" "):
        case [magic, writer, *numbers] if magic == MAGIC and len(numbers) == 3:
            if all(number.isdigit() and len(number) < 20 for number in numbers):
                first, position, total = map(int, numbers)
                return Part(writer, first, position, total, data)
    raise Diverged(f"its message {sequence} is no part of a record")


def blocks(records: Iterable[bytes], block_bytes: int) -> Iterator[list[bytes]]:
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


class Assembler:
    """Takes messages in order, from anywhere in the stream.

    `reached` is the last record that the stream is known to have committed.
    """

    def __init__(self) -> None:
        self.reached = 0
        self._parts: list[Part] = []

    def add(self, part: Part) -> list[tuple[int, bytes]]:
        """The records that this part completes, with their numbers."""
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

    def _continues(self, part: Part) -> bool:
        return bool(self._parts) and (part.writer, part.first, part.position) == (
            self._parts[0].writer,
            self._parts[0].first,
            len(self._parts),
        )


class Outcome(Enum):
    STORED = auto()
    ABSENT = auto()
    """Not there yet. Sending it again is safe, since only one can take the sequence."""
    OVERTAKEN = auto()
    SHRUNK = auto()


def is_acknowledged(after: int, acknowledged: int | None) -> bool:
    """Servers have acknowledged, with another sequence, appends that they never stored."""
    return acknowledged == after + 1


def read_back(message: bytes, after: int, found: bytes | None, first: int, last: int) -> Outcome:
    """`found` is what stands after `after`, in a stream that spans `first` to `last`."""
    if found is not None:
        return Outcome.STORED if found == message else Outcome.OVERTAKEN
    if last < after:
        return Outcome.SHRUNK
    return Outcome.OVERTAKEN if first > after + 1 else Outcome.ABSENT

"""Messages above the server's payload limit travel in parts, in order, on the same subject."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from rota_events.bus.base import MAX_MESSAGE_BYTES, Message
from rota_events.protocol import subjects

PART_HEADER = "Rota-Part"
REPLY_HEADER = "Rota-Reply"
HEADER_ROOM_BYTES = 4096
MAX_UNFINISHED = 256


class Packet(NamedTuple):
    """One message of NATS, which is a whole message of the bus or a part of one."""

    subject: str
    data: bytes | memoryview
    reply: str
    headers: dict[str, str]


def part_size(max_payload: int) -> int:
    """Return the largest body that a server with this limit takes, leaving room for headers."""
    return max(max_payload - HEADER_ROOM_BYTES, max_payload // 2)


def named_inbox(headers: dict[str, str]) -> str:
    """Return the inbox that the sender names in a header, or "".

    A plain inbox counts only as the reply subject itself, which NATS keeps to the sender's account.
    """
    named = headers.get(REPLY_HEADER, "")
    return "" if subjects.is_plain_inbox(named) else named


def split(data: bytes, size: int) -> Iterator[bytes]:
    return (data[start : start + size] for start in range(0, len(data), size))


def to_packets(message: Message, size: int) -> list[Packet]:
    """Return the message as packets of at most `size` bytes, without copying it."""
    subject, data, reply = message
    headers = {REPLY_HEADER: reply} if reply else {}
    if len(data) <= size:
        return [Packet(subject, data, reply, headers)]
    whole, starts, view = os.urandom(8).hex(), range(0, len(data), size), memoryview(data)
    labels = ({PART_HEADER: f"{whole} {index} {len(starts)}"} for index in range(len(starts)))
    return [
        Packet(subject, view[start : start + size], reply, headers | label)
        for start, label in zip(starts, labels, strict=True)
    ]


class PartJoiner:
    """Joins parts into whole messages.

    A message with a part missing is lost whole. Past the limits, the unfinished message that has
    waited longest for a part is dropped.
    """

    def __init__(self, max_bytes: int = MAX_MESSAGE_BYTES) -> None:
        self._max_bytes = max_bytes
        self._unfinished: dict[tuple[str, str], list[bytes]] = {}
        self._bytes = 0

    def add(self, subject: str, label: str, data: bytes) -> bytes | None:
        """Return the whole message if this was its last part. `label` is `ID INDEX COUNT`."""
        try:
            whole, index, total = label.split()
            position, last = int(index), int(total) - 1
        except ValueError:
            return None
        key = (subject, whole)
        parts = self._unfinished.pop(key, [])
        self._bytes += len(data)
        in_order = position == len(parts) and bool(data)
        parts.append(data)
        if not in_order or position == last:
            self._bytes -= sum(map(len, parts))
            return b"".join(parts) if in_order else None
        self._unfinished[key] = parts
        while self._bytes > self._max_bytes or len(self._unfinished) > MAX_UNFINISHED:
            self._bytes -= sum(map(len, self._unfinished.pop(next(iter(self._unfinished)))))
        return None

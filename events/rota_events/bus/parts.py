"""Messages above the server's payload limit travel in parts, in order, on the same subject."""

from collections.abc import Iterator

from rota_events.bus.base import MAX_MESSAGE_BYTES

PART_HEADER = "Rota-Part"
HEADER_ROOM_BYTES = 4096
MAX_UNFINISHED = 256


def part_size(max_payload: int) -> int:
    """Return the largest body that a server with this limit takes, leaving room for headers."""
    return max(max_payload - HEADER_ROOM_BYTES, max_payload // 2)


def split(data: bytes, size: int) -> Iterator[bytes]:
    return (data[start : start + size] for start in range(0, len(data), size))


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

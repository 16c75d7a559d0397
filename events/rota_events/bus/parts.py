"""Messages above the server's payload limit travel in parts, in order, on the same subject."""

from collections.abc import Iterator

from rota_events.bus import MAX_MESSAGE_BYTES

MAX_UNFINISHED = 256


def split(data: bytes, size: int) -> Iterator[bytes]:
    return (data[start : start + size] for start in range(0, len(data), size))


class PartJoiner:
    """A message with a part missing is lost whole. Past the bounds, the stalest is dropped."""

    def __init__(self, max_bytes: int = MAX_MESSAGE_BYTES) -> None:
        self._max_bytes = max_bytes
        self._unfinished: dict[tuple[str, str], list[bytes]] = {}
        self._bytes = 0

    def add(self, subject: str, label: str, data: bytes) -> bytes | None:
        """The whole message, if this was its last part. `label` is `ID INDEX COUNT`."""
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

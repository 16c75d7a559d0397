"""Finds the last lines of an output file."""

import os

from rota_events.protocol.queries import MAX_OUTPUT_CHUNK, MAX_TAIL_BYTES


def tail_offset(file: int, lines: int) -> int:
    """Return where the last lines of an open file begin, at most MAX_TAIL_BYTES from its end."""
    size = os.fstat(file).st_size
    earliest = max(size - MAX_TAIL_BYTES, 0)
    end = size - 1  # The last line's own ending does not count.
    while lines and end > earliest:
        start = max(end - MAX_OUTPUT_CHUNK, earliest)
        data = os.pread(file, end - start, start)
        if (endings := data.count(b"\n")) >= lines:
            return start + len(data.rsplit(b"\n", lines)[0]) + 1
        lines, end = lines - endings, start
    return earliest if lines else size

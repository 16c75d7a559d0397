"""Opening the files that people give, and the one place where their bytes become text.

A file may be in UTF-8, UTF-16 or UTF-32, with a byte order mark or none, and with any line ending.
"""

import codecs
import io
import json
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, cast

from rota_events.errors import BadInput

MAX_FILE_BYTES = 64 << 20
STANDARD_INPUT = "-"
GZIP_MAGIC = b"\x1f\x8b"


def text_decoder(
    start: bytes, errors: str = "strict", translate: bool = True
) -> io.IncrementalNewlineDecoder:
    """Return a decoder for the file that begins with `start`. `translate` ends lines in `\\n`."""
    decoder = codecs.getincrementaldecoder(json.detect_encoding(start))(errors)
    return io.IncrementalNewlineDecoder(decoder, translate)


def decode_text(data: bytes, source: str, errors: str = "strict", translate: bool = True) -> str:
    """Return a whole file's text. An error names `source` and the line."""
    try:
        return text_decoder(data, errors, translate).decode(data, final=True).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        cause = f"this is not {error.encoding.upper()} text; save the file as UTF-8"
        raise BadInput(f"{source}:{line}: {cause}") from None


def read_text(path: str | Path, most_bytes: int = MAX_FILE_BYTES, translate: bool = True) -> str:
    """Return the text of the file, or of standard input if the path is `-`."""
    source = source_name(path)
    try:
        with open_binary(str(path)) as file:
            data = file.read(most_bytes + 1)
    except (OSError, ValueError) as error:
        raise BadInput(f"{source}: {getattr(error, 'strerror', error)}") from None
    if len(data) > most_bytes:
        limit = f"{most_bytes >> 20} MiB" if most_bytes >> 20 else f"{most_bytes >> 10} KiB"
        raise BadInput(f"{source}: the file is over the limit of {limit}")
    return decode_text(data, source, translate=translate)


def read_lines(path: str | Path) -> list[str]:
    """Return the file's lines that are not blank, each as it stands."""
    lines = [line for line in read_text(path).split("\n") if line.strip()]
    if not lines:
        raise BadInput(f"{source_name(path)} has no lines")
    return lines


def source_name(path: str | Path) -> str:
    """Return what messages call this file."""
    return "standard input" if str(path) == STANDARD_INPUT else str(path)


def open_binary(path: str | Path) -> AbstractContextManager[io.BufferedIOBase]:
    """Open the file for reading bytes. The text `-` gives standard input, which stays open."""
    if path == STANDARD_INPUT:
        return nullcontext(cast(io.BufferedIOBase, sys.stdin.buffer))
    return open(path, "rb")


def without_gzip(stream: io.BufferedIOBase) -> io.BufferedIOBase:
    """Return a stream of the same content, which is decompressed if it is gzipped."""
    start = stream.read(len(GZIP_MAGIC))
    whole = io.BufferedReader(_PrefixedStream(start, stream))
    if start != GZIP_MAGIC:
        return whole
    import gzip  # Most commands never need it.

    return gzip.GzipFile(fileobj=whole)


class _PrefixedStream(io.RawIOBase):
    """Gives bytes that were already read, and then the rest of a stream that cannot seek."""

    def __init__(self, start: bytes, rest: io.BufferedIOBase) -> None:
        self._start, self._rest = start, rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._start = self._start[: len(buffer)], self._start[len(buffer) :]
        data = data or self._rest.read1(len(buffer))
        buffer[: len(data)] = data
        return len(data)

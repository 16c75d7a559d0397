"""From a file as somebody saved it to blocks of UTF-8 lines, one JSON value a line.

The form is told from the content and never from the name, so standard input reads the same.
"""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterator
from io import BufferedIOBase, BufferedReader, RawIOBase
from itertools import chain
from typing import Any, NamedTuple

from rota_events.errors import BadInput

BLOCK_BYTES = 1 << 16
MAX_LINE_BYTES = 1 << 30
SQLITE_MAGIC = b"SQLite format 3\0"

Warn = Callable[[str], None]

_SPREAD_OUT = re.compile(rb"\s*(\[|\{[ \t]*\n)")
_BETWEEN_VALUES = re.compile(r"[\s,]*")


class Block(NamedTuple):
    """Whole lines, the first of them number `line`. Only a file's last may lack its newline."""

    line: int
    data: bytes


class _Rewound(RawIOBase):
    def __init__(self, start: bytes, rest: BufferedIOBase) -> None:
        self._start, self._rest = start, rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._start = self._start[: len(buffer)], self._start[len(buffer) :]
        data = data or self._rest.read1(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def unpacked(name: str, stream: BufferedIOBase, warn: Warn) -> Iterator[bytes]:
    """The bytes, without any gzip. The first piece is long enough to tell the form by."""
    try:
        start = stream.read(2)
        stream = BufferedReader(_Rewound(start, stream))
        if start == b"\x1f\x8b":
            stream = gzip.GzipFile(fileobj=stream)
        piece = stream.read(len(SQLITE_MAGIC))
        while piece:
            yield piece
            piece = stream.read1(BLOCK_BYTES)
    except EOFError:
        warn(f"{name}: the gzip data is cut short; what came before still counts")
    except (OSError, zlib.error) as error:
        raise BadInput(f"cannot read {name}: {error}") from None


def read_blocks(name: str, pieces: Iterator[bytes], warn: Warn) -> Iterator[Block]:
    blocks = _whole_lines(name, _as_utf8(name, pieces))
    for first in blocks:
        if _SPREAD_OUT.match(first.data):
            data = b"".join(block.data for block in chain([first], blocks))
            yield from _one_a_line(name, first.line, data, warn)
        elif first.data.strip():
            yield first
            yield from blocks


def _as_utf8(name: str, pieces: Iterator[bytes]) -> Iterator[bytes]:
    start = next(pieces, b"")
    encoding = json.detect_encoding(start)
    if encoding.startswith("utf-8"):
        yield from chain([start.removeprefix(codecs.BOM_UTF8)], pieces)
        return
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for piece in chain([start], pieces):
            yield decoder.decode(piece).encode()
    except UnicodeError:
        raise BadInput(f"{name} is neither a SQLite log nor text") from None


def _whole_lines(name: str, pieces: Iterator[bytes]) -> Iterator[Block]:
    line, rest, after_return = 1, bytearray(), False
    for piece in pieces:
        if after_return:
            piece = piece.removeprefix(b"\n")
        after_return = piece.endswith(b"\r")
        if b"\r" in piece:
            piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        end = piece.rfind(b"\n") + 1
        if end:
            yield Block(line, bytes(rest) + piece[:end])
            line += piece.count(b"\n")
            rest.clear()
        rest += piece[end:]
        if len(rest) > MAX_LINE_BYTES:
            raise BadInput(f"{name}, line {line}: longer than the limit of 1 GiB")
    if rest:
        yield Block(line, bytes(rest))


def _one_a_line(name: str, line: int, data: bytes, warn: Warn) -> Iterator[Block]:
    """A JSON array, or objects spread over lines as `jq` prints them. It is read whole."""
    text = data.decode(errors="surrogateescape").rstrip()
    decode = json.JSONDecoder().raw_decode
    position = counted = 0
    in_array = False
    while (between := _BETWEEN_VALUES.match(text, position)) and between.end() < len(text):
        position = between.end()
        if text[position] == "[]"[in_array]:
            in_array, position = not in_array, position + 1
            continue
        line += text.count("\n", counted, position)
        counted = position
        try:
            position = decode(text, position)[1]
        except (ValueError, RecursionError) as error:
            place = getattr(error, "pos", position)
            line += text.count("\n", position, place)
            if "}" in text[place:] or not isinstance(error, json.JSONDecodeError):
                cause = getattr(error, "msg", error)
                raise BadInput(f"{name}, line {line}: not JSON ({cause})") from None
            in_array = True
            break
        value = text[counted:position].replace("\n", " ")
        yield Block(line, value.encode(errors="surrogateescape") + b"\n")
    if in_array:
        warn(f"{name}, line {line}: the file is cut short; what came before still counts")

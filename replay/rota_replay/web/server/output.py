"""Turns a piece of a job's output into text for the page."""

import codecs
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from msgspec import Struct

from rota_replay.web.server.queries import OutputQuery

TAIL_LINES = 1_000
"""How much is read when no offset is given."""


class OutputPiece(NamedTuple):
    """An attempt's bytes from `offset` on. They are its last if it is `complete`."""

    offset: int
    data: bytes
    complete: bool


ReadOutput = Callable[[OutputQuery], Awaitable[OutputPiece]]


class OutputText(Struct):
    """The text of the bytes from `offset` up to `next`, which is the offset to ask for next."""

    job: str
    output: str
    offset: int
    next: int
    complete: bool


def as_text(job: str, piece: OutputPiece) -> OutputText:
    """Decode the piece. A character that it cuts in two is left for the next."""
    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
    text = decoder.decode(piece.data, final=piece.complete)
    used = len(piece.data) - len(decoder.getstate()[0])
    return OutputText(job, text, piece.offset, piece.offset + used, piece.complete)

"""The result of a check."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

MAX_NAMED = 5


class Finding(Struct):
    """One result of a check, with what to do about it.

    A `note` is worth knowing, but may be as intended. Only a `problem` makes `rota doctor` exit
    with status 1.
    """

    check: str
    status: Literal["ok", "note", "problem"]
    message: str
    fix: str = ""


def abbreviate(names: Sequence[str]) -> str:
    """Join the first few names, and count the rest."""
    more = len(names) - MAX_NAMED
    return ", ".join(names[:MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")

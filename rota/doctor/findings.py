"""What a check finds."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

MOST_NAMED = 5


class Finding(Struct):
    """A `note` is worth knowing, and may be as intended. Only a `problem` makes the answer no."""

    check: str
    status: Literal["ok", "note", "problem"]
    message: str
    fix: str = ""


def some_of(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")

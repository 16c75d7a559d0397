"""What a check finds."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

MAX_NAMED = 5


class Finding(Struct):
    """A `note` is worth knowing, and may be as intended. Only a `problem` makes the answer no."""

    check: str
    status: Literal["ok", "note", "problem"]
    message: str
    fix: str = ""


def abbreviate(names: Sequence[str]) -> str:
    more = len(names) - MAX_NAMED
    return ", ".join(names[:MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")

"""The patterns in a job's `output` and `error`, such as `logs/{name}-{index:3}.out`."""

import re
from string import Formatter
from typing import NamedTuple

from rota_events.errors import did_you_mean

NUMBERS = ("index", "attempt", "rank", "number", "array_number")
PLACEHOLDERS = ("job", "name", "user", "host", *NUMBERS)


class PathPart(NamedTuple):
    """Literal text, and the placeholder that follows it, if any, with its least width."""

    text: str
    placeholder: str
    width: int


def split_path(pattern: str) -> list[PathPart]:
    """Return a pattern's parts, or raise ValueError with what is wrong with it."""
    try:
        pieces = list(Formatter().parse(pattern))
    except ValueError:
        raise ValueError("a brace is not matched; write a brace itself as {{ or }}") from None
    for _, name, width, conversion in pieces:
        if name is not None and name not in PLACEHOLDERS:
            known = did_you_mean(name[:80], PLACEHOLDERS) or f" (known: {', '.join(PLACEHOLDERS)})"
            raise ValueError(f"{{{name[:80]}}} is not a placeholder{known}")
        if conversion or (width and not (name in NUMBERS and re.fullmatch("[0-9]{1,2}", width))):
            raise ValueError("only a number's placeholder takes more, and only a width: {index:3}")
    return [PathPart(text, name or "", int(width or 0)) for text, name, width, _ in pieces]


def as_pattern(path: str) -> str:
    """Return the pattern that stands for exactly this path."""
    return path.replace("{", "{{").replace("}", "}}")

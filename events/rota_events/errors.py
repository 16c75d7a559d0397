"""The errors that are meant for people.

Each carries the exit status that a command gives for it.
"""

from collections.abc import Iterable
from difflib import get_close_matches


class RotaError(Exception):
    """An error that is shown as its message alone, with no traceback."""

    exit_status = 1


class BadInput(RotaError):
    """The usage is wrong, a file is unusable, or the cluster refused the request."""

    exit_status = 2


class Unreachable(RotaError):
    """The cluster did not answer."""

    exit_status = 3


def did_you_mean(wrong: str, known: Iterable[str]) -> str:
    """Return a hint to append to a message, or an empty text if no known name is close."""
    close = get_close_matches(wrong, list(known), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""

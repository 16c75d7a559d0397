"""Errors meant for people. Each carries the exit status that the command line gives it."""

from collections.abc import Iterable
from difflib import get_close_matches


class RotaError(Exception):
    """Shown as its message alone, with no traceback."""

    exit_status = 1


class BadInput(RotaError):
    """Bad usage, an unusable file, or a request that the cluster refused."""

    exit_status = 2


class Unreachable(RotaError):
    """The cluster did not answer."""

    exit_status = 3


def did_you_mean(wrong: str, known: Iterable[str]) -> str:
    """A hint to append to a message, or nothing where no name is close."""
    close = get_close_matches(wrong, list(known), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""

"""Reads this process's limits. No limit at all is `UNLIMITED`, which sorts last."""

import resource
from typing import get_args

from rota_events.model.spec import Inherited, Ulimit

UNLIMITED = 2**62
NUMBERS: dict[Ulimit, int] = {
    name: getattr(resource, f"RLIMIT_{name.upper()}") for name in get_args(Ulimit)
}


def get_limit(number: int) -> tuple[int, int]:
    """Return the soft and the hard limit."""
    soft, hard = (
        each if 0 <= each < UNLIMITED else UNLIMITED for each in resource.getrlimit(number)
    )
    return soft, hard


def own_limits() -> dict[Ulimit, tuple[int, int]]:
    """Return the soft and the hard value of each limit that a job inherits."""
    return {name: get_limit(number) for name, number in NUMBERS.items()}


def soft_limit(inherited: Inherited, name: Ulimit, hard: int) -> int:
    """Return the submitter's limit, or the node's `hard` limit if that is lower."""
    return min(inherited.ulimits.get(name, UNLIMITED), hard)

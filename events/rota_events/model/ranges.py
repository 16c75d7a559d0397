"""Stores sets of array indexes as ranges, so that a million tasks cost three integers."""

from collections.abc import Iterable

from rota_events.model.spec import IndexRange


def size_of(ranges: Iterable[IndexRange]) -> int:
    """Return how many indexes the ranges hold."""
    return sum(len(range(first, last + 1, step)) for first, last, step in ranges)


def holds(ranges: Iterable[IndexRange], index: int) -> bool:
    """Return whether any of the ranges holds the index."""
    return any(index in range(first, last + 1, step) for first, last, step in ranges)


def take(ranges: list[IndexRange], index: int) -> None:
    """Remove one index in place, if it is there."""
    for position, (first, last, step) in enumerate(ranges):
        if index in range(first, last + 1, step):
            around = ((first, index - step, step), (index + step, last, step))
            ranges[position : position + 1] = [part for part in around if part[0] <= part[1]]
            return

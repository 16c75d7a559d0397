"""Stores sets of array indexes as ranges, so that a million tasks cost three integers."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain
from math import gcd, lcm
from operator import itemgetter

from rota_events.model.spec import IndexRange

_first = itemgetter(0)


def size_of(ranges: Iterable[IndexRange]) -> int:
    """Return how many indexes the ranges hold."""
    return sum(len(range(first, last + 1, step)) for first, last, step in ranges)


def holds(ranges: list[IndexRange], index: int) -> bool:
    """Return whether any of the ranges holds the index."""
    return _position(ranges, index) is not None


def take(ranges: list[IndexRange], index: int) -> None:
    """Remove one index in place, if it is there."""
    if (position := _position(ranges, index)) is not None:
        first, last, step = ranges[position]
        around = ((first, index - step, step), (index + step, last, step))
        ranges[position : position + 1] = [part for part in around if part[0] <= part[1]]


def _position(ranges: list[IndexRange], index: int) -> int | None:
    # Ranges are nearly always in order, so the first guess is nearly always right.
    guess = [max(bisect_right(ranges, index, key=_first) - 1, 0)] if ranges else []
    for position in chain(guess, range(len(ranges))):
        first, last, step = ranges[position]
        if first <= index <= last and not (index - first) % step:
            return position
    return None


def put(ranges: list[IndexRange], index: int) -> None:
    """Add in place an index that is not there, extending the range before it where it can."""
    position = bisect_right(ranges, index, key=_first)
    if position:
        first, last, step = ranges[position - 1]
        if first == last or (index == last + step and not (last - first) % step):
            ranges[position - 1] = (first, index, index - last)
            return
    ranges.insert(position, (index, index, 1))


def common(one: IndexRange, other: IndexRange) -> IndexRange | None:
    """Return the indexes that are in both ranges, or None if there are none.

    It uses the Chinese remainder theorem, since either range may hold millions.
    """
    earlier, later = sorted((one, other))
    divisor = gcd(earlier[2], later[2])
    gap, remainder = divmod(earlier[0] - later[0], divisor)
    if remainder:
        return None
    period = earlier[2] // divisor
    first = later[0] + later[2] * (gap * pow(later[2] // divisor, -1, period) % period)
    last, step = min(one[1], other[1]), lcm(one[2], other[2])
    if first > last:
        return None
    return (
        (first, last - (last - first) % step, step) if first + step <= last else (first, first, 1)
    )


def shared(ranges: Iterable[IndexRange], others: Iterable[IndexRange]) -> list[IndexRange]:
    """Return the indexes that are in both sets."""
    return sorted(part for _, parts in _overlaps(ranges, others) for part in parts)


def without(ranges: Iterable[IndexRange], others: Iterable[IndexRange]) -> list[IndexRange]:
    """Return the indexes that are in the first set and not in the second."""
    left = []
    for (first, last, step), parts in _overlaps(ranges, others):
        for low, high in sorted(gap for part in parts for gap in _gaps(part, step)):
            if first < low:
                left.append((first, low - step, step))
            first = max(first, high + step)
        if first <= last:
            left.append((first, last, step))
    return sorted(left)


def cuts(ranges: Iterable[IndexRange], others: Iterable[IndexRange]) -> int:
    """Return how many cuts `without` would make, which is many only where the steps differ."""
    overlaps = _overlaps(ranges, others)
    return sum(size_of([p]) for whole, parts in overlaps for p in parts if p[2] != whole[2])


def _gaps(part: IndexRange, step: int) -> Iterable[tuple[int, int]]:
    """Return the first and last index of each gap that the part leaves in a range of this step."""
    if part[2] == step:
        return [part[:2]]
    return ((index, index) for index in range(part[0], part[1] + 1, part[2]))


def _overlaps(
    ranges: Iterable[IndexRange], others: Iterable[IndexRange]
) -> Iterator[tuple[IndexRange, list[IndexRange]]]:
    """Yield each range with its parts that are among the others, in one sweep over both."""
    coming = sorted(others, reverse=True)
    begun: list[IndexRange] = []
    for each in sorted(ranges):
        while coming and coming[-1][0] <= each[1]:
            begun.append(coming.pop())
        begun = [other for other in begun if other[1] >= each[0]]
        yield each, list(filter(None, (common(each, other) for other in begun)))

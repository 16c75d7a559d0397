"""Indexes the allocations of one queue that could be preempted."""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from sortedcontainers import SortedKeyList

from rota_events.state.entities import Allocation

Preference = tuple[int, int]
ByPreference: TypeAlias = "SortedKeyList[Allocation, Preference]"


def preference(allocation: Allocation) -> Preference:
    """Return the sort key of a victim: the lowest priority goes first, and then the youngest."""
    return allocation.priority, -allocation.made_seq


def by_preference(allocations: Iterable[Allocation] = ()) -> ByPreference:
    """Return the allocations as a list that keeps itself in order of preference."""
    return SortedKeyList(allocations, key=preference)


def beyond(allocations: ByPreference, passed: Preference | None) -> Iterator[Allocation]:
    """Return, in order, those that are less preferred than `passed`, or all with None."""
    return allocations.irange_key(passed, inclusive=(False, True))


class PreemptibleAllocations:
    """A queue's allocations, both `together` and `by_size`, which is by the resources they hold."""

    def __init__(self) -> None:
        self.together = by_preference()
        self.by_size: dict[object, ByPreference] = {}

    def __len__(self) -> int:
        return len(self.together)

    def link(self, allocation: Allocation, sign: int) -> None:
        """Enter the allocation (`sign` 1), or take it out (-1)."""
        size = tuple(allocation.resources.items())
        if size not in self.by_size:
            self.by_size[size] = by_preference()
        for each in (self.together, self.by_size[size]):
            (each.add if sign > 0 else each.remove)(allocation)
        if not self.by_size[size]:
            del self.by_size[size]

"""Indexes the allocations of one queue that could be preempted."""

from collections.abc import Collection, Iterator

from sortedcontainers import SortedDict

from rota_events.state.entities import Allocation

Preference = tuple[int, int]


def preference(allocation: Allocation) -> Preference:
    """Return the sort key of a victim: the lowest priority goes first, and then the youngest."""
    return allocation.priority, -allocation.made_seq


class PreemptibleAllocations:
    """Allocations in order of preference, and grouped by the resources they hold."""

    def __init__(self) -> None:
        self._in_order: SortedDict[Preference, Allocation] = SortedDict()
        self._by_size: dict[object, dict[str, Allocation]] = {}

    def __len__(self) -> int:
        return len(self._in_order)

    def link(self, allocation: Allocation, sign: int) -> None:
        """Enter the allocation (`sign` 1), or take it out (-1)."""
        size = tuple(allocation.resources.items())
        if sign > 0:
            self._in_order[preference(allocation)] = allocation
            self._by_size.setdefault(size, {})[allocation.id] = allocation
            return
        del self._in_order[preference(allocation)], self._by_size[size][allocation.id]
        if not self._by_size[size]:
            del self._by_size[size]

    def first(self) -> Allocation:
        """Return the most preferred victim. There must be one."""
        return self._in_order.peekitem(0)[1]

    def by_size(self) -> Iterator[tuple[Allocation, Collection[Allocation]]]:
        """Yield one allocation of each size, with all of that size, in no particular order."""
        return ((next(iter(each.values())), each.values()) for each in self._by_size.values())

    def after(self, passed: Preference | None) -> Iterator[Allocation]:
        """Return, in order, those that are less preferred than `passed`, or all with None."""
        keys = self._in_order.irange(passed, inclusive=(False, True))
        return map(self._in_order.__getitem__, keys)

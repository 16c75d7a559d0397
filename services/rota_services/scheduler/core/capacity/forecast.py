"""Forecasts when room will come free, going by time limits. `NEVER` means that nobody can say."""

from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from operator import itemgetter
from typing import NamedTuple

from rota_events.model.resources import DEVICE, Resources, copies
from rota_events.state import State
from rota_events.state.entities import Allocation, Node
from rota_events.state.waiting import Shape
from rota_services.scheduler.core.capacity.devices import charge_of, settled_room
from rota_services.scheduler.core.capacity.limits import SLOT, Limit, room_after_stops

NEVER = 2**63
_SHAPES_KEPT = 64

Release = tuple[int, Resources]
"""A time, and the room that comes free then. Room that a reservation takes is negative."""
_when = itemgetter(0)


def expected_end(allocation: Allocation, now_us: int) -> int:
    """Return when the allocation reaches its time limit, if it starts now at the latest."""
    if allocation.ends_us is None:
        return NEVER
    if allocation.started_us is None:
        return now_us + allocation.ends_us - allocation.made_us
    return max(allocation.ends_us, now_us)


def _soonest_first(
    allocations: Iterable[Allocation], now_us: int, node: Node | None = None
) -> list[Release]:
    timed = [each for each in allocations if each.ends_us is not None and not each.stopping]
    releases = [
        (expected_end(each, now_us), charge_of(node, each) if node else each.resources)
        for each in timed
    ]
    return sorted(releases, key=_when)


class CapacityForecast:
    """The room on one node or under one limit as time passes. It only moves forward."""

    def __init__(self, room: Resources, releases: Iterable[Release], now_us: int) -> None:
        self._present = room
        self._room = dict(room)
        self._at_us = now_us
        self._releases: Iterator[Release] = iter(releases)
        self._coming = next(self._releases, None)

    def when(self, need: Resources, times: int = 1, from_us: int = 0) -> int:
        """Move on to the first moment from `from_us` at which `need` fits so many times."""
        self._move_to(max(from_us, self._at_us))
        while copies(need, self._room, times) < times:
            if self._coming is None:
                return NEVER
            self._move_to(self._coming[0])
        return self._at_us

    def room_at(self, at_us: int) -> Resources:
        """Return the room at that time. At `NEVER` it is today's, since nothing is sure to end."""
        if at_us == NEVER:
            return self._present
        self._move_to(at_us)
        return self._room

    def _move_to(self, at_us: int) -> None:
        self._at_us = at_us
        room, coming = self._room, self._coming
        while coming is not None and coming[0] <= at_us:
            for name, amount in coming[1].items():
                if name in room or name.startswith(DEVICE):
                    room[name] = room.get(name, 0) + amount
            coming = self._coming = next(self._releases, None)


class _NodeBasis(NamedTuple):
    """A node's settled room and its releases, and when so many members of a shape will fit.

    It holds only `at_us`, if that is given: a time limit that has yet to begin moves with the time.
    """

    room: Resources
    releases: list[Release]
    at_us: int | None
    fits_us: dict[tuple[Shape, int], int]


class NodeForecasts:
    """Keeps what the forecasts of nodes are made from. Call `forget` when a node changes."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._bases: dict[str, _NodeBasis] = {}

    def forget(self, name: str) -> None:
        self._bases.pop(name, None)

    def of(self, name: str, now_us: int, planned: Sequence[Release] = ()) -> CapacityForecast:
        """Return the forecast for one node, with the changes that are `planned` there."""
        room, releases, _, _ = self._basis(name, now_us)
        releases = sorted([*releases, *planned], key=_when) if planned else releases
        return CapacityForecast(room, releases, now_us)

    def fits_us(self, name: str, now_us: int, shape: Shape, members: int) -> int:
        """Return when so many members will fit on the node, if nothing is planned there."""
        known = self._basis(name, now_us).fits_us
        if (shape, members) not in known:
            if len(known) >= _SHAPES_KEPT:
                known.clear()
            known[shape, members] = self.of(name, now_us).when(shape.need, members)
        return max(known[shape, members], now_us)

    def _basis(self, name: str, now_us: int) -> _NodeBasis:
        state, known = self.state, self._bases.get(name)
        if known and known.at_us in (None, now_us) and name not in state.changed_nodes:
            return known
        running = state.on_node(name).allocations.values()
        releases = _soonest_first(running, now_us, state.nodes[name])
        moves = not state.starting.keys().isdisjoint(state.on_node(name).allocations.keys())
        known = _NodeBasis(settled_room(state, name), releases, now_us if moves else None, {})
        self._bases[name] = known
        return known


def limit_forecast(
    state: State, limit: Limit, now_us: int, planned: Sequence[Release] = ()
) -> CapacityForecast:
    """Return the forecast for the resources that the limit names, and for its slots."""
    charged = limit.usage.allocations
    room = {name: room_after_stops(limit.usage, most, name) for name, most in limit.max.items()}
    others = [
        *_soonest_first((a for a in state.starting.values() if a.id in charged), now_us),
        *planned,
    ]
    if limit.max_running is not None:
        room[SLOT] = limit.slots_after_stops()
        others += _slots_freed(charged.values(), now_us)
    running = (
        (max(at_us, now_us), charged[each].resources)
        for at_us, each in state.time_limits
        if each in charged
    )
    return CapacityForecast(room, merge(sorted(others, key=_when), running, key=_when), now_us)


def _slots_freed(allocations: Iterable[Allocation], now_us: int) -> list[Release]:
    ends: dict[str, int] = {}
    for each in allocations:
        if not each.stopping:
            ends[each.job] = max(ends.get(each.job, 0), expected_end(each, now_us))
    return [(end_us, {SLOT: 1}) for end_us in ends.values() if end_us != NEVER]

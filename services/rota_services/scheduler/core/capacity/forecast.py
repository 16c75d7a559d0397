"""Forecasts when room will come free, going by time limits. `NEVER` means that nobody can say."""

from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from operator import itemgetter

from msgspec import Struct

from rota_events.model.resources import DEVICE, Resources, copies
from rota_events.state import State
from rota_events.state.entities import Allocation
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
        self._move_to(from_us if from_us > self._at_us else self._at_us)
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
                if name in room:
                    room[name] += amount
                elif name.startswith(DEVICE):
                    room[name] = amount
            coming = self._coming = next(self._releases, None)


class _NodeBasis(Struct):
    """A node's settled room and its releases, and when so many members of a shape will fit.

    It holds only `at_us`, if that is given: a time limit that has yet to begin moves with the time.
    """

    room: Resources
    releases: list[Release]
    at_us: int | None
    fits_us: dict[tuple[Shape, int], int]


def node_forecast(
    state: State, name: str, now_us: int, planned: Sequence[Release] = ()
) -> CapacityForecast:
    """Return the forecast for one node, with the changes that are `planned` there."""
    basis = _basis(state, name, now_us)
    releases = sorted([*basis.releases, *planned], key=_when) if planned else basis.releases
    return CapacityForecast(basis.room, releases, now_us)


def fits_us(state: State, name: str, now_us: int, shape: Shape, members: int) -> int:
    """Return when so many members will fit on the node, if nothing is planned there."""
    known = _basis(state, name, now_us).fits_us
    if (shape, members) not in known:
        if len(known) >= _SHAPES_KEPT:
            known.clear()
        known[shape, members] = node_forecast(state, name, now_us).when(shape.need, members)
    return max(known[shape, members], now_us)


def moves_with_time(state: State, name: str, now_us: int) -> bool:
    """Return whether the node's forecast holds only now."""
    return _basis(state, name, now_us).at_us is not None


def _basis(state: State, name: str, now_us: int) -> _NodeBasis:
    usage = state.on_node(name)
    known: _NodeBasis | None = usage.cache.get(_NodeBasis)
    if known and known.at_us in (None, now_us):
        return known
    node, releases, at_us = state.nodes[name], [], None
    for each in usage.allocations.values():
        if (ends_us := each.ends_us) is not None and not each.stopping:
            if each.started_us is None:
                ends_us, at_us = expected_end(each, now_us), now_us
            releases.append((ends_us, charge_of(node, each) if usage.fractions else each.resources))
    releases.sort(key=_when)
    known = usage.cache[_NodeBasis] = _NodeBasis(settled_room(state, name), releases, at_us, {})
    return known


def limit_forecast(
    state: State, limit: Limit, now_us: int, planned: Sequence[Release] = ()
) -> CapacityForecast:
    """Return the forecast for the resources that the limit names, and for its slots."""
    charged = limit.usage.allocations
    room = {name: room_after_stops(limit.usage, most, name) for name, most in limit.max.items()}
    starting = (each for each in state.starting.values() if each.id in charged)
    others = [*((expected_end(each, now_us), each.resources) for each in starting), *planned]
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

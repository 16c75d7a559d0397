"""Works out when a blocked job can start, and what others may take without delaying it.

The time goes by the limits of what runs, and counts the reservations that come before the job's.
Another job may start if it ends by that time, or fits in what will be spare even then. Where the
time is unknown, only what is spare already counts, so the blocked job still starts in the end.
"""

from collections.abc import Iterable, Sequence

from rota_events.model.resources import Resources, add, copies, fits, plus, scaled
from rota_events.policies import policy_of
from rota_events.state import State
from rota_events.state.cluster import Usage
from rota_events.state.entities import Allocation, Job
from rota_services.scheduler.core.capacity.devices import (
    charge_of,
    common_room,
    members_by_node,
    taken_by,
)
from rota_services.scheduler.core.capacity.forecast import (
    NEVER,
    CapacityForecast,
    Release,
    limit_forecast,
    node_forecast,
)
from rota_services.scheduler.core.capacity.limits import Limit


class BackfillWindow:
    """What may run before one blocked job: anything that ends by `until_us` or fits in the spare.

    `needs` and `spare` are keyed by the usage of each node and limit that the job waits for. With
    None for `nodes`, it waits for its limits alone.
    """

    def __init__(
        self,
        state: State,
        now_us: int,
        job: Job,
        nodes: list[str] | None,
        limits: list[Limit],
        older: Sequence["BackfillWindow"],
    ) -> None:
        self.job = job
        short_of_nodes = nodes is not None and len(nodes) < job.count
        self.nodes = nodes = nodes or []
        self.needs: dict[Usage, Resources] = {}
        self._state = state
        self._members: dict[Usage, int] = {}
        names: dict[Usage, str] = {}
        for name, members in members_by_node(nodes).items():
            usage = state.on_node(name)
            names[usage], self._members[usage], self.needs[usage] = name, members, job.resources
        for limit in limits:
            if demand := limit.demand(job):
                self.needs[limit.usage] = demand
        self.rivals = rivals = rivals_among(older, self.needs)
        """The older windows that want room in the same places."""
        forecasts: dict[Usage, CapacityForecast] = {}
        for usage, name in names.items():
            forecasts[usage] = node_forecast(state, name, now_us, planned_use(rivals, usage))
        for limit in limits:
            if limit.usage in self.needs:
                planned = planned_use(rivals, limit.usage)
                forecasts[limit.usage] = limit_forecast(state, limit, now_us, planned)
        self.room_from_us = NEVER
        """When the job first fits in one of its places. No earlier time changes the window."""
        self.until_us = NEVER if short_of_nodes else self._start(forecasts, now_us)
        self.not_before_us = self.until_us
        """A job that ends later *outlasts* the window, and may still run when this one is to start.

        With no time known, it is still not to start before the older windows that it waits behind.
        """
        if self.until_us == NEVER:
            known = (each.until_us for each in rivals if each.until_us != NEVER)
            self.not_before_us = max(known, default=now_us)
        self.spare: dict[Usage, Resources] = {}
        self.spare_on: dict[str, Resources] = {}
        for usage, forecast in forecasts.items():
            self.spare[usage] = self._spare(usage, forecast)
            if usage in names:
                self.spare_on[names[usage]] = self.spare[usage]

    def fits_in(self, usage: Usage, room: Resources) -> bool:
        """Return whether the job has enough in this room of a node or a limit."""
        need, times = self._need(usage)
        return copies(need, room, times) == times

    def charge(
        self, job: Job, nodes: list[str], limits: list[Limit], made: Sequence[Allocation]
    ) -> None:
        """Take a job that outlasts the window out of what is spare. A claimant has none `made`."""
        for rank, name in enumerate(nodes):
            if (spare := self.spare_on.get(name)) is not None:
                node = self._state.nodes[name]
                add(spare, charge_of(node, made[rank]) if made else taken_by(job, 1, spare), -1)
        for limit in limits:
            if limit.usage in self.spare:
                add(self.spare[limit.usage], limit.demand(job), -1)

    def _need(self, usage: Usage) -> tuple[Resources, int]:
        """Return what must fit there, and how many times. Members' shares do not add up."""
        members = self._members.get(usage)
        return (self.job.resources, members) if members else (self.needs[usage], 1)

    def _start(self, forecasts: dict[Usage, CapacityForecast], at_us: int) -> int:
        """Return the first time at which the job fits everywhere and delays no older window."""
        while True:
            next_us = at_us
            for usage, each in forecasts.items():
                fits_us = each.when(*self._need(usage), at_us)
                next_us, self.room_from_us = max(next_us, fits_us), min(self.room_from_us, fits_us)
            if self.rivals:
                delayed = [e for e in self.rivals if self._would_delay(e, forecasts, next_us)]
                next_us = min([each.until_us for each in delayed], default=next_us)
            elif len(forecasts) == 1:
                return next_us
            if next_us in (at_us, NEVER):
                return next_us
            at_us = next_us

    def _would_delay(
        self, older: "BackfillWindow", forecasts: dict[Usage, CapacityForecast], start_us: int
    ) -> bool:
        """Return whether the job lacks room that is free then and that the older job leaves spare.

        It is not enough to fit in each, since a GPU share might do that on different devices.
        """
        return self._straddles(older, start_us) and not all(
            self.fits_in(usage, common_room([older.spare[usage], forecast.room_at(start_us)]))
            for usage, forecast in forecasts.items()
            if usage in older.spare
        )

    def _straddles(self, older: "BackfillWindow", start_us: int) -> bool:
        end_us = end_of(self.job, start_us) if policy_of(self._state).backfills else NEVER
        return start_us < older.until_us and end_us > older.not_before_us

    def _spare(self, usage: Usage, forecast: CapacityForecast) -> Resources:
        """Return what is left beside the job, also as older jobs start while it runs."""
        rooms = [forecast.room_at(self.until_us)]
        for each in self.rivals:
            if usage in each.spare and self._straddles(each, self.until_us):
                rooms.append(each.spare[usage])
        least = common_room(rooms)
        if usage in self._members:
            self.needs[usage] = taken_by(self.job, self._members[usage], least)
        return plus(least, self.needs[usage], -1)


def rivals_among(older: Sequence[BackfillWindow], places: Iterable[Usage]) -> list[BackfillWindow]:
    """Return the windows that want room on any of these nodes, or under any of these limits."""
    return [each for each in older if not each.needs.keys().isdisjoint(places)] if older else []


def end_of(job: Job, start_us: int) -> int:
    """Return when the job would reach its time limit, or `NEVER` if it has none."""
    limit_us = job.spec.time_limit_us
    return NEVER if limit_us is None else min(start_us + limit_us, NEVER)


def planned_use(windows: Sequence[BackfillWindow], usage: Usage) -> list[Release]:
    """Return how the windows' jobs will take and give back room on one node or under one limit."""
    changes = []
    for window in windows:
        if usage in window.needs and window.until_us != NEVER:
            changes.append((window.until_us, scaled(window.needs[usage], -1)))
            if (end_us := end_of(window.job, window.until_us)) != NEVER:
                changes.append((end_us, window.needs[usage]))
    return changes


def members_allowed(binding: list[BackfillWindow], job: Job, node: str, at_most: int) -> int:
    """Return how many of the job's members, up to `at_most`, the windows allow on the node."""
    for window in binding:
        if node in window.spare_on:
            at_most = copies(job.resources, window.spare_on[node], at_most)
    return at_most


def members_now(binding: list[BackfillWindow], job: Job, node: str, free: Resources) -> int:
    """Return how many members fit both in the node's free room and in what the windows allow."""
    rooms = [free]
    for window in binding:
        if node in window.spare_on:
            if not fits(job.resources, window.spare_on[node]):
                return 0
            rooms.append(window.spare_on[node])
    return copies(job.resources, common_room(rooms), job.most_per_node)


def delays_under_limit(binding: list[BackfillWindow], job: Job, limit: Limit) -> bool:
    """Return whether the job would take room under the limit that a window protects."""
    return any(
        not fits(limit.demand(job), window.spare[limit.usage])
        for window in binding
        if limit.usage in window.spare
    )


def delays_any(
    binding: list[BackfillWindow], job: Job, nodes: list[str], limits: list[Limit]
) -> bool:
    """Return whether the job would take room that a window protects, if it ran on these nodes."""
    for name, members in members_by_node(nodes).items():
        if members_allowed(binding, job, name, members) < members:
            return True
    return bool(limits) and any(delays_under_limit(binding, job, limit) for limit in limits)

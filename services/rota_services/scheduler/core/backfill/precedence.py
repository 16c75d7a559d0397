"""Says who may overtake a job that has a reservation, and for how long.

A reservation binds every other job, with two exceptions. A job that is ahead in the same queue may
overtake, until the reserved job has waited for `patience`. So may a job within its queue's
guarantee. Both give way once the reservation is *overdue*: its job would fit now, but for the work
that has overtaken it. While a reservation has no known start, short jobs may also borrow its room.
"""

from collections.abc import Iterator

from rota_events.model.resources import add, fits
from rota_events.policies import policy_of
from rota_events.state import State
from rota_events.state.cluster import Usage
from rota_events.state.entities import Allocation, Job
from rota_events.state.waiting import rank_of
from rota_services.scheduler.core.backfill.promises import stood_at_last_review
from rota_services.scheduler.core.backfill.windows import BackfillWindow
from rota_services.scheduler.core.capacity.devices import charge_of, settled_room
from rota_services.scheduler.core.capacity.forecast import NEVER
from rota_services.scheduler.core.capacity.limits import limits_of, room_after_stops
from rota_services.scheduler.core.capacity.shares import diverging_queues, stays_within_guarantee


class Precedence:
    """Compares waiting jobs at one instant. Call `forget` after anything is charged."""

    def __init__(self, state: State, now_us: int) -> None:
        self._state = state
        self._now_us = now_us
        self._policy = policy_of(state)
        self._covered: dict[tuple[str, str], bool] = {}

    def forget(self) -> None:
        self._covered.clear()

    def is_ahead(self, job: Job, other: Job) -> bool:
        """Return whether the job comes before the other in one queue, whatever the shares are."""
        state = self._state
        if job.queue != other.queue:
            return False
        if job.priority != other.priority:
            return job.priority > other.priority
        if job.test != other.test or (
            job.user != other.user and state.queues[job.queue].settings.fair_users
        ):
            return False
        if job.seen != other.seen and not self._policy.reorders:
            return job.seen < other.seen
        ours, theirs = (self._policy.order(each, state, self._now_us) for each in (job, other))
        return (ours, rank_of(job)) < (theirs, rank_of(other))

    def is_owed_more(self, job: Job, other: Job) -> bool:
        """Return whether a guarantee covers the job, and none that it lacks covers the other."""
        if not self._state.preempting or job.queue == other.queue:
            return False
        return self._is_covered(job, other.queue) and not self._is_covered(other, job.queue)

    def _is_covered(self, job: Job, against: str) -> bool:
        covered = self._covered.get((job.id, against))
        if covered is None:
            queues = diverging_queues(job.queue, against)[0]
            covered = self._covered[job.id, against] = _stays_within(self._state, job, queues)
        return covered


def _stays_within(state: State, job: Job, queues: list[str]) -> bool:
    covered = False
    for name in queues:
        if not state.queues[name].settings.guaranteed.keys().isdisjoint(job.resources):
            if not stays_within_guarantee(state, job, name):
                return False
            covered = True
    return covered


def is_overdue(state: State, window: BackfillWindow) -> bool:
    """Return whether the window's job would fit now, but for the work that overtook it."""
    job = window.job
    chosen_seq = job.reservation.chosen_seq if job.reservation else state.seq
    for name in window.spare_on:
        usage, room = state.on_node(name), settled_room(state, name)
        for each in () if window.fits_in(usage, room) else _made_since(usage, chosen_seq):
            add(room, charge_of(state.nodes[name], each))
        if not window.fits_in(usage, room):
            return False
    for limit in limits_of(state, job):
        usage, bound = limit.usage, limit.max
        if limit.full_of_jobs and all(
            each.made_seq < chosen_seq for each in limit.usage.allocations.values()
        ):
            return False
        room = {name: room_after_stops(usage, most, name) for name, most in bound.items()}
        need = {name: n for name, n in window.needs.get(usage, {}).items() if name in bound}
        for each in () if fits(need, room) else _made_since(usage, chosen_seq):
            add(room, each.resources)
        if not fits(need, room):
            return False
    return True


def may_borrow(window: BackfillWindow, job: Job, now_us: int) -> bool:
    """Return whether the job is short enough for reserved room whose time of use nobody knows.

    Its time limit must be no longer than the reservation had stood at its last review. So the room
    does not idle for ever, and the reserved job waits at most twice as long.
    """
    had, limit_us = window.job.reservation, job.spec.time_limit_us
    if had is None or limit_us is None or window.until_us != NEVER:
        return False
    return limit_us <= stood_at_last_review(had, now_us)


def _made_since(usage: Usage, seq: int) -> Iterator[Allocation]:
    return (
        each for each in usage.allocations.values() if each.made_seq > seq and not each.stopping
    )

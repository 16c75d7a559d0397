"""Decides what later jobs may take without delaying a blocked job ahead of them.

The blocked head of a queue gets a `BackfillWindow`: the time by which its room will be free, going
by time limits, and what will be spare even then, on its nodes and under its limits. A later job may
start if it ends by that time or fits in what is spare. Where the time is unknown, only what is
spare already counts, so the head still starts in the end.

A window binds the jobs that are considered after its own. Once its job has been overtaken for
`PATIENCE_US`, it also binds the smaller jobs of other queues, and of other users where users share
equally. Those would otherwise keep it waiting for ever by having the lower share. It never binds a
queue that is below a guarantee of its own.

A window is computed only when somebody could overtake, so a plain backlog costs nothing.
"""

from collections import Counter
from collections.abc import Collection, Iterator

from rota_events import facts
from rota_events.model.resources import Resources, add, copies, fits, plus, scaled
from rota_events.policies import POLICIES
from rota_events.state.cluster import Usage
from rota_events.state.entities import Job
from rota_events.state.waiting import rank_of, shape_of
from rota_events.times import MINUTE
from rota_services.scheduler.core.backfill.reservations import reserve
from rota_services.scheduler.core.capacity import forecast
from rota_services.scheduler.core.capacity.limits import SLOT, Limit, limits_of
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.capacity.shares import below_guarantee, diverging_queues
from rota_services.scheduler.core.decision import DecisionBuilder

PATIENCE_US = 5 * MINUTE


class BackfillWindow:
    """What may run before one blocked job: anything that ends by `until_us` or fits in the spare.

    It protects room under `limits` and, if `with_nodes`, on reserved nodes too.
    """

    def __init__(
        self, job: Job, limits: list[Limit], *, with_nodes: bool, considered: bool
    ) -> None:
        self.job = job
        self.limits = limits
        self.with_nodes = with_nodes
        self.considered = considered
        self.confined = False
        self.computed = False
        self.until_us = forecast.NEVER
        self.spare_on: dict[str, Resources] = {}
        self.spare_under: dict[Usage, Resources] = {}

    def precedes(self, job: Job) -> bool:
        """Return whether it binds the job, which is being considered now, by having come first."""
        return self.considered and (not self.confined or self.job.queue == job.queue)


def _is_smaller(job: Job, than: Job) -> bool:
    return not fits(scaled(than.resources, than.count), scaled(job.resources, job.count))


def _seniority(job: Job) -> tuple[int, int]:
    return job.reservation.since_us if job.reservation else forecast.NEVER, job.seen


class BackfillWindows:
    """The windows of one placement pass."""

    def __init__(self, decision: DecisionBuilder, node_index: NodeIndex) -> None:
        self._decision = decision
        self._state = state = decision.state
        self._node_index = node_index
        self._windows: dict[str, BackfillWindow] = {}
        self._started: list[Job] = []
        for job in sorted(state.reserved.values(), key=_seniority) if state.reserved else ():
            had = job.reservation
            if (
                had
                and not had.kept
                and job.waiting
                and decision.now_us - had.since_us >= PATIENCE_US
            ):
                limits = limits_of(state, job)
                self._windows[job.id] = BackfillWindow(
                    job, limits, with_nodes=bool(had.nodes), considered=False
                )

    def add(self, job: Job, limits: list[Limit], *, with_nodes: bool) -> None:
        """Open a window for a blocked job.

        Behind an older and larger job it binds only its own queue, or the two could deadlock.
        """
        self._windows.pop(job.id, None)
        window = BackfillWindow(job, limits, with_nodes=with_nodes, considered=True)
        window.confined = any(self._binds_by_age(each.job, job) for each in self._windows.values())
        self._windows[job.id] = window

    def yields_to_elder(self, job: Job) -> bool:
        """Return whether another user's job, which comes later by share, heads the queue by age."""
        elders = (window.job for window in self._windows.values() if window.job.queue == job.queue)
        return any(self._binds_by_age(each, job) and not self._at_own_cap(each) for each in elders)

    def _at_own_cap(self, job: Job) -> bool:
        limits = limits_of(self._state, job)
        return any(limit.user is not None and limit.blocks(job) for limit in limits)

    def binding(self, job: Job) -> list[BackfillWindow]:
        """Return the windows that the job must fit around, but for those that it ends within."""
        backfills = POLICIES[self._state.config.policy].backfills
        limit_us = job.spec.time_limit_us if backfills else None
        found = []
        for window in self._windows.values():
            if window.job.test != job.test or window.job is job:
                continue
            if window.precedes(job) or self._binds_by_age(window.job, job):
                if not window.computed:
                    self._compute(window)
                known = limit_us is not None and window.until_us != forecast.NEVER
                if not known or self._decision.now_us + (limit_us or 0) > window.until_us:
                    found.append(window)
        return found

    def shut_out(self, job: Job, nodes: Collection[str]) -> bool:
        """Return True if it is quick to see that the job may use none of the nodes.

        It is False while a window is yet to be computed: that emits facts, which must not depend on
        a cache.
        """
        if not all(window.computed for window in self._windows.values()):
            return False
        limit_us = job.spec.time_limit_us
        end_us = forecast.NEVER if limit_us is None else self._decision.now_us + limit_us
        for name in nodes:
            for window in self._windows.values():
                spare = window.spare_on.get(name)
                if spare is not None and window.precedes(job) and window.job is not job:
                    in_time = end_us <= window.until_us < forecast.NEVER
                    if not in_time and not fits(job.resources, spare):
                        break
            else:
                return False
        return True

    def served(
        self, job: Job, nodes: list[str], binding: list[BackfillWindow], limits: list[Limit]
    ) -> None:
        """Take what the job was given out of the spare room of the windows that bound it."""
        self._windows.pop(job.id, None)
        self._started.append(job)
        for window in self._windows.values():
            if window not in binding:
                window.computed &= window.precedes(job)
                continue
            for name in nodes:
                if name in window.spare_on:
                    add(window.spare_on[name], job.resources, -1)
            for limit in limits:
                if limit.usage in window.spare_under:
                    add(window.spare_under[limit.usage], limit.demand(job), -1)

    def close(self) -> bool:
        """End the reservations of jobs that no longer head a queue.

        Return True if one of them may have held somebody back, so that the pass must be repeated.
        """
        again = False
        for window in self._windows.values():
            if window.considered and window.job.reservation is None and self._overtaken(window.job):
                self._compute(window)
            again |= not window.considered
        for job in sorted(self._reserved_jobs(), key=rank_of):
            if job.id not in self._windows or not self._windows[job.id].considered:
                self._decision.emit(facts.JobUnreserved(job=job.id, reason="no longer next"))
        return again

    def _overtaken(self, job: Job) -> bool:
        return any(self._rivals(job, each) and _is_smaller(each, job) for each in self._started)

    def _rivals(self, elder: Job, job: Job) -> bool:
        """Return whether shares decide which of the two goes first."""
        if elder.queue != job.queue:
            return True
        fair = bool(self._state.queues[job.queue].settings.fair_users)
        return fair and elder.user != job.user and elder.priority == job.priority

    def _reserved_jobs(self) -> Iterator[Job]:
        reserved = self._state.reserved.values()
        return (job for job in reserved if job.reservation and not job.reservation.kept)

    def _binds_by_age(self, elder: Job, job: Job) -> bool:
        return (
            _seniority(elder)[0] <= self._decision.now_us - PATIENCE_US
            and elder.test == job.test
            and self._rivals(elder, job)
            and _seniority(elder) < _seniority(job)
            and _is_smaller(job, elder)
            and not any(
                below_guarantee(self._state, name)
                for name in diverging_queues(job.queue, elder.queue)[0]
            )
        )

    def _compute(self, window: BackfillWindow) -> None:
        state, now_us, job = self._state, self._decision.now_us, window.job
        taken = {
            name for each in self._windows.values() if each is not window for name in each.spare_on
        }
        members = Counter(
            reserve(
                self._decision,
                self._node_index,
                job,
                shape_of(job),
                taken,
                with_nodes=window.with_nodes,
            )
        )
        on = {name: forecast.node_forecast(state, name, now_us) for name in members}
        limits = [limit for limit in window.limits if limit.demand(job)]
        under = [forecast.limit_forecast(state, limit, now_us) for limit in limits]
        times = [on[name].when(job.resources, count) for name, count in members.items()]
        times += [each.when(limit.bounded(job)) for limit, each in zip(limits, under, strict=True)]
        if window.with_nodes and members.total() < job.count:
            times.append(forecast.NEVER)
        window.until_us = max(times, default=now_us)
        window.spare_on = {
            name: plus(expected.room_at(window.until_us), job.resources, -members[name])
            for name, expected in on.items()
        }
        window.spare_under = {
            limit.usage: plus(expected.room_at(window.until_us), limit.bounded(job), -1)
            for limit, expected in zip(limits, under, strict=True)
        }
        for limit in limits:
            if limit.max_running is not None:
                slots = forecast.slots_at(limit, window.until_us, now_us) - 1
                window.spare_under[limit.usage][SLOT] = slots
        window.computed = True


def members_allowed(binding: list[BackfillWindow], job: Job, node: str, at_most: int) -> int:
    """Return how many of the job's members, up to `at_most`, the windows allow on the node."""
    for window in binding:
        if node in window.spare_on:
            at_most = copies(job.resources, window.spare_on[node], at_most)
    return at_most


def delays_under_limit(binding: list[BackfillWindow], job: Job, limit: Limit) -> bool:
    """Return whether the job would take room under the limit that a window protects."""
    return any(
        not fits(limit.demand(job), window.spare_under[limit.usage])
        for window in binding
        if limit.usage in window.spare_under
    )

"""Says who may be preempted for whom. A fact names the victim rule in its field `law`.

- `guarantee`: a job that fits within its queue's guarantee may take from queues above theirs, and
  never pushes one below.
- `shortfall`: failing that, the same by one resource alone, which is the one that the job lacks.
- `priority`: where a queue asks for it, a job may displace a strictly lower priority there.
- `node`: a job tied to a node may clear it of untied jobs of a strictly lower priority, in any
  queue, and never pushes another queue below its guarantee.

No rule takes a job that is not preemptible, or that is already stopping. Nor may a job take an
overdue one that started while it was waiting, until that has run for as long as it had waited.

A job that was itself preempted may use no rule until it has waited for `patience`. So a loss is not
passed on. It also means that two queues cannot preempt each other in a loop: to use `shortfall` a
second time, a job would have to have been a victim in between.
"""

from collections.abc import Iterator
from functools import cached_property
from heapq import merge
from itertools import takewhile

from rota_events.model.config import DEFAULT_PREEMPT_AFTER_US, lineage
from rota_events.model.resources import COUNTLESS, CPU, MEMORY
from rota_events.state import State
from rota_events.state.entities import Allocation, Job
from rota_events.state.preemptible import (
    ByPreference,
    PreemptibleAllocations,
    Preference,
    beyond,
    preference,
)
from rota_events.state.waiting import JobClass, QueueKey
from rota_services.scheduler.core.capacity.limits import room_after_stops
from rota_services.scheduler.core.capacity.lines import Group, Lines
from rota_services.scheduler.core.capacity.shares import diverging_queues, stays_within_guarantee
from rota_services.scheduler.core.preemption.borrowers import Borrowers, draws_on, spare
from rota_services.scheduler.core.preemption.victims import Budget

SHORTFALL = "shortfall"
_ALIKE = 8
"""With so many allocations of each size on average, merging sizes is quicker than walking."""
_COMMONEST_FIRST = ("", CPU, MEMORY)
"""Of the resources that a job lacks, the last of these is the short one, unless it lacks others."""


def may_ever_preempt(state: State, queue: str) -> bool:
    """Return whether the configuration lets the queue's untied jobs preempt at all."""
    return bool(state.queues[queue].settings.preempt_lower_priority) or any(
        state.queues[name].settings.guaranteed for name in lineage(queue)
    )


def may_preempt_now(state: State, borrowers: Borrowers, queue_key: QueueKey) -> bool:
    """Return False if none of the queue's waiting, untied jobs has anybody to take from."""
    if not state.preempting or not state.waiting.by_queue[queue_key]:
        return False
    queue = queue_key.queue
    if state.queues[queue].settings.preempt_lower_priority and (
        running := state.preemptible.get(queue_key)
    ):
        priority = -state.waiting.ranked(queue_key).peekitem(0)[0][0]
        if running.together[0].priority < priority:
            return True
    owed = {
        name
        for each in lineage(queue)
        for name, amount in state.queues[each].settings.guaranteed.items()
        if room_after_stops(state.in_queue(each), amount, name) > 0
    }
    return bool(owed) and (
        any(borrowers.with_spare(queue)) or any(any(borrowers.of_resource(queue, e)) for e in owed)
    )


def may_preempt_from(state: State, job: Job) -> int:
    """Return the time at which the job will have waited long enough to preempt."""
    after_us = state.queues[job.queue].settings.preempt_after_us
    return job.ready_us + (DEFAULT_PREEMPT_AFTER_US if after_us is None else after_us)


def restrained_until(state: State, job: Job) -> int:
    """Return until when the job may not preempt, since it was a victim. Otherwise 0."""
    return job.ready_us + state.config.patience_us if job.preempted else 0


def lowest_priority_on(state: State, node: str) -> int | None:
    """Return the lowest priority among what could be preempted on the node, if anything could."""
    running = state.on_node(node).allocations.values() if node in state.nodes else ()
    return min((a.priority for a in running if a.preemptible and not a.stopping), default=None)


def may_clear_their_node(state: State, tied: Group) -> Iterator[JobClass]:
    """Yield the classes of a tied group that outrank something that runs on their node."""
    lowest = lowest_priority_on(state, tied.node)
    return iter(()) if lowest is None else tied.above(lowest)


def preemption_times(state: State, lines: Lines) -> Iterator[int]:
    """Yield when the next job of each class that may find a victim is allowed to preempt."""
    classes = [each for group in lines.tied for each in may_clear_their_node(state, group)]
    borrowers = Borrowers(state)
    for queue_key, waiting in state.waiting.by_queue.items() if state.preempting else ():
        if may_preempt_now(state, borrowers, queue_key):
            classes += waiting
    for each in classes:
        job = state.jobs[each.next_id]
        yield may_preempt_from(state, job)
        if job.preempted:
            yield restrained_until(state, job)
            yield restrained_until(state, _last_alike(state, job))
    yield from (each.protected_until_us for each in state.protected.values() if classes)


def _last_alike(state: State, job: Job) -> Job:
    job_class = state.waiting.class_of.get(job.id)
    return state.jobs[job_class.unclaimed[-1][2]] if job_class and job_class.unclaimed else job


def rules_to_try(
    state: State, borrowers: Borrowers, job: Job, now_us: int
) -> Iterator["VictimRules"]:
    """Yield the rules without `shortfall`, and then with it for each resource that is owed."""
    yield VictimRules(state, borrowers, job, now_us)
    if now_us < restrained_until(state, job):
        return
    for name in sorted(job.resources, key=_scarcity, reverse=True):
        if _keeps_within(state, job, name) and any(borrowers.of_resource(job.queue, name)):
            yield VictimRules(state, borrowers, job, now_us, name)


def _scarcity(name: str) -> tuple[int, str]:
    common = _COMMONEST_FIRST
    return common.index(name) if name in common else len(common), name


def _keeps_within(state: State, job: Job, name: str) -> set[str]:
    """Return the job's queues that are guaranteed this resource, and would stay within that."""
    return {
        queue
        for queue in lineage(job.queue)
        if (amount := state.queues[queue].settings.guaranteed.get(name)) is not None
        and room_after_stops(state.in_queue(queue), amount, name) >= job.resources[name] * job.count
    }


class VictimRules:
    """The rules as they apply to one preemptor. `shortfall` applies if a resource is `short`."""

    def __init__(
        self, state: State, borrowers: Borrowers, job: Job, now_us: int, short: str = ""
    ) -> None:
        self._state = state
        self._borrowers = borrowers
        self._job = job
        self.now_us = now_us
        self.short = short
        # Identical jobs start in first-seen order, so a victim acts for those behind it too.
        self.restrained = job.preempted and all(
            now_us < restrained_until(state, each) for each in (job, _last_alike(state, job))
        )
        self._by_priority = (
            bool(state.queues[job.queue].settings.preempt_lower_priority) and not self.restrained
        )
        self._entitled = _keeps_within(state, job, short) if short else set()
        self._exceeded = {
            name
            for queue in self._entitled
            for name in state.queues[queue].settings.guaranteed.keys() & job.resources.keys()
            if queue not in _keeps_within(state, job, name)
        }
        self._within = {
            name: stays_within_guarantee(state, job, name)
            for name in lineage(job.queue)
            if state.queues[name].settings.guaranteed.keys() & job.resources.keys()
            and not self.restrained
        }
        self._protected = frozenset(
            each.id
            for each in state.protected.values()
            if now_us < each.protected_until_us
            and any(job.ready_us <= made.made_us for made in state.allocations_of(each))
        )
        alike = job.queue, job.priority, job.test, job.spec.node, self.restrained, short
        guarantees = frozenset(self._entitled), frozenset(self._exceeded), *self._within.items()
        self.reach = (*alike, self._protected, *guarantees)
        """Preemptors that are alike in this have the same victims."""
        self._draws: dict[object, Budget | None] = {}

    @property
    def reclaiming(self) -> bool:
        """Whether the job would stay within a guarantee of its queue or of an ancestor."""
        return any(self._within.values())

    def rule_for(self, victim: Allocation) -> str:
        """Return the rule under which the allocation may be preempted, or "" if there is none."""
        job = self._job
        if victim.stopping or not victim.preemptible or victim.test != job.test:
            return ""
        if victim.job in self._protected:
            return ""
        if victim.queue == job.queue and self._by_priority and victim.priority < job.priority:
            return "priority"
        if self.short in victim.resources and victim.queue in self._owing_short:
            return "" if self.draws(victim, SHORTFALL) is None else SHORTFALL
        owed = victim.queue in self._owing
        tied = (
            job.spec.node == victim.node
            and not self.restrained
            and victim.priority < job.priority
            and not self._state.jobs[victim.job].spec.node
        )
        if (owed or tied) and self.draws(victim) is not None:
            return "guarantee" if owed else "node"
        return ""

    def is_short(self, victim: Job, lacking: set[str]) -> bool:
        """Return whether `shortfall` may take the victim, where the job lacks these resources.

        The job must stay within its guarantee of all that it lacks. It must not take anything
        scarcer than the short resource out of the victim's guarantee.
        """
        guaranteed = (
            name
            for queue in diverging_queues(self._job.queue, victim.queue)[1]
            for name in self._state.queues[queue].settings.guaranteed
            if name in lacking and name in victim.resources
        )
        return (
            self.short in lacking
            and lacking.isdisjoint(self._exceeded)
            and all(_scarcity(name) <= _scarcity(self.short) for name in guaranteed)
        )

    def draws(self, victim: Allocation, law: str = "") -> Budget | None:
        """Return what taking the victim draws on the budget, or None if its queue has nothing to
        spare.
        """
        key = (victim.queue, law == SHORTFALL, *victim.resources.items())
        if key not in self._draws:
            counted = [self.short] if law == SHORTFALL else list(victim.resources)
            self._draws[key] = self._compute_draws(victim, counted)
        return self._draws[key]

    def _compute_draws(self, victim: Allocation, counted: list[str]) -> Budget | None:
        drawn: Budget = {}
        for queue in diverging_queues(self._job.queue, victim.queue)[1]:
            if (here := draws_on(self._state, queue, victim, counted)) is None:
                return None
            drawn |= here
        return drawn

    def most_freed(self, name: str) -> int:
        """Return a bound on how much of a resource all the victims together may free."""
        job, state, total = self._job, self._state, 0
        if self._by_priority or self.short or job.spec.node:
            return COUNTLESS
        for other in sorted(self._owing):
            if state.preemptible.get(QueueKey(other, job.test)):
                theirs = diverging_queues(job.queue, other)[1]
                bound = (e for e in theirs if name in state.queues[e].settings.guaranteed)
                spares = (spare(state, queue, name) for queue in bound)
                total += min((each for each in spares if each >= 0), default=COUNTLESS)
        return total

    def candidates(self) -> Iterator[Allocation]:
        """Yield every possible victim, the most preferred first."""
        return filter(self.rule_for, self.exposed())

    def exposed(self, after: Preference | None = None) -> Iterator[Allocation]:
        """Yield, in the same order, all that some rule might reach, or only those `after` a
        preference.
        """
        job, state = self._job, self._state
        streams: list[Iterator[Allocation]] = []
        if job.spec.node in state.nodes:
            streams.append(iter(sorted(state.allocations_on(job.spec.node), key=preference)))
        for queue in sorted({job.queue, *self._owing, *self._owing_short}):
            if not (running := state.preemptible.get(QueueKey(queue, job.test))):
                continue
            later = beyond(running.together, after)
            if queue == job.queue and self._by_priority:
                streams.append(takewhile(lambda each: each.priority < job.priority, later))
            elif queue in self._owing_short:
                streams.append(later)
            elif queue in self._owing:
                streams += (beyond(each, after) for each in self._sizes_to_spare(running))
        return streams[0] if len(streams) == 1 else merge(*streams, key=preference)

    def _sizes_to_spare(self, running: PreemptibleAllocations) -> list[ByPreference]:
        """Return a queue's allocations, and if it is worth it, only those of sizes it can spare.

        Reclaiming leaves a queue just above its guarantee, with its youngest jobs too large to go.
        """
        sizes = running.by_size.values()
        if self.draws(running.together[0]) is not None or len(sizes) * _ALIKE > len(running):
            return [running.together]
        return [each for each in sizes if self.draws(each[0]) is not None]

    @cached_property
    def _owing(self) -> set[str]:
        """The queues from which `guarantee` may take."""
        queue, owing = self._job.queue, set()
        for other, _ in self._borrowers.with_spare(queue) if self.reclaiming else ():
            ours = diverging_queues(queue, other)[0]
            within = [self._within[name] for name in ours if name in self._within]
            if within and all(within):
                owing.add(other)
        return owing

    @cached_property
    def _owing_short(self) -> set[str]:
        """The queues from which `shortfall` may take."""
        queue, queues = self._job.queue, self._state.queues
        return {
            other
            for other, _ in (self._borrowers.of_resource(queue, self.short) if self.short else ())
            if all(
                each in self._entitled
                for each in diverging_queues(queue, other)[0]
                if self.short in queues[each].settings.guaranteed
            )
        }

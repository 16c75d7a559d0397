"""Every cause of one job's wait, in the order in which placement meets them."""

from collections.abc import Iterator
from itertools import takewhile

from rota_events.model.ranges import size_of
from rota_events.model.resources import describe
from rota_events.state import State
from rota_events.state.cluster import oldest_first
from rota_events.state.entities import Job
from rota_events.state.waiting import QueueKey, rank_of, shape_of
from rota_events.times import describe_duration, rfc3339
from rota_services.scheduler.core.backfill.windows import delays_under_limit
from rota_services.scheduler.core.capacity.eligibility import never_fits
from rota_services.scheduler.core.capacity.limits import Limit, limits_of
from rota_services.scheduler.core.capacity.shares import Shares
from rota_services.scheduler.core.placement import scale_up
from rota_services.scheduler.core.placement.claims import claimants, claimed_nodes
from rota_services.scheduler.core.placement.node_choice import choose_nodes
from rota_services.scheduler.core.placement.ordering import QueueCursor
from rota_services.scheduler.core.preemption.candidates import CandidateNodes, VictimBounds
from rota_services.scheduler.core.preemption.planner import PreemptionPlanner
from rota_services.scheduler.core.preemption.rules import (
    VictimRules,
    may_ever_preempt,
    may_preempt_from,
)
from rota_services.scheduler.diagnosis.cause import (
    Cause,
    called,
    counted,
    jobs_called,
    jobs_of,
    users_of,
)
from rota_services.scheduler.diagnosis.main import kind_of_limit
from rota_services.scheduler.diagnosis.own import under_way, unreadiness
from rota_services.scheduler.diagnosis.rehearsal import DryRun, Rehearsal, rooms_of
from rota_services.scheduler.diagnosis.room import Survey, reservation_of

NOTHING = Cause(
    kind="nothing",
    text="nothing keeps it waiting: Rota would start it at its next decision",
)


def causes_of(state: State, job: Job) -> list[Cause]:
    """As of the state's last fact, for a job that has not started or an array's next task.

    A job that is not ready is also told what it would meet if it were. Never empty.
    """
    if job.locked or claimed_nodes(job):
        return under_way(state, job)
    causes = list(unreadiness(state, job))
    if reason := never_fits(state, job):
        remedy = "a node, pool or limit that is large enough; meanwhile it blocks nobody"
        return [*causes, Cause(kind="never-fits", text=reason, remedy=remedy)]
    return [*causes, *_Inquiry(state, job).causes()] or [NOTHING]


class _Inquiry:
    def __init__(self, state: State, job: Job) -> None:
        self._state, self._job, self._shape = state, job, shape_of(job)
        self._decision, self._node_index = DryRun(state, state.at_us), rooms_of(state)
        self._limits = limits_of(state, job)
        self._pass = Rehearsal(self._decision, self._node_index, job)

    def causes(self) -> Iterator[Cause]:
        state, job = self._state, self._job
        obstacles = [*self._under_limits(), *self._on_nodes()]
        yield from obstacles
        if not job.waiting:
            return
        head = self._pass.head if state.config.policy == "fifo" else None
        if head:
            yield Cause(
                kind="fifo",
                text=f"the policy is fifo, and {called(head)} waits at the head of the queue",
                remedy=f"{called(head)} starts, or the policy becomes one that backfills",
                jobs=[head.id],
                queue=job.queue,
            )
        if obstacles or head or state.waiting.class_of[job.id].head() != job.id:
            yield from self._ahead()
        elif claimants := [arrival[2] for arrival in state.waiting.class_of[job.id].claimants]:
            text = f"room is being cleared for {jobs_called(state, claimants)}, and it gets that"
            yield Cause(kind="ahead", text=text, jobs=claimants)
        if {each.kind for each in obstacles} & {"no-room", "queue-max", "user-max", "max-running"}:
            yield from self._preemption()

    def _under_limits(self) -> Iterator[Cause]:
        job = self._job
        for limit in self._limits:
            if limit.full_of_jobs:
                yield self._too_many(limit)
            if limit.lacks(job):
                yield self._too_much(limit._replace(max_running=None))
                continue
            for window in self._pass.binding:
                if delays_under_limit([window], job, limit):
                    yield reservation_of(self._state, window, job, f"under the max of {limit}", [])

    def _promised(self, limit: Limit) -> list[str]:
        state = self._state
        return [e.id for e in claimants(state) if limit.usage in state.charged_to(e.queue, e.user)]

    def _too_many(self, limit: Limit) -> Cause:
        running, most = limit.usage.jobs, limit.max_running or 0
        jobs = jobs_of(oldest_first(limit.usage.allocations.values())) + self._promised(limit)
        setting = "max_running" if limit.user is None else "user_max_running"
        return Cause(
            kind="max-running",
            text=f"{limit} may run {counted(most, 'job')} at once, and has {running:,}: "
            + jobs_called(self._state, jobs),
            remedy=f"the end of {running - most + 1:,} of them, or a {setting} of {running + 1:,}",
            jobs=jobs,
            queue=limit.queue,
            numbers={"running": running, setting: most},
        )

    def _too_much(self, limit: Limit) -> Cause:
        state, short = self._state, limit.lacks(self._job)
        names, charged = sorted(short), oldest_first(limit.usage.allocations.values())
        promised = self._promised(limit)
        who = [users_of(state, charged, names)]
        who += [f"room is kept for {jobs_called(state, promised)}"] if promised else []

        def amounts(of: dict[str, int]) -> str:
            return describe({name: of.get(name, 0) for name in names})

        enough = amounts({name: limit.max[name] + short[name] for name in names})
        setting = "max" if limit.user is None else "user_max"
        return Cause(
            kind=kind_of_limit(limit),
            text=f"it needs {amounts(limit.bounded(self._job))}, and {limit} uses "
            f"{amounts(limit.usage.used)} of its {setting} of {amounts(limit.max)}: "
            + "; ".join(filter(None, who)),
            remedy=f"{describe(short)} comes free there, or the {setting} rises to {enough}",
            jobs=jobs_of(e for e in charged if e.resources.keys() & short.keys()) + promised,
            queue=limit.queue,
            numbers=short,
        )

    def _on_nodes(self) -> Iterator[Cause]:
        state, job, node_index, binding = (
            self._state,
            self._job,
            self._node_index,
            self._pass.binding,
        )
        found = len(choose_nodes(self._decision, node_index, job, self._shape, binding))
        if found + scale_up.members_to_be_had(state, node_index, job, self._shape) < job.count:
            yield from Survey(state, node_index, job, binding, state.at_us).causes()

    def _ahead(self) -> Iterator[Cause]:
        state, job = self._state, self._job
        if ours := self._ahead_in_its_queue():
            remedy = f"they start, or rota priority {job.id} {ours[0].priority + 1}"
            yield self._those(ours, f"in queue {job.queue}", remedy)
        theirs = [
            state.jobs[arrival[2]]
            for job_class in self._pass.before
            if job_class.queue_key.queue != job.queue and job_class.queue_key.test == job.test
            for arrival in job_class.unclaimed
        ]
        if theirs:
            where = "in queues whose turn comes first"
            yield self._those(theirs, where, f"they start, or queue {job.queue} comes to use less")

    def _ahead_in_its_queue(self) -> list[Job]:
        """By rank, unless the policy or fair shares put a whole line first."""
        state, job = self._state, self._job
        own, rank = state.waiting.class_of[job.id], rank_of(job)
        by_rank = state.config.policy != "responsive"
        by_rank &= not state.queues[job.queue].settings.fair_users
        found = [state.jobs[arrival[2]] for arrival in own.claimants]
        cursor, passed = QueueCursor(state, own.queue_key, Shares(state), state.at_us), False
        while cursor.next:
            job_class = cursor.next[1]
            passed |= job_class is own
            waiting = (state.jobs[arrival[2]] for arrival in job_class.unclaimed)
            if by_rank or job_class is own:
                jobs = list(takewhile(lambda each: rank_of(each) < rank, waiting))
            else:
                jobs = [] if passed else list(waiting)
            if jobs and not never_fits(state, jobs[0]):
                found += jobs
            cursor.advance(job_class, served=False)
        return sorted(found, key=rank_of)

    def _those(self, jobs: list[Job], where: str, remedy: str) -> Cause:
        total = sum(size_of(each.tasks.pending) if each.tasks else 1 for each in jobs)
        ids = [each.id for each in jobs]
        noun = "task" if all(each.tasks for each in jobs) else "job"
        text = f"it stands behind {counted(total, noun)} {where}: {jobs_called(self._state, ids)}"
        return Cause(kind="ahead", text=text, remedy=remedy, jobs=ids, numbers={"ahead": total})

    def _preemption(self) -> Iterator[Cause]:
        state, job = self._state, self._job
        if not (job.spec.node or may_ever_preempt(state, job.queue)):
            running = state.preemptible.get(QueueKey(job.queue, job.test))
            if running and running.peekitem(0)[1].priority < job.priority:
                text = f"jobs of lower priority run, but queue {job.queue} does not preempt them"
                remedy = f"preempt_lower_priority: true for queue {job.queue}"
                yield Cause(kind="preemption", text=text, remedy=remedy, queue=job.queue)
            return
        rules, due_us = VictimRules(state, job), may_preempt_from(state, job)
        if not any(rules.candidates()):
            yield Cause(kind="preemption", text=f"it may preempt nobody: {self._no_law(rules)}")
            return
        candidates = CandidateNodes(
            self._decision, self._node_index, VictimBounds(state, self._node_index), self._shape
        )
        plan = PreemptionPlanner(
            state, candidates, job, rules, self._limits, self._pass.binding
        ).plan()
        if plan is None:
            text = "it preempts nobody, since all that it may lawfully stop would not make room"
            yield Cause(kind="preemption", text=text)
        elif due_us > state.at_us:
            victims = [victim.job.id for victim in plan.victims]
            after, whom = describe_duration(due_us - job.ready_us), jobs_called(state, victims)
            yield Cause(
                kind="preemption",
                text=f"it may preempt only after waiting {after}",
                remedy=f"at {rfc3339(due_us)} it may stop {whom or 'others'}",
                jobs=victims,
                queue=job.queue,
                until_us=due_us,
            )

    def _no_law(self, rules: VictimRules) -> str:
        job, settings = self._job, self._state.queues[self._job.queue].settings
        reasons = []
        if settings.preempt_lower_priority:
            reasons.append(f"nothing preemptible in its queue has a priority below {job.priority}")
        if rules.reclaiming:
            reasons.append("no other queue has preemptible work above its guarantee")
        elif job.spec.node:
            reasons.append(f"what runs on {job.spec.node} outranks it, is tied there or protected")
        elif settings.guaranteed or not reasons:
            reasons.append("it would not stay within a guarantee of its queue")
        return ", and ".join(reasons)

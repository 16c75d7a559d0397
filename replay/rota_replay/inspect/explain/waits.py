"""Divides a job's time, from its submission to its end, among its states and their causes.

The time between two facts goes to what the job was doing in the state between them. A job waits
whenever none of its attempts is running, and the wait goes to its main cause. An array waits until
its first task starts, and its tasks' own waits are summed apart. The fold begins at the snapshot
before the submission.

A log does not record when a scheduler stopped, only when the next began to lead. So the time from
the last fact before that is set apart, as time in which there may have been no scheduler.
"""

from collections import Counter
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from rota_events import facts
from rota_events.clock_steps import step_of
from rota_events.facts import Entry
from rota_events.garbage import collector_paused
from rota_events.model.ranges import size_of
from rota_events.model.resources import fits
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.fold import apply
from rota_events.state.waiting import shape_of
from rota_events.times import SECOND, describe_duration, rfc3339
from rota_replay.inspect.explain.lookup import FactLookup
from rota_replay.inspect.time_travel import Position
from rota_services.scheduler.core.capacity.eligibility import members_on_new_node, suits
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.placement.claims import claimed_nodes
from rota_services.scheduler.diagnosis import index_nodes, main_cause
from rota_services.scheduler.diagnosis.cause import MEANINGS, MOST_NAMED, jobs_called, listed
from rota_services.scheduler.diagnosis.job_causes import behind_counterparts, blocked_pools

MOST_OUTAGES_NOTED = 3
MAYBE_OUTAGE = ", with no scheduler for some or all of the time"
NO_NODE = "the cluster had no node"
_OUT_OF_SERVICE = ("lost", "held", "draining")


class WaitPart(Struct):
    """The time that a job spent for one cause, or in one state."""

    kind: str
    text: str
    seconds: float


class WaitBreakdown(Struct):
    """A job's whole wait or life. The parts add up to `seconds`, and the largest comes first."""

    seconds: float
    parts: list[WaitPart]


class TaskWaits(Struct):
    """The waits of an array's tasks. `seconds` is their sum, to which the parts add up."""

    tasks: int
    longest_seconds: float
    seconds: float
    parts: list[WaitPart]


class DividedTime(NamedTuple):
    """A job's wait, its whole life, an array's tasks' waits, and a note on each recent outage.

    `task_unlocks` are the facts by which an array's tasks went back to their queue.
    """

    wait: WaitBreakdown
    life: WaitBreakdown
    task_waits: TaskWaits | None
    outages: list[str]
    task_unlocks: list[Entry]


def divide_time(lookup: FactLookup, job: Job, now_us: int) -> DividedTime:
    """Return where the job's time went. If it has not ended, it is counted until `now_us`."""
    first = lookup.submission(job.array or job.id) or lookup.submission(job.id)
    if first is None:
        return DividedTime(WaitBreakdown(0, []), WaitBreakdown(0, []), None, [], [])
    state = lookup.replayer.state_at(Position(seq=first.seq))
    counter = _TimeCounter(state, job)
    with collector_paused():
        for entry in lookup.replayer.entries(state.seq, lookup.upto):
            if job.id not in state.jobs and counter.current() is None:
                break
            counter.follow(entry)
        else:
            counter.count(now_us - state.at_us)
    return counter.result()


def describe_main_cause(state: State, node_index: NodeIndex, job: Job) -> tuple[str, str]:
    """Return the kind of the main cause of a job's wait, and a few words for it."""
    kind, subject = main_cause(state, node_index, job)
    coming = [state.nodes[name] for name in claimed_nodes(job) if name in state.nodes]
    if kind == "never-fits" and not state.nodes and not state.pools:
        return kind, NO_NODE
    if kind == "booting" and any(node.mode == "requested" for node in coming):
        return kind, "waiting for a provider to create a node"
    if kind == "pool":
        pools = blocked_pools(state, [node.name for node in coming]) or [
            pool
            for pool in state.pools.values()
            if pool.blocked and members_on_new_node(job, shape_of(job), pool)
        ]
        for pool in pools:
            return kind, f"pool {pool.name} was blocked by its provider: {pool.blocked}"
    nodes = dict.fromkeys(each.node for each in state.allocations_of(job))
    if lost := [
        name for name in nodes if name in state.nodes and state.nodes[name].state == "lost"
    ]:
        return kind, f"{MEANINGS[kind]}, while contact with {listed(lost)} was lost"
    return kind, MEANINGS[kind].format(subject)


_Spent = Counter[tuple[str, str]]


class _TimeCounter:
    """Folds the facts after a submission, and counts the time between them for one job."""

    def __init__(self, state: State, job: Job) -> None:
        self._state, self._job = state, job
        self._node_index = index_nodes(state)
        self._wait: _Spent = Counter()
        self._life: _Spent = Counter()
        self._task_wait: _Spent = Counter()
        self._lost = {name for name, node in state.nodes.items() if node.lost_us is not None}
        self._away = {name for name, node in state.nodes.items() if node.state in _OUT_OF_SERVICE}
        self._away_remark: str | None = None
        """Names the nodes of `_away` that could hold the job, or is None if out of date."""
        self._unstarted: dict[str, Job] = {}
        """The array's tasks that the log has introduced, and that are not running."""
        self._waited_us: Counter[str] = Counter()
        self._pending_us = 0
        self._dependencies = 0
        self._last_dependencies = ""
        self._outages: list[str] = []
        self._task_unlocks: list[Entry] = []

    def current(self) -> Job | None:
        """Return the job, or its array until the log introduces it, or None once it has ended."""
        job, jobs = self._job, self._state.jobs
        if job.id in jobs:
            return jobs[job.id]
        array = jobs.get(job.array)
        implied = array.implied_task(job.index or 0) if array else None
        if implied is None or implied.outcome:
            return None
        return implied if implied.deferred == "counterparts" else array

    def follow(self, entry: Entry) -> None:
        """Count the time up to this fact, and fold it."""
        state, fact = self._state, entry.fact
        if (length_us := entry.at_us - step_of(fact) - state.snapshot.at_us) > 0:
            self._count_before(entry, length_us)
        allocation = self._job.tasks and state.allocations.get(getattr(fact, "allocation", ""))
        apply(state, *entry)
        if isinstance(fact, facts.JobUpdated):
            self._away_remark = None
        if isinstance(fact, facts.NodeFact):
            self._away_remark = None
            node = state.nodes.get(fact.node)
            (self._lost.add if node and node.lost_us is not None else self._lost.discard)(fact.node)
            is_away = node and node.state in _OUT_OF_SERVICE
            (self._away.add if is_away else self._away.discard)(fact.node)
        elif self._job.tasks:
            self._follow_task(allocation.job if allocation else getattr(fact, "job", ""))
            match fact:
                case facts.JobUnlocked() if (
                    fact.job in self._unstarted and fact.reason != "returned"
                ):
                    self._task_unlocks.append(entry)

    def _count_before(self, entry: Entry, length_us: int) -> None:
        outage = isinstance(entry.fact, facts.LeaderElected)
        if outage:
            self._outages.append(
                f"a scheduler began to lead at {rfc3339(entry.at_us)} (seq {entry.seq}), and there "
                f"was none for some or all of the {describe_duration(length_us)} before that"
            )
        self.count(length_us, MAYBE_OUTAGE if outage else "")

    def _follow_task(self, task_id: str) -> None:
        task = self._state.jobs.get(task_id)
        if task and task.array == self._job.id and task.started_us is None:
            self._unstarted[task_id] = task
            self._waited_us.setdefault(task_id, self._pending_us)
        else:
            self._unstarted.pop(task_id, None)

    def count(self, length_us: int, remark: str = "") -> None:
        """Count this much time in the present state, with the remark after each text."""
        current = self.current()
        if current is None or length_us <= 0:
            return
        if self._job.tasks:
            self._count_tasks(current, length_us, remark)
        started = current.started_us is not None and current.id == self._job.id
        if started:
            kind, text = self._activity(current)
            self._life[kind, text + remark] += length_us
            return
        kind, text = self._cause(next(iter(self._unstarted.values()), current))
        self._wait[kind, text + remark] += length_us
        self._life["waiting", "waiting" + remark] += length_us

    def _count_tasks(self, array: Job, length_us: int, remark: str) -> None:
        if array.tasks and (pending := size_of(array.tasks.pending)):
            if unmatched := behind_counterparts(array):
                self._task_wait["counterparts", MEANINGS["counterparts"] + remark] += (
                    unmatched * length_us
                )
            if pending > unmatched:
                kind, text = self._cause(array)
                self._task_wait[kind, text + remark] += (pending - unmatched) * length_us
            self._pending_us += length_us
        causes: dict[object, tuple[str, str]] = {}
        for task in self._unstarted.values():
            alike = self._state.waiting.class_of.get(task.id) if not task.reservation else None
            if (key := alike or task.id) not in causes:
                causes[key] = self._cause(task)
            kind, text = causes[key]
            self._task_wait[kind, text + remark] += length_us
            self._waited_us[task.id] += length_us

    def _cause(self, job: Job) -> tuple[str, str]:
        state = self._state
        self._node_index.refresh()
        kind, text = describe_main_cause(state, self._node_index, job)
        if kind == "dependency" and (left := state.dependencies.count_parents(job)):
            self._dependencies = max(self._dependencies, left)
            parents = islice(state.dependencies.parents(job), MOST_NAMED)
            self._last_dependencies = listed([jobs_called(state, [each]) for each in parents], left)
            if left < self._dependencies:
                self._last_dependencies += f", the last of {self._dependencies:,} dependencies"
        return kind, text + self._describe_away(job) if kind == "no-room" else text

    def _describe_away(self, job: Job) -> str:
        """Return a remark on the nodes that could hold the job, if they were in service."""
        if self._away_remark is None:
            nodes = (self._state.nodes[name] for name in sorted(self._away))
            names = [
                node.name
                for node in nodes
                if suits(shape_of(job), node) and fits(job.resources, node.capacity)
            ]
            verb = "was" if len(names) == 1 else "were"
            self._away_remark = f", while {listed(names)} {verb} out of service" if names else ""
        return self._away_remark

    def _activity(self, job: Job) -> tuple[str, str]:
        """Return what a job or an array that has started is doing."""
        state = self._state
        lost = [
            name
            for name in sorted(self._lost)
            if any(
                each.job == job.id or (job.tasks and each.job in job.tasks.live)
                for each in state.allocations_on(name)
            )
        ]
        if lost:
            where = f"on {listed(lost)}, with which contact was lost"
            return "lost-node", f"a task was {where}" if job.tasks else where
        if job.tasks:
            if len(job.tasks.live) > len(self._unstarted):
                return "running", "tasks were running"
            return "between-tasks", "no task was running"
        if any(each.stopping for each in state.allocations_of(job)):
            return "stopping", "being stopped"
        return "running", "running"

    def result(self) -> DividedTime:
        task_waits = None
        if tasks := self._job.tasks:
            summed = self._breakdown(self._task_wait)
            longest_us = max([self._pending_us, *self._waited_us.values()])
            task_waits = TaskWaits(tasks.size, longest_us / SECOND, summed.seconds, summed.parts)
        wait, life = self._breakdown(self._wait), self._breakdown(self._life)
        outages = self._outages[-MOST_OUTAGES_NOTED:]
        return DividedTime(wait, life, task_waits, outages, self._task_unlocks)

    def _breakdown(self, spent: _Spent) -> WaitBreakdown:
        # A wait for dependencies is named after those that were left at its end.
        named = f"waiting for {self._last_dependencies or 'a dependency'}"
        parts = [
            WaitPart(kind, text.replace(MEANINGS["dependency"], named), length_us / SECOND)
            for (kind, text), length_us in spent.most_common()
        ]
        return WaitBreakdown(spent.total() / SECOND, parts)

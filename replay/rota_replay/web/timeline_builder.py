"""Folds facts into a state, and notes in a timeline what each did to the nodes and queues.

It can begin at any state, so a stretch of a long log costs no more than a short log.
"""

from collections import Counter
from functools import lru_cache

from rota_events import facts
from rota_events.clock_steps import step_of
from rota_events.facts import Entry, Fact
from rota_events.model.config import lineage
from rota_events.model.ranges import size_of
from rota_events.model.resources import CPU, Resources, describe
from rota_events.state import State
from rota_events.state.entities import Allocation, Job
from rota_events.state.fold import apply
from rota_replay.web.lines import is_notable, is_preemption
from rota_replay.web.row_layout import RowLayout
from rota_replay.web.timeline import (
    NONE,
    Bar,
    Facts,
    JobRow,
    NodeRow,
    Numbering,
    QueueRow,
    StepSeries,
    Timeline,
)
from rota_replay.wording import phrase

_THINNEST = 64
"""An allocation that uses none of its node's main resource is drawn as this fraction of it."""


class TimelineBuilder:
    """Adds facts to a timeline one at a time. `state` is that before the first, and is changed."""

    def __init__(self, title: str, state: State) -> None:
        self.timeline = Timeline(title, Facts(), [], [], [], [], [])
        self.state = state
        self.position = 0
        self._seq = self._at_us = self._stepped_us = 0
        self._captions = Numbering[tuple[str, str, str]]()
        self._amounts = Numbering[tuple[tuple[str, int], ...]]()
        self._jobs, self._nodes, self._queues = Numbering[str](), Numbering[str](), Numbering[str]()
        self._layouts: dict[str, RowLayout] = {}
        self._placed: dict[str, tuple[str, str]] = {}
        self._open_bars: dict[str, list[Bar]] = {}
        self._waiting: Counter[str] = Counter()
        self._note_start()

    def _note_start(self) -> None:
        for name in self.state.nodes:
            self._note_node(name)
        waiting: dict[str, int] = {}
        for job in self.state.jobs.values():
            waiting[job.queue] = waiting.get(job.queue, 0) + _waiting_in(job)
        for name, count in waiting.items():
            self._note_waiting(name, count)
        for allocation in self.state.allocations.values():
            self._open(allocation)
        for name in self.state.queues if self.state.seq else ():
            self._note_limits(name)
            self._note_usage(name)

    def add(self, entry: Entry) -> Job | None:
        """Fold and note one fact, and return the job that it is about, if that is known."""
        state, fact = self.state, entry.fact
        self.position = len(self.timeline.facts.seq)
        name, node = self._subjects(fact)
        array = state.jobs.get(fact.array) if isinstance(fact, facts.JobSubmitted) else None
        job, allocation = state.jobs.get(name), getattr(fact, "allocation", "")
        job_waited, array_waited = _waiting_in(job), _waiting_in(array)
        charged = state.allocations.get(allocation)
        apply(state, *entry)
        job = job or state.jobs.get(name)
        self._record(entry, job, name, node)
        if isinstance(fact, facts.JobFact):
            if job:
                self._note_waiting(job.queue, _waiting_in(state.jobs.get(name)) - job_waited)
            if array:
                self._note_waiting(array.queue, _waiting_in(array) - array_waited)
        elif isinstance(fact, facts.AllocationMade) and not charged:
            self._open(state.allocations[allocation])
            self._note_usage(state.allocations[allocation].queue)
        elif isinstance(fact, facts.AllocationFact) and charged:
            self._extend(fact, charged)
        elif isinstance(fact, facts.NodeFact):
            self._note_node(fact.node, fact.type.removeprefix("node."))
        elif isinstance(fact, facts.QueueConfigured | facts.QueueDropped):
            self._note_limits(fact.queue)
        return job

    def finish(self) -> Timeline:
        """Return the timeline of the facts so far."""
        timeline = self.timeline
        timeline.captions = [(kind, text) for kind, text, _ in self._captions]
        timeline.caption_ends = [rest for _, _, rest in self._captions]
        timeline.amounts = [dict(each) for each in self._amounts]
        return timeline

    def amounts(self, resources: Resources) -> int:
        """Return the index of these resources in the timeline's `amounts`."""
        return self._amounts[tuple(resources.items())]

    def job_row(self, name: str, job: Job | None = None) -> int:
        """Return the index of the job's row, which is filled in from the job once that is known."""
        if not name:
            return NONE
        rows = self.timeline.jobs
        if (index := self._jobs.setdefault(name, len(rows))) == len(rows):
            rows.append(JobRow(name))
        row = rows[index]
        if row.queue == NONE and (job := job or self.state.jobs.get(name)):
            row.name = job.name
            row.about = _about(job.user, job.priority, job.count, tuple(job.resources.items()))
            self._queue(job.queue)
            row.queue = self._queues[job.queue]
            row.array = self.job_row(job.array)
        return index

    def _subjects(self, fact: Fact) -> tuple[str, str]:
        """Return the job and the node that a fact is about. Either may be empty."""
        if isinstance(fact, facts.AllocationMade):
            return fact.job, fact.node
        if isinstance(fact, facts.AllocationFact):
            return self._placed.get(fact.allocation, ("", ""))
        return getattr(fact, "job", ""), getattr(fact, "node", "")

    def _record(self, entry: Entry, job: Job | None, name: str, node: str) -> None:
        seq, at_us, fact = entry
        timeline, columns = self.timeline, self.timeline.facts
        if step := step_of(fact):
            self._stepped_us += step
            timeline.stepped_us.set(self.position, self._stepped_us)
        at_us -= self._stepped_us
        if self.position:
            at_us = max(at_us, self._at_us)  # The axis cannot run backwards.
        columns.seq.append(seq - self._seq)
        columns.at_us.append(at_us - self._at_us)
        self._seq, self._at_us = seq, at_us
        text, other, rest = phrase(fact)
        columns.caption.append(self._captions[fact.type, text, rest])
        columns.job.append(self.job_row(name, job))
        columns.node.append(self._node(node))
        columns.other.append(self.job_row(other))
        columns.allocation.append(getattr(fact, "allocation", ""))
        if is_preemption(fact):
            timeline.preemptions.append(self.position)
        if is_notable(entry):
            timeline.notable.append(self.position)

    def _node(self, name: str) -> int:
        if name and name not in self._nodes:
            self.timeline.nodes.append(NodeRow(name))
            self._layouts[name] = RowLayout()
        return self._nodes[name] if name else NONE

    def _queue(self, name: str) -> QueueRow:
        if self._queues[name] == len(self.timeline.queues):
            self.timeline.queues.append(QueueRow(name))
            self.timeline.queues[-1].state.set(self.position, "open")
        return self.timeline.queues[self._queues[name]]

    def _note_waiting(self, queue: str, change: int) -> None:
        for name in lineage(queue) if change else ():
            self._waiting[name] += change
            self._queue(name).waiting.set(self.position, self._waiting[name])

    def _note_usage(self, queue: str) -> None:
        for name in lineage(queue) if queue else ():
            self._note_amounts(self._queue(name).used, self.state.in_queue(name).used)

    def _note_limits(self, name: str) -> None:
        if queue := self.state.queues.get(name):
            row = self._queue(name)
            row.state.set(self.position, "draining" if queue.dropped else "open")
            self._note_amounts(row.max, queue.settings.max)
            self._note_amounts(row.guaranteed, queue.settings.guaranteed)

    def _note_amounts(self, series: dict[str, StepSeries], amounts: Resources) -> None:
        for resource in amounts:
            if resource not in series:
                series[resource] = StepSeries()
        for resource, steps in series.items():
            steps.set(self.position, amounts.get(resource))

    def _note_node(self, name: str, event: str = "") -> None:
        if not name:
            return
        row = self.timeline.nodes[self._node(name)]
        if node := self.state.nodes.get(name):
            row.resource = row.resource or _main_resource(node.capacity)
            row.capacity.set(self.position, node.capacity.get(row.resource, 0))
            row.resources.set(self.position, self.amounts(node.capacity))
            row.state.set(self.position, node.state)
            row.reason.set(self.position, node.reason or None)
        elif event in ("removed", "abandoned"):
            row.state.set(self.position, event)

    def _open(self, allocation: Allocation) -> None:
        self._placed[allocation.id] = allocation.job, allocation.node
        if not allocation.node:
            return
        row = self.timeline.nodes[self._node(allocation.node)]
        row.resource = row.resource or _main_resource(allocation.resources)
        node = self.state.nodes.get(allocation.node)
        capacity = node.capacity.get(row.resource, 0) if node else 0
        amount = max(allocation.resources.get(row.resource) or capacity // _THINNEST, 1)
        job, made = self.job_row(allocation.job), self.position
        started = NONE if allocation.started_us is None else made
        stopping = made if allocation.stopping else NONE
        bars = self._open_bars[allocation.id] = [
            Bar(job, low, high, allocation.placeholder, made, started, stopping)
            for low, high in self._layouts[allocation.node].place(amount, capacity)
        ]
        bars[0].resources = self.amounts(allocation.resources)
        row.bars += bars

    def _extend(self, fact: facts.AllocationFact, allocation: Allocation) -> None:
        for bar in self._open_bars.get(allocation.id, ()):
            if isinstance(fact, facts.AllocationStarted) and bar.started == NONE:
                bar.started = self.position
            elif isinstance(fact, facts.AllocationStopping) and bar.stopping == NONE:
                bar.stopping = self.position
            elif isinstance(fact, facts.AllocationReleased):
                bar.released = self.position
                self._layouts[allocation.node].free((bar.low, bar.high))
        if isinstance(fact, facts.AllocationReleased):
            self._open_bars.pop(allocation.id, None)
            self._note_usage(allocation.queue)


@lru_cache(maxsize=1_000)
def _about(user: str, priority: int, members: int, resources: tuple[tuple[str, int], ...]) -> str:
    gang = f"{members} members of " if members > 1 else ""
    parts = (user, f"priority {priority}", gang + describe(dict(resources)))
    return " · ".join(filter(None, parts))


def _waiting_in(job: Job | None) -> int:
    """Return how many waiting jobs an unfinished job or array stands for."""
    if job is None:
        return 0
    return size_of(job.tasks.pending) if job.tasks else not job.locked


def _main_resource(amounts: Resources) -> str:
    return CPU if CPU in amounts else min(amounts, default="")

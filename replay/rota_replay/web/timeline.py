"""Gathers what the page draws, in one pass over the facts.

The checker runs in the same pass, and its books give the totals. Every point in time is a position,
which here is the index of a fact. The page turns positions into times, or spreads them evenly when
their order matters more. Tables refer to each other by index, with -1 for none.
"""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

from msgspec import Struct, field

from rota_events import facts
from rota_events.facts import Entry, Fact
from rota_events.model.resources import CPU, Resources, describe
from rota_replay.check import Checker, Rule, Violation
from rota_replay.check.books import JobAccount
from rota_replay.web.row_layout import RowLayout
from rota_replay.wording import phrase

NONE = -1
_THINNEST = 64
"""An allocation that uses none of its node's main resource is drawn as this fraction of it."""


class StepSeries(Struct):
    """A value over time: it becomes `value[i]` at the position `at[i]`."""

    at: list[int] = []
    value: list[int | str | None] = []

    def set(self, position: int, value: int | str | None) -> None:
        if value != (self.value[-1] if self.value else None):
            self.at.append(position)
            self.value.append(value)


class Bar(Struct, array_like=True, gc=False):
    """An allocation or a piece of one, from `low` to `high` of its node's main resource."""

    job: int
    low: int
    high: int
    placeholder: bool
    made: int
    started: int = NONE
    stopping: int = NONE
    released: int = NONE


class NodeRow(Struct):
    """A node's row: its capacity of its main resource, its state, and its allocations."""

    name: str
    resource: str = ""
    capacity: StepSeries = field(default_factory=StepSeries)
    state: StepSeries = field(default_factory=StepSeries)
    bars: list[Bar] = []


class QueueRow(Struct):
    """A queue's row, which counts the queues below it too.

    A job counts as waiting while it is not locked, whether or not it is ready.
    """

    name: str
    waiting: StepSeries = field(default_factory=StepSeries)
    used: dict[str, StepSeries] = {}
    max: dict[str, StepSeries] = {}
    guaranteed: dict[str, StepSeries] = {}


class JobRow(Struct, array_like=True, gc=False):
    """A job or an array. `about` is a line with its user, priority and resources."""

    id: str
    name: str = ""
    queue: int = NONE
    about: str = ""
    array: int = NONE


class Facts(Struct):
    """The facts as columns, indexed by position.

    `seq` and `at_us` hold differences, which compress well. `other` is the job that a fact makes
    way for or blames.
    """

    seq: list[int] = []
    at_us: list[int] = []
    caption: list[int] = []
    job: list[int] = []
    node: list[int] = []
    other: list[int] = []


class Timeline(Struct):
    """All that the page draws.

    Each caption is a fact's type and the words of its phrase up to the other job's name. The words
    after that name are in `caption_ends`, at the same index. `preemptions` holds positions. Arrays
    are in `jobs`, but `job_count` leaves them out.
    """

    title: str
    facts: Facts
    captions: list[tuple[str, str]]
    jobs: list[JobRow]
    nodes: list[NodeRow]
    queues: list[QueueRow]
    violations: list[Violation]
    job_count: int = 0
    caption_ends: list[str] = []
    preemptions: list[int] = []


Key = TypeVar("Key", bound=Hashable)


class _Numbering(dict[Key, int], Generic[Key]):
    """Numbers its keys in the order in which they are first asked for."""

    def __missing__(self, key: Key) -> int:
        self[key] = len(self)
        return self[key]


def chart(entries: Iterable[Entry], title: str, rules: Iterable[Rule] = ()) -> Timeline:
    """Return the timeline of these facts, with their violations of Rota's rules and of `rules`."""
    builder = _TimelineBuilder(title, Checker(rules))
    for entry in entries:
        builder.add(entry)
    timeline = builder.timeline
    timeline.captions = [(kind, text) for kind, text, _ in builder.captions]
    timeline.caption_ends = [rest for _, _, rest in builder.captions]
    timeline.violations.sort(key=lambda violation: violation.seq)
    return timeline


class _TimelineBuilder:
    """Adds facts to a timeline one at a time, feeding each to the checker."""

    def __init__(self, title: str, checker: Checker) -> None:
        self.timeline = Timeline(title, Facts(), [], [], [], [], [])
        self.checker, self.books = checker, checker.books
        self.position = NONE
        self.seq = self.at_us = 0
        self.captions = _Numbering[tuple[str, str, str]]()
        self.jobs, self.nodes, self.queues = _Numbering[str](), _Numbering[str](), _Numbering[str]()
        self.layouts: dict[str, RowLayout] = {}
        self.placed: dict[str, tuple[str, str]] = {}
        self.open_bars: dict[str, list[Bar]] = {}
        self.waiting: dict[str, int] = {}

    def add(self, entry: Entry) -> None:
        self.position += 1
        fact = entry.fact
        job, node = self._subjects(fact)
        touched = [name for name in (job, getattr(fact, "array", "")) if name]
        before = [self._waiting(name) for name in touched]
        allocation = self.books.allocations.get(getattr(fact, "allocation", ""))
        self.timeline.violations += self.checker.feed(entry)
        self._record(entry, job, node)
        if isinstance(fact, facts.AllocationFact):
            self._draw(fact)
            if isinstance(fact, facts.AllocationMade | facts.AllocationReleased):
                self._note_usage(allocation.job if allocation else self.books.jobs.get(job))
        elif isinstance(fact, facts.JobFact):
            if isinstance(fact, facts.Submitted):
                self._describe_job(fact)
            for name, (was, count) in zip(touched, before, strict=True):
                now, new_count = self._waiting(name)
                self._note_waiting(was or now, new_count - count)
        elif isinstance(fact, facts.NodeFact):
            self._note_node(fact)
        elif isinstance(fact, facts.QueueConfigured):
            row = self._queue(fact.queue)
            self._note_amounts(row.max, fact.max or {})
            self._note_amounts(row.guaranteed, fact.guaranteed or {})

    def _subjects(self, fact: Fact) -> tuple[str, str]:
        """Return the job and the node that a fact is about. Either may be empty."""
        if isinstance(fact, facts.AllocationMade):
            return self.placed.setdefault(fact.allocation, (fact.job, fact.node))
        if isinstance(fact, facts.AllocationFact):
            return self.placed.get(fact.allocation, ("", ""))
        return getattr(fact, "job", ""), getattr(fact, "node", "")

    def _record(self, entry: Entry, job: str, node: str) -> None:
        seq, _, fact = entry
        at_us = self.books.at_us  # It leaves out the steps of the clock.
        if self.position:
            at_us = max(at_us, self.at_us)  # The axis cannot run backwards.
        columns = self.timeline.facts
        columns.seq.append(seq - self.seq)
        columns.at_us.append(at_us - self.at_us)
        self.seq, self.at_us = seq, at_us
        text, other, rest = phrase(fact)
        columns.caption.append(self.captions[fact.type, text, rest])
        columns.job.append(self._job(job))
        columns.node.append(self._node(node))
        columns.other.append(self._job(other))
        if isinstance(fact, facts.AllocationStopping) and fact.reason == "preempted":
            self.timeline.preemptions.append(self.position)

    def _job(self, name: str) -> int:
        if name and name not in self.jobs:
            self.timeline.jobs.append(JobRow(name))
        return self.jobs[name] if name else NONE

    def _node(self, name: str) -> int:
        if name and name not in self.nodes:
            self.timeline.nodes.append(NodeRow(name))
            self.layouts[name] = RowLayout()
        return self.nodes[name] if name else NONE

    def _queue(self, name: str) -> QueueRow:
        if self.queues[name] == len(self.timeline.queues):
            self.timeline.queues.append(QueueRow(name))
        return self.timeline.queues[self.queues[name]]

    def _describe_job(self, fact: facts.Submitted) -> None:
        if not fact.job:
            return
        row = self.timeline.jobs[self.jobs[fact.job]]
        self.timeline.job_count += isinstance(fact, facts.JobSubmitted)
        self._queue(fact.queue)
        gang = f"{fact.count} members of " if fact.count > 1 else ""
        parts = (fact.user, f"priority {fact.priority}", gang + describe(fact.resources))
        row.name, row.about = fact.name, " · ".join(filter(None, parts))
        row.queue, row.array = self.queues[fact.queue], self._job(getattr(fact, "array", ""))

    def _waiting(self, name: str) -> tuple[JobAccount | None, int]:
        """Return the job's account, and how many waiting jobs it stands for."""
        job = self.books.jobs.get(name)
        if job is None or job.token is not None:
            return job, 0
        return job, 1 if job.pending is None else job.pending

    def _note_waiting(self, job: JobAccount | None, change: int) -> None:
        for queue in job.queues if job and change else ():
            count = self.waiting[queue.name] = self.waiting.get(queue.name, 0) + change
            self._queue(queue.name).waiting.set(self.position, count)

    def _note_usage(self, job: JobAccount | None) -> None:
        for queue in job.queues if job else ():
            self._note_amounts(self._queue(queue.name).used, queue.used)

    def _note_amounts(self, series: dict[str, StepSeries], amounts: Resources) -> None:
        for resource in amounts:
            if resource not in series:
                series[resource] = StepSeries()
        for resource, steps in series.items():
            steps.set(self.position, amounts.get(resource))

    def _note_node(self, fact: facts.NodeFact) -> None:
        node = self.books.nodes.get(fact.node)
        if node is None or not fact.node:
            return
        row = self.timeline.nodes[self.nodes[node.name]]
        row.resource = row.resource or _main_resource(node.capacity)
        row.capacity.set(self.position, node.capacity.get(row.resource, 0))
        row.state.set(self.position, node.closed or ("lost" if node.lost_seq else "up"))

    def _draw(self, fact: facts.AllocationFact) -> None:
        if isinstance(fact, facts.AllocationMade):
            if fact.node and fact.allocation not in self.open_bars:
                self._open_bars(fact)
            return
        for bar in self.open_bars.get(fact.allocation, ()):
            if isinstance(fact, facts.AllocationStarted) and bar.started == NONE:
                bar.started = self.position
            elif isinstance(fact, facts.AllocationStopping) and bar.stopping == NONE:
                bar.stopping = self.position
            elif isinstance(fact, facts.AllocationReleased):
                bar.released = self.position
                self.layouts[self.placed[fact.allocation][1]].free((bar.low, bar.high))
                self.open_bars.pop(fact.allocation, None)

    def _open_bars(self, fact: facts.AllocationMade) -> None:
        self.placed[fact.allocation] = fact.job, fact.node
        row = self.timeline.nodes[self._node(fact.node)]
        row.resource = row.resource or _main_resource(fact.resources)
        node = self.books.nodes.get(fact.node)
        capacity = node.capacity.get(row.resource, 0) if node else 0
        amount = max(fact.resources.get(row.resource) or capacity // _THINNEST, 1)
        bars = self.open_bars[fact.allocation] = [
            Bar(self._job(fact.job), low, high, fact.placeholder, self.position)
            for low, high in self.layouts[fact.node].place(amount, capacity)
        ]
        row.bars += bars


def _main_resource(amounts: Resources) -> str:
    return CPU if CPU in amounts else min(amounts, default="")

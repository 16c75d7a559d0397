"""Indexes the waiting classes by line, so that a pass need not visit those that cannot start.

A *line* is the jobs that shares treat as one: those of a queue, or under `fair_users` those of one
user there. All of this is a cache: new `Lines` over the same state give the same answers.
"""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import takewhile
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import astuple

from rota_events.model.resources import add
from rota_events.policies.base import NO_LIMIT_US
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.waiting import Arrival, JobClass, QueueKey, Rank, Shape
from rota_services.scheduler.core.capacity.node_types import NodeSet, NodeTypes

LineKey = tuple[QueueKey, str | None]
Order = tuple[int, int, Rank]
"""The priority negated, the policy's order, and the rank. The lowest goes first."""
Placed = tuple[Order, JobClass]
_memory = attrgetter("memory")


def line_of(state: State, job: Job) -> LineKey:
    """Return the job's queue, and under `fair_users` its user."""
    fair = state.queues[job.queue].settings.fair_users
    job_class = state.waiting.class_of.get(job.id)
    queue_key = job_class.queue_key if job_class else QueueKey(job.queue, job.test)
    return queue_key, job.user if fair else None


class ClassesBySize:
    """Job classes by shape. Shapes that differ only in memory are sorted by it."""

    def __init__(self) -> None:
        self._classes: dict[Shape, dict[JobClass, None]] = {}
        self._families: dict[object, list[Shape]] = {}

    def add(self, job_class: JobClass) -> None:
        shape = job_class.shape
        if shape not in self._classes:
            self._classes[shape] = {}
            insort(self._families.setdefault(shape.family, []), shape, key=_memory)
        self._classes[shape][job_class] = None

    def remove(self, job_class: JobClass) -> None:
        shape = job_class.shape
        del self._classes[shape][job_class]
        if not self._classes[shape]:
            family = self._families[shape.family]
            del self._classes[shape], family[bisect_left(family, shape.memory, key=_memory)]
            if not family:
                del self._families[shape.family]

    def that_fit(self, fits: Callable[[Shape], bool]) -> Iterator[JobClass]:
        """Yield the classes whose shape `fits`. If one does not, none with more memory is asked."""
        for family in self._families.values():
            for shape in family:
                if not fits(shape):
                    break
                yield from self._classes[shape]


class Group:
    """The classes of one line that could run on the same nodes, or are tied to the same `node`."""

    def __init__(self, reach: NodeSet, node: str) -> None:
        self.reach = reach
        self.node = node
        self.by_rank: list[Placed] = []
        self.by_time_limit: list[Placed] = []
        self.by_size = ClassesBySize()
        self.users: dict[str, int] = {}
        """How many of the classes each user has."""

    def shortest(self) -> Rank | None:
        """Return the rank of the class with the shortest time limit, if all have one priority."""
        first, last = self.by_time_limit[0][0], self.by_time_limit[-1][0]
        return first[2] if first[0] == last[0] else None

    def above(self, priority: int) -> Iterator[JobClass]:
        """Yield the classes of a higher priority than this."""
        higher = takewhile(lambda each: -each[0][0] > priority, self.by_rank)
        return (job_class for _, job_class in higher)


class Line:
    """The waiting classes of one line."""

    def __init__(self, key: LineKey) -> None:
        self.key = key
        self.queue_key, self.user = key
        self.groups: dict[tuple[NodeSet, str], Group] = {}

    def first_rank(self) -> Rank:
        return min(group.by_rank[0][0][2] for group in self.groups.values())


class _Entry(Struct):
    line: Line
    group: Group
    rank: Rank
    limit_us: int


class Lines:
    """The lines that have a job with no claim. Call `refresh` before a pass."""

    def __init__(self, state: State, types: NodeTypes) -> None:
        self._state = state
        self._types = types
        self._read = self._types_version = -1
        self._clear()

    def _clear(self) -> None:
        self.by_key: dict[LineKey, Line] = {}
        self.by_size = ClassesBySize()
        self.tied: dict[Group, Line] = {}
        """The groups whose jobs must run on one named node."""
        self.by_reach: dict[QueueKey, dict[NodeSet, list[Arrival]]] = {}
        """The first job of each class, oldest first, by queue and the nodes that could hold it."""
        self.all_reaches: Counter[NodeSet] = Counter()
        """How many groups could run on each set of nodes, but for the empty set."""
        self.changed: set[LineKey] | None = None
        """The lines that changed since their one reader emptied this, or None for all of them."""
        self._entries: dict[JobClass, _Entry] = {}
        self._arrivals: list[Arrival] = []

    def refresh(self) -> None:
        """Bring the index up to date with the classes, the queues' settings and the nodes."""
        waiting = self._state.waiting
        if (self._read, self._types_version) == (waiting.changes.end, self._types.version):
            return
        changed = waiting.changes.since(self._read)
        if changed is None or self._types_version != self._types.version:
            self._clear()
            changed = [each for queue in waiting.by_queue.values() for each in queue]
        self._read, self._types_version = waiting.changes.end, self._types.version
        changed = list(dict.fromkeys(changed))
        for job_class in changed:  # A rank may have passed from one class to another.
            if job_class in self._entries:
                self._remove(job_class)
        for job_class in changed:
            if job_class.rank:
                self._add(job_class, job_class.rank)

    def is_in(self, line: Line, job_class: JobClass) -> bool:
        return job_class in self._entries and self._entries[job_class].line is line

    def oldest(self) -> Job | None:
        """Return the job that was seen first."""
        return self._state.jobs[self._arrivals[0][2]] if self._arrivals else None

    def _add(self, job_class: JobClass, rank: Rank) -> None:
        job, shape = self._state.jobs[rank[3]], job_class.shape
        key, reach = line_of(self._state, job), self._types.reach(shape)
        line = self.by_key.get(key)
        if line is None:
            line = self.by_key[key] = Line(key)
        group = line.groups.get((reach, shape.node))
        if group is None:
            group = line.groups[reach, shape.node] = Group(reach, shape.node)
            self._count(line, group, 1)
        limit_us = job.spec.time_limit_us or NO_LIMIT_US
        self._entries[job_class] = _Entry(line, group, rank, limit_us)
        insort(group.by_rank, ((rank[0], 0, rank), job_class))
        insort(group.by_time_limit, ((rank[0], limit_us, rank), job_class))
        insort(self._arrivals, rank[1:])
        insort(self.by_reach.setdefault(line.queue_key, {}).setdefault(reach, []), rank[1:])
        add(group.users, {job_class.user: 1})
        group.by_size.add(job_class)
        self.by_size.add(job_class)
        if self.changed is not None:
            self.changed.add(key)

    def _remove(self, job_class: JobClass) -> None:
        line, group, rank, limit_us = astuple(self._entries.pop(job_class))
        del group.by_rank[bisect_left(group.by_rank, ((rank[0], 0, rank),))]
        del group.by_time_limit[bisect_left(group.by_time_limit, ((rank[0], limit_us, rank),))]
        del self._arrivals[bisect_left(self._arrivals, rank[1:])]
        alike = self.by_reach[line.queue_key][group.reach]
        del alike[bisect_left(alike, rank[1:])]
        if not alike:
            del self.by_reach[line.queue_key][group.reach]
        add(group.users, {job_class.user: -1})
        group.by_size.remove(job_class)
        self.by_size.remove(job_class)
        if self.changed is not None:
            self.changed.add(line.key)
        if not group.by_rank:
            del line.groups[group.reach, group.node]
            self._count(line, group, -1)
            if not line.groups:
                del self.by_key[line.key]

    def _count(self, line: Line, group: Group, sign: int) -> None:
        if group.node and sign > 0:
            self.tied[group] = line
        elif group.node:
            del self.tied[group]
        if group.reach:
            self.all_reaches[group.reach] += sign
            if not self.all_reaches[group.reach]:
                del self.all_reaches[group.reach]

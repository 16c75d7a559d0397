"""The jobs that are ready to run, arranged so that a decision never walks over them all.

Jobs that scheduling cannot tell apart stand in one `Line`, in first-seen order, and only its head
is ever a candidate. That is what makes first-seen order hold by construction. Lines that need
the same of a node share a `Shape`, and each queue's lines are sorted by their heads.
"""

from bisect import insort
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct
from sortedcontainers import SortedDict, SortedList

from rota_events.model.resources import Resources
from rota_events.state.entities import Job

Place = tuple[int, int, str]
"""First-seen position, index and id."""
Rank = tuple[int, int, int, str]
"""Priority, negated, and then a place."""

_AFTER_ITS_TASKS = 2**63


class Shape(Struct, frozen=True, cache_hash=True, dict=True):
    """All that decides whether one member of a job fits on a node."""

    resources: tuple[tuple[str, int], ...]
    labels: tuple[tuple[str, str], ...]
    node: str
    image: bool
    test: bool
    direct: bool = False
    """Whether its node must start and stop it at Rota's word, which Slurm does not."""

    @cached_property
    def need(self) -> Resources:
        return dict(self.resources)


class Lane(NamedTuple):
    """Test jobs wait apart from real ones, so that neither holds the other up."""

    queue: str
    test: bool


def shape_of(job: Job) -> Shape:
    spec = job.spec
    resources = tuple(sorted(job.resources.items()))
    labels = tuple(sorted(spec.labels.items()))
    direct = job.count > 1 or spec.on_disconnect == "stop"
    return Shape(resources, labels, spec.node, bool(spec.image), job.test, direct)


def place_of(job: Job) -> Place:
    return job.seen, _AFTER_ITS_TASKS if job.tasks else job.index or 0, job.id


def rank_of(job: Job) -> Rank:
    return -job.priority, *place_of(job)


class Line:
    """`claimants` have room being cleared for them; `rank` is that of the first of the `others`."""

    __slots__ = ("claimants", "key", "lane", "others", "rank", "shape")

    def __init__(self, key: object, lane: Lane, shape: Shape) -> None:
        self.key = key
        self.lane = lane
        self.shape = shape
        self.claimants: list[Place] = []
        self.others: SortedList[Place] = SortedList()
        self.rank: Rank | None = None

    def head(self) -> str:
        return min(self.claimants[:1] + self.others[:1])[2]

    def __iter__(self) -> Iterator[str]:
        return (place[2] for place in sorted([*self.claimants, *self.others]))


class Waiting:
    def __init__(self) -> None:
        self.lanes: dict[Lane, SortedDict[Rank, Line]] = {}
        self.shapes: dict[Shape, dict[Line, None]] = {}
        self.line_of: dict[str, Line] = {}
        self._lines: dict[object, Line] = {}
        self._emptied: Line | None = None

    def add(self, job: Job) -> None:
        shape = shape_of(job)
        key = (job.queue, job.priority, job.count, job.class_, shape)
        line = self._lines.get(key)
        if line is None:
            # A job is unlinked and linked again for each change; its line stays the same object.
            line = self._emptied
            if line is None or line.key != key:
                line = Line(key, Lane(job.queue, job.test), shape)
            self._lines[key] = line
            self.shapes.setdefault(shape, {})[line] = None
        self.line_of[job.id] = line
        if job.reservation and job.reservation.kept:
            insort(line.claimants, place_of(job))
        else:
            line.others.add(place_of(job))
            self._rerank(line, job.priority)

    def discard(self, job: Job) -> None:
        line = self.line_of.pop(job.id, None)
        if line is None:
            return
        if job.reservation and job.reservation.kept:
            line.claimants.remove(place_of(job))
        else:
            line.others.remove(place_of(job))
            self._rerank(line, job.priority)
        if not line.others and not line.claimants:
            self._emptied = line
            del self._lines[line.key], self.shapes[line.shape][line]
            if not self.shapes[line.shape]:
                del self.shapes[line.shape]

    def _rerank(self, line: Line, priority: int) -> None:
        rank = (-priority, *line.others[0]) if line.others else None
        if rank == line.rank:
            return
        lane = self.lanes.get(line.lane)
        if lane is None:
            lane = self.lanes[line.lane] = SortedDict()
        if line.rank is not None:
            del lane[line.rank]
        if rank is not None:
            lane[rank] = line
        line.rank = rank

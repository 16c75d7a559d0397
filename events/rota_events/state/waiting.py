"""Indexes the jobs that are ready to run, so that a decision never walks over them all.

Jobs that scheduling cannot tell apart form one `JobClass`, in first-seen order, and only the first
of them is ever a candidate. First-seen order therefore holds by construction. Classes that need the
same of a node share a `Shape`.
"""

from bisect import insort
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from sortedcontainers import SortedDict, SortedList

from rota_events.model.resources import CPU, GPU, MEMORY, Resources, is_share
from rota_events.state.changes import RecentChanges
from rota_events.state.entities import Job

Arrival = tuple[int, int, str]
"""A job's first-seen position, its index in its array, and its id."""
Rank = tuple[int, int, int, str]
"""The priority, negated, and then an `Arrival`."""

_AFTER_ITS_TASKS = 2**63


class Shape(Struct, frozen=True, cache_hash=True, dict=True):
    """Everything that decides whether one member of a job fits on a node."""

    resources: tuple[tuple[str, int], ...]
    labels: tuple[tuple[str, str], ...]
    node: str
    image: bool
    test: bool
    direct: bool = False
    """Whether it must start and stop when, and on the GPU that, Rota says: in no outside queue."""
    one_per_node: bool = False
    supervised: bool = False
    """Whether it needs Rota on its own machine: to stop it, or for its terminal or GPU share."""
    recent: bool = False
    """Whether it needs a node that is not outdated."""

    @cached_property
    def need(self) -> Resources:
        return dict(self.resources)

    @cached_property
    def size(self) -> tuple[int, int, int]:
        """Its GPUs, cores and memory."""
        return self.need.get(GPU, 0), self.need.get(CPU, 0), self.need.get(MEMORY, 0)

    @cached_property
    def memory(self) -> int:
        return self.need.get(MEMORY, -1)

    @cached_property
    def family(self) -> "Shape":
        """This shape without its memory."""
        return replace(self, resources=tuple(each for each in self.resources if each[0] != MEMORY))


_shape = lru_cache(maxsize=4096)(Shape)
"""Gives equal shapes one object, which keeps what has been worked out about it."""


class QueueKey(NamedTuple):
    """A queue, and whether the jobs are test jobs.

    Test jobs wait apart from real ones, so that neither kind holds the other up.
    """

    queue: str
    test: bool


def shape_of(job: Job) -> Shape:
    """Return what one member of the job needs of a node."""
    spec = job.spec
    resources = tuple(sorted(job.resources.items()))
    labels = tuple(sorted(spec.labels.items())) if spec.labels else ()
    supervised = spec.on_disconnect == "stop" or is_share(job.resources) or bool(spec.terminal)
    direct, apart = supervised or job.count > 1, job.count > 1 and spec.one_per_node
    image, recent = bool(spec.image), not job.test and spec.needs_recent_node
    return _shape(resources, labels, spec.node, image, job.test, direct, apart, supervised, recent)


def class_key_of(job: Job) -> tuple[str, int, int, str, Shape]:
    """Return what the jobs of one class have in common."""
    return job.queue, job.priority, job.count, job.class_, shape_of(job)


def arrival_of(job: Job) -> Arrival:
    """Return the job's place in first-seen order. An array comes after its introduced tasks."""
    return job.seen, _AFTER_ITS_TASKS if job.tasks else job.index or 0, job.id


def rank_of(job: Job) -> Rank:
    """Return the job's place in the default order: by priority, then first seen."""
    return -job.priority, *arrival_of(job)


class JobClass:
    """Waiting jobs that scheduling cannot tell apart.

    Room is being cleared for the `claimants`. `next_id` and `rank` are those of the first
    `unclaimed` job, which is the one that a placement pass considers.
    """

    __slots__ = ("claimants", "key", "next_id", "queue_key", "rank", "shape", "unclaimed", "user")

    def __init__(self, key: object, queue_key: QueueKey, user: str, shape: Shape) -> None:
        self.key = key
        self.user = user
        self.queue_key = queue_key
        self.shape = shape
        self.claimants: list[Arrival] = []
        self.unclaimed: SortedList[Arrival] = SortedList()
        self.next_id = ""
        self.rank: Rank | None = None

    def head(self) -> str:
        """Return the id of the job that was seen first, claimant or not."""
        return min(self.claimants[:1] + self.unclaimed[:1])[2]

    def __iter__(self) -> Iterator[str]:
        return (arrival[2] for arrival in sorted([*self.claimants, *self.unclaimed]))


class WaitingJobs:
    """The classes of waiting jobs, indexed by queue, by shape and by job."""

    def __init__(self, changes: RecentChanges[JobClass]) -> None:
        self.by_queue: dict[QueueKey, dict[JobClass, None]] = {}
        """The classes that have a rank, in no order."""
        self._ranked: dict[QueueKey, SortedDict[Rank, JobClass]] = {}
        self.by_shape: dict[Shape, dict[JobClass, None]] = {}
        self.changes = changes
        """The classes whose rank has changed."""
        self.class_of: dict[str, JobClass] = {}
        self._classes: dict[object, JobClass] = {}
        self._emptied: JobClass | None = None

    def shape_of(self, job: Job) -> Shape:
        """Return the job's shape, which is at hand if it is waiting."""
        job_class = self.class_of.get(job.id)
        return job_class.shape if job_class else shape_of(job)

    def ranked(self, queue_key: QueueKey) -> "SortedDict[Rank, JobClass]":
        """Return the queue's classes by rank. They are kept sorted only once this is asked."""
        if queue_key not in self._ranked:
            classes = self.by_queue.get(queue_key, ())
            self._ranked[queue_key] = SortedDict({e.rank: e for e in classes if e.rank})
        return self._ranked[queue_key]

    def add(self, job: Job) -> None:
        """Enter a job that is ready to run."""
        key = class_key_of(job)
        shape = key[-1]
        job_class = self._classes.get(key)
        if job_class is None:
            # Each change unlinks a job and links it again; its class stays the same object.
            job_class = self._emptied
            if job_class is None or job_class.key != key:
                job_class = JobClass(key, QueueKey(job.queue, job.test), job.user, shape)
            self._classes[key] = job_class
            self.by_shape.setdefault(shape, {})[job_class] = None
        self.class_of[job.id] = job_class
        arrival = arrival_of(job)
        if job.reservation and job.reservation.kept:
            insort(job_class.claimants, arrival)
            return
        job_class.unclaimed.add(arrival)
        if job_class.rank is None or arrival < job_class.rank[1:]:
            self._rerank(job_class, (-job.priority, *arrival))

    def discard(self, job: Job) -> None:
        """Remove the job, if it is waiting."""
        job_class = self.class_of.pop(job.id, None)
        if job_class is None:
            return
        unclaimed = job_class.unclaimed
        if job.id == job_class.next_id:
            unclaimed.pop(0)
            self._rerank(job_class, (-job.priority, *unclaimed[0]) if unclaimed else None)
        elif job.reservation and job.reservation.kept:
            job_class.claimants.remove(arrival_of(job))
        else:
            unclaimed.remove(arrival_of(job))
        if job_class.rank is None and not job_class.claimants:
            self._emptied = job_class
            del self._classes[job_class.key], self.by_shape[job_class.shape][job_class]
            if not self.by_shape[job_class.shape]:
                del self.by_shape[job_class.shape]

    def _rerank(self, job_class: JobClass, rank: Rank | None) -> None:
        if rank is None:
            del self.by_queue[job_class.queue_key][job_class]
        elif job_class.rank is None:
            self.by_queue.setdefault(job_class.queue_key, {})[job_class] = None
        if (ranked := self._ranked.get(job_class.queue_key)) is not None:
            if job_class.rank is not None:
                del ranked[job_class.rank]
            if rank is not None:
                ranked[rank] = job_class
        job_class.rank, job_class.next_id = rank, rank[3] if rank else ""
        self.changes.note(job_class, len(self._classes))

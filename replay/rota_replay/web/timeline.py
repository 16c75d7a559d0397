"""Defines the timeline, which is a stretch of a log in the form in which the page draws it.

Every point in time is a position, which here is the index of a fact. The page turns positions into
times, or spreads them evenly when their order matters more. Tables refer to each other by index,
with -1 for none.
"""

from collections.abc import Hashable
from typing import Generic, TypeVar

from msgspec import Struct, field

from rota_events.model.resources import Resources
from rota_replay.check import Violation

NONE = -1


class StepSeries(Struct):
    """A value over time: it becomes `value[i]` at the position `at[i]`."""

    at: list[int] = []
    value: list[int | str | None] = []

    def set(self, position: int, value: int | str | None) -> None:
        if value != (self.value[-1] if self.value else None):
            self.at.append(position)
            self.value.append(value)


class Bar(Struct, array_like=True, gc=False):
    """An allocation or a piece of one, from `low` to `high` of its node's main resource.

    Only an allocation's first piece has `resources`.
    """

    job: int
    low: int
    high: int
    placeholder: bool
    made: int
    started: int = NONE
    stopping: int = NONE
    released: int = NONE
    resources: int = NONE


class NodeRow(Struct):
    """A node's row. `capacity` is that of its main resource, and `resources` that of all."""

    name: str
    resource: str = ""
    capacity: StepSeries = field(default_factory=StepSeries)
    state: StepSeries = field(default_factory=StepSeries)
    bars: list[Bar] = []
    resources: StepSeries = field(default_factory=StepSeries)
    reason: StepSeries = field(default_factory=StepSeries)


class QueueRow(Struct):
    """A queue's row, which counts the queues below it too.

    A job counts as waiting while it is not locked, whether or not it is ready.
    """

    name: str
    waiting: StepSeries = field(default_factory=StepSeries)
    used: dict[str, StepSeries] = {}
    max: dict[str, StepSeries] = {}
    guaranteed: dict[str, StepSeries] = {}
    state: StepSeries = field(default_factory=StepSeries)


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
    allocation: list[str] = []


class JobViewChange(Struct, array_like=True, gc=False):
    """The fields of a job's view that can change, as they are from `position` on."""

    position: int
    state: str
    priority: int
    held: bool
    attempt: int
    nodes: list[str]
    reason: str
    exit_code: int | None
    started_us: int | None
    finished_us: int | None


class JobLife(Struct, array_like=True, gc=False):
    """What a report keeps of a job, so that it can show the job at any position.

    `size` is an array's number of tasks. `waits` has each position at which the job entered one of
    the `groups` of `WaitCauses`, with that group, or with -1 where it ceased to wait.
    """

    job: int
    user: str
    resources: int
    count: int
    index: int | None
    size: int | None
    seen: int
    submitted_us: int
    changes: list[JobViewChange] = []
    waits: list[tuple[int, int]] = []


class WaitCauses(Struct):
    """The main causes of waits, as they were found at the positions in `samples`.

    Each of the `groups` is for jobs that wait alike, and its values are indexes of `texts`. A text
    comes after its kind.
    """

    samples: list[int] = []
    texts: list[tuple[str, str]] = []
    groups: list[StepSeries] = []


class Timeline(Struct):
    """All that the page draws.

    Each caption is a fact's type and the words of its phrase up to the other job's name. The words
    after that name are in `caption_ends`, at the same index. `preemptions` and `notable` hold
    positions. Arrays are in `jobs`, but `job_count` counts their tasks instead. Times leave out the
    steps of the clock, whose sum is `stepped_us`. Whatever is called `resources` is an index of
    `amounts`. Only a report has the last three, since a server can be asked for them. `sources`
    has, by `seq`, the lines of another scheduler's log on which violations rest.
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
    notable: list[int] = []
    amounts: list[Resources] = []
    stepped_us: StepSeries = field(default_factory=StepSeries)
    sources: dict[int, str] = {}
    lives: list[JobLife] = []
    causes: WaitCauses = field(default_factory=WaitCauses)


Key = TypeVar("Key", bound=Hashable)


class Numbering(dict[Key, int], Generic[Key]):
    """Numbers its keys in the order in which they are first asked for."""

    def __missing__(self, key: Key) -> int:
        self[key] = len(self)
        return self[key]

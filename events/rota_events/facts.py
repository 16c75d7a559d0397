"""Facts: what the scheduler made of its inputs. State is a fold of these and nothing else.

A field with a default is left out when written. Reasons are plain strings, since people replay
logs that other programs and later versions wrote.
"""

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import field

from rota_events.model.config import Config, QueueConfig
from rota_events.model.resources import Resources
from rota_events.model.spec import ArraySpec, JobSpec, Value


class Fact(Value, frozen=True, kw_only=True, tag_field="type"):
    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class Entry(NamedTuple):
    """A fact in its place in a log."""

    seq: int
    at_us: int
    fact: Fact


class LeaderElected(Fact, frozen=True, kw_only=True, tag="leader.elected"):
    """A scheduler began to lead. Nodes ignore the orders of lower epochs."""

    cluster: str
    epoch: int
    scheduler: str = ""
    allow_test_events: bool = False
    allocations_skipped: int = 0


class InputRefused(Fact, frozen=True, kw_only=True, tag="input.refused"):
    """An input changed nothing, for this reason."""

    input: str
    reason: str
    user: str = ""
    key: str = ""


class ConfigApplied(Fact, frozen=True, kw_only=True, tag="config.applied"):
    """The whole configuration, as given. Each queue that changed follows as `queue.configured`."""

    config: Config
    user: str = ""
    test: bool = False


class QueueConfigured(Fact, frozen=True, kw_only=True, tag="queue.configured"):
    """A queue's limits, and its other `settings` with what it inherits filled in."""

    queue: str
    max: Resources | None = None
    guaranteed: Resources | None = None
    settings: QueueConfig | None = None


class QueueDropped(Fact, frozen=True, kw_only=True, tag="queue.dropped"):
    """The queue takes no new jobs. Those it has go on, under its last limits."""

    queue: str


class PoolBlocked(Fact, frozen=True, kw_only=True, tag="pool.blocked"):
    """The provider is not asked for this pool's nodes until the time given."""

    pool: str
    reason: str
    until_us: int
    detail: str = ""


class PoolUnblocked(Fact, frozen=True, kw_only=True, tag="pool.unblocked"):
    """The provider may be asked again."""

    pool: str


class NodeFact(Fact, frozen=True, kw_only=True):
    node: str


class NodeRequested(NodeFact, frozen=True, kw_only=True, tag="node.requested"):
    """A pool's node is named, before its provider is asked for it."""

    pool: str
    capacity: Resources
    labels: dict[str, str] = {}
    test: bool = False


class NodeCreated(NodeFact, frozen=True, kw_only=True, tag="node.created"):
    """The provider accepted the request; the node is booting."""


class NodeAbandoned(NodeFact, frozen=True, kw_only=True, tag="node.abandoned"):
    """A requested node is given up before it joined."""

    reason: str
    detail: str = ""


class NodeDestroyed(NodeFact, frozen=True, kw_only=True, tag="node.destroyed"):
    """The provider no longer has a removed or abandoned node, so it leaves `max_nodes`."""


class NodeJoined(NodeFact, frozen=True, kw_only=True, tag="node.joined"):
    """A node's capacity enters the cluster. It takes no job that would run past `ends_us`."""

    capacity: Resources
    labels: dict[str, str] = {}
    gpus: list[str] = []
    address: str = ""
    home: str = ""
    incarnation: int = 0
    batch: int = 0
    ends_us: int | None = None
    test: bool = False


class NodeResized(NodeFact, frozen=True, kw_only=True, tag="node.resized"):
    """Capacity, labels or GPUs changed. Usage may now stand above capacity."""

    capacity: Resources
    labels: dict[str, str] | None = None
    gpus: list[str] | None = None
    batch: int = 0


class NodeRestarted(NodeFact, frozen=True, kw_only=True, tag="node.restarted"):
    """A new node-manager process speaks for the node."""

    home: str = ""
    incarnation: int = 0
    batch: int = 0
    address: str = ""


class NodeHeld(NodeFact, frozen=True, kw_only=True, tag="node.held"):
    """The node takes no new work until resumed, and a pool does not shut it down."""

    reason: str = ""


class NodeDraining(NodeFact, frozen=True, kw_only=True, tag="node.draining"):
    """The node takes no new work. What still runs at the deadline is preempted."""

    reason: str = ""
    deadline_us: int | None = None


class NodeResumed(NodeFact, frozen=True, kw_only=True, tag="node.resumed"):
    """A hold or a drain ends."""


class NodeLost(NodeFact, frozen=True, kw_only=True, tag="node.lost"):
    """What runs on the node is unknown. It takes no work until `node.returned`.

    It is `silent`, or has come back with `stray-work` that it must stop first.
    """

    reason: str = ""


class NodeReturned(NodeFact, frozen=True, kw_only=True, tag="node.returned"):
    """A lost node's inventory is in, and it runs nothing that the log calls gone."""


class NodeObserved(NodeFact, frozen=True, kw_only=True, tag="node.observed"):
    """A look at a node, begun when `as_of` was the last `seq` known, did not find `absent`."""

    ok: bool
    as_of: int
    absent: list[str]


class NodeLeaving(NodeFact, frozen=True, kw_only=True, tag="node.leaving"):
    """The node takes no more work, and its allocations are stopped and released."""

    reason: str


class NodeRemoved(NodeFact, frozen=True, kw_only=True, tag="node.removed"):
    """The node's capacity leaves the cluster."""


class JobFact(Fact, frozen=True, kw_only=True):
    job: str


class Submitted(JobFact, frozen=True, kw_only=True):
    queue: str
    priority: int
    resources: Resources
    name: str = ""
    user: str = ""
    count: int = 1
    class_: Any = field(default=None, name="class")
    seen: int | None = None
    key: str = ""
    spec: JobSpec | None = None
    test: bool = False


class JobSubmitted(Submitted, frozen=True, kw_only=True, tag="job.submitted"):
    """A job enters. An array's task names its `array`, and has that array's `seen` and `spec`."""

    array: str = ""
    index: int | None = None


class ArraySubmitted(Submitted, frozen=True, kw_only=True, tag="array.submitted"):
    """An array enters as one fact. Each task is introduced no later than its first lock."""

    tasks: ArraySpec


class JobReprioritized(JobFact, frozen=True, kw_only=True, tag="job.reprioritized"):
    """The job has a new priority, and keeps its first-seen position."""

    priority: int


class ArrayReprioritized(JobFact, frozen=True, kw_only=True, tag="array.reprioritized"):
    """The tasks not yet introduced have a new priority."""

    priority: int


class JobHeld(JobFact, frozen=True, kw_only=True, tag="job.held"):
    """The job or array is not ready until resumed. An attempt that is running goes on."""

    user: str = ""


class JobResumed(JobFact, frozen=True, kw_only=True, tag="job.resumed"):
    """A hold ends."""

    user: str = ""


class JobDeferred(JobFact, frozen=True, kw_only=True, tag="job.deferred"):
    """Not ready until `job.ready`: a `dependency` on `after`, or `backoff` until a time."""

    reason: str
    after: list[str] = []
    until_us: int | None = None


class JobReady(JobFact, frozen=True, kw_only=True, tag="job.ready"):
    """What deferred the job or array is over."""


class JobReserved(JobFact, frozen=True, kw_only=True, tag="job.reserved"):
    """Room is set aside for a waiting job or array: one node for each member.

    Others may backfill around it, and the choice of nodes is reviewed after `review_us`.
    With `kept`, the room is being cleared for the job, and nobody else may use it.
    """

    nodes: list[str]
    kept: bool = False
    review_us: int | None = None


class JobUnreserved(JobFact, frozen=True, kw_only=True, tag="job.unreserved"):
    """A reservation ends other than by the job's lock or finish."""

    reason: str = ""


class JobLocked(JobFact, frozen=True, kw_only=True, tag="job.locked"):
    """The scheduler commits to this attempt. `nodes` are named where some are still booting."""

    token: int
    nodes: list[str] = []


class JobUnlocked(JobFact, frozen=True, kw_only=True, tag="job.unlocked"):
    """The job is queued again. `spends` is `retry` or `start` where the attempt counts."""

    token: int
    reason: str
    for_: str = field(default="", name="for")
    spends: str = ""
    detail: str = ""


class JobCancelling(JobFact, frozen=True, kw_only=True, tag="job.cancelling"):
    """The job or array will start nothing more, and finishes once nothing of it runs."""

    reason: str = ""
    user: str = ""
    cause: str = ""


class Finished(JobFact, frozen=True, kw_only=True):
    outcome: str
    exit_code: int | None = None
    reason: str = ""
    cause: str = ""


class JobFinished(Finished, frozen=True, kw_only=True, tag="job.finished"):
    """The end of a job and of any lock. `cause` is the dependency that took it down."""


class ArrayFinished(Finished, frozen=True, kw_only=True, tag="array.finished"):
    """Every task has ended. The array succeeded only if all of them did."""


class AllocationFact(Fact, frozen=True, kw_only=True):
    allocation: str


class AllocationMade(AllocationFact, frozen=True, kw_only=True, tag="allocation.made"):
    """Capacity is charged from here to the release, started or not, stopping or not."""

    job: str
    token: int
    node: str
    resources: Resources
    placeholder: bool = False
    replaces: str | None = None
    rank: int = 0
    gpus: list[str] = []


class AllocationPrepared(AllocationFact, frozen=True, kw_only=True, tag="allocation.prepared"):
    """A placeholder's node is ready to start its member."""


class AllocationDispatched(AllocationFact, frozen=True, kw_only=True, tag="allocation.dispatched"):
    """An outside system has accepted it, under the id `external`."""

    external: str = ""


class AllocationWaiting(AllocationFact, frozen=True, kw_only=True, tag="allocation.waiting"):
    """The outside system's own reason for not having started it."""

    reason: str


class AllocationStarted(AllocationFact, frozen=True, kw_only=True, tag="allocation.started"):
    """Once for every process that ran, and never for a placeholder."""


class AllocationStopping(AllocationFact, frozen=True, kw_only=True, tag="allocation.stopping"):
    """Its one fate: `preempted`, `replaced`, `cancelled` or `timeout`.

    A preemption names its `law`: `guarantee`, `priority`, `node`, `max` or `drain`.
    """

    reason: str
    for_: str | None = field(default=None, name="for")
    law: str = ""
    detail: str = ""


class AllocationSignalled(AllocationFact, frozen=True, kw_only=True, tag="allocation.signalled"):
    """The node sent `TERM` or `KILL`."""

    signal: str


class AllocationReleased(AllocationFact, frozen=True, kw_only=True, tag="allocation.released"):
    """The charge ends. After `start-failed`, `blame` says whether the `job` or `node` erred."""

    reason: str
    exit_code: int | None = None
    detail: str = ""
    blame: str = ""
    peak_memory_bytes: int | None = None
    cpu_us: int | None = None


FACT_TYPES: dict[str, type[Fact]] = {
    str(kind.__struct_config__.tag): kind
    for kind in list(globals().values())
    if isinstance(kind, type) and issubclass(kind, Fact) and not kind.__subclasses__()
}
"""Every class above that is not a base of others, by its type in the log."""

# Decoding needs the union of those classes. A type checker cannot compute it, and has their base.
if TYPE_CHECKING:
    AnyFact = Fact
else:
    AnyFact = reduce(or_, FACT_TYPES.values())

"""The facts, which say what the scheduler made of its inputs. The state is a fold of facts alone.

A field that has its default is left out when a fact is written. Reasons are plain strings, since
people replay logs that other programs and later versions wrote.

To add a fact, define its class here. Its docstring becomes its entry in the manual, and
tests/system/completeness names every other place that must learn of it.
"""

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import field

from rota_events.model.config import Config, QueueConfig
from rota_events.model.node_memory import Location
from rota_events.model.resources import Resources
from rota_events.model.spec import ArraySpec, IndexRange, JobSpec, Value


class Fact(Value, frozen=True, kw_only=True, tag_field="type"):
    """The base of all facts. `type` is a fact's name in the log, such as `job.locked`."""

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class Entry(NamedTuple):
    """A fact, with its number in the log (`seq`) and its time."""

    seq: int
    at_us: int
    fact: Fact


class LeaderElected(Fact, frozen=True, kw_only=True, tag="leader.elected"):
    """A scheduler has begun to lead the cluster.

    From here on, nodes ignore orders that have a lower `epoch`. `allocations_skipped` is how many
    allocation ids it leaves unused, in case the log is an older copy and nodes have already seen
    those ids. `decisions` is the version of its rules for deciding, which rises whenever the same
    inputs may give other facts. `policies` are the users' policies that its operator has loaded.
    `boot` identifies the boot of its machine, and `booted_us` is when
    that was.
    """

    cluster: str
    epoch: int
    scheduler: str = ""
    allow_test_events: bool = False
    allocations_skipped: int = 0
    decisions: int = 1
    policies: list[str] = []
    boot: str = ""
    booted_us: int = 0


class ClockStepped(Fact, frozen=True, kw_only=True, tag="clock.stepped"):
    """The scheduler's wall clock has been set forward by `by_us`, or back if that is negative.

    Every deadline moves with it, so limits and back-offs last as long as they would have. This is
    the only fact whose time may be earlier than that of the fact before it.
    """

    by_us: int


class LogRewound(Fact, frozen=True, kw_only=True, tag="log.rewound"):
    """A node knows of facts that this log lacks, so the log is an older copy.

    `node` had heard of the facts up to `heard_seq`. The scheduler goes on in `epoch`, and leaves
    `allocations_skipped` allocation ids unused, so that it is past the numbers that the node knows.
    """

    node: str
    heard_seq: int
    epoch: int
    allocations_skipped: int = 0


class InputRefused(Fact, frozen=True, kw_only=True, tag="input.refused"):
    """The scheduler refused an input, which therefore changed nothing.

    `input` is the input's type, and `reason` says why it was refused.
    """

    input: str
    reason: str
    user: str = ""
    key: str = ""


class PolicyFailed(Fact, frozen=True, kw_only=True, tag="policy.failed"):
    """A user's policy broke its contract, so `easy` stands in until a scheduler loads it again.

    `detail` says what it did. The decision in which it failed was thrown away and made afresh.
    """

    policy: str
    detail: str


class ConfigApplied(Fact, frozen=True, kw_only=True, tag="config.applied"):
    """The cluster has a new configuration, which this fact holds in full, as it was given.

    A `queue.configured` follows for each queue that changed.
    """

    config: Config
    user: str = ""
    test: bool = False


class QueueConfigured(Fact, frozen=True, kw_only=True, tag="queue.configured"):
    """A queue has been created or changed.

    The fact holds the queue's limits and its other `settings`, including those that it inherits
    from the queues above it.
    """

    queue: str
    max: Resources | None = None
    guaranteed: Resources | None = None
    settings: QueueConfig | None = None


class QueueDropped(Fact, frozen=True, kw_only=True, tag="queue.dropped"):
    """A queue has left the configuration, and takes no new jobs.

    The jobs that it already has go on under its last limits.
    """

    queue: str


class PoolBlocked(Fact, frozen=True, kw_only=True, tag="pool.blocked"):
    """The scheduler will not ask the provider for this pool's nodes until `until_us`, because a
    request was refused or failed.
    """

    pool: str
    reason: str
    until_us: int
    detail: str = ""


class PoolUnblocked(Fact, frozen=True, kw_only=True, tag="pool.unblocked"):
    """The scheduler may again ask the provider for this pool's nodes."""

    pool: str


class PoolCapped(Fact, frozen=True, kw_only=True, tag="pool.capped"):
    """A gang did not get all of its nodes from this pool, whose provider had granted `nodes`.

    Until `until_us`, gangs count on no more nodes than the provider has been seen to grant.
    """

    pool: str
    nodes: int
    until_us: int


class NodeFact(Fact, frozen=True, kw_only=True):
    """The base of the facts about one node."""

    node: str


class NodeRequested(NodeFact, frozen=True, kw_only=True, tag="node.requested"):
    """The scheduler wants a new node from a pool.

    The node gets its name here, before the provider is asked to create it.
    """

    pool: str
    capacity: Resources
    labels: dict[str, str] = {}
    test: bool = False


class NodeCreated(NodeFact, frozen=True, kw_only=True, tag="node.created"):
    """The provider has accepted the request for a node, and the node is booting."""


class NodeAbandoned(NodeFact, frozen=True, kw_only=True, tag="node.abandoned"):
    """The scheduler has given up a requested node before it joined the cluster."""

    reason: str
    detail: str = ""


class NodeDestroyed(NodeFact, frozen=True, kw_only=True, tag="node.destroyed"):
    """The provider no longer has the machine of a removed or abandoned node, so that node no longer
    counts towards its pool's `max_nodes`.
    """


class NodeJoined(NodeFact, frozen=True, kw_only=True, tag="node.joined"):
    """A node has joined the cluster, and its capacity can be used.

    If it has an `ends_us`, it takes no job whose time limit would run past that time. `version` is
    that of the Rota which its node-manager runs, and with `takes_ahead` tasks may be sent ahead to
    it. With `capacity_unknown`, which is for other schedulers' logs, it may have more than
    `capacity`.
    """

    capacity: Resources
    labels: dict[str, str] = {}
    gpus: list[str] = []
    address: str = ""
    home: str = ""
    incarnation: int = 0
    batch: int = 0
    ends_us: int | None = None
    test: bool = False
    location: Location | None = None
    version: str = ""
    capacity_unknown: bool = False
    takes_ahead: bool = False


class NodeResized(NodeFact, frozen=True, kw_only=True, tag="node.resized"):
    """A node's capacity, labels or GPUs have changed.

    Its jobs keep running, so they may now use more than its capacity. `capacity_unknown` is as in
    `node.joined`.
    """

    capacity: Resources
    labels: dict[str, str] | None = None
    gpus: list[str] | None = None
    batch: int = 0
    capacity_unknown: bool = False


class NodeRestarted(NodeFact, frozen=True, kw_only=True, tag="node.restarted"):
    """A new node-manager process has taken charge of a node that had already joined."""

    home: str = ""
    incarnation: int = 0
    batch: int = 0
    address: str = ""
    location: Location | None = None
    version: str = ""
    takes_ahead: bool = False


class NodeHeld(NodeFact, frozen=True, kw_only=True, tag="node.held"):
    """A node has been put on hold.

    It takes no new work until `node.resumed`, and its pool, if it has one, does not shut it down
    for being idle.
    """

    reason: str = ""


class NodeDraining(NodeFact, frozen=True, kw_only=True, tag="node.draining"):
    """A node is being drained, so it takes no new work.

    If there is a `deadline_us`, the jobs that still run on it at that time are preempted.
    """

    reason: str = ""
    deadline_us: int | None = None


class NodeResumed(NodeFact, frozen=True, kw_only=True, tag="node.resumed"):
    """A node's hold or drain has ended, and it takes work again."""


class NodeLost(NodeFact, frozen=True, kw_only=True, tag="node.lost"):
    """The scheduler cannot be sure what runs on a node, and gives it no work until `node.returned`.

    The `reason` is `silent` if the node has not been heard from, or `stray-work` if it has come
    back with processes that it must stop first.
    """

    reason: str = ""


class NodeReturned(NodeFact, frozen=True, kw_only=True, tag="node.returned"):
    """A lost node is in touch again.

    It has said what it runs, and none of that has been released in the log.
    """


class NodeObserved(NodeFact, frozen=True, kw_only=True, tag="node.observed"):
    """A look at what runs on a node, such as a poll of `squeue`, did not find the allocations in
    `absent`.

    `ok` says whether the look worked, and `as_of` is the last `seq` that was known when it began.
    """

    ok: bool
    as_of: int
    absent: list[str]


class NodeLeaving(NodeFact, frozen=True, kw_only=True, tag="node.leaving"):
    """A node is being removed.

    It takes no more work, and each of its allocations is stopped and then released.
    """

    reason: str


class NodeRemoved(NodeFact, frozen=True, kw_only=True, tag="node.removed"):
    """A node has left the cluster, and its capacity with it."""


class JobFact(Fact, frozen=True, kw_only=True):
    """The base of the facts about one job or array."""

    job: str


class Submitted(JobFact, frozen=True, kw_only=True):
    """The base of the two facts that introduce a job or an array."""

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
    """A job has entered the cluster.

    If it is a task of an array, the fact gives its `array` and its `index`, and the task has that
    array's `seen` and `spec`. A notice has the `seen` of the job whose end it tells of.
    """

    array: str = ""
    index: int | None = None


class ArraySubmitted(Submitted, frozen=True, kw_only=True, tag="array.submitted"):
    """An array has entered the cluster, with all its tasks in this one fact.

    Each task gets its own `job.submitted` later, before its first lock.
    """

    tasks: ArraySpec


class JobReprioritized(JobFact, frozen=True, kw_only=True, tag="job.reprioritized"):
    """A job has a new priority. It keeps its place in first-seen order.

    If `own` is given, nobody asked for the change, and that is the job's own priority. It then
    inherits a higher one from the job `for`, which waits for it, or goes back to its own.
    """

    priority: int
    own: int | None = None
    for_: str = field(default="", name="for")


class ArrayReprioritized(JobFact, frozen=True, kw_only=True, tag="array.reprioritized"):
    """An array has a new priority, which applies to the tasks that the log has not
    introduced yet.

    `own` and `for` are as in `job.reprioritized`.
    """

    priority: int
    own: int | None = None
    for_: str = field(default="", name="for")


class JobUpdated(JobFact, frozen=True, kw_only=True, tag="job.updated"):
    """A job or an array that is not locked has been given other resources or limits.

    The fact has them all as they now are, and the job's new `class`. The job keeps its place in
    first-seen order. For an array, they apply to the tasks that the log has not introduced yet.
    """

    resources: Resources
    class_: str = field(name="class")
    time_limit_us: int | None = None
    retries: int = 0
    user: str = ""


class JobHeld(JobFact, frozen=True, kw_only=True, tag="job.held"):
    """A job or an array has been put on hold, and starts no new attempt until `job.resumed`.

    An attempt that is already running goes on.
    """

    user: str = ""


class JobResumed(JobFact, frozen=True, kw_only=True, tag="job.resumed"):
    """The hold on a job or an array has ended."""

    user: str = ""


class GroupFormed(Fact, frozen=True, kw_only=True, tag="group.formed"):
    """Several jobs are about to wait for all of these `jobs`, so the list is given an id.

    Each `job.deferred` that follows names the `group`, and does not repeat the list.
    """

    group: str
    jobs: list[str]


class JobDeferred(JobFact, frozen=True, kw_only=True, tag="job.deferred"):
    """A job or an array may not start until `job.ready`.

    The `reason` is `dependency` if it waits for the jobs in `after`, and those of the groups in
    `after_groups`, to succeed. The jobs and groups in `after_any` need only end, and those in
    `after_failed` must not succeed. Each of an array's tasks also waits for its counterpart in each
    array of `after_each`, and the reason is `counterparts` while none of its tasks is free of that.
    It is `backoff` or `begin` if the job waits until `until_us`, and `throttle` if as many of its
    array's tasks as may run at once are already locked or ready.
    """

    reason: str
    after: list[str] = []
    until_us: int | None = None
    after_groups: list[str] = []
    after_any: list[str] = []
    after_failed: list[str] = []
    after_each: list[str] = []

    @property
    def awaited(self) -> list[str]:
        """The ids of all the jobs and groups that the fact names."""
        return self.after + self.after_groups + self.after_any + self.after_failed + self.after_each


class JobReady(JobFact, frozen=True, kw_only=True, tag="job.ready"):
    """A deferred job or array may start, because what it was deferred for is over."""


class ArrayTrimmed(JobFact, frozen=True, kw_only=True, tag="array.trimmed"):
    """The tasks with these `indexes` are cancelled, because their counterparts in the array `cause`
    did not succeed.

    The log has not introduced them, and now never will.
    """

    indexes: list[IndexRange]
    cause: str


class JobReserved(JobFact, frozen=True, kw_only=True, tag="job.reserved"):
    """Room has been set aside for a waiting job or array, on one node for each member.

    Without `kept`, this is a reservation: other jobs may backfill around it, and the scheduler
    reconsiders the nodes after `review_us`. With `kept`, it is a claim: the room is being cleared
    for this job, and no other job may use it.

    Where time limits tell, a reservation promises that its room is free by `start_by_us`. If that
    is later than the last promise, `delay` says why: the job `cause` has `overtaken` it, has a
    `claim` or an older `reservation` on the room, or has `overrun` its time by starting or stopping
    late; a `node` no longer serves; or a node's `capacity` or a limit has shrunk.
    """

    nodes: list[str]
    kept: bool = False
    review_us: int | None = None
    start_by_us: int | None = None
    delay: str = ""
    cause: str = ""
    detail: str = ""


class JobUnreserved(JobFact, frozen=True, kw_only=True, tag="job.unreserved"):
    """A job's reservation or claim has ended, though the job has neither been locked nor
    finished.
    """

    reason: str = ""


class JobLocked(JobFact, frozen=True, kw_only=True, tag="job.locked"):
    """The scheduler has committed to an attempt of a job.

    Each lock of a job has a higher `token` than the last. `nodes` is given only if the attempt must
    wait for some of those nodes to boot. An `overdue` job has waited out its `patience`, or the
    work of a `guarantee`, and goes before jobs that would have overtaken it again. They may not
    preempt it until it has run for as long as it waited.
    """

    token: int
    nodes: list[str] = []
    overdue: str = ""


class JobSent(JobFact, frozen=True, kw_only=True, tag="job.sent"):
    """A locked task has been sent ahead to a `node`, which may start it in the room of the next
    task of its array that exits there.

    Nothing is charged for it until then. If it does start, its `allocation.made` has the id
    `allocation`. Otherwise it is unlocked.
    """

    node: str
    allocation: str


class JobRecalled(JobFact, frozen=True, kw_only=True, tag="job.recalled"):
    """The scheduler has asked for a task back from the node to which it was sent ahead.

    The task was `held`, `cancelled` or `changed`; its `node` or the `config` has changed; the room
    is `contested` by the job `for`; or there is free `room` for it. The node may have started the
    task before it hears this.
    """

    reason: str
    for_: str = field(default="", name="for")


class JobUnlocked(JobFact, frozen=True, kw_only=True, tag="job.unlocked"):
    """An attempt has ended without finishing its job, and the job is queued again.

    If the attempt counts against the job, `spends` is `retry`, `start`, `node` or `requeue`. If it
    made way for another job, `for` names that job.
    """

    token: int
    reason: str
    for_: str = field(default="", name="for")
    spends: str = ""
    detail: str = ""


class JobCancelling(JobFact, frozen=True, kw_only=True, tag="job.cancelling"):
    """A job or an array is being cancelled.

    It starts nothing more, and finishes once none of its processes runs. It is `skipped` if it was
    to run only after a failure that did not happen, or after another job that was skipped.
    """

    reason: str = ""
    user: str = ""
    cause: str = ""
    skipped: bool = False


class Finished(JobFact, frozen=True, kw_only=True):
    """The base of the two facts that end a job or an array."""

    outcome: str
    exit_code: int | None = None
    reason: str = ""
    cause: str = ""


class JobFinished(Finished, frozen=True, kw_only=True, tag="job.finished"):
    """A job has ended for good, and so has its lock if it had one.

    The `outcome` is `succeeded`, `failed` or `cancelled`. If it was cancelled because a dependency
    did not end as it had to, `cause` names that dependency.
    """


class ArrayFinished(Finished, frozen=True, kw_only=True, tag="array.finished"):
    """Every task of an array has ended. The array has succeeded only if all of its tasks have."""


class AllocationFact(Fact, frozen=True, kw_only=True):
    """The base of the facts about one allocation."""

    allocation: str


class AllocationMade(AllocationFact, frozen=True, kw_only=True, tag="allocation.made"):
    """An attempt, or one member of a gang, has been given resources on a node.

    They count as used from here until `allocation.released`, even before the process starts and
    while it is stopping. A task that was sent ahead has taken over the room of its `predecessor`.

    It is `adopted` if it was found running where the scheduler would not put it now, as when a task
    that was sent ahead started just before its node was drained. In another scheduler's log, that
    also marks one that takes over from a placeholder.
    """

    job: str
    token: int
    node: str
    resources: Resources
    placeholder: bool = False
    replaces: str | None = None
    rank: int = 0
    gpus: list[str] = []
    adopted: bool = False
    predecessor: str = ""


class AllocationPrepared(AllocationFact, frozen=True, kw_only=True, tag="allocation.prepared"):
    """The node of a gang's placeholder is ready to start that member of the gang."""


class AllocationDispatched(AllocationFact, frozen=True, kw_only=True, tag="allocation.dispatched"):
    """An outside system, such as Slurm, has accepted the allocation's work.

    `external` is that system's id for it.
    """

    external: str = ""


class AllocationWaiting(AllocationFact, frozen=True, kw_only=True, tag="allocation.waiting"):
    """An outside system has not started the allocation's work yet, and `reason` is that system's
    own explanation.
    """

    reason: str


class AllocationStarted(AllocationFact, frozen=True, kw_only=True, tag="allocation.started"):
    """The allocation's process has started.

    This fact comes once for every process that ran, and never for a placeholder.
    """


class AllocationWarned(AllocationFact, frozen=True, kw_only=True, tag="allocation.warned"):
    """The node has sent the `signal` that the job asked to get before its time limit."""

    signal: str


class AllocationStopping(AllocationFact, frozen=True, kw_only=True, tag="allocation.stopping"):
    """The scheduler has decided to stop an allocation, which it does at most once.

    The `reason` is `preempted`, `replaced`, `cancelled` or `timeout`. For a preemption, `law` names
    the victim rule (`guarantee`, `shortfall`, `priority`, `node`, `max` or `drain`), and `for`
    names the job that needs the room, if there is one.
    """

    reason: str
    for_: str | None = field(default=None, name="for")
    law: str = ""
    detail: str = ""


class AllocationSignalled(AllocationFact, frozen=True, kw_only=True, tag="allocation.signalled"):
    """The node has sent the signal `TERM` or `KILL` to the allocation's process."""

    signal: str | int


class AllocationReleased(AllocationFact, frozen=True, kw_only=True, tag="allocation.released"):
    """An allocation has ended, and its resources are free.

    If the `reason` is `start-failed`, `blame` says whether the `job` or the `node` was at fault.
    """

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

"""The jobs, allocations, nodes, queues and pools that facts are about.

Only the fold changes them, and `lifecycles` says how they move from state to state. Snapshots store
them as they are, so their fields must keep their names.
"""

from typing import Literal, cast

from msgspec import Struct, field
from msgspec.structs import replace

from rota_events.files.units import ranges_of
from rota_events.model.config import PoolConfig, QueueConfig
from rota_events.model.node_memory import Location
from rota_events.model.ranges import holds
from rota_events.model.references import task_id, task_name
from rota_events.model.resources import Resources
from rota_events.model.spec import IndexRange, JobSpec
from rota_events.state.lifecycles import ALLOCATION, ARRAY, CONTACT, JOB, NODE
from rota_events.times import HOUR, SECOND

SHORT_RUN_US = SECOND // 2

# Another program's log may treat an array as a job, or the reverse, so each has both tables.
_JOB_TARGETS = ARRAY.targets | JOB.targets
_ARRAY_TARGETS = JOB.targets | ARRAY.targets


class Entity(Struct, kw_only=True, omit_defaults=True, gc=False):
    """The base of the mutable things in the state."""


class Ending(Entity, kw_only=True):
    """What kept an attempt from succeeding. For a gang, it is the first thing that went wrong.

    `node_failure` is `died` if the node failed under it, or `expired` if it outlasted the node.
    """

    reason: str
    node: str
    started: bool
    exit_code: int | None = None
    detail: str = ""
    blame: str = ""
    for_: str = ""
    node_failure: str = ""


class Reservation(Entity, kw_only=True):
    """The room that is set aside for a job, on one node for each member.

    If it is `kept`, it is a claim, and closed to other jobs. Otherwise they may backfill around it.
    `since_seq` is the fact that began it, and `chosen_seq` the one from which it has waited for the
    work on these nodes.
    """

    nodes: list[str]
    kept: bool
    since_us: int
    review_us: int | None = None
    start_by_us: int | None = None
    since_seq: int = 0
    chosen_seq: int = 0


class SentAhead(Entity, kw_only=True):
    """Where a task was sent ahead by the fact `seq`, and the id that its allocation will have."""

    node: str
    allocation: str
    seq: int
    recalled: bool = False


class Tasks(Entity, kw_only=True):
    """The progress of an array's tasks.

    The log has yet to introduce the `pending` ones, and will never introduce the `dropped` ones.
    Under `after_each`, the `eligible` ones are those pending that wait for no counterpart.
    `short_runs` counts the tasks in a row that have ended within `SHORT_RUN_US` of their start.
    """

    size: int
    pending: list[IndexRange]
    lines: list[str] = []
    dropped: list[IndexRange] = []
    live: dict[str, None] = {}
    succeeded: int = 0
    failed: list[int] = []
    cancelled: list[int] = []
    first_exit_code: int | None = None
    indexes: list[IndexRange] = []
    eligible: list[IndexRange] | None = None
    short_runs: int = 0

    @property
    def next_up(self) -> list[IndexRange]:
        """The pending tasks that may start whenever their array is ready."""
        return self.pending if self.eligible is None else self.eligible


class Job(Entity, kw_only=True):
    """A job, an array (which has `tasks`), or an array's task (which has `array` and `index`).

    `attempt` counts the locks that reached a node, and `nodes` lists the last attempt's nodes by
    rank. `moves` lists each earlier set of nodes with the last attempt that ran there, since those
    nodes still hold the output. It is `preempted` while it waits after making way for another job.
    `failed_on` has the nodes where it failed to start, and `tried_on` the last where it ran and
    failed. `conditions` has those of `after` and `after_groups` that must do other than succeed.
    `backoff_until_us` is also the end of a wait for `begin`. `ahead` is set from when a task is
    sent ahead until it is allocated or unlocked.
    """

    id: str
    name: str
    user: str
    queue: str
    priority: int
    resources: Resources
    count: int
    class_: str
    seen: int
    spec: JobSpec
    submitted_us: int
    key: str = ""
    test: bool = False
    tasks: Tasks | None = None
    array: str = ""
    index: int | None = None

    held: bool = False
    deferred: str = ""
    after: dict[str, None] = {}
    after_groups: dict[str, None] = {}
    conditions: dict[str, str] = {}
    after_each: dict[str, None] = {}
    backoff_until_us: int | None = None
    ready_us: int = 0
    reservation: Reservation | None = None

    token: int = 0
    locked: bool = False
    ahead: SentAhead | None = None
    displaced_seq: int = 0
    protected_until_us: int = 0
    preempted: bool = False
    allocations: list[str] = []
    attempt: int = 0
    nodes: list[str] = []
    moves: list[tuple[int, list[str]]] = []
    started_us: int | None = None
    ending: Ending | None = None
    members_succeeded: int = 0
    retries_spent: int = 0
    starts_spent: int = 0
    failed_on: list[str] = []
    nodes_spent: int = 0
    requeues_spent: int = 0
    port: int = 0
    tried_on: list[str] = []
    raised_from: int | None = None
    peak_memory_bytes: int | None = None
    cpu_us: int | None = None

    cancelling: bool = False
    skipped: bool = False
    outcome: str = ""
    exit_code: int | None = None
    reason: str = ""
    cause: str = ""
    finished_us: int | None = None

    @property
    def own_priority(self) -> int:
        """The priority that the job was given. While it inherits one, that is `raised_from`."""
        return self.priority if self.raised_from is None else self.raised_from

    @property
    def most_per_node(self) -> int:
        """How many of the job's members may share a node."""
        return 1 if self.spec.one_per_node else self.count

    @property
    def state(self) -> str:
        """The job's state in its life cycle, or its outcome if it has finished."""
        if self.outcome:
            return self.outcome
        if self.tasks is not None:
            return "queued" if self.started_us is None else "running"
        if self.locked:
            return "locked" if self.started_us is None else "running"
        return "queued"

    @property
    def unsuccessful_tasks(self) -> list[IndexRange]:
        """The indexes of an array's tasks that have failed or been cancelled."""
        tasks = self.tasks
        return sorted(ranges_of(tasks.failed + tasks.cancelled) + tasks.dropped) if tasks else []

    def implied_task(self, index: int) -> "Job | None":
        """Return a task of this array that the log has not introduced, or None if it is not one.

        Such a task is still waiting, or was cancelled with the array or with its counterpart.
        """
        if self.tasks is None or not holds(self.tasks.pending + self.tasks.dropped, index):
            return None
        dropped = holds(self.tasks.dropped, index)
        unmatched = self.deferred in ("", "throttle") and not holds(self.tasks.next_up, index)
        trimmed = dropped and not self.cancelling and bool(self.spec.after_each)
        return replace(
            self,
            id=task_id(self.id, index),
            name=task_name(self.name, index),
            array=self.id,
            index=index,
            tasks=None,
            key="",
            deferred="counterparts" if unmatched and not dropped else self.deferred,
            outcome="cancelled" if dropped else "",
            reason="its counterpart did not succeed" if trimmed else self.reason,
            exit_code=None,
            started_us=None,
            peak_memory_bytes=None,
            cpu_us=None,
        )

    def move(self, fact: str, at_us: int) -> None:
        """Enter the state to which this type of fact leads, by setting the fields that store it."""
        targets = _JOB_TARGETS if self.tasks is None else _ARRAY_TARGETS
        match targets[fact].get(self.state):
            case "locked":
                self.locked = True
            case "running":
                self.started_us = at_us
            case "finished":
                self.locked, self.finished_us = False, at_us
            case "queued":
                self.locked, self.started_us = False, None

    def nodes_of(self, attempt: int) -> list[str]:
        """Return the nodes on which an attempt ran, by rank."""
        return next((nodes for last, nodes in self.moves if attempt <= last), self.nodes)

    @property
    def waiting(self) -> bool:
        """Whether the job may be locked as soon as there is room."""
        if self.locked or self.held or self.deferred or self.cancelling or self.outcome:
            return False
        return self.tasks is None or bool(self.tasks.pending)


class Allocation(Entity, kw_only=True):
    """The resources that one attempt, or one member of a gang, has on one node.

    `seen_seq` is the fact by which the node was known to have it. Only a look that began after that
    can show that it is missing.
    """

    id: str
    job: str
    token: int
    node: str
    queue: str
    user: str
    priority: int
    resources: Resources
    made_seq: int
    made_us: int
    preemptible: bool = True
    test: bool = False
    ends_us: int | None = None
    rank: int = 0
    gpus: list[str] = []
    placeholder: bool = False
    replaces: str | None = None
    sent_ahead: bool = False
    prepared: bool = False
    dispatched: bool = False
    waiting: str = ""
    started_us: int | None = None
    seen_seq: int | None = None
    signals: list[str] = []
    warned: bool = False
    stopping: str = ""
    for_: str = ""
    detail: str = ""

    @property
    def state(self) -> str:
        """The state to which the facts that it has recorded lead in its life cycle."""
        recorded = (
            ("allocation.prepared", self.prepared),
            ("allocation.dispatched", self.dispatched),
            ("allocation.started", self.started_us is not None),
            ("allocation.stopping", self.stopping),
        )
        state = "made"
        for fact, happened in recorded:
            if happened:
                state = ALLOCATION.targets[fact].get(state, state)
        return state


NodeMode = Literal["requested", "booting", "up", "held", "draining", "leaving"]

GONE = "its provider says that it is gone"
"""The reason for which a node leaves if nobody asked for that."""
FORGOTTEN = "its node came back with no record of it"
"""The detail of an allocation's release, if its node-manager restarted without it."""


class Node(Entity, kw_only=True):
    """A node that has joined the cluster, or that a pool has been asked for.

    Being lost is kept apart from `mode`, so that a hold or a drain outlasts a silence.
    `failed_to_start` has the jobs that failed to start here since the last one that did start.
    Until `old_lease_us`, the node may hold a lease from before `node_timeout` was lowered.
    """

    name: str
    capacity: Resources
    mode: NodeMode
    since_us: int
    labels: dict[str, str] = {}
    gpus: list[str] = []
    address: str = ""
    home: str = ""
    incarnation: int = 0
    pool: str = ""
    test: bool = False
    ends_us: int | None = None
    reason: str = ""
    drain_deadline_us: int | None = None
    lost_us: int | None = None
    lost_seq: int = 0
    silent_us: int | None = None
    old_lease_us: int = 0
    join_batch: int = 0
    idle_us: int = 0
    failed_to_start: dict[str, None] = {}
    start_failure: str = ""
    location: Location | None = None
    version: str = ""
    takes_ahead: bool = False

    @property
    def joined(self) -> bool:
        """Whether the node's capacity is part of the cluster."""
        return self.mode not in ("requested", "booting")

    @property
    def outdated(self) -> bool:
        """Whether it is a real node of Rota 0.1.0, which names no version."""
        return not (self.version or self.test) and self.joined

    @property
    def in_service(self) -> bool:
        """Whether the node may be given new work."""
        return self.mode == "up" and self.lost_us is None

    @property
    def state(self) -> str:
        """The state that users see: its mode, or "lost" if it is lost and not leaving."""
        return "lost" if self.contact == "lost" and self.mode != "leaving" else self.mode

    @property
    def contact(self) -> str:
        """The node's state of contact, which is "in touch" or "lost"."""
        return "in touch" if self.lost_us is None else "lost"

    def move(self, fact: str, at_us: int) -> None:
        """Enter the mode, or the state of contact, to which this type of fact leads."""
        if fact in NODE.targets and (mode := NODE.targets[fact].get(self.mode)):
            self.mode = cast(NodeMode, mode)
            if mode == "booting":
                self.since_us = at_us
        if fact in CONTACT.targets and (contact := CONTACT.targets[fact].get(self.contact)):
            self.lost_us = at_us if contact == "lost" else None


class PastUsage(Entity, kw_only=True):
    """A decaying average of usage, as of `at_us`. `past_usage` has the arithmetic."""

    at_us: int
    average: Resources = {}


GpuDemand = dict[int, tuple[int, int, int]]
"""For each amount of GPU, how many recent jobs asked for it, and their total cores and memory."""


class RecentRuns(Entity, kw_only=True):
    """A user's last runs, newest first, as of the fact `seq`. `recent_runs` has the arithmetic.

    Each is a number that stands for what the job asked for, and its run time in microseconds.
    """

    seq: int
    runs: tuple[tuple[int, int], ...]


class Term(Entity, kw_only=True):
    """One scheduler's time as the leader, and how far the log had come by its end."""

    leader: int
    epoch: int
    seq: int
    jobs_numbered: int
    allocations_numbered: int


class Queue(Entity, kw_only=True):
    """A queue, with the settings that apply to it.

    `max_since_us` is when it was last configured while its usage was within its old `max`.
    `overdue_us` is when a job last started there out of order, for having waited out `patience`.
    """

    name: str
    settings: QueueConfig = field(default_factory=QueueConfig)
    max_since_us: int = 0
    overdue_us: int | None = None
    past: PastUsage | None = None
    users_past: dict[str, PastUsage] = {}
    dropped: bool = False


class Pool(Entity, kw_only=True):
    """A pool, with the state of its provider.

    `machines` are the nodes that the provider may hold, because they were asked for and have not
    been destroyed. Gangs count on only `cap` nodes until `capped_until_us`, for the `caps`-th time
    in a row.
    """

    name: str
    config: PoolConfig
    dropped: bool = False
    requested: int = 0
    machines: dict[str, None] = {}
    blocked: str = ""
    blocked_detail: str = ""
    blocked_until_us: int | None = None
    setbacks: int = 0
    cap: int = 0
    caps: int = 0
    capped_until_us: int = 0

    def caps_in_a_row(self, now_us: int) -> int:
        """Return how often the pool has been capped since it last went an hour without a cap."""
        return self.caps if now_us < self.capped_until_us + HOUR else 0

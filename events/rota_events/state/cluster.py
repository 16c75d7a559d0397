"""The state of the cluster as of one fact. Finished jobs and removed nodes are not in it.

`Snapshot` is the whole truth. Everything else in `State` is an index over it, which the `link_*`
methods maintain: the fold unlinks a thing, changes it and links it again, and restoring a snapshot
links everything. So each total is kept in one place.
"""

from collections import defaultdict
from collections.abc import Iterable, MutableMapping
from typing import Any, TypeVar

from msgspec import Struct, field
from sortedcontainers import SortedList

from rota_events.model.config import DEFAULT_QUEUE, Config, lineage
from rota_events.model.resources import GPU, MILLI, Resources, add, is_share
from rota_events.state.changes import RecentChanges
from rota_events.state.dependencies import Dependencies
from rota_events.state.entities import (
    Allocation,
    GpuDemand,
    Job,
    Node,
    Pool,
    Queue,
    RecentRuns,
    SentAhead,
    Term,
)
from rota_events.state.inheritance import Lenders, owner_of
from rota_events.state.past_usage import average_of
from rota_events.state.preemptible import PreemptibleAllocations
from rota_events.state.recent_runs import expected_run_us
from rota_events.state.throttles import Throttle
from rota_events.state.waiting import JobClass, QueueKey, WaitingJobs

TERMS_REMEMBERED = 1_000

Preemptible = dict[QueueKey, PreemptibleAllocations]
_Key = TypeVar("_Key")
_Item = TypeVar("_Item")


class Usage:
    """What is charged to a node, a queue, or a user within a queue.

    `stopping` is the part of `used` that has been told to stop. `claimed` is set aside for
    claimants, which do not use it yet. `jobs` counts the jobs that are locked or have a claim.
    On a node, `fractions` are the allocations with part of a GPU, and `share_claims` the claimants
    of a share. A scheduler keeps in a node's `cache` what it has worked out from the node, its
    allocations and its claims. Any change to those empties it, but for an allocation's start.
    """

    __slots__ = (
        *("allocations", "cache", "claimed", "fractions"),
        *("jobs", "share_claims", "stopping", "used"),
    )

    def __init__(self) -> None:
        self.used: Resources = {}
        self.stopping: Resources = {}
        self.claimed: Resources = {}
        self.jobs = 0
        self.allocations: dict[str, Allocation] = {}
        self.fractions: dict[str, Allocation] = {}
        self.share_claims: dict[str, Job] = {}
        self.cache: dict[object, Any] = {}


class ClockStep(Struct, kw_only=True):
    """How far the leader's clock was set, and when that was noticed."""

    by_us: int
    at_us: int


class Snapshot(Struct, kw_only=True):
    """The part of the state that is stored. The rest can be rebuilt from it."""

    seq: int = 0
    at_us: int = 0
    cluster: str = ""
    epoch: int = 0
    led_since_us: int = 0
    decisions: int = 1
    """The leader's version. The fold keeps only what that version kept, so old snapshots hold."""
    boot: str = ""
    booted_us: int = 0
    """When the leader's machine booted, by its clock as that was last set."""
    last_step: ClockStep | None = None
    allow_test_events: bool = False
    policies: list[str] = []
    """The users' policies that the leader has loaded, and that have not failed."""
    policy_failures: dict[str, str] = {}
    config: Config = field(default_factory=Config)
    jobs_numbered: int = 0
    allocations_numbered: int = 0
    jobs: dict[str, Job] = {}
    allocations: dict[str, Allocation] = {}
    nodes: dict[str, Node] = {}
    queues: dict[str, Queue] = field(
        default_factory=lambda: {DEFAULT_QUEUE: Queue(name=DEFAULT_QUEUE)}
    )
    pools: dict[str, Pool] = {}
    groups: dict[str, dict[str, None]] = {}
    """The unfinished members of each group that jobs wait for."""
    recent_runs: dict[str, RecentRuns] = {}
    removed: dict[str, tuple[str, int]] = {}
    """The home and incarnation of nodes lately removed, so that a late join revives none."""
    gpu_demand: GpuDemand = {}
    test_gpu_demand: GpuDemand = {}
    leader: int = 0
    """The present leader's id, which is the time at which its election was logged."""
    terms: list[Term] = []
    """The last leaders before this one, against which to check what nodes have heard."""

    def term_so_far(self) -> Term:
        """Return the present leader's term, as if it ended now."""
        return Term(
            leader=self.leader,
            epoch=self.epoch,
            seq=self.seq,
            jobs_numbered=self.jobs_numbered,
            allocations_numbered=self.allocations_numbered,
        )


class State:
    """A snapshot with its indexes. Only the fold changes it."""

    def __init__(self, snapshot: Snapshot | None = None) -> None:
        self.snapshot = snapshot or Snapshot()
        self.jobs = self.snapshot.jobs
        self.allocations = self.snapshot.allocations
        self.nodes = self.snapshot.nodes
        self.queues = self.snapshot.queues
        self.pools = self.snapshot.pools
        self.usage_changes: RecentChanges[tuple[str, str]] = RecentChanges()
        """The queues and users whose charges or claims have changed."""
        self._class_changes: RecentChanges[JobClass] = RecentChanges()
        self.reindex()

    def reindex(self) -> None:
        """Build every index afresh from the snapshot."""
        self.waiting = WaitingJobs(self._class_changes)
        self.named: dict[str, dict[str, None]] = {}
        self.dependencies = Dependencies(self.jobs, self.snapshot.groups)
        self.throttles: dict[str, Throttle] = defaultdict(Throttle)
        self.changed_arrays: set[str] = set()
        """Those with `throttle` or `after_each` whose readiness a scheduler has yet to review."""
        self.reserved: dict[str, Job] = {}
        self.promised: dict[str, Job] = {}
        """Those of the `reserved` jobs that have no claim, so that others may backfill."""
        self.sent_ahead: dict[str, dict[str, Job]] = {}
        """The tasks that have been sent ahead to each node, by the ids of their allocations."""
        self.unrecalled: dict[str, dict[str, Job]] = {}
        """Those of each array that have not been recalled."""
        self.protected: dict[str, Job] = {}
        """The overdue jobs that have been started."""
        self.preparing: dict[str, Allocation] = {}
        """The first placeholder of each gang that has not yet started."""
        self._preemptible: Preemptible | None = None
        self.starting: dict[str, Allocation] = {}
        """Allocations whose time limit has not begun to run."""
        self.backoffs: SortedList[tuple[int, str]] = SortedList()
        self.time_limits: SortedList[tuple[int, str]] = SortedList()
        """When each running allocation that is not stopping reaches its time limit."""
        self.capacity: dict[bool, Resources] = {False: {}, True: {}}
        """Of the real nodes, and of the test nodes."""
        self.changed_nodes: dict[str, None] = {}
        """A scheduler empties this as it brings its own indexes of nodes up to date."""
        self._node_usage: dict[str, Usage] = {}
        self._queue_usage: dict[tuple[str, str | None], Usage] = {}
        self._charged_to: dict[tuple[str, str], list[Usage]] = {}

        self.index_queues()
        for node in self.nodes.values():
            self.link_node(node, 1)
        for job in self.jobs.values():
            self.name_job(job)
            self.link_job(job, 1)
        for allocation in self.allocations.values():
            self.link_allocation(allocation, 1)

    @property
    def seq(self) -> int:
        return self.snapshot.seq

    @property
    def at_us(self) -> int:
        return self.snapshot.at_us

    @property
    def config(self) -> Config:
        return self.snapshot.config

    @property
    def preemptible(self) -> Preemptible:
        """What could be preempted in each queue.

        Most clusters never preempt, so this is kept only once it has been asked for.
        """
        if self._preemptible is None:
            self._preemptible = {}
            for allocation in self.allocations.values():
                _link_preemptible(self._preemptible, allocation, 1)
        return self._preemptible

    def on_node(self, node: str) -> Usage:
        """Return the usage of a node."""
        usage = self._node_usage.get(node)
        if usage is None:
            usage = self._node_usage[node] = Usage()
        return usage

    def in_queue(self, queue: str, user: str | None = None) -> Usage:
        """Return the usage of a queue and all below it, or of one `user`'s jobs there."""
        usage = self._queue_usage.get((queue, user))
        if usage is None:
            usage = self._queue_usage[queue, user] = Usage()
        return usage

    def charged_to(self, queue: str, user: str) -> list[Usage]:
        """Return every usage but the node's that a job of this queue and user is charged to."""
        found = self._charged_to.get((queue, user))
        if found is None:
            found = [self.in_queue(name, who) for name in lineage(queue) for who in (None, user)]
            self._charged_to[queue, user] = found
        return found

    def past_usage(self, queue: str, user: str | None, now_us: int) -> Resources:
        """Return the decayed average of what a queue, or a user in it, has used."""
        past = self.queues[queue].past if user is None else self.queues[queue].users_past.get(user)
        return average_of(past, self.in_queue(queue, user).used, now_us, self.config.half_life_us)

    def gpu_demand(self, *, test: bool) -> GpuDemand:
        """Return what real jobs, or test jobs, have asked of GPUs."""
        return self.snapshot.test_gpu_demand if test else self.snapshot.gpu_demand

    def expected_run_us(self, job: Job) -> int | None:
        """Return how long the job will run, going by its user's recent jobs, or None with none."""
        return expected_run_us(self.snapshot.recent_runs, job)

    def allocations_of(self, job: Job) -> list[Allocation]:
        """Return the job's allocations, by rank."""
        return [self.allocations[allocation] for allocation in job.allocations]

    def allocations_on(self, node: str) -> list[Allocation]:
        """Return the node's allocations, oldest first."""
        return oldest_first(self.on_node(node).allocations.values())

    def sent_to(self, node: str) -> list[tuple[Job, SentAhead]]:
        """Return the tasks that have been sent ahead to the node, oldest first."""
        return in_sent_order(self.sent_ahead.get(node, {}).values())

    def expected_on(self, node: str) -> set[str]:
        """Return the ids of what the node may run: its allocations, and the tasks sent ahead."""
        return {*self.on_node(node).allocations, *self.sent_ahead.get(node, ())}

    def best_lenders(self, job: Job) -> Lenders | None:
        """Return the lenders with the highest priority for the job, its array or their groups."""
        dependencies, owner = self.dependencies, owner_of(job)
        best, most = None, 0
        for name in filter(None, (job.id, job.array)):
            for target in (name, *sorted(dependencies.groups_of.get(name, ()))):
                lenders = dependencies.inheritance.lenders_to(target, owner)
                lent = lenders.highest() if lenders else None
                if lent is not None and (best is None or lent > most):
                    best, most = lenders, lent
        return best

    def granted_by(self, pool: Pool) -> int:
        """Return how many of the pool's nodes its provider has created, joined or not."""
        nodes = filter(None, map(self.nodes.get, pool.machines))
        return sum(node.mode != "requested" for node in nodes)

    def name_job(self, job: Job) -> None:
        """Enter the job in the index of names."""
        if job.name:
            self.named.setdefault(job.name, {})[job.id] = None

    def forget_node(self, name: str) -> None:
        """Drop a removed node's usage, unless something is still charged to it."""
        usage = self.on_node(name)
        if not usage.allocations and not usage.claimed:
            del self._node_usage[name]

    def index_queues(self) -> None:
        """Index all the queues afresh."""
        self.enforcing: dict[str, Queue] = {}
        """The queues that preempt to get back within their max."""
        self.preempting: dict[str, Queue] = {}
        """The queues that have a guarantee, or preempt by priority."""
        for queue in self.queues.values():
            self.queue_changed(queue)

    def queue_changed(self, queue: Queue) -> None:
        """Index the queue by its settings. They may change every line and every share."""
        settings = queue.settings
        _enter(self.enforcing, queue.name, queue, settings.enforce_max_after_us is not None)
        preempts = bool(settings.guaranteed or settings.preempt_lower_priority)
        _enter(self.preempting, queue.name, queue, preempts)
        self.waiting.changes.forget()

    def link_node(self, node: Node, sign: int) -> None:
        """Enter the node in the indexes (`sign` 1), or take it out of them (-1)."""
        if node.joined:
            add(self.capacity[node.test], node.capacity, sign)
        self._note_change_on(node.name)

    def link_job(self, job: Job, sign: int) -> None:
        """Enter the job in the indexes (`sign` 1), or take it out of them (-1)."""
        if sign < 0:
            self.waiting.discard(job)
        elif job.waiting:
            self.waiting.add(job)
        if job.after or job.after_groups or job.after_each:
            self.dependencies.inheritance.link(job, sign)
        if job.spec.throttle or job.spec.after_each:
            self.changed_arrays.add(job.array or job.id)
            if job.array and job.spec.throttle:
                self.throttles[job.array].link(job, sign)
        if job.backoff_until_us is not None:
            entry = (job.backoff_until_us, job.id)
            (self.backoffs.add if sign > 0 else self.backoffs.remove)(entry)
        if job.protected_until_us:
            _enter(self.protected, job.id, job, sign)
        if ahead := job.ahead:
            _enter_under(self.sent_ahead, ahead.node, ahead.allocation, job, sign)
            if not ahead.recalled:
                _enter_under(self.unrecalled, job.array, job.id, job, sign)
        reservation = job.reservation
        if job.locked or (reservation and reservation.kept):
            for usage in self.charged_to(job.queue, job.user):
                usage.jobs += sign
        if reservation is None:
            return
        _enter(self.reserved, job.id, job, sign)
        if not reservation.kept:
            _enter(self.promised, job.id, job, sign)
        else:
            self.usage_changes.note((job.queue, job.user), len(self._queue_usage))
            for usage in self.charged_to(job.queue, job.user):
                add(usage.claimed, job.resources, sign * len(reservation.nodes))
            for node in reservation.nodes:
                add(self.on_node(node).claimed, job.resources, sign)
                if is_share(job.resources):
                    _enter(self.on_node(node).share_claims, job.id, job, sign)
                self._note_change_on(node)

    def link_allocation(self, allocation: Allocation, sign: int) -> None:
        """Charge the allocation and index it (`sign` 1), or undo that (-1)."""
        on_node = self.on_node(allocation.node)
        self.usage_changes.note((allocation.queue, allocation.user), len(self._queue_usage))
        for usage in (on_node, *self.charged_to(allocation.queue, allocation.user)):
            add(usage.used, allocation.resources, sign)
            if allocation.stopping:
                add(usage.stopping, allocation.resources, sign)
            if sign > 0:
                usage.allocations[allocation.id] = allocation
            else:
                del usage.allocations[allocation.id]
        if GPU in allocation.resources and allocation.resources[GPU] % MILLI:
            _enter(on_node.fractions, allocation.id, allocation, sign)
        if allocation.ends_us is not None:
            self.link_time_limit(allocation, sign)
        if allocation.placeholder and allocation.rank == 0:
            _enter(self.preparing, allocation.id, allocation, sign)
        if self._preemptible is not None:
            _link_preemptible(self._preemptible, allocation, sign)
        self._note_change_on(allocation.node)

    def _note_change_on(self, node: str) -> None:
        self.changed_nodes[node] = None
        if (usage := self._node_usage.get(node)) and usage.cache:
            usage.cache.clear()

    def link_time_limit(self, allocation: Allocation, sign: int) -> None:
        """Index when the allocation reaches its time limit (`sign` 1), or undo that (-1)."""
        if allocation.ends_us is None or allocation.stopping:
            return
        if allocation.started_us is None:
            _enter(self.starting, allocation.id, allocation, sign)
        else:
            entry = (allocation.ends_us, allocation.id)
            (self.time_limits.add if sign > 0 else self.time_limits.remove)(entry)


def _link_preemptible(index: Preemptible, allocation: Allocation, sign: int) -> None:
    if allocation.preemptible and not allocation.stopping:
        queue_key = QueueKey(allocation.queue, allocation.test)
        if queue_key not in index:
            index[queue_key] = PreemptibleAllocations()
        index[queue_key].link(allocation, sign)


def _enter(index: MutableMapping[_Key, _Item], key: _Key, item: _Item, sign: int) -> None:
    if sign > 0:
        index[key] = item
    else:
        index.pop(key, None)


def _enter_under(
    index: dict[str, dict[str, Job]], group: str, key: str, job: Job, sign: int
) -> None:
    _enter(members := index.setdefault(group, {}), key, job, sign)
    if not members:
        del index[group]


def in_sent_order(tasks: Iterable[Job]) -> list[tuple[Job, SentAhead]]:
    """Return those of the tasks that have been sent ahead, each with where to, oldest first."""
    sent = ((task, task.ahead) for task in tasks if task.ahead)
    return sorted(sent, key=lambda each: each[1].seq)


def oldest_first(allocations: Iterable[Allocation]) -> list[Allocation]:
    """Sort allocations by when they were made.

    An index's own order differs after a restore, so no decision may depend on that order.
    """
    return sorted(allocations, key=lambda allocation: allocation.made_seq)

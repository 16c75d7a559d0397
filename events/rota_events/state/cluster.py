"""The cluster as of one fact. Finished jobs and removed nodes are not in it.

`Snapshot` is the whole truth. Everything else in `State` is an index over it, which `link` and
`unlink` keep: the fold unlinks a thing, changes it and links it again, and restoring a snapshot
links everything. So each total has one place where it is kept.
"""

from collections.abc import Iterable, MutableMapping
from typing import TypeVar

from msgspec import Struct, field
from sortedcontainers import SortedDict, SortedList

from rota_events.model.config import DEFAULT_QUEUE, Config, lineage
from rota_events.model.resources import Resources, add
from rota_events.state.entities import Allocation, Job, Node, Pool, Queue
from rota_events.state.waiting import Lane, Waiting

_Key = TypeVar("_Key")
_Item = TypeVar("_Item")


class Ledger:
    """What is charged to a node, a queue, or a user within a queue.

    `leaving` is the part of `used` that is stopping. `kept` is promised to jobs that do not hold
    it yet. `jobs` counts those that are locked or have room kept.
    """

    __slots__ = ("allocations", "jobs", "kept", "leaving", "used")

    def __init__(self) -> None:
        self.used: Resources = {}
        self.leaving: Resources = {}
        self.kept: Resources = {}
        self.jobs = 0
        self.allocations: dict[str, Allocation] = {}


class Snapshot(Struct, kw_only=True):
    seq: int = 0
    at_us: int = 0
    cluster: str = ""
    epoch: int = 0
    led_since_us: int = 0
    allow_test_events: bool = False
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
    removed: dict[str, tuple[str, int]] = {}
    """The home and incarnation of nodes lately removed, so that a late join revives none."""


class State:
    def __init__(self, snapshot: Snapshot | None = None) -> None:
        self.snapshot = snapshot or Snapshot()
        self.jobs = self.snapshot.jobs
        self.allocations = self.snapshot.allocations
        self.nodes = self.snapshot.nodes
        self.queues = self.snapshot.queues
        self.pools = self.snapshot.pools

        self.waiting = Waiting()
        self.named: dict[str, dict[str, None]] = {}
        self.dependants: dict[str, dict[str, None]] = {}
        self.reserved: dict[str, Job] = {}
        self.preparing: dict[str, Allocation] = {}
        """The first placeholder of each gang that has not yet started."""
        self.yielding: dict[Lane, SortedDict[tuple[int, int], Allocation]] = {}
        """What could be preempted: the lowest priority first, and then the youngest."""
        self.starting: dict[str, Allocation] = {}
        """Allocations whose time limit has not begun to run."""
        self.backoffs: SortedList[tuple[int, str]] = SortedList()
        self.endings: SortedList[tuple[int, str]] = SortedList()
        """When each running allocation that is not stopping reaches its time limit."""
        self.capacity: dict[bool, Resources] = {False: {}, True: {}}
        """Of the real nodes, and of the test nodes."""
        self.changed_nodes: dict[str, None] = {}
        """A scheduler empties this as it brings its own indexes of nodes up to date."""
        self._node_ledgers: dict[str, Ledger] = {}
        self._ledgers: dict[tuple[str, str | None], Ledger] = {}
        self._accounts: dict[tuple[str, str], list[Ledger]] = {}

        for node in self.nodes.values():
            self.link_node(node, 1)
        for job in self.jobs.values():
            self.name_job(job)
            self.link_job(job, 1)
            for parent in job.after:
                self.dependants.setdefault(parent, {})[job.id] = None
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

    def on_node(self, node: str) -> Ledger:
        ledger = self._node_ledgers.get(node)
        if ledger is None:
            ledger = self._node_ledgers[node] = Ledger()
        return ledger

    def in_queue(self, queue: str, user: str | None = None) -> Ledger:
        """Of the queue with all below it; with `user`, of that person's jobs there."""
        ledger = self._ledgers.get((queue, user))
        if ledger is None:
            ledger = self._ledgers[queue, user] = Ledger()
        return ledger

    def accounts(self, queue: str, user: str) -> list[Ledger]:
        """Every ledger but the node's that a job of this queue and user is charged to."""
        found = self._accounts.get((queue, user))
        if found is None:
            found = [self.in_queue(name, who) for name in lineage(queue) for who in (None, user)]
            self._accounts[queue, user] = found
        return found

    def allocations_of(self, job: Job) -> list[Allocation]:
        return [self.allocations[allocation] for allocation in job.allocations]

    def allocations_on(self, node: str) -> list[Allocation]:
        return oldest_first(self.on_node(node).allocations.values())

    def name_job(self, job: Job) -> None:
        if job.name:
            self.named.setdefault(job.name, {})[job.id] = None

    def forget_node(self, name: str) -> None:
        ledger = self.on_node(name)
        if not ledger.allocations and not ledger.kept:
            del self._node_ledgers[name]

    def link_node(self, node: Node, sign: int) -> None:
        """Enter the node in the indexes (`sign` 1), or take it out of them (-1)."""
        if node.joined:
            add(self.capacity[node.test], node.capacity, sign)
        self.changed_nodes[node.name] = None

    def link_job(self, job: Job, sign: int) -> None:
        if sign < 0:
            self.waiting.discard(job)
        elif job.waiting:
            self.waiting.add(job)
        if job.backoff_until_us is not None:
            entry = (job.backoff_until_us, job.id)
            (self.backoffs.add if sign > 0 else self.backoffs.remove)(entry)
        reservation = job.reservation
        if job.locked or (reservation and reservation.kept):
            for ledger in self.accounts(job.queue, job.user):
                ledger.jobs += sign
        if reservation is None:
            return
        _enter(self.reserved, job.id, job, sign)
        if reservation.kept:
            for ledger in self.accounts(job.queue, job.user):
                add(ledger.kept, job.resources, sign * len(reservation.nodes))
            for node in reservation.nodes:
                add(self.on_node(node).kept, job.resources, sign)
                self.changed_nodes[node] = None

    def link_allocation(self, allocation: Allocation, sign: int) -> None:
        accounts = self.accounts(allocation.queue, allocation.user)
        for ledger in (self.on_node(allocation.node), *accounts):
            add(ledger.used, allocation.resources, sign)
            if allocation.stopping:
                add(ledger.leaving, allocation.resources, sign)
            if sign > 0:
                ledger.allocations[allocation.id] = allocation
            else:
                del ledger.allocations[allocation.id]
        self.link_ending(allocation, sign)
        if allocation.placeholder and allocation.rank == 0:
            _enter(self.preparing, allocation.id, allocation, sign)
        if allocation.preemptible and not allocation.stopping:
            lane = Lane(allocation.queue, allocation.test)
            if lane not in self.yielding:
                self.yielding[lane] = SortedDict()
            key = (allocation.priority, -allocation.made_seq)
            _enter(self.yielding[lane], key, allocation, sign)
        self.changed_nodes[allocation.node] = None

    def link_ending(self, allocation: Allocation, sign: int) -> None:
        if allocation.ends_us is None or allocation.stopping:
            return
        if allocation.started_us is None:
            _enter(self.starting, allocation.id, allocation, sign)
        else:
            entry = (allocation.ends_us, allocation.id)
            (self.endings.add if sign > 0 else self.endings.remove)(entry)


def _enter(index: MutableMapping[_Key, _Item], key: _Key, item: _Item, sign: int) -> None:
    if sign > 0:
        index[key] = item
    else:
        index.pop(key, None)


def oldest_first(allocations: Iterable[Allocation]) -> list[Allocation]:
    """An index's own order differs after a restore, so no decision may depend on it."""
    return sorted(allocations, key=lambda allocation: allocation.made_seq)

"""Makes the node-manager's decisions, with no I/O and no clock.

`handle` takes orders from the scheduler and reports from the back end, and returns messages for the
scheduler and commands for the back end. The core keeps nothing that must survive it. A new one is
made from the back end's reports, a higher incarnation and the last values of `cluster` and
`position`.

Any message may be lost. The node repeats its own until they are acknowledged, and its heartbeats
make the scheduler repeat its orders.
"""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import asdict, replace

from rota_events.inputs import End, Join, Progress, Report
from rota_events.model.node_memory import LogPosition
from rota_events.model.resources import Resources
from rota_events.model.spec import Value
from rota_events.protocol.messages import AnyOrder, Discard, Heartbeat, Orders, Recall, Start, Stop
from rota_events.times import SECOND, earliest
from rota_services.node_manager.backends.commands import (
    Command,
    Forget,
    Launch,
    Offer,
    Renew,
    Terminate,
)
from rota_services.node_manager.outbox import ReportOutbox

JOIN_RETRY_US = SECOND
REFUSED_RETRY_US = 10 * SECOND
LONGEST_BEAT_US = 5 * SECOND
BEATS_PER_TIMEOUT = 6
MAX_UNANSWERED_BEATS = 64


class Resize(Value, frozen=True):
    """Tells the core that the node's capacity has changed, and its labels if they are given."""

    capacity: Resources
    labels: dict[str, str] | None = None


class Orphans(Value, frozen=True):
    """Tells the core which allocations have a process on the machine, or None if nobody knows."""

    allocations: list[str] | None


NodeInput = Orders | Report | Resize | Offer | Orphans


class NodeEffects(Struct, gc=False):
    """What the shell must do next.

    It sets aside the output of the jobs that are numbered above `jobs_known`, and saves the core's
    `cluster` and `position` if the cluster or its leader has changed. It then carries out
    `commands`, and then sends the messages in `send`.
    """

    commands: list[Command] = []
    send: list[Join | Progress | Heartbeat] = []
    warnings: list[str] = []
    jobs_known: int | None = None


class NodeAllocation(Struct, gc=False):
    """What the core knows of one allocation on its node."""

    report: Report | None = None
    ended: bool = False
    stopping: bool = False
    discarded: bool = False
    needs_lease: bool = False
    waits_outside: bool = False
    priority: int | None = None


class NodeManager:
    """The core of one node-manager.

    `node` describes the node, and the core fills in its `batch`, `running` and `ended`. Call
    `handle([], now_us)` at first, and again at each `next_deadline_us()`. Without `heartbeats`
    there are no leases either: a simulation that skips them works out what they would have shown.
    """

    def __init__(
        self,
        node: Join,
        taken_back: Iterable[Report] = (),
        *,
        heartbeats: bool = True,
        linger_us: int = 0,
    ) -> None:
        self.cluster = node.cluster
        self.standing = "unknown"
        self.position = node.heard
        """The last place in the log from which the node has taken orders."""
        self._in_doubt = node.heard is not None
        """Whether the node obeys nothing until a scheduler has checked `position` in a join."""
        self._node = node
        self._heartbeats = heartbeats
        self._allocations: dict[str, NodeAllocation] = {}
        self._outbox = ReportOutbox(linger_us)
        self._heard = (0, 0)
        self._clusters_left: list[str] = []
        self._warning = ""
        self._join_batch = self._outbox.next_number()
        self._join_at_us: int | None = 0
        self._beat = 0
        self._beat_at_us = 0
        self._beats_sent_us: dict[int, int] = {}
        self._node_timeout_us = 0
        self._lease_until_us = 0
        for report in taken_back:
            # Only the back end still knows which of these have a lease.
            self._allocations[report.allocation] = NodeAllocation(
                report=report,
                ended=report.end is not None,
                stopping=bool(report.signals),
                needs_lease=True,
                waits_outside=_waits_outside(report),
            )
            self._outbox.put(report)

    @property
    def complaint(self) -> str:
        """The reason why the node is refused or removed, or ""."""
        return self._warning if self.standing in ("refused", "removed") else ""

    @property
    def lease_until_us(self) -> int:
        """When the node lease ends, or 0 if no heartbeat has been answered yet."""
        return self._lease_until_us

    @property
    def busy(self) -> bool:
        """Whether any allocation has yet to end."""
        return any(not entry.ended for entry in self._allocations.values())

    def handle(self, events: Iterable[NodeInput], now_us: int) -> NodeEffects:
        """Apply the events in order, and return what must be done about them."""
        out = NodeEffects()
        for event in events:
            if isinstance(event, Report):
                self._on_report(event, out)
            elif isinstance(event, Orders):
                self._on_orders(event, now_us, out)
            elif self.standing == "removed":
                continue
            elif isinstance(event, Resize):
                labels = self._node.labels if event.labels is None else event.labels
                self._node = replace(self._node, capacity=event.capacity, labels=labels)
                self._join_again(now_us)
            elif isinstance(event, Offer):
                self._node = replace(self._node, **asdict(event))
                self._join_again(now_us)
            elif event.allocations != self._node.orphans:
                self._node = replace(self._node, orphans=event.allocations)
                self._join_again(now_us)
        self._send_due(now_us, out)
        return out

    def next_deadline_us(self) -> int | None:
        """Return when `handle` must next be called. That may be in the past."""
        if self.standing != "member":
            return self._join_at_us
        deadline_us = earliest(self._join_at_us, self._outbox.next_deadline_us())
        return earliest(deadline_us, self._beat_at_us) if self._heartbeats else deadline_us

    def _on_report(self, report: Report, out: NodeEffects) -> None:
        entry = self._allocations.get(report.allocation)
        if entry is None or entry.ended:
            return
        entry.report, entry.ended = report, report.end is not None
        entry.waits_outside = _waits_outside(report)
        if report.signals:
            entry.stopping = True
        if not entry.discarded:
            self._outbox.put(report)
        elif entry.ended:
            self._forget(report.allocation, out)
            self._beat_at_us = 0

    def _on_orders(self, orders: Orders, now_us: int, out: NodeEffects) -> None:
        if orders.incarnation != self._node.incarnation or self.standing == "removed":
            return
        if orders.cluster != self.cluster and not self._change_cluster(orders, now_us, out):
            return
        if orders.rewound:
            self._doubt(now_us)
            return
        if (orders.epoch, orders.seq) < self._heard:
            return
        if orders.standing == "member" and not self._follow(orders, now_us, out):
            return
        self._heard = (orders.epoch, orders.seq)
        if orders.node_timeout_us < self._node_timeout_us:
            self._beat_at_us = 0  # The next beat was planned for the longer timeout.
        self._node_timeout_us = orders.node_timeout_us
        if orders.standing != "member":
            self._on_not_a_member(orders, now_us, out)
            return
        if self.standing != "member":
            self.standing, self._warning, self._beat_at_us = "member", "", 0
            self._outbox.retry_now()
        for batch in orders.acked:
            self._on_ack(batch, out)
        if orders.beat is not None:
            self._renew_lease(orders.beat, out)
        for order in orders.orders:
            self._on_order(order, now_us, out)

    def _follow(self, orders: Orders, now_us: int, out: NodeEffects) -> bool:
        """Move `position` to the orders', unless their log may lack what the node has heard."""
        if self._in_doubt:
            if self._join_batch not in orders.acked:
                return False
            self._in_doubt, out.jobs_known = False, orders.jobs_known
        elif self.position and not _continues(orders, self.position):
            self._doubt(now_us)
            return False
        self.position = None
        if orders.leader is not None:
            self.position = LogPosition(leader=orders.leader, epoch=orders.epoch, seq=orders.seq)
        return True

    def _doubt(self, now_us: int) -> None:
        """Join again, and then repeat every report, since the log may have forgotten any."""
        if self._in_doubt:
            return
        self._in_doubt, self.standing = True, "unknown"
        self._join_again(now_us)
        for entry in self._allocations.values():
            if entry.report and not entry.discarded:
                self._outbox.put(entry.report)

    def _change_cluster(self, orders: Orders, now_us: int, out: NodeEffects) -> bool:
        """Deal with orders from another cluster, and return whether to obey them.

        Ids repeat between clusters, so work is never carried from one to another.
        """
        if orders.cluster in self._clusters_left:
            return False
        if not self.cluster:
            self.cluster = orders.cluster
            return True
        if self.busy:
            # A wrong address must not cost a running job.
            self._warn(
                f"this node still runs work of cluster {self.cluster}, "
                f"and joins cluster {orders.cluster} once that has ended",
                out,
            )
            self.standing = "refused"
            self._join_again(now_us + REFUSED_RETRY_US)
            return False
        for allocation in list(self._allocations):
            self._forget(allocation, out)
        self._clusters_left.append(self.cluster)
        self.cluster, self.standing = orders.cluster, "unknown"
        self._heard, self._lease_until_us = (0, 0), 0
        self.position, self._in_doubt = None, False
        self._beats_sent_us.clear()
        self._join_again(now_us)
        return False

    def _on_not_a_member(self, orders: Orders, now_us: int, out: NodeEffects) -> None:
        self.standing = orders.standing
        if orders.standing == "removed":
            self._warn(f"removed from the cluster: {orders.detail or 'restart to rejoin'}", out)
            self._join_at_us = None
            for allocation in list(self._allocations):
                self._discard(allocation, out)
        elif orders.standing == "refused":
            self._warn(f"refused by the cluster: {orders.detail}", out)
            self._join_again(now_us + REFUSED_RETRY_US)
        elif self._join_at_us is None:
            self._join_again(now_us)
        elif self._join_batch in orders.acked:
            self._join_again(self._join_at_us)

    def _on_ack(self, batch: int, out: NodeEffects) -> None:
        if batch == self._join_batch:
            self._join_at_us = None
        for report in self._outbox.acknowledge(batch):
            if report.end:
                self._forget(report.allocation, out)

    def _renew_lease(self, beat: int, out: NodeEffects) -> None:
        """Extend the node lease, now that this heartbeat has been answered.

        The lease runs from when the heartbeat was sent, since the scheduler's count began no
        earlier.
        """
        sent_us = self._beats_sent_us.pop(beat, None)
        if sent_us is None or sent_us + self._node_timeout_us <= self._lease_until_us:
            return
        self._lease_until_us = sent_us + self._node_timeout_us
        if any(entry.needs_lease for entry in self._allocations.values()):
            out.commands.append(Renew(self._lease_until_us))

    def _on_order(self, order: AnyOrder, now_us: int, out: NodeEffects) -> None:
        if isinstance(order, Start):
            self._start(order, now_us, out)
        elif isinstance(order, Stop):
            self._stop(order, out)
        elif isinstance(order, Recall):
            self._recall(order, out)
        elif isinstance(order, Discard):
            self._discard(order.allocation, out)
        elif entry := self._allocations.get(order.allocation):
            entry.priority = order.priority
            out.commands.append(order)

    def _start(self, order: Start, now_us: int, out: NodeEffects) -> None:
        if order.allocation in self._allocations:
            return
        if order.command is not None:
            order = replace(order, spec=replace(order.spec, command=order.command), command=None)
        leased = (
            self._heartbeats and not order.placeholder and order.spec.when_disconnected == "stop"
        )
        if leased and now_us >= self._lease_until_us:
            # The answer to a heartbeat brings both a lease and this order again.
            self._beat_at_us = 0
            return
        if order.replaces is not None and order.replaces in self._allocations:
            self._forget(order.replaces, out)
        self._allocations[order.allocation] = NodeAllocation(
            needs_lease=leased, priority=order.priority
        )
        lease_until_us = self._lease_until_us if leased else None
        out.commands.append(Launch(self.cluster, order, now_us + order.within_us, lease_until_us))

    def _stop(self, order: Stop, out: NodeEffects) -> None:
        if entry := self._allocations.get(order.allocation):
            self._terminate(order.allocation, entry, out)
        else:
            self._report_never_had(order)

    def _recall(self, order: Recall, out: NodeEffects) -> None:
        if order.allocation not in self._allocations:
            self._report_never_had(order)
        else:
            out.commands.append(order)

    def _report_never_had(self, order: Stop | Recall) -> None:
        self._allocations[order.allocation] = NodeAllocation(ended=True)
        end = End(how="stopped")
        self._outbox.put(Report(allocation=order.allocation, token=order.token, end=end))

    def _discard(self, allocation: str, out: NodeEffects) -> None:
        entry = self._allocations.get(allocation)
        if entry is None:
            return
        if entry.ended:
            self._forget(allocation, out)
        else:
            entry.discarded = True
            self._outbox.drop(allocation)
            self._terminate(allocation, entry, out)

    def _terminate(self, allocation: str, entry: NodeAllocation, out: NodeEffects) -> None:
        if not entry.ended and not entry.stopping:
            entry.stopping = True
            out.commands.append(Terminate(allocation))

    def _forget(self, allocation: str, out: NodeEffects) -> None:
        del self._allocations[allocation]
        self._outbox.drop(allocation)
        out.commands.append(Forget(allocation))

    def _warn(self, warning: str, out: NodeEffects) -> None:
        if warning != self._warning:
            self._warning = warning
            out.warnings.append(warning)

    def _join_again(self, at_us: int) -> None:
        self._join_batch = self._outbox.next_number()
        self._join_at_us = at_us

    def _send_due(self, now_us: int, out: NodeEffects) -> None:
        if self._join_at_us is not None and now_us >= self._join_at_us:
            self._join_at_us = now_us + JOIN_RETRY_US
            out.send.append(self._join())
        if self.standing != "member":
            return
        for batch, reports in self._outbox.take_due(now_us):
            out.send.append(
                Progress(
                    node=self._node.node,
                    incarnation=self._node.incarnation,
                    cluster=self.cluster,
                    batch=batch,
                    heard=self.position,
                    reports=reports,
                )
            )
        if self._heartbeats and now_us >= self._beat_at_us:
            out.send.append(self.heartbeat(now_us))

    def _join(self) -> Join:
        return replace(
            self._node,
            cluster=self.cluster,
            batch=self._join_batch,
            heard=self.position,
            running=self._allocation_ids(ended=False),
            ended=self._allocation_ids(ended=True),
        )

    def heartbeat(self, now_us: int) -> Heartbeat:
        """Return the next heartbeat.

        Only a simulation without heartbeats calls this from outside.
        """
        self._beat += 1
        self._beats_sent_us[self._beat] = now_us
        self._beats_sent_us.pop(self._beat - MAX_UNANSWERED_BEATS, None)
        period_us = min(LONGEST_BEAT_US, self._node_timeout_us // BEATS_PER_TIMEOUT)
        self._beat_at_us = now_us + max(period_us, 1)
        running = self._allocation_ids(ended=False)
        return Heartbeat(
            node=self._node.node,
            incarnation=self._node.incarnation,
            cluster=self.cluster,
            beat=self._beat,
            as_of=self._heard[1],
            heard=self.position,
            running=running,
            stopping=[
                allocation for allocation in running if self._allocations[allocation].stopping
            ],
            ended=self._allocation_ids(ended=True),
            priorities={
                allocation: entry.priority
                for allocation, entry in self._allocations.items()
                if entry.waits_outside and entry.priority is not None
            },
        )

    def _allocation_ids(self, *, ended: bool) -> list[str]:
        return [
            allocation for allocation, entry in self._allocations.items() if entry.ended == ended
        ]


def _continues(orders: Orders, heard: LogPosition) -> bool:
    """Return whether the orders' log is known to have what was heard. An older Rota cannot say."""
    if orders.leader in (None, heard.leader):
        return True
    follows = orders.follows
    return follows is not None and follows.leader == heard.leader and follows.seq >= heard.seq


def _waits_outside(report: Report) -> bool:
    """Return whether the allocation is waiting in another scheduler's queue."""
    return bool(report.dispatched) and not report.started and not report.end

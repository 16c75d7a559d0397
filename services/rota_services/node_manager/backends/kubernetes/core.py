"""Makes the decisions for one Kubernetes node. It has no clock, and no I/O but its record store.

A pod is created unbound, and then bound by its uid. A create that timed out can therefore be
repeated under the same name, and one that arrives late makes a pod that never runs. A late bind
fails once its pod has been deleted.

An allocation ends only when its pod is gone: when the watch says so, or when the pod is absent from
a list that began after the bind or the delete had returned. A list that fails shows nothing.

A finalizer keeps a pod that somebody else deletes, until its record has what the pod showed.
"""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rota_events.inputs import End, Report
from rota_events.times import SECOND
from rota_services.node_manager.backends.commands import Command, Forget, Launch, Offer, Terminate
from rota_services.node_manager.backends.kubernetes import records
from rota_services.node_manager.backends.kubernetes.calls import (
    ApiResult,
    BindPod,
    Call,
    CreatePod,
    DeletePod,
    FinishOutput,
    FollowOutput,
    ListPods,
    PodCall,
)
from rota_services.node_manager.backends.kubernetes.offers import offer_of
from rota_services.node_manager.backends.kubernetes.records import PodRecord, RecordStore
from rota_services.node_manager.backends.kubernetes.views import (
    ObservedNode,
    PodChanged,
    PodView,
    WatchEnded,
)

RETRY_US = 2 * SECOND
LONGEST_PAUSE_US = 8 * SECOND
SLOW_START_US = 10 * SECOND
FREE_REFUSALS = 3
"""After so many refusals in a row that no change in the node's room explains, it is to blame."""
STOPPED = End(how="stopped")
NO_ROOM_FOR_A_POD = "the node runs as many pods as its kubelet allows"

KubernetesInput = Command | ApiResult | PodChanged | WatchEnded | ObservedNode


class KubernetesEffects(Struct, gc=False):
    """What the shell must do. It announces the `offer` before it delivers the `reports`."""

    offer: Offer | None = None
    reports: list[Report] = []
    calls: list[Call] = []
    warnings: list[str] = []


class PodAllocation(Struct, gc=False):
    """An allocation's record, and what the core need not save about it.

    `fresh_from` numbers the first list from which the pod's absence counts. `due_us` is when a pod
    that is bound must have started, or when a running job is warned of its time limit. From
    `slow_us` on, a pod that has neither started nor given a reason is reported as slow.
    """

    record: PodRecord
    busy: bool = False
    retry_at_us: int = 0
    seen: bool = False
    fresh_from: int | None = None
    due_us: int | None = None
    slow_us: int = 0
    waiting: tuple[str, str] | None = None
    following: bool = False
    output_done: bool = False
    finished: bool = False
    deleted: bool = False
    gone: bool = False


class KubernetesCore:
    """Follows the pods of one node.

    Call `handle([], now_us)` at first, and again at each `next_deadline_us()`. `session` is new
    with each core. `member_of` is the cluster that has accepted this node. Until one has, pods that
    bear the node's mark may be those of another node-manager. `trouble` says why its pods cannot be
    listed, if that is so.
    """

    def __init__(
        self,
        node: ObservedNode,
        namespace: str,
        session: str,
        store: RecordStore,
        kept: Iterable[PodRecord] = (),
    ) -> None:
        self.member_of = ""
        self.trouble = ""
        self.offer: Offer | None = None
        self._node = node
        self._namespace = namespace
        self._session = session
        self._store = store
        self._allocations = {each.order.allocation: PodAllocation(each) for each in kept}
        for entry in self._allocations.values():
            entry.fresh_from = 1 if entry.record.report.started else None
        self._out = KubernetesEffects()
        self._pods: dict[str, PodView] = {}
        self._calls: dict[PodCall, PodAllocation | None] = {}
        self._orphans_deleted: set[str] = set()
        self._lists_begun = 0
        self._listing = False
        self._watching = False
        self._list_at_us = 0
        self._refusals = 0
        self._room: Offer | None = None
        self._paused_until_us = 0
        self._now_us = 0

    def record_of(self, allocation: str) -> PodRecord:
        return self._allocations[allocation].record

    @property
    def running(self) -> int:
        """How many allocations have not ended. A placeholder runs nothing, and does not count."""
        return sum(not each.record.order.placeholder for each in self._live())

    def handle(self, events: Iterable[KubernetesInput], now_us: int) -> KubernetesEffects:
        self._out, self._now_us = KubernetesEffects(), now_us
        for event in events:
            if isinstance(event, ApiResult):
                self._on_result(event)
            elif isinstance(event, PodChanged):
                self._on_pod(event.pod, event.gone, self._by_uid())
            elif isinstance(event, WatchEnded):
                self._watching = False
            elif isinstance(event, ObservedNode):
                self._node = event
            elif isinstance(event, Launch):
                self._launch(event)
            elif isinstance(event, Terminate | Forget):
                self._on_command(event)
        for entry in self._live():
            self._advance(entry)
        self._delete_orphans()
        self._list_if_due()
        self._announce()
        return self._out

    def next_deadline_us(self) -> int | None:
        times = [self._list_at_us] if self._needs_a_list() else []
        for entry in self._live():
            times += [entry.retry_at_us, entry.due_us or 0, entry.slow_us, self._paused_until_us]
        return min((each for each in times if each > self._now_us), default=None)

    def _live(self) -> list[PodAllocation]:
        return [entry for entry in self._allocations.values() if not entry.record.report.end]

    def _by_uid(self) -> dict[str, PodAllocation]:
        return {entry.record.uid: entry for entry in self._live() if entry.record.uid}

    def _launch(self, launch: Launch) -> None:
        order = launch.order
        if order.allocation in self._allocations:
            return
        prefix = records.name_prefix(records.owner_of(launch.cluster, self._node.name))
        unique = sha256(f"{self._session}/{order.allocation}/{order.token}".encode()).hexdigest()
        record = PodRecord(
            cluster=launch.cluster,
            order=order,
            namespace=self._namespace,
            name=prefix + unique[:12],
            report=Report(allocation=order.allocation, token=order.token),
        )
        self._allocations[order.allocation] = entry = PodAllocation(record)
        if error := self._save(entry):
            self._report(entry, end=_unwritable(error))
        elif order.placeholder:
            self._report(entry, prepared=True)

    def _on_command(self, command: Terminate | Forget) -> None:
        if not (entry := self._allocations.get(command.allocation)):
            return
        if isinstance(command, Terminate):
            self._stop(entry, STOPPED)
            return
        del self._allocations[command.allocation]
        try:
            self._store.remove(entry.record)
        except OSError as error:
            self._out.warnings.append(f"cannot use the node's folder: {error}")

    def _stop(self, entry: PodAllocation, end: End) -> None:
        entry.record.stopping, entry.retry_at_us = end, 0
        self._save(entry)

    def _advance(self, entry: PodAllocation) -> None:
        """Take the allocation's next step, if it has one."""
        record, report = entry.record, entry.record.report
        if entry.due_us is not None and entry.due_us <= self._now_us:
            entry.due_us = None
            if not (record.stopping or record.end) and report.started:
                self._report(entry, warned=True)
            elif not (record.stopping or record.end):
                self._stop(entry, records.end_of_waiting(entry.waiting))
        if 0 < entry.slow_us <= self._now_us:
            entry.slow_us = 0
            if not (report.started or entry.waiting or record.stopping or record.end):
                self._report(entry, waiting=records.describe_slow_start(record))
        if not record.uid and record.stopping:
            self._report(entry, end=record.stopping)
        elif entry.busy or self._now_us < entry.retry_at_us or record.order.placeholder:
            pass
        elif not record.uid:
            self._create(entry)
        elif (entry.gone or entry.finished) and report.started and not entry.output_done:
            self._call(FinishOutput(report.allocation), entry)
        elif entry.gone:
            self._report(entry, end=record.end or record.stopping or records.MISSING)
        elif entry.finished or record.stopping or record.deleted_us is not None:
            if not entry.deleted:
                self._call(DeletePod(record.namespace, record.name, record.uid), entry)
        elif entry.fresh_from is None:
            self._call(BindPod(record.namespace, record.name, record.uid), entry)

    def _create(self, entry: PodAllocation) -> None:
        if self._now_us < self._paused_until_us:
            return
        if closed := self._node.withdrawn or self._node.trouble:
            self._report(entry, end=self._refusal(End(how="evicted", detail=closed)))
        elif not self._watching:
            self._report(entry, waiting=self.trouble)
        elif self._pods_in_use() >= self._node.most_pods:
            self._report(entry, waiting=NO_ROOM_FOR_A_POD)
        else:
            self._call(CreatePod(entry.record.order.allocation, entry.record.name), entry)

    def _pods_in_use(self) -> int:
        coming = (each for each in self._live() if not each.seen and (each.record.uid or each.busy))
        return sum(not pod.finished for pod in self._pods.values()) + len(list(coming))

    def _refusal(self, end: End) -> End:
        """Return the end of a job that the node did not take, and pause before the next."""
        if self._now_us >= self._paused_until_us:
            self._refusals += 1
            pause_us = min(SECOND << min(self._refusals - 1, 8), LONGEST_PAUSE_US)
            self._paused_until_us = self._now_us + pause_us
        return end if self._refusals <= FREE_REFUSALS else replace(end, how="start-failed")

    def _on_result(self, result: ApiResult) -> None:
        call = result.call
        if isinstance(call, ListPods):
            self._on_list(call.number, result)
            return
        entry = self._calls.pop(call)
        if result.error:
            self._out.warnings.append(result.error)
        if entry is None or entry.record.report.end:
            return  # If it made a pod, the next list shows that as an orphan.
        entry.busy, record = False, entry.record
        if result.refused:
            self._report(entry, end=End(how="start-failed", detail=result.error, blame="job"))
        elif result.error:
            entry.retry_at_us = self._now_us + RETRY_US
            if not record.report.started:
                self._report(entry, waiting=result.error)
        elif isinstance(call, CreatePod):
            record.uid = result.uid
            if error := self._save(entry):
                record.uid, record.stopping = "", _unwritable(error)
        elif isinstance(call, FinishOutput):
            entry.output_done = True
        else:
            entry.deleted = isinstance(call, DeletePod)
            if not entry.seen:
                if not self._needs_a_list():  # The watch may show the pod, and spare the list.
                    self._list_at_us = self._now_us + RETRY_US
                entry.fresh_from = self._lists_begun + 1

    def _needs_a_list(self) -> bool:
        if self._listing or (self._node.deleted and self.offer and not self._live()):
            return False
        unseen = (entry for entry in self._live() if not (entry.seen or entry.gone))
        return not self._watching or any(entry.fresh_from is not None for entry in unseen)

    def _list_if_due(self) -> None:
        if self._now_us >= self._list_at_us and self._needs_a_list():
            self._lists_begun += 1
            self._listing = True
            self._out.calls.append(ListPods(self._lists_begun))

    def _on_list(self, number: int, result: ApiResult) -> None:
        self._listing, self._watching = False, not result.error
        self._list_at_us = self._now_us + RETRY_US
        if result.error and result.error != self.trouble:
            self._out.warnings.append(result.error)
        self.trouble = result.error
        if result.error:
            return
        self._pods, self._orphans_deleted, ours = {}, set(), self._by_uid()
        for pod in result.pods:
            self._on_pod(pod, False, ours)
        for uid, entry in ours.items():
            fresh = entry.fresh_from is not None and number >= entry.fresh_from
            if fresh and uid not in self._pods:
                entry.gone = True

    def _on_pod(self, pod: PodView, gone: bool, ours: dict[str, PodAllocation]) -> None:
        if gone:
            self._pods.pop(pod.uid, None)
        elif pod.bound:
            self._pods[pod.uid] = pod
        entry = ours.get(pod.uid)
        if entry and pod.bound:
            self._follow(entry, pod, gone)
        elif not (entry or pod.bound):
            self._delete_if_orphan(pod)

    def _follow(self, entry: PodAllocation, pod: PodView, gone: bool) -> None:
        record = entry.record
        if not entry.seen:
            # Lists and the watch are one stream, so any later list must have the pod or its end.
            entry.seen, entry.fresh_from = True, 0
            if not record.report.started:
                entry.due_us = self._now_us + record.order.within_us
                entry.slow_us = self._now_us + SLOW_START_US
        entry.gone, entry.finished = gone, pod.finished
        before = (record.deleted_us, record.end)
        if record.deleted_us is None:
            record.deleted_us = pod.deleted_us
        self._report(entry, dispatched=f"{record.namespace}/{record.name}")
        if records.has_run(pod):
            self._note_start(entry, pod)
        elif pod.waiting and not record.report.started:
            self._note_waiting(entry, pod.waiting)
        if record.end is None:
            self._note_end(entry, pod)
        if (record.deleted_us, record.end) != before:
            self._save(entry)

    def _note_start(self, entry: PodAllocation, pod: PodView) -> None:
        order = entry.record.order
        warn_us = order.spec.signal_after_us
        if not entry.following:
            entry.following, entry.slow_us, self._refusals = True, 0, 0
            entry.due_us = None if warn_us is None else self._now_us + warn_us
            self._out.calls.append(FollowOutput(order.allocation))
            self._report(entry, started=True)
        # The pod's own shell sends that signal, so the time is all that tells of it.
        ended = pod.exit
        if warn_us is not None and ended and ended.finished_us - ended.started_us >= warn_us:
            self._report(entry, warned=True)

    def _note_waiting(self, entry: PodAllocation, waiting: tuple[str, str]) -> None:
        # Two reasons take turns while a pull fails, and the first says more.
        earlier = entry.waiting[0] if entry.waiting else ""
        if waiting[0] == "ImagePullBackOff" and earlier in records.PULL_FAILED:
            return
        entry.waiting = waiting
        self._report(entry, waiting=records.describe_waiting(waiting))
        if waiting[0] in records.BAD_IMAGE and not entry.record.stopping:
            self._stop(entry, records.end_of_waiting(waiting))

    def _note_end(self, entry: PodAllocation, pod: PodView) -> None:
        record = entry.record
        over = entry.finished or entry.gone
        # A kubelet that evicts a pod gives its reason only with the final phase.
        if over and (end := records.own_end(record, pod)):
            record.end = records.with_usage(end, pod)
            return
        stopped = record.stopping == STOPPED and record.deleted_us is not None
        if stopped and (pod.running or (over and records.has_run(pod))):
            killed = pod.exit and (pod.exit.code, pod.exit.reason) == (records.EXIT_KILLED, "Error")
            self._report(entry, signals=["TERM", "KILL"] if killed else ["TERM"])
        if over:
            record.end = records.with_usage(records.forced_end(record, pod), pod)
            if pod.reason and record.end.how == "evicted" and not record.report.started:
                record.end = self._refusal(record.end)

    def _delete_orphans(self) -> None:
        ours = self._by_uid()
        for pod in self._pods.values():
            if pod.owner and pod.uid not in ours:
                self._delete_if_orphan(pod)

    def _delete_if_orphan(self, pod: PodView) -> None:
        """Delete a pod that has this node's marks, unless an allocation may yet learn of it."""
        owner = records.owner_of(self.member_of, self._node.name)
        marked = pod.owner == owner and pod.name.startswith(records.name_prefix(owner))
        if not (self.member_of and marked) or pod.uid in self._orphans_deleted:
            return
        if not any(each.record.name == pod.name and not each.record.uid for each in self._live()):
            self._orphans_deleted.add(pod.uid)
            self._call(DeletePod(self._namespace, pod.name, pod.uid), None)

    def _announce(self) -> None:
        if self.offer is None and not (self._watching or self.trouble):
            return
        charged = {uid: entry.record.order.resources for uid, entry in self._by_uid().items()}
        idle = not self._allocations  # Each is forgotten once the log has released it.
        offer = offer_of(self._node, self._pods.values(), charged, self.trouble, idle)
        if offer != self.offer:
            self.offer = self._out.offer = offer
            # What a refused pod of ours took for a moment does not explain its refusal.
            others = (pod for pod in self._pods.values() if not pod.owner)
            if (room := offer_of(self._node, others, {}, self.trouble, idle)) != self._room:
                self._room, self._refusals = room, 0

    def _call(self, call: PodCall, entry: PodAllocation | None) -> None:
        if call not in self._calls:
            self._calls[call] = entry
            self._out.calls.append(call)
            if entry:
                entry.busy = True

    def _report(self, entry: PodAllocation, **changes: Any) -> None:
        before = entry.record.report
        report = entry.record.report = replace(before, **changes)
        if report != before:
            self._out.reports.append(report)
        if replace(report, waiting=before.waiting, dispatched=before.dispatched) != before:
            self._save(entry)

    def _save(self, entry: PodAllocation) -> OSError | None:
        """Save the record, and return the error if that fails. Only a new record or uid must be."""
        try:
            self._store.save(entry.record)
        except OSError as error:
            self._out.warnings.append(f"cannot use the node's folder: {error}")
            return error
        return None


def _unwritable(error: OSError) -> End:
    return End(how="start-failed", detail=f"cannot write in the node's folder: {error.strerror}")

"""Simulates a node that runs its work on a model of Kubernetes, through the real Kubernetes core.

The model has an API server and one kubelet, whose containers are the fake back end's jobs. A list
shows the pods as they were when it began. A call that fails may take effect all the same, even
after it has returned. It all goes on while the node-manager is down.
"""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import msgspec
from msgspec.structs import replace

from rota_events.inputs import Report
from rota_events.model.resources import Resources, add, fits, plus
from rota_events.protocol.messages import Start
from rota_events.times import DAY
from rota_replay.scenario import model
from rota_replay.simulator.remote_machine import RemoteMachine
from rota_services.node_manager.backends.commands import Command, Forget, Launch, Terminate
from rota_services.node_manager.backends.kubernetes.calls import (
    ApiResult,
    BindPod,
    CreatePod,
    DeletePod,
    FollowOutput,
    ListPods,
    PodCall,
)
from rota_services.node_manager.backends.kubernetes.core import KubernetesCore, KubernetesInput
from rota_services.node_manager.backends.kubernetes.records import PodRecord, owner_of
from rota_services.node_manager.backends.kubernetes.views import (
    ContainerExit,
    ObservedNode,
    PodChanged,
    PodView,
    WatchEnded,
)
from rota_services.node_manager.core import NodeInput, Resize

CALL_SPEEDUP = 8
"""A call that works is this many times quicker than a list, so that it often fits inside one."""
TIMED_OUT = "Kubernetes's API server does not answer: it timed out"


class MemoryRecords:
    """Keeps a node's records in memory, as they were when they were saved."""

    def __init__(self) -> None:
        self._saved: dict[str, bytes] = {}

    def load(self) -> list[PodRecord]:
        return [msgspec.json.decode(text, type=PodRecord) for text in self._saved.values()]

    def save(self, record: PodRecord) -> None:
        self._saved[record.name] = msgspec.json.encode(record)

    def remove(self, record: PodRecord) -> None:
        del self._saved[record.name]


class KubernetesMachine(RemoteMachine):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._kubernetes: KubernetesCore | None = None
        self._records = MemoryRecords()
        self._news: list[KubernetesInput] = []
        self._pods: dict[str, PodView] = {}
        self._orders: dict[str, Start] = {}
        self._containers: dict[str, str] = {}
        """By allocation, the uid of the pod that the kubelet runs."""
        self._with_finalizer: set[str] = set()
        self._unheard_exits: set[str] = set()
        self._uids = map(str, count(1))
        self._watch: object = None
        self._watch_free_us = 0
        self._strangers: Resources = {}
        """The sum of all that other people's pods have taken so far."""
        self._cordon: model.NodeIsCordoned | None = None
        self._has_left = False
        self._under_way = 0

    @property
    def busy(self) -> bool:
        """Whether any job, call or stranger has a next step, or the core has one to take."""
        core = self._kubernetes
        retries = core is not None and core.running > len(self._containers)
        return super().busy or bool(self._under_way or retries or (core and core.trouble))

    def apply(self, event: model.KubernetesEvent) -> None:
        self._drive([])
        if isinstance(event, model.KubernetesFalters):
            self.start_trouble(event)
        elif isinstance(event, model.NodeIsCordoned):
            self._cordon = event
            self._news.append(self._node())
            self._later(event.for_us, partial(self._uncordon, event))
        elif isinstance(event, model.PodsAreEvicted):
            for pod in [each for each in self._pods.values() if each.owner and each.bound]:
                self._delete(replace(pod, disruption="Eviction API: evicting"))
        elif self._fits(event.capacity):
            uid = next(self._uids)
            add(self._strangers, event.capacity)
            self._change(pod := PodView(uid=uid, name=uid, requests=event.capacity))
            self._later(event.for_us, partial(self._change, pod, gone=True))
        self.run()

    def run(self, *events: NodeInput) -> None:
        if any(isinstance(each, Resize) for each in events):
            self._news.append(self._node())
        super().run(*(each for each in events if not isinstance(each, Resize)))
        if self.standing == "removed" and self._has_left and not self._cordon:
            self._has_left = False
            self.start()

    def stop(self) -> None:
        super().stop()
        self._kubernetes, self._watch, self._news = None, None, []

    def _node(self) -> ObservedNode:
        cordon, join = self._cordon, self.join
        withdrawn = "" if not cordon else "deleted" if cordon.deleted else "cordoned"
        return ObservedNode(
            name=join.node,
            allocatable=join.capacity,
            labels=join.labels,
            withdrawn=withdrawn and f"its Kubernetes node is {withdrawn}",
            deleted=withdrawn == "deleted",
        )

    def _uncordon(self, cordon: model.NodeIsCordoned) -> None:
        if self._cordon is cordon:
            self._cordon = None
            self._news.append(self._node())

    def _recover(self) -> list[Report]:
        """Make a core, and answer its first list at once, since a real node joins only after it."""
        records, session = self._records.load(), f"s{self.join.incarnation}"
        reports = [record.report for record in records]
        core = self._kubernetes = KubernetesCore(self._node(), "", session, self._records, records)
        effects = core.handle([], self.now_us)
        for call in effects.calls:
            if isinstance(call, ListPods):
                self._watch, self._watch_free_us = object(), 0
                self._news.append(ApiResult(call, pods=list(self._pods.values())))
            elif not isinstance(call, FollowOutput):
                self._call(core, call)
        return list({each.allocation: each for each in reports + effects.reports}.values())

    def _backend_deadline_us(self) -> int | None:
        core = None if self._paused else self._kubernetes
        times = (self.backend.next_deadline_us(), core.next_deadline_us() if core else None)
        return min((each for each in times if each is not None), default=None)

    def _command(self, commands: list[Command], now_us: int) -> list[NodeInput]:
        self._drive([])
        core = self._kubernetes
        if core is None or self.core is None or self._paused:
            return []
        for command in commands:
            self._note(command)
        core.member_of = self.core.cluster if self.core.standing == "member" else ""
        news, self._news = self._news, []
        for each in news:
            told = [each.pod] if isinstance(each, PodChanged) else getattr(each, "pods", [])
            self._unheard_exits -= {pod.uid for pod in told if pod.exit}
        effects = core.handle([*news, *commands], now_us)
        for call in effects.calls:
            if isinstance(call, ListPods):
                self._list(core, call)
            elif not isinstance(call, FollowOutput):
                self._call(core, call)
        if not (offer := effects.offer):
            return [*effects.reports]
        most = self.join.capacity
        self._observer.offered(
            self.join.node, offer.capacity, plus(most, self._strangers, -1), most
        )
        self._has_left |= offer.leaving
        return [offer, *effects.reports]

    def _later(self, delay_us: int, step: Callable[[], object]) -> None:
        def take() -> None:
            self._under_way -= 1
            self._drive([])
            step()
            self.run()

        self._under_way += 1
        self._clock.after(delay_us, take)

    def _hear(self, asker: KubernetesCore | None, news: KubernetesInput) -> None:
        if asker and asker is self._kubernetes:
            self._news.append(news)

    def _list(self, asker: KubernetesCore, call: ListPods) -> None:
        if self._fails():
            self._watch = None
            self._later(
                self._delay_us(), partial(self._hear, asker, ApiResult(call, error=TIMED_OUT))
            )
        else:
            self._watch, self._watch_free_us = object(), 0
            self._stream(ApiResult(call, pods=list(self._pods.values())))

    def _stream(self, news: KubernetesInput) -> None:
        """Send the list, or an event of its watch. They arrive in order, until the next list."""

        def arrive(watch: object) -> None:
            if watch is self._watch:
                self._news.append(news)
                self._watch = None if isinstance(news, WatchEnded) else watch

        if self._watch:
            now_us = self._clock.now_us
            self._watch_free_us = max(self._watch_free_us, now_us + self._delay_us())
            self._later(self._watch_free_us - now_us, partial(arrive, self._watch))

    def _call(self, asker: KubernetesCore, call: PodCall) -> None:
        record = asker.record_of(call.allocation) if isinstance(call, CreatePod) else None
        if not self._fails():
            self._later(
                self._delay_us() // CALL_SPEEDUP, partial(self._answer, asker, call, record)
            )
            return
        self._later(self._delay_us(), partial(self._hear, asker, ApiResult(call, error=TIMED_OUT)))
        if self._random.random() < 0.5:
            self._later(2 * self._delay_us(), partial(self._answer, None, call, record))

    def _answer(
        self, asker: KubernetesCore | None, call: PodCall, record: PodRecord | None
    ) -> None:
        uid = self._create(record) if record else ""
        if isinstance(call, BindPod | DeletePod) and (pod := self._pods.get(call.uid)):
            if isinstance(call, BindPod):
                self._bind(pod)
            else:
                self._with_finalizer.discard(pod.uid)
                self._delete(pod)
        result = ApiResult(call, uid=uid)
        self._later(self._delay_us() // CALL_SPEEDUP, partial(self._hear, asker, result))

    def _create(self, record: PodRecord) -> str:
        for pod in self._pods.values():
            if pod.name == record.name:
                return pod.uid
        uid, owner = next(self._uids), owner_of(record.cluster, self.join.node)
        self._orders[uid] = record.order
        self._with_finalizer.add(uid)
        self._pods[uid] = PodView(
            uid=uid, name=record.name, owner=owner, bound=False, requests=record.order.resources
        )
        return uid

    def _fits(self, requests: Resources) -> bool:
        room = dict(self.join.capacity)
        for pod in self._pods.values():
            if pod.bound and not pod.finished:
                add(room, pod.requests, -1)
        return fits(requests, room)

    def _bind(self, pod: PodView) -> None:
        if pod.bound:
            return
        if not self._fits(pod.requests):
            self._change(replace(pod, bound=True, finished=True, reason="OutOfcpu"))
            return
        self._change(replace(pod, bound=True))
        order = self._orders[pod.uid]
        self._containers[order.allocation] = pod.uid
        self._observer.launched(self, order)
        self._drive([Launch(self.join.cluster, order, self.now_us + DAY)])

    def _delete(self, pod: PodView) -> None:
        over = pod.finished or not pod.bound
        if pod.deleted_us is None:
            # Just after any exit of this instant, since Kubernetes's times are not so fine.
            pod = replace(pod, deleted_us=self.now_us + pod.finished + 1)
        elif not over:
            return
        self._change(pod, gone=over)
        if not over:
            self._drive([Terminate(self._orders[pod.uid].allocation)])

    def _change(self, pod: PodView, gone: bool = False) -> None:
        self._pods[pod.uid] = pod
        if gone := gone and pod.uid not in self._with_finalizer:
            del self._pods[pod.uid]
            if pod.uid in self._unheard_exits:
                self._observer.exit_forgotten(self._orders[pod.uid].allocation)
        if pod.bound:
            self._stream(WatchEnded() if self._fails() else PodChanged(pod, gone))

    def _drive(self, commands: list[Command]) -> None:
        """Run the containers up to the present, and give their pods their status."""
        for report in self._run_backend(commands, self.now_us):
            pod = self._pods[self._containers[report.allocation]]
            if report.end is None:
                self._change(replace(pod, running=True))
                continue
            del self._containers[report.allocation]
            self.backend.handle([Forget(report.allocation)], self.now_us)
            if report.end.how == "exited":
                self._unheard_exits.add(pod.uid)
            self._change(_ended(pod, report, self.now_us), gone=pod.deleted_us is not None)


def _ended(pod: PodView, report: Report, now_us: int) -> PodView:
    """Return the pod as a kubelet would leave it, after its fake job has ended."""
    assert report.end
    pod, end = replace(pod, running=False, finished=True), report.end
    at_us = max(now_us + 1, pod.deleted_us or 0)
    if end.how == "start-failed" and end.blame == "job":
        return replace(pod, exit=ContainerExit(code=128, reason="StartError", message=end.detail))
    if end.how == "evicted":
        pod = replace(pod, reason="Preempting")
    if not report.started:
        return replace(pod, message=end.detail)
    code = 137 if end.exit_code is None else end.exit_code
    ended = ContainerExit(code=code, reason="Error", started_us=at_us, finished_us=at_us)
    return replace(pod, exit=ended, reason="Evicted" if end.how == "vanished" else pod.reason)

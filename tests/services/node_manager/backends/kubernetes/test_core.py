"""The core's decisions, at the moments that are hard to arrange on a real Kubernetes."""

import pytest
from msgspec.structs import replace

from rota_events.model.spec import JobSpec
from rota_events.times import SECOND
from rota_replay.simulator.kubernetes import MemoryRecords
from rota_services.node_manager.backends.commands import Forget, Launch, Terminate
from rota_services.node_manager.backends.kubernetes.calls import (
    ApiResult,
    BindPod,
    CreatePod,
    DeletePod,
    FinishOutput,
    ListPods,
)
from rota_services.node_manager.backends.kubernetes.core import KubernetesCore
from rota_services.node_manager.backends.kubernetes.records import name_prefix, owner_of
from rota_services.node_manager.backends.kubernetes.views import (
    ContainerExit,
    ObservedNode,
    PodChanged,
    PodView,
    WatchEnded,
)
from tests.support.node import start

CORE = {"cpu_milli": 1000}
NODE = ObservedNode(name="n", allocatable={"cpu_milli": 4000})
OWNER = owner_of("c", "n")


def exited(code, at_s=5, reason="Error"):
    return ContainerExit(code=code, reason=reason, started_us=SECOND, finished_us=at_s * SECOND)


class Node:
    """A core, with the calls that it has yet to hear back from, and its latest reports."""

    def __init__(self, node=NODE, store=None, pods=()):
        self.store = store or MemoryRecords()
        self.core = KubernetesCore(node, "ns", str(id(self)), self.store, self.store.load())
        self.now_us, self.calls, self.reports = 0, [], {}
        self.step()
        self.answer(ListPods, pods=list(pods))

    def step(self, *events, after_s=0):
        self.now_us += after_s * SECOND
        effects = self.core.handle(events, self.now_us)
        self.calls += effects.calls
        self.reports |= {each.allocation: each for each in effects.reports}

    def asked(self, kind):
        return [each for each in self.calls if isinstance(each, kind)]

    def answer(self, kind, **result):
        call = self.asked(kind)[0]
        self.calls.remove(call)
        self.step(ApiResult(call, **result))
        return call

    def launch(self, allocation="a1"):
        order = start(allocation, JobSpec(command="x", image="i"))
        self.step(Launch("c", replace(order, resources=CORE, within_us=60 * SECOND), 0))

    def bound(self, allocation="a1"):
        self.launch(allocation)
        name = self.answer(CreatePod, uid=f"u{allocation}").name
        self.answer(BindPod)
        return PodView(uid=f"u{allocation}", name=name, owner=OWNER, requests=CORE)

    def running(self):
        self.step(PodChanged(pod := replace(self.bound(), running=True)))
        return pod

    def finish(self, pod):
        """Report a final status, and answer what the core then asks, until the pod is gone."""
        pod = replace(pod, running=False, finished=True)
        self.step(PodChanged(pod))
        for kind in (FinishOutput, DeletePod):
            if self.asked(kind):
                self.answer(kind)
        self.step(PodChanged(pod, gone=True))

    def end(self, allocation="a1"):
        return allocation in self.reports and self.reports[allocation].end


def test_our_pod_never_moves_the_offer_but_what_is_added_to_it_does():
    node = Node(pods=[PodView(uid="s", name="s", requests=CORE)])
    pod = node.running()
    assert node.core.offer.capacity == {"cpu_milli": 3000}
    node.step(PodChanged(replace(pod, requests={"cpu_milli": 1250})))
    assert node.core.offer.capacity == {"cpu_milli": 2750}
    node.step(PodChanged(PodView(uid="s", name="s", requests=CORE, finished=True)))
    assert node.core.offer.capacity == {"cpu_milli": 3750}


def test_absence_counts_only_from_a_list_that_began_after_the_bind_returned():
    node = Node()
    node.launch()
    node.answer(CreatePod, uid="u")
    node.step(WatchEnded(), after_s=5)
    node.answer(BindPod)
    node.answer(ListPods)
    assert not node.end()
    node.step(after_s=5)
    node.answer(ListPods, error="away")
    assert not node.end() and node.core.offer.closed == "away"
    node.step(after_s=5)
    node.answer(ListPods)
    assert node.end().how == "evicted" and not node.core.offer.closed


def test_a_create_that_timed_out_is_repeated_under_its_name():
    node = Node()
    node.launch()
    first = node.answer(CreatePod, error="timed out")
    assert node.reports["a1"].waiting == "timed out" and not node.calls
    node.step(after_s=2)
    assert node.calls == [first]


def test_a_pod_that_is_created_after_its_stop_is_never_bound_and_is_cleared():
    node = Node()
    node.core.member_of = "c"
    node.launch()
    node.step(Terminate("a1"))
    assert node.end().how == "stopped"
    name = node.answer(CreatePod, uid="late").name
    node.step(WatchEnded(), after_s=5)
    node.answer(ListPods, pods=[PodView(uid="late", name=name, owner=OWNER, bound=False)])
    assert node.calls == [DeletePod("ns", name, "late")]


def test_a_pod_is_not_bound_unless_its_uid_is_saved():
    def full(_):
        raise OSError(28, "No space left on device")

    node = Node()
    node.launch()
    node.store.save = full
    node.answer(CreatePod, uid="u")
    assert not node.asked(BindPod) and "No space left" in node.end().detail


@pytest.mark.parametrize(
    ("stop", "status", "how", "code"),
    [
        (False, {"exit": exited(3)}, "exited", 3),
        (False, {"exit": exited(0, reason="OOMKilled")}, "exited", 137),
        (False, {"exit": exited(0), "deleted_us": 4 * SECOND}, "evicted", 0),
        (False, {"exit": exited(0), "deleted_us": 6 * SECOND}, "exited", 0),
        (False, {"exit": exited(137), "reason": "Evicted"}, "vanished", None),
        (False, {"exit": exited(143), "reason": "Terminated"}, "evicted", 143),
        (True, {"exit": exited(0), "deleted_us": 4 * SECOND, "disruption": "x"}, "stopped", 0),
        (True, {"exit": exited(0), "deleted_us": 6 * SECOND}, "exited", 0),
    ],
)
def test_an_end_is_read_from_the_pod(stop, status, how, code):
    node = Node()
    pod = node.running()
    node.step(*[Terminate("a1")] * stop)
    if stop:
        node.answer(DeletePod)
    assert not node.end()
    node.finish(replace(pod, **status))
    assert (node.end().how, node.end().exit_code) == (how, code)


def test_an_exit_code_survives_a_crash_between_the_delete_and_the_report():
    node = Node()
    node.step(PodChanged(replace(node.running(), running=False, finished=True, exit=exited(7))))
    again = Node(store=node.store)
    again.answer(FinishOutput)
    assert again.end().exit_code == 7
    again.step(Forget("a1"))
    assert node.store.load() == []


def test_a_pod_that_somebody_deletes_loses_its_finalizer_only_once_that_is_saved():
    node = Node()
    pod = replace(node.running(), deleted_us=4 * SECOND)
    node.step(PodChanged(pod))
    assert node.asked(DeletePod) and node.store.load()[0].deleted_us == 4 * SECOND


@pytest.mark.parametrize(
    ("message", "used"),
    [
        ("rota: 4096 bytes, 7000 us\n", (4096, 7000)),
        ("rota: 4096 bytes, 7000 ns\n", (4096, 7)),
        (f"rota: {'9' * 30} bytes, 1 us\n", (None, None)),
        ("the job's own last words", (None, None)),
    ],
)
def test_usage_is_read_from_the_termination_message(message, used):
    node = Node()
    node.finish(replace(node.running(), exit=replace(exited(0), message=message)))
    assert (node.end().peak_memory_bytes, node.end().cpu_us) == used


@pytest.mark.parametrize("requests", [CORE, {"cpu_milli": 1250}])
def test_refusals_that_nothing_explains_become_the_nodes_fault(requests):
    node, ends = Node(), []
    for allocation in ("a1", "a2", "a3", "a4"):
        node.step(PodChanged(pod := replace(node.bound(allocation), requests=requests)))
        node.finish(replace(pod, reason="OutOfcpu"))
        ends.append(node.end(allocation).how)
        node.step(after_s=10)
    assert ends == ["evicted"] * 3 + ["start-failed"]


def test_an_image_that_is_never_pulled_fails_the_start_with_the_kubelets_words():
    node = Node()
    pod = replace(node.bound(), waiting=("ErrImagePull", "not found"))
    node.step(PodChanged(pod), PodChanged(replace(pod, waiting=("ImagePullBackOff", "later"))))
    node.step(after_s=10)
    assert node.core.next_deadline_us() == 60 * SECOND and "pulled" in node.reports["a1"].waiting
    node.step(after_s=50)
    node.finish(replace(pod, deleted_us=60 * SECOND))
    assert (node.end().exit_code, node.end().detail) == (
        125,
        "its image cannot be pulled: not found",
    )


def test_a_pod_that_is_slow_for_no_given_reason_says_where_to_look():
    node = Node()
    node.step(PodChanged(pod := node.bound()))
    assert not node.reports["a1"].waiting
    node.step(after_s=node.core.next_deadline_us() // SECOND)
    assert f"kubectl describe pod --namespace ns {pod.name}" in node.reports["a1"].waiting


def test_a_job_waits_while_the_kubelet_has_its_most_pods():
    stranger = PodView(uid="s", name="s")
    node = Node(replace(NODE, most_pods=2), pods=[stranger])
    node.launch("a1")
    node.launch("a2")
    assert len(node.asked(CreatePod)) == 1 and "as many pods" in node.reports["a2"].waiting
    node.step(PodChanged(stranger, gone=True))
    assert len(node.asked(CreatePod)) == 2


def test_orphans_are_left_alone_until_the_cluster_has_accepted_the_node():
    node = Node(pods=[PodView(uid="o", name=name_prefix(OWNER) + "x", owner=OWNER)])
    assert not node.calls
    node.core.member_of = "another"
    node.step()
    assert not node.calls
    node.core.member_of = "c"
    node.step()
    assert [each.uid for each in node.asked(DeletePod)] == ["o"]

"""The incidents' lessons, on a real Kubernetes. The whole log is checked when the site ends."""

import json
import signal
import time
from datetime import datetime

from rota_events.times import SECOND
from rota_services.node_manager.backends.kubernetes.api import connect
from tests.support.kubernetes import NAMESPACE, needs_kubernetes
from tests.support.kubernetes.cluster import PATIENCE

pytestmark = needs_kubernetes

FIRST_ATTEMPT_STAYS = 'echo "began $ROTA_ATTEMPT"; [ "$ROTA_ATTEMPT" != 1 ] || '
LEAVES_ON_TERM = "trap 'echo bye; exit 0' TERM; " + FIRST_ATTEMPT_STAYS + "{ sleep 900 & wait; }"


def until_told(site, name):
    """Return a command that waits for a file, and that file."""
    flag = site.shared / name
    return f"until [ -e {flag} ]; do sleep 0.2; done", flag


def cores_of(site, node):
    return site.node(node).capacity.get("cpu_milli", 0)


def all_cores(site, node):
    cores = int(site.kubernetes.get("node", node)["status"]["allocatable"]["cpu"]) * 1000
    site.wait(lambda: cores_of(site, node) == cores, "the node to be empty")
    return cores


def evict(site, pod):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    path = f"/api/v1/namespaces/{NAMESPACE}/pods/{pod}/eviction"
    site.kubernetes.kubectl("create", f"--raw={path}", "--filename=-", input=json.dumps(eviction))


def reasons(facts):
    return [each.reason for each in facts]


def node_story(site, node, after):
    """Return the types of the facts about the node's leaving, and of releases, from a point on."""
    types = ("node.draining", "node.leaving", "node.removed", "allocation.released")
    told = site.cluster.facts()[after:]
    return [f.type for f in told if f.type in types and getattr(f, "node", node) == node]


def test_capacity_is_counted_once(site):
    cores = all_cores(site, "one")
    site.create_stranger("stranger", "one", "500m")
    site.wait(lambda: cores_of(site, "one") == cores - 500, "the stranger to count")
    resizes = len(site.cluster.facts("node.resized"))
    wait, flag = until_told(site, "counted")
    half = {"cpu_milli": (cores - 500) // 2}
    with site.kubernetes.frozen("kubelet-one"):
        pending = site.submit(f"echo up; {wait}", resources=half, node="one")
        site.pod_of(pending)
        second = site.submit(f"echo up; {wait}", resources=half, node="one")
        site.pod_of(second)
        third = site.submit("true", node="one")
    site.wait_for_line(pending, "up")
    site.wait_for_line(second, "up")
    assert not site.facts_of(third, "allocation.made")
    flag.touch()
    assert {job.wait(PATIENCE).state for job in (pending, second, third)} == {"succeeded"}
    assert len(site.cluster.facts("node.resized")) == resizes


def test_a_job_whose_room_a_stranger_took_is_queued_again_at_no_cost(site):
    cores = all_cores(site, "one")
    site.manager.send_signal(signal.SIGSTOP)
    try:
        job = site.submit("true", resources={"cpu_milli": cores}, node="one")
        site.wait(lambda: site.facts_of(job, "allocation.made"), "its allocation")
        site.create_stranger("first", "one", "1")
    finally:
        site.manager.send_signal(signal.SIGCONT)
    (unlocked,) = site.wait(lambda: site.facts_of(job, "job.unlocked"), "the refusal")
    assert (unlocked.reason, unlocked.spends) == ("evicted", "")
    assert "the kubelet refused its pod: OutOfcpu" in unlocked.detail
    site.kubernetes.kubectl("delete", "pod", "first")
    assert job.wait(PATIENCE).state == "succeeded"


def test_a_cordoned_node_finishes_its_work_then_leaves_and_comes_back(site):
    wait, flag = until_told(site, "cordoned")
    job = site.submit(f"echo up; {wait}", node="two")
    site.wait_for_line(job, "up")
    before = len(site.cluster.facts())
    site.kubernetes.kubectl("cordon", "two")
    try:
        site.wait(lambda: site.node("two").state == "draining", "the drain")
        late = site.submit("true", node="two")
        flag.touch()
        site.wait(lambda: not site.node("two"), "the node to leave")
        story = ["node.draining", "allocation.released", "node.leaving", "node.removed"]
        assert node_story(site, "two", before) == story
        assert (job.view().state, job.output()) == ("succeeded", "up\n")
        assert not site.facts_of(late, "allocation.made")
    finally:
        site.kubernetes.kubectl("uncordon", "two")
    assert late.wait(PATIENCE).state == "succeeded"


def test_a_drained_nodes_job_moves_at_no_cost_though_it_exits_with_0(site):
    job = site.submit(LEAVES_ON_TERM)
    site.wait_for_line(job, "began 1")
    (node,) = job.view().nodes
    try:
        site.kubernetes.kubectl("drain", node, "--force", "--delete-emptydir-data")
        view = job.wait(PATIENCE)
        site.wait(lambda: not site.node(node), "the node to leave")
    finally:
        site.kubernetes.kubectl("uncordon", node)
    assert (view.state, view.attempt) == ("succeeded", 2) and view.nodes != [node]
    (unlocked,) = site.facts_of(job, "job.unlocked")
    assert (unlocked.reason, unlocked.spends) == ("evicted", "")
    assert job.output(attempt=1) == "began 1\nbye\n"


def test_a_deleted_node_releases_its_allocations_before_its_capacity(site):
    job = site.submit(LEAVES_ON_TERM, node="two")
    site.wait_for_line(job, "began 1")
    before = len(site.cluster.facts())
    site.kubernetes.kubectl("delete", "node", "two")
    try:
        site.wait(lambda: not site.node("two"), "the node to leave")
        story = ["node.draining", "node.leaving", "allocation.released", "node.removed"]
        assert node_story(site, "two", before) == story
    finally:
        site.kubernetes.stop("kubelet-two")
        site.kubernetes.start("kubelet-two")
    assert job.wait(PATIENCE).state == "succeeded"
    (unlocked,) = site.facts_of(job, "job.unlocked")
    assert (unlocked.reason, unlocked.spends) == ("node-removed", "")


def test_a_pod_that_is_evicted_while_it_is_preempted_has_one_fate(site):
    everything = {"cpu_milli": all_cores(site, "one")}
    wait, flag = until_told(site, "one-fate")
    lingers = f"trap 'echo term' TERM; {FIRST_ATTEMPT_STAYS}{wait}"
    victim = site.submit(lingers, resources=everything, node="one", grace_us=600 * SECOND)
    site.wait_for_line(victim, "began 1")
    urgent = site.submit("true", resources=everything, node="one", priority=10)
    site.wait(lambda: "term" in victim.output(), "TERM")
    evict(site, site.pod_of(victim))
    flag.touch()
    assert [job.wait(PATIENCE).state for job in (urgent, victim)] == ["succeeded"] * 2
    assert reasons(site.facts_of(victim, "allocation.released")) == ["preempted", "exited"]
    assert reasons(site.facts_of(victim, "job.unlocked")) == ["preempted"]


def test_stopping_is_term_then_kill_and_the_room_is_charged_until_the_pod_is_gone(site):
    stubborn = "trap 'date +%s' TERM; echo up; while :; do sleep 0.2; done 2>/dev/null"
    job = site.submit(["sh", "-c", stubborn], node="one", grace_us=4 * SECOND)
    site.wait_for_line(job, "up")
    pod = site.pod_of(job)
    patch = ("patch", "pod", pod, "--patch")
    site.kubernetes.kubectl(*patch, '{"metadata": {"finalizers": ["example.com/keep"]}}')
    job.cancel()
    try:
        site.wait(lambda: len(site.facts_of(job, "allocation.signalled")) == 2, "KILL")
        state = site.kubernetes.get("pod", pod)["status"]["containerStatuses"][0]["state"]
        assert state["terminated"]["exitCode"] == 137
        assert site.node("one").jobs == [job]
    finally:
        site.kubernetes.kubectl(*patch, '{"metadata": {"finalizers": null}}')
    assert job.wait(PATIENCE).state == "cancelled"
    assert [each.signal for each in site.facts_of(job, "allocation.signalled")] == ["TERM", "KILL"]
    killed_at = datetime.fromisoformat(state["terminated"]["finishedAt"]).timestamp()
    assert killed_at - int(job.output().split()[1]) >= 2


def test_a_create_that_timed_out_is_found_by_its_name(site):
    runs = site.shared / "runs"
    with site.kubernetes.frozen("apiserver"):
        job = site.submit(f"echo ran >>{runs}")
        waiting = site.wait(lambda: site.facts_of(job, "allocation.waiting"), "the time-out")
        assert "API server does not answer" in waiting[0].reason
    view = job.wait(PATIENCE)
    assert (view.state, view.attempt, runs.read_text()) == ("succeeded", 1, "ran\n")


def test_an_api_server_that_is_away_is_no_look(site):
    wait, flag = until_told(site, "away")
    job = site.submit(f"echo before; {wait}; echo during; exit 4")
    site.wait_for_line(job, "before")
    site.kubernetes.stop("apiserver")
    try:
        site.wait(lambda: site.node("one").state == "draining", "lists to fail")
        site.kill_manager()
        restarts = len(site.cluster.facts("node.restarted"))
        site.start_manager()
        site.wait(lambda: len(site.cluster.facts("node.restarted")) == restarts + 2, "the nodes")
        flag.touch()
        assert not site.facts_of(job, "allocation.released")
    finally:
        site.kubernetes.start("apiserver")
        site.kubernetes.wait_for_apiserver()
    view = job.wait(PATIENCE)
    assert (view.exit_code, view.attempt, job.output()) == (4, 1, "before\nduring\n")


async def test_a_watch_that_has_expired_ends_and_shows_nothing(site):
    site.create_stranger("before-the-watch", "one", "0")
    async with connect(site.cluster.env["KUBECONFIG"], NAMESPACE) as api:
        assert (await api.list("pods"))[0]
        assert [event async for event in api.watch("pods", "1")] == []


def test_pods_that_are_deleted_while_the_manager_is_down_keep_their_own_fates(site):
    wait, flag = until_told(site, "ended-unseen")
    ended = site.submit(f"echo began 1; {wait}; exit 6", node="one")
    stopped = site.submit(LEAVES_ON_TERM, node="one")
    for job in (ended, stopped):
        site.wait_for_line(job, "began 1")
    pods = [site.pod_of(job) for job in (ended, stopped)]

    def wait_for(pod, condition):
        site.kubernetes.kubectl("wait", f"--for=jsonpath={condition}", "pod", pod, "--timeout=170s")

    site.kill_manager()
    try:
        flag.touch()
        wait_for(pods[0], "{.status.phase}=Failed")
        time.sleep(1)  # Kubernetes's times are in whole seconds.
        site.kubernetes.kubectl("delete", "pod", "--wait=false", *pods)
        wait_for(pods[1], "{.metadata.deletionGracePeriodSeconds}=0")
    finally:
        site.start_manager()
    view = ended.wait(PATIENCE)
    assert (view.exit_code, view.attempt) == (6, 1)
    # It exited with 0, and its pod now says that it was deleted after that.
    assert stopped.wait(PATIENCE).attempt == 2
    assert reasons(site.facts_of(stopped, "job.unlocked")) == ["evicted"]


def test_a_restarted_manager_takes_back_its_pods_and_clears_only_its_orphans(site):
    (wait, flag), (wait_longer, later) = until_told(site, "down"), until_told(site, "up-again")
    ends = site.submit(f"echo one; {wait}; echo two; exit 5", node="one")
    stays = site.submit(f"echo one; {wait}; echo two; {wait_longer}; echo three", node="one")
    for job in (ends, stays):
        site.wait_for_line(job, "\n")
    site.kill_manager()
    try:
        flag.touch()
        owner = site.kubernetes.get("pod", site.pod_of(stays))["metadata"]["labels"]["rota/owner"]
        site.create_stranger(f"rota-{owner}-orphan", "one", "0", {"rota/owner": owner})
        site.create_stranger("copied-labels", "one", "0", {"rota/owner": owner})
        site.create_stranger("rota-0123456789ab-theirs", "one", "0", {"rota/owner": "0123456789ab"})
    finally:
        site.start_manager()
    assert (ends.wait(PATIENCE).exit_code, ends.output()) == (5, "one\ntwo\n")
    later.touch()
    assert (stays.wait(PATIENCE).attempt, stays.output()) == (1, "one\ntwo\nthree\n")

    def untouched():
        pods = (each["metadata"] for each in site.kubernetes.get("pods")["items"])
        return {each["name"] for each in pods if "deletionTimestamp" not in each}

    assert untouched() == {"copied-labels", "rota-0123456789ab-theirs"}

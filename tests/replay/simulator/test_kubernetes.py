"""The lessons on the model of Kubernetes, and that `explore` notices when one is unlearnt."""

import pytest
from msgspec.structs import replace

from rota_events.facts import NodeLeaving, NodeRemoved
from rota_replay.explore.campaign import Case
from rota_replay.explore.run import run_and_check
from rota_replay.explore.workload import KUBERNETES_SEED, ONE_SEED_IN
from rota_replay.scenario.reader import parse_scenario
from rota_services.node_manager.backends.kubernetes import core, records
from rota_services.scheduler.core.handlers import membership
from tests.replay.explore.mutants import wrap

NODE = """
heartbeats: true
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: k, capacity: {cpu: 2}, labels: {rota/pods: Kubernetes}}
"""
STORIES = {
    "a stranger takes the room first": """
  - {at: 1, type: kubernetes.falter, node: k, for: 1, by: 20, seed: 2}
  - {at: 1, type: kubernetes.occupy, node: k, capacity: {cpu: 1}, for: 60}
  - {at: 3, type: job.submit, name: a, resources: {cpu: 2}, duration: 5}
  - {type: expect, facts: [{type: job.unlocked, reason: evicted}, job.finished]}
  - {at: 1, type: expect, never: {type: job.unlocked, spends: start}}
""",
    "a cordon lets work finish": """
  - {at: 1, type: job.submit, name: a, duration: 10}
  - {at: 5, type: kubernetes.cordon, node: k, for: 30}
  - {at: 6, type: job.submit, name: b, duration: 1}
  - at: 5
    type: expect
    facts: [node.draining, job.finished, node.leaving, node.removed, node.joined, job.finished]
""",
    "an uncordon ends the node's own drain": """
  - {at: 1, type: job.submit, name: a, duration: 30}
  - {at: 5, type: kubernetes.cordon, node: k, for: 5}
  - {at: 5, type: expect, facts: [node.draining, node.resumed, job.finished]}
""",
    "an uncordon leaves an admin's hold": """
  - {at: 1, type: job.submit, name: a, duration: 30}
  - {at: 2, type: node.hold, node: k}
  - {at: 5, type: kubernetes.cordon, node: k, for: 5}
  - {at: 5, type: expect, never: node.resumed}
""",
    "a node is deleted": """
  - {at: 1, type: job.submit, name: a, duration: 30, stop_delay: 3}
  - {at: 5, type: kubernetes.cordon, node: k, for: 30, deleted: true}
  - at: 5
    type: expect
    facts: [node.leaving, {type: allocation.released, reason: node-removed}, node.removed]
""",
    "an exit outlasts an eviction while the node-manager is down": """
  - {at: 1, type: job.submit, name: a, duration: 5}
  - {at: 3, type: node.restart, node: k, down_for: 10}
  - {at: 8, type: kubernetes.evict, node: k}
  - {at: 8, type: expect, facts: [{type: job.finished, outcome: succeeded}]}
  - {at: 1, type: expect, never: job.unlocked}
""",
    "one job is refused and then evicted": """
  - {at: 1, type: job.submit, name: a, duration: 20, start_delay: 2}
  - {at: 2, type: job.evict, name: a}
  - {at: 15, type: job.evict, name: a}
  - at: 1
    type: expect
    facts: [{type: job.unlocked, reason: evicted}, {type: job.unlocked, reason: evicted}]
""",
    "an eviction crosses a preemption": """
  - {at: 1, type: job.submit, name: a, resources: {cpu: 2}, duration: 30, stop_delay: 5}
  - {at: 5, type: kubernetes.evict, node: k}
  - {at: 6, type: job.submit, name: b, resources: {cpu: 2}, duration: 1, priority: 9}
  - {at: 6, type: expect, facts: [{type: allocation.released, reason: preempted}]}
  - {at: 1, type: expect, never: {type: job.unlocked, reason: evicted}}
""",
}


def rejection_of(story):
    return run_and_check(parse_scenario(NODE + STORIES[story])).rejection


@pytest.mark.parametrize("story", STORIES)
def test_a_story_passes_every_judge(story):
    assert rejection_of(story) is None


def our_pods_count_as_strangers(patch):
    @wrap(patch, core, "offer_of")
    def _(real, node, pods, charged, *others):
        return real(node, pods, {}, *others)


def a_failed_list_is_an_empty_one(patch):
    @wrap(patch, core.KubernetesCore, "_on_list")
    def _(real, self, number, result):
        real(self, number, replace(result, error=""))


def a_deleted_pod_is_gone_at_once(patch):
    @wrap(patch, core.KubernetesCore, "_follow")
    def _(real, self, entry, pod, gone):
        real(self, entry, pod, gone or pod.deleted_us is not None)


def an_evicted_job_has_exited(patch):
    @wrap(patch, records, "own_end")
    def _(real, record, pod):
        return real(replace(record, deleted_us=None), replace(pod, disruption=""))


def capacity_leaves_first(patch):
    def leave(decision, node, reason):
        decision.emit(NodeLeaving(node=node.name, reason=reason))
        decision.emit(NodeRemoved(node=node.name))

    patch.setattr(membership, "leave", leave)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("put_back", "judge"),
    [
        (our_pods_count_as_strangers, "capacity-miscounted"),
        (a_failed_list_is_an_empty_one, "released-while-running"),
        (a_deleted_pod_is_gone_at_once, "released-while-running"),
        (an_evicted_job_has_exited, "false-report"),
        (capacity_leaves_first, "drain-before-remove"),
    ],
)
def test_random_seeds_find_a_lesson_that_is_unlearnt(monkeypatch, put_back, judge):
    put_back(monkeypatch)
    seeds = range(KUBERNETES_SEED, 60 * ONE_SEED_IN, ONE_SEED_IN)
    rejections = (run_and_check(Case(seed).scenario(None)).rejection for seed in seeds)
    assert any(each and each.judge == judge for each in rejections)

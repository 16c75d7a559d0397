"""Chooses nodes for a job that can start now: node by node, and never by the cluster's totals."""

from collections.abc import Iterable

from rota_events.model.resources import copies
from rota_events.policies import policy_of
from rota_events.state.entities import Job, Node
from rota_events.state.waiting import Shape
from rota_services.scheduler.core.backfill.windows import BackfillWindow, members_allowed
from rota_services.scheduler.core.capacity.eligibility import avoidances, would_outlast
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.decision import DecisionBuilder


def choose_nodes(
    decision: DecisionBuilder,
    node_index: NodeIndex,
    job: Job,
    shape: Shape,
    binding: list[BackfillWindow],
) -> list[str]:
    """Return a node for each member, or for as many members as there is room for."""
    nodes: list[str] = []
    for avoided in avoidances(decision.state, job, decision.now_us):
        nodes = _choose(decision, node_index, job, shape, binding, avoided)
        if len(nodes) == job.count:
            break
    return nodes


def _choose(
    decision: DecisionBuilder,
    node_index: NodeIndex,
    job: Job,
    shape: Shape,
    binding: list[BackfillWindow],
    avoided: list[str],
) -> list[str]:
    spread = decision.state.config.placement == "spread"
    room: dict[str, int] = {}
    found = 0
    for node in _best_scored_first(decision, job, node_index.fitting(shape)):
        if node.name in avoided or would_outlast(job, node, decision.now_us):
            continue
        members = copies(job.resources, node_index.free[node.name], job.count)
        if members := members_allowed(binding, job, node.name, members):
            room[node.name] = members
            found += 1 if spread else members
            if found >= job.count:
                break
    slots = [(nth, name) for name, members in room.items() for nth in range(members)]
    if spread:
        slots.sort(key=lambda slot: slot[0])
    return [name for _, name in slots[: job.count]]


def _best_scored_first(
    decision: DecisionBuilder, job: Job, nodes: Iterable[Node]
) -> Iterable[Node]:
    """Sort the nodes by the policy's score, if it has one. Equal scores keep their order."""
    state, now_us = decision.state, decision.now_us
    policy = policy_of(state)
    if not policy.scores:
        return nodes
    return sorted(nodes, key=lambda node: -policy.score(job, node, state, now_us))

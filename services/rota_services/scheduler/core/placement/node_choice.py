"""Chooses nodes for a job that can start now: node by node, and never by the cluster's totals."""

from collections.abc import Iterable, Iterator
from itertools import chain

from rota_events.model.resources import GPU, Resources
from rota_events.policies import policy_of
from rota_events.state import State
from rota_events.state.entities import Job, Node
from rota_events.state.waiting import Shape
from rota_services.scheduler.core.backfill.windows import BackfillWindow, members_now
from rota_services.scheduler.core.capacity.eligibility import (
    avoidances,
    nodes_to_avoid,
    would_outlast,
)
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.capacity.scarcity import memory_size, usable_gpus
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.placement.costs import CostComparison

COSTLY_NODES_PASSED = 16
"""After so many that are too costly, the job goes to the cheaper pool without looking further."""


def choose_nodes(
    decision: DecisionBuilder,
    node_index: NodeIndex,
    job: Job,
    shape: Shape,
    binding: list[BackfillWindow],
) -> list[str]:
    """Return a node for each member, or for as many members as there is room for."""
    if not (job.failed_on or job.tried_on):
        return _choose(decision, node_index, job, shape, binding, [])
    nodes: list[str] = []
    for avoided in avoidances(decision.state, job, decision.now_us):
        nodes = _choose(decision, node_index, job, shape, binding, avoided)
        if len(nodes) == job.count:
            break
    return nodes


def rooms_for(
    decision: DecisionBuilder,
    node_index: NodeIndex,
    job: Job,
    shape: Shape,
    windows: list[BackfillWindow],
) -> dict[str, Resources]:
    """Return the free room of enough nodes to tell whether the job fits around any of the windows.

    This is far quicker than choosing among the nodes.
    """
    avoided, now_us = nodes_to_avoid(decision.state, job, decision.now_us), decision.now_us
    rooms, lacking = {}, job.count
    for node in node_index.fitting(shape):
        if node.name not in avoided and not would_outlast(job, node, now_us):
            rooms[node.name] = node_index.free[node.name]
            for each in windows:
                if node.name in each.spare_on:
                    break
            else:
                if not (lacking := lacking - 1):
                    break
    return rooms


def _choose(
    decision: DecisionBuilder,
    node_index: NodeIndex,
    job: Job,
    shape: Shape,
    binding: list[BackfillWindow],
    avoided: list[str],
) -> list[str]:
    spread = decision.state.snapshot.config.placement == "spread"
    room: dict[str, int] = {}
    found = costly = 0
    costs = CostComparison(decision, node_index, job, shape) if decision.state.pools else None
    nodes = _preferred_first(decision.state, node_index, shape)
    for node in _best_scored_first(decision, job, nodes):
        if node.name in avoided or would_outlast(job, node, decision.now_us):
            continue
        if costs and costs.is_too_costly(node):
            if (costly := costly + 1) == COSTLY_NODES_PASSED:
                break
        elif members := members_now(binding, job, node.name, node_index.free[node.name]):
            if job.count == 1:
                return [node.name]
            room[node.name] = members
            found += 1 if spread else members
            if found >= job.count:
                break
    slots = [(nth, name) for name, members in room.items() for nth in range(members)]
    if spread:
        slots.sort(key=lambda slot: slot[0])
    return [name for _, name in slots[: job.count]]


def _preferred_first(state: State, node_index: NodeIndex, shape: Shape) -> Iterator[Node]:
    """Return the nodes with room, the least scarce first.

    Where those have GPUs, `pack` begins with a sample of them, by how few usable GPUs each loses.
    """
    nodes = node_index.fitting(shape)
    if GPU not in state.capacity[shape.test]:
        return nodes
    first = next(nodes, None)
    if first is None:
        return nodes
    if not first.capacity.get(GPU) or state.config.placement != "pack" or shape.node:
        return chain([first], nodes)
    sample = node_index.sample(shape, first)
    if len(sample) > 1:
        lost, free = usable_gpus(state.gpu_demand(test=shape.test)).lost, node_index.free
        sample.sort(
            key=lambda node: (lost(free[node.name], shape.need), memory_size(node.capacity))
        )
    sampled = {node.name for node in sample}
    return chain(sample, (node for node in nodes if node.name not in sampled))


def _best_scored_first(
    decision: DecisionBuilder, job: Job, nodes: Iterable[Node]
) -> Iterable[Node]:
    """Sort the nodes by the policy's score, if it has one. Equal scores keep their order."""
    state, now_us = decision.state, decision.now_us
    policy = policy_of(state)
    if not policy.scores:
        return nodes
    return sorted(nodes, key=lambda node: -policy.score(job, node, state, now_us))

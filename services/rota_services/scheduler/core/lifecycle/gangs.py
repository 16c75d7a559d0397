"""Turns a gang's placeholders into members.

All of a gang's placeholders are made in one record, so two gangs never each have a half. They are
replaced in one record too, once every node has prepared.
"""

from rota_events import facts
from rota_events.state import State
from rota_events.state.cluster import oldest_first
from rota_events.state.entities import Job
from rota_services.scheduler.core.capacity.devices import has_gpus_of
from rota_services.scheduler.core.capacity.limits import limits_of
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle import attempts
from rota_services.scheduler.core.lifecycle.dispatch import allocate


def start_if_prepared(decision: DecisionBuilder, gang: Job) -> None:
    """Replace the gang's placeholders with members, if all are prepared and it still fits."""
    state = decision.state
    if not all(state.allocations[each].prepared for each in reversed(gang.allocations)):
        return
    if _requeue_if_unfit(decision, gang):
        return
    placeholders = state.allocations_of(gang)
    for each in placeholders:
        decision.emit(facts.AllocationStopping(allocation=each.id, reason="replaced"))
        decision.emit(facts.AllocationReleased(allocation=each.id, reason="replaced"))
    allocate(decision, gang, [each.node for each in placeholders], replacing=placeholders)


def requeue_unfit(decision: DecisionBuilder) -> None:
    """Queue again each preparing gang that no longer fits, after a node or a limit has changed.

    The youngest goes first, which may save the others.
    """
    for first in reversed(oldest_first(decision.state.preparing.values())):
        _requeue_if_unfit(decision, decision.state.jobs[first.job])


def _requeue_if_unfit(decision: DecisionBuilder, gang: Job) -> bool:
    obstacle = _obstacle(decision.state, gang)
    if obstacle:
        attempts.stop(decision, gang, "cancelled", detail=obstacle)
    return bool(obstacle)


def _obstacle(state: State, gang: Job) -> str:
    """Return why the gang cannot start where its placeholders are, or "" if it can."""
    for allocation in state.allocations_of(gang):
        node = state.nodes[allocation.node]
        used = state.on_node(node.name).used
        if not node.in_service:
            return f"node {node.name} is {node.state}"
        if any(used[name] > node.capacity.get(name, 0) for name in gang.resources):
            return f"node {node.name} has shrunk below what it holds"
        if not has_gpus_of(node, allocation):
            return f"node {node.name} no longer has its GPU"
    for limit in limits_of(state, gang):
        used = limit.usage.used
        if any(used[name] > most for name, most in limit.max.items() if name in gang.resources):
            return f"{limit} is above its max"
    return ""

"""A gang's way from placeholders to members.

All of its placeholders are made in one record, so two gangs never each hold a half. They are
replaced in one record too, once every node has prepared.
"""

from rota_events import facts
from rota_events.state import State
from rota_events.state.cluster import oldest_first
from rota_events.state.entities import Job
from rota_services.scheduler.core.capacity.limits import limits_of
from rota_services.scheduler.core.decision import Turn
from rota_services.scheduler.core.lifecycle import attempts
from rota_services.scheduler.core.lifecycle.dispatch import allocate


def start_if_prepared(turn: Turn, gang: Job) -> None:
    state = turn.state
    if not all(state.allocations[each].prepared for each in reversed(gang.allocations)):
        return
    if _return_if_unlawful(turn, gang):
        return
    placeholders = state.allocations_of(gang)
    for each in placeholders:
        turn.emit(facts.AllocationStopping(allocation=each.id, reason="replaced"))
        turn.emit(facts.AllocationReleased(allocation=each.id, reason="replaced"))
    allocate(turn, gang, [each.node for each in placeholders], replacing=placeholders)


def return_unlawful(turn: Turn) -> None:
    """After a change to a node or a limit. The youngest goes first, which may save the others."""
    for first in reversed(oldest_first(turn.state.preparing.values())):
        _return_if_unlawful(turn, turn.state.jobs[first.job])


def _return_if_unlawful(turn: Turn, gang: Job) -> bool:
    obstacle = _obstacle(turn.state, gang)
    if obstacle:
        attempts.stop(turn, gang, "cancelled", detail=obstacle)
    return bool(obstacle)


def _obstacle(state: State, gang: Job) -> str:
    for allocation in state.allocations_of(gang):
        node = state.nodes[allocation.node]
        used = state.on_node(node.name).used
        if not node.in_service:
            return f"node {node.name} is {node.state}"
        if any(used[name] > node.capacity.get(name, 0) for name in gang.resources):
            return f"node {node.name} has shrunk below what it holds"
    for limit in limits_of(state, gang):
        used = limit.ledger.used
        if any(used[name] > most for name, most in limit.max.items() if name in gang.resources):
            return f"{limit} is above its max"
    return ""

"""Bounds how much is started and preempted at one instant, so that no decision takes long.

What has been spent follows from the state, so a scheduler that restarts stops at the same job.
"""

from rota_events.model.resources import GPU
from rota_events.state import State
from rota_events.times import SECOND

MOST_STARTS = 10_000
"""Each member of a gang counts as one. A gang is never split, so it may go past this."""
STARTS_NEAR_GPUS = 4
"""What a start on a node with GPUs counts as, since nodes and devices are compared for it."""
STARTS_FOR_A_CLAIM = 40
"""What a claim counts as, since a preemption takes that much longer to plan."""
GO_ON_AFTER_US = SECOND
"""A live scheduler goes on sooner, with the first report that it gets."""


def starts_on(state: State, name: str) -> int:
    """Return what the start of one job or member on this node counts as."""
    node = state.nodes.get(name)
    return STARTS_NEAR_GPUS if node and node.capacity.get(GPU) else 1


def starts_left(state: State, now_us: int) -> int:
    """Return how much more may be started at this instant."""
    left = MOST_STARTS
    for allocation in reversed(state.allocations.values()):  # They are in the order of the log.
        if allocation.made_us != now_us:
            break
        left -= starts_on(state, allocation.node)
    for job in state.reserved.values():
        if job.reservation and job.reservation.kept and job.reservation.since_us == now_us:
            left -= STARTS_FOR_A_CLAIM
    return left


def is_spent(state: State, now_us: int) -> bool:
    """Return whether jobs wait that placing at this instant may not have come to."""
    return bool(state.waiting.class_of) and starts_left(state, now_us) <= 0

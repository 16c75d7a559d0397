"""Blocks and unblocks pools."""

from rota_events import facts
from rota_events.state.entities import Pool
from rota_events.times import MINUTE
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle import attempts
from rota_services.scheduler.core.lifecycle.nodes import abandon

FIRST_PAUSE_US = MINUTE


def can_grow(pool: Pool) -> bool:
    """Return whether the pool may be asked for another node now."""
    return not pool.blocked and len(pool.machines) < pool.config.max_nodes


def unblock(decision: DecisionBuilder, pool: Pool) -> None:
    """Let the pool be asked again, and drop the requests that no job waits for any more."""
    state = decision.state
    for node in [state.nodes[name] for name in pool.machines if name in state.nodes]:
        if node.mode == "requested" and not state.on_node(node.name).claimed:
            abandon(decision, node, "unneeded")
    decision.emit(facts.PoolUnblocked(pool=pool.name))


def pause(
    decision: DecisionBuilder, pool: Pool, reason: str, detail: str, for_us: int | None = None
) -> None:
    """Block the pool for `for_us`, or else for a time that doubles with each setback."""
    if not pool.blocked:
        until_us = decision.now_us + (
            for_us or attempts.doubling(FIRST_PAUSE_US, pool.setbacks + 1)
        )
        decision.emit(
            facts.PoolBlocked(pool=pool.name, reason=reason, until_us=until_us, detail=detail)
        )

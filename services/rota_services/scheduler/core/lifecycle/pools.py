"""Blocks and unblocks pools."""

from rota_events import facts
from rota_events.state.entities import Pool
from rota_events.times import MINUTE
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle import attempts
from rota_services.scheduler.core.lifecycle.nodes import abandon

FIRST_PAUSE_US = MINUTE


def can_grow(pool: Pool) -> bool:
    return not pool.blocked and len(pool.machines) < pool.config.max_nodes


def unblock(decision: DecisionBuilder, pool: Pool) -> None:
    state = decision.state
    for node in [state.nodes[name] for name in pool.machines if name in state.nodes]:
        if node.mode == "requested" and not state.on_node(node.name).claimed:
            abandon(decision, node, "unneeded")
    decision.emit(facts.PoolUnblocked(pool=pool.name))


def pause(
    decision: DecisionBuilder, pool: Pool, reason: str, detail: str, for_us: int | None = None
) -> None:
    if not pool.blocked:
        until_us = decision.now_us + (
            for_us or attempts.doubling(FIRST_PAUSE_US, pool.setbacks + 1)
        )
        decision.emit(
            facts.PoolBlocked(pool=pool.name, reason=reason, until_us=until_us, detail=detail)
        )

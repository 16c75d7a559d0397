"""Blocks, caps and unblocks pools.

A gang that gets only some of its nodes has bought those in vain. The pool is then *capped*: for a
while, gangs count on no more nodes than its provider has granted. Other jobs waste nothing by
asking, so they wait only while the pool is *blocked*.
"""

from rota_events import facts
from rota_events.state.entities import Job, Node, Pool
from rota_events.times import MINUTE
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle import attempts
from rota_services.scheduler.core.lifecycle.nodes import abandon, claimants_of

FIRST_PAUSE_US = MINUTE
LONGEST_CAP_US = 30 * MINUTE


def can_grow(pool: Pool) -> bool:
    """Return whether the pool may be asked for another node now."""
    return not pool.blocked and len(pool.machines) < pool.config.max_nodes


def nodes_left(pool: Pool, job: Job, now_us: int) -> int:
    """Return how many more nodes the pool may be asked for, for this job."""
    most = pool.config.max_nodes
    if job.count > 1 and now_us < pool.capped_until_us:
        most = min(most, pool.cap)
    return max(most - len(pool.machines), 0)


def give_up(decision: DecisionBuilder, node: Node, reason: str, detail: str = "") -> None:
    """Abandon a node that its provider has not delivered, and cap the pool if that fails a gang."""
    state, pool = decision.state, decision.state.pools[node.pool]
    claims = [job.reservation for job in claimants_of(state, node.name)]
    abandon(decision, node, reason, detail)
    if any(claim and len(set(claim.nodes)) > 1 for claim in claims):
        for_us = attempts.doubling(
            FIRST_PAUSE_US, pool.caps_in_a_row(decision.now_us) + 1, LONGEST_CAP_US
        )
        until_us = decision.now_us + for_us
        decision.emit(
            facts.PoolCapped(pool=pool.name, nodes=state.granted_by(pool), until_us=until_us)
        )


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

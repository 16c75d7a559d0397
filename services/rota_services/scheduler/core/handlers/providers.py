"""What providers say of a pool's nodes.

A node counts towards `max_nodes` from its request until its provider confirms that it is gone,
even after a refusal: a repeated request may have been granted where the first was not.
"""

from collections import Counter

from rota_events import facts
from rota_events.inputs import Provided
from rota_events.state import State
from rota_events.state.entities import Job, Node, Pool
from rota_events.state.waiting import rank_of, shape_of
from rota_events.times import MINUTE, SECOND
from rota_services.scheduler.core.capacity.eligibility import members_on_new_node
from rota_services.scheduler.core.decision import Turn
from rota_services.scheduler.core.handlers.node_control import abandon, leave, promised_to
from rota_services.scheduler.core.lifecycle import attempts, gangs

FIRST_PAUSE_US = MINUTE
RATE_LIMIT_PAUSE_US = 10 * SECOND


def provided(turn: Turn, word: Provided) -> None:
    state = turn.state
    pool = next((pool for pool in state.pools.values() if word.node in pool.machines), None)
    if pool is None:
        return
    node = state.nodes.get(word.node)
    if word.outcome == "gone":
        if node and node.joined:
            _clear_away(turn, word.node)
        elif node:
            abandon(turn, node, "gone", word.detail)
            pause(turn, pool, "gone", word.detail or f"{node.name} went away before it joined")
        turn.emit(facts.NodeDestroyed(node=word.node))
        # Only a machine that joined has an incarnation, and surely took up quota.
        _, incarnation = state.snapshot.removed.get(word.node, ("", 0))
        for each in _under_one_quota(state, pool) if incarnation else ():
            # With no request standing, a gang would only buy the same half of its nodes again.
            asking = (state.nodes[name] for name in each.machines if name in state.nodes)
            if each.blocked == "quota" and any(node.mode == "requested" for node in asking):
                unblock(turn, each)
    elif node is None or node.mode != "requested":
        return
    elif word.outcome == "created":
        turn.emit(facts.NodeCreated(node=node.name))
    elif word.outcome == "rate-limit":
        pause(turn, pool, word.outcome, word.detail, word.retry_after_us or RATE_LIMIT_PAUSE_US)
    else:
        if not _worth_waiting_for(state, node, pool, word.outcome):
            abandon(turn, node, word.outcome, word.detail)
        elif word.outcome == "quota" and not pool.blocked:
            _free_quota(turn, node, pool)
        pause(turn, pool, word.outcome, word.detail, word.retry_after_us)


def _worth_waiting_for(state: State, node: Node, pool: Pool, refusal: str) -> bool:
    """Whether the request stands, and its jobs keep their locks, until the pool is asked again.

    Not if another pool could serve one of them, and not for a gang, which must never sit on half
    of its nodes. A quota covers all the pools of one provider.
    """
    others = [
        other
        for other in state.pools.values()
        if other is not pool
        and can_grow(other)
        and (refusal != "quota" or other.config.provider != pool.config.provider)
    ]
    return refusal != "error" and all(
        job.count == 1 and not any(members_on_new_node(job, shape_of(job), p) for p in others)
        for job in promised_to(state, node.name)
    )


def _under_one_quota(state: State, pool: Pool) -> list[Pool]:
    provider = pool.config.provider
    return [each for _, each in sorted(state.pools.items()) if each.config.provider == provider]


def _free_quota(turn: Turn, refused: Node, pool: Pool) -> None:
    """Drain one node for the refused one: an idle one, or one where its job has been overtaken.

    Otherwise a stream of later jobs could keep every node busy, and the quota full, for ever.
    """
    state = turn.state
    job = min(promised_to(state, refused.name), key=rank_of, default=None)
    machines = (name for each in _under_one_quota(state, pool) for name in each.machines)
    nodes = [state.nodes[name] for name in machines if name in state.nodes]
    modes = Counter(node.mode for node in nodes)
    if job is None or modes["draining"] + modes["leaving"] >= modes["requested"]:
        return
    spare = [node for node in nodes if _can_be_spared(turn, node, job)]
    if spare:
        node = min(spare, key=lambda n: (len(state.on_node(n.name).allocations), n.name))
        reason = f"its provider is at its quota, and {job.id} needs {refused.name}"
        turn.emit(facts.NodeDraining(node=node.name, reason=reason))
        gangs.return_unlawful(turn)


def _can_be_spared(turn: Turn, node: Node, job: Job) -> bool:
    state, ledger = turn.state, turn.state.on_node(node.name)
    if not node.in_service or ledger.kept or job.reservation is None:
        return False
    if not ledger.allocations:
        return node.idle_us < turn.now_us
    return any(
        each.made_us > job.reservation.since_us and rank_of(state.jobs[each.job]) > rank_of(job)
        for each in ledger.allocations.values()
    )


def can_grow(pool: Pool) -> bool:
    return not pool.blocked and len(pool.machines) < pool.config.max_nodes


def unblock(turn: Turn, pool: Pool) -> None:
    state = turn.state
    for node in [state.nodes[name] for name in pool.machines if name in state.nodes]:
        if node.mode == "requested" and not state.on_node(node.name).kept:
            abandon(turn, node, "unneeded")
    turn.emit(facts.PoolUnblocked(pool=pool.name))


def _clear_away(turn: Turn, name: str) -> None:
    """The machine no longer exists, so nothing runs on it, whatever its jobs' `on_disconnect`."""
    leave(turn, turn.state.nodes[name], "its provider says that it is gone", confirmed=False)
    if name in turn.state.nodes:
        for allocation in turn.state.allocations_on(name):
            attempts.release(turn, allocation, "node-removed")


def pause(turn: Turn, pool: Pool, reason: str, detail: str, for_us: int | None = None) -> None:
    if not pool.blocked:
        until_us = turn.now_us + (for_us or attempts.doubling(FIRST_PAUSE_US, pool.setbacks + 1))
        turn.emit(
            facts.PoolBlocked(pool=pool.name, reason=reason, until_us=until_us, detail=detail)
        )

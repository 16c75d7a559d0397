"""Handles what providers say of a pool's nodes.

A node counts towards `max_nodes` from its request until its provider confirms that it is gone. That
holds even after a refusal, since a repeated request may have been granted where the first was not.
"""

from collections import Counter

from rota_events import facts
from rota_events.inputs import Provided
from rota_events.state import State
from rota_events.state.entities import GONE, Job, Node, Pool
from rota_events.state.waiting import rank_of, shape_of
from rota_events.times import SECOND
from rota_services.scheduler.core.capacity.eligibility import members_on_new_node
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle import attempts, gangs
from rota_services.scheduler.core.lifecycle.nodes import claimants_of, leave
from rota_services.scheduler.core.lifecycle.pools import can_grow, give_up, pause, unblock

RATE_LIMIT_PAUSE_US = 10 * SECOND


def provided(decision: DecisionBuilder, word: Provided) -> None:
    """Act on a provider's report: the node was created, was refused, or is gone."""
    state = decision.state
    pool = next((pool for pool in state.pools.values() if word.node in pool.machines), None)
    if pool is None:
        return
    node = state.nodes.get(word.node)
    if word.outcome == "gone":
        if node and node.joined:
            _clear_away(decision, word.node)
        elif node:
            give_up(decision, node, "gone", word.detail)
            pause(decision, pool, "gone", word.detail or f"{node.name} went away before it joined")
        decision.emit(facts.NodeDestroyed(node=word.node))
        # Only a machine that joined has an incarnation, and surely took up quota.
        _, incarnation = state.snapshot.removed.get(word.node, ("", 0))
        for each in _under_one_quota(state, pool) if incarnation else ():
            # With no request standing, a gang would only buy the same half of its nodes again.
            asking = (state.nodes[name] for name in each.machines if name in state.nodes)
            if each.blocked == "quota" and any(node.mode == "requested" for node in asking):
                unblock(decision, each)
    elif node is None or node.mode != "requested":
        return
    elif word.outcome == "created":
        decision.emit(facts.NodeCreated(node=node.name))
    elif word.outcome == "rate-limit":
        pause(decision, pool, word.outcome, word.detail, word.retry_after_us or RATE_LIMIT_PAUSE_US)
    else:
        if not _worth_waiting_for(state, node, pool, word.outcome):
            give_up(decision, node, word.outcome, word.detail)
        elif word.outcome == "quota" and not pool.blocked:
            _free_quota(decision, node, pool)
        pause(decision, pool, word.outcome, word.detail, word.retry_after_us)


def _worth_waiting_for(state: State, node: Node, pool: Pool, refusal: str) -> bool:
    """Return whether a refused request stands, with its jobs locked, until the pool is asked again.

    It does not if another pool could serve one of its jobs. Nor does it for a gang, which must
    never sit on half of its nodes. A quota covers all the pools of one provider.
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
        for job in claimants_of(state, node.name)
    )


def _under_one_quota(state: State, pool: Pool) -> list[Pool]:
    provider = pool.config.provider
    return [each for _, each in sorted(state.pools.items()) if each.config.provider == provider]


def _free_quota(decision: DecisionBuilder, refused: Node, pool: Pool) -> None:
    """Drain one node to make way for the refused one.

    It is an idle node, or one whose work overtook the refused node's job. Otherwise a stream of
    later jobs could keep every node busy, and the quota full, for ever.
    """
    state = decision.state
    job = min(claimants_of(state, refused.name), key=rank_of, default=None)
    machines = (name for each in _under_one_quota(state, pool) for name in each.machines)
    nodes = [state.nodes[name] for name in machines if name in state.nodes]
    modes = Counter(node.mode for node in nodes)
    if job is None or modes["draining"] + modes["leaving"] >= modes["requested"]:
        return
    spare = [node for node in nodes if _can_be_spared(decision, node, job)]
    if spare:
        node = min(spare, key=lambda n: (len(state.on_node(n.name).allocations), n.name))
        reason = f"its provider is at its quota, and {job.id} needs {refused.name}"
        decision.emit(facts.NodeDraining(node=node.name, reason=reason))
        gangs.requeue_unfit(decision)


def _can_be_spared(decision: DecisionBuilder, node: Node, job: Job) -> bool:
    state, usage = decision.state, decision.state.on_node(node.name)
    if not node.in_service or usage.claimed or job.reservation is None:
        return False
    if not usage.allocations:
        return node.idle_us < decision.now_us
    return any(
        each.made_us > job.reservation.since_us and rank_of(state.jobs[each.job]) > rank_of(job)
        for each in usage.allocations.values()
    )


def _clear_away(decision: DecisionBuilder, name: str) -> None:
    """Remove a node whose machine is gone, and release its jobs whatever their `on_disconnect`."""
    leave(decision, decision.state.nodes[name], GONE, confirmed=False)
    if name in decision.state.nodes:
        for allocation in decision.state.allocations_on(name):
            attempts.release(decision, allocation, "node-removed")

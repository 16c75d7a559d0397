"""Takes nodes out of the cluster."""

from rota_events import facts
from rota_events.protocol.messages import Stop
from rota_events.state import State
from rota_events.state.entities import Job, Node
from rota_events.state.waiting import arrival_of
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle import ahead, attempts


def leave(decision: DecisionBuilder, node: Node, reason: str, *, confirmed: bool = True) -> None:
    """Stop giving the node work, release its allocations, and then remove it.

    If `confirmed`, each allocation is released when the node reports its end, and otherwise at
    once. A job whose `on_disconnect` is `stop` still waits out its deadline on a silent node, since
    two of its attempts must never run at once.
    """
    state = decision.state
    if node.mode != "leaving":
        decision.emit(facts.NodeLeaving(node=node.name, reason=reason))
    if not confirmed or node.silent_us is not None:
        for task, sent in state.sent_to(node.name):
            ahead.give_up(decision, task, sent, "node-removed")
    for allocation in state.allocations_on(node.name):
        if allocation.id not in state.allocations:
            continue
        job = state.jobs[allocation.job]
        if allocation.placeholder:
            attempts.release(decision, allocation, "node-removed")
        elif confirmed or job.spec.when_disconnected == "stop":
            decision.order(node.name, Stop(allocation=allocation.id, token=allocation.token))
            attempts.stop_peers(decision, job, allocation, "node-removed")
        else:
            attempts.release(decision, allocation, "node-removed")
    attempts.remove_if_emptied(decision, node.name)


def abandon(decision: DecisionBuilder, node: Node, reason: str, detail: str = "") -> None:
    """Give up a pool's node that has not joined. Its jobs wait again, having spent nothing."""
    for job in claimants_of(decision.state, node.name):
        attempts.unlock(decision, job, reason, detail=f"node {node.name} will not come")
    decision.emit(facts.NodeAbandoned(node=node.name, reason=reason, detail=detail))


def claimants_of(state: State, node: str) -> list[Job]:
    """Return the locked jobs that wait for this node to boot, in first-seen order."""
    locked = (job for job in state.reserved.values() if job.locked)
    return sorted(
        (j for j in locked if j.reservation and node in j.reservation.nodes), key=arrival_of
    )

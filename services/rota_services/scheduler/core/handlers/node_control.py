"""Hold, drain, resume and removal of nodes."""

from rota_events import facts, inputs
from rota_events.errors import BadInput, did_you_mean
from rota_events.protocol.messages import Reply, Stop
from rota_events.state import State
from rota_events.state.entities import Job, Node
from rota_events.state.waiting import place_of
from rota_services.scheduler.core.decision import Turn
from rota_services.scheduler.core.lifecycle import attempts, gangs


def hold(turn: Turn, request: inputs.HoldNode) -> Reply:
    node = _settled_node(turn, request)
    if node.mode != "held":
        turn.emit(facts.NodeHeld(node=node.name, reason=_reason("held", request)))
        gangs.return_unlawful(turn)
    return Reply(seq=turn.state.seq)


def drain(turn: Turn, request: inputs.DrainNode) -> Reply:
    node = _settled_node(turn, request)
    deadline_us = None if request.within_us is None else turn.now_us + request.within_us
    if node.mode != "draining" or deadline_us != node.drain_deadline_us:
        reason = _reason("drained", request)
        turn.emit(facts.NodeDraining(node=node.name, reason=reason, deadline_us=deadline_us))
        gangs.return_unlawful(turn)
    return Reply(seq=turn.state.seq)


def resume(turn: Turn, request: inputs.ResumeNode) -> Reply:
    node = _settled_node(turn, request)
    if node.mode != "up":
        turn.emit(facts.NodeResumed(node=node.name))
    return Reply(seq=turn.state.seq)


def remove(turn: Turn, request: inputs.RemoveNode) -> Reply:
    state = turn.state
    if request.node in state.snapshot.removed:
        return Reply(seq=state.seq, notes=[f"node {request.node} is already removed"])
    node = _node(turn, request)
    if node.joined:
        confirmed = not request.force and node.silent_us is None
        leave(turn, node, _reason("removed", request), confirmed=confirmed)
    else:
        abandon(turn, node, "removed")
    return Reply(seq=state.seq)


def leave(turn: Turn, node: Node, reason: str, *, confirmed: bool = True) -> None:
    """No new work; then each allocation is released, once its end is `confirmed`; then removal.

    Unconfirmed, a job whose `on_disconnect` is `stop` still waits out its deadline on a silent
    node, since its promise is that two attempts never run at once.
    """
    state = turn.state
    if node.mode != "leaving":
        turn.emit(facts.NodeLeaving(node=node.name, reason=reason))
    for allocation in state.allocations_on(node.name):
        if allocation.id not in state.allocations:
            continue
        job = state.jobs[allocation.job]
        if allocation.placeholder:
            attempts.release(turn, allocation, "node-removed")
        elif confirmed or job.spec.when_disconnected == "stop":
            turn.order(node.name, Stop(allocation=allocation.id, token=allocation.token))
            attempts.stop_peers(turn, job, allocation, "node-removed")
        else:
            attempts.release(turn, allocation, "node-removed")
    attempts.remove_if_emptied(turn, node.name)


def abandon(turn: Turn, node: Node, reason: str, detail: str = "") -> None:
    """Give up a pool's node that has not joined. Its jobs wait again, having spent nothing."""
    for job in promised_to(turn.state, node.name):
        attempts.unlock(turn, job, reason, detail=f"node {node.name} will not come")
    turn.emit(facts.NodeAbandoned(node=node.name, reason=reason, detail=detail))


def promised_to(state: State, node: str) -> list[Job]:
    locked = (job for job in state.reserved.values() if job.locked)
    return sorted(
        (j for j in locked if j.reservation and node in j.reservation.nodes), key=place_of
    )


def _reason(done: str, request: inputs.NodeRequest) -> str:
    return request.reason or (f"{done} by {request.user}" if request.user else done)


def _node(turn: Turn, request: inputs.NodeRequest) -> Node:
    state = turn.state
    if not request.admin:
        raise BadInput("only an admin may change a node")
    if request.node in state.snapshot.removed:
        raise BadInput(f"node {request.node!r} was removed: restart its node-manager to rejoin")
    node = state.nodes.get(request.node)
    if node is None:
        hint = did_you_mean(request.node, sorted(state.nodes))
        raise BadInput(f"no node is called {request.node!r}{hint}")
    if request.test and not node.test:
        raise BadInput(f"node {node.name!r} is real, and test events cannot touch it")
    return node


def _settled_node(turn: Turn, request: inputs.NodeRequest) -> Node:
    node = _node(turn, request)
    if not node.joined or node.mode == "leaving":
        raise BadInput(f"node {node.name!r} is {node.mode}, and can only be removed")
    return node

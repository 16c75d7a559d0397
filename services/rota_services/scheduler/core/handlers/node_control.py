"""Holds, drains, resumes and removes nodes at an admin's request."""

from rota_events import facts, inputs
from rota_events.errors import BadInput, did_you_mean
from rota_events.protocol.messages import Reply
from rota_events.state.entities import Node
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle import gangs
from rota_services.scheduler.core.lifecycle.nodes import abandon, leave


def hold(decision: DecisionBuilder, request: inputs.HoldNode) -> Reply:
    """Give the node no new work."""
    node = _settled_node(decision, request)
    if node.mode != "held":
        decision.emit(facts.NodeHeld(node=node.name, reason=_reason("held", request)))
        gangs.requeue_unfit(decision)
    return Reply(seq=decision.state.seq)


def drain(decision: DecisionBuilder, request: inputs.DrainNode) -> Reply:
    """Give the node no new work, and set the deadline for what still runs there."""
    node = _settled_node(decision, request)
    deadline_us = None if request.within_us is None else decision.now_us + request.within_us
    if node.mode != "draining" or deadline_us != node.drain_deadline_us:
        reason = _reason("drained", request)
        decision.emit(facts.NodeDraining(node=node.name, reason=reason, deadline_us=deadline_us))
        gangs.requeue_unfit(decision)
    return Reply(seq=decision.state.seq)


def resume(decision: DecisionBuilder, request: inputs.ResumeNode) -> Reply:
    """End the node's hold or drain."""
    node = _settled_node(decision, request)
    if node.mode != "up":
        decision.emit(facts.NodeResumed(node=node.name))
    return Reply(seq=decision.state.seq)


def remove(decision: DecisionBuilder, request: inputs.RemoveNode) -> Reply:
    """Take the node out of the cluster, once its allocations have been released."""
    state = decision.state
    if request.node in state.snapshot.removed:
        return Reply(seq=state.seq, notes=[f"node {request.node} is already removed"])
    node = _node(decision, request)
    if node.joined:
        confirmed = not request.force and node.silent_us is None
        leave(decision, node, _reason("removed", request), confirmed=confirmed)
    else:
        abandon(decision, node, "removed")
    return Reply(seq=state.seq)


def _reason(done: str, request: inputs.NodeRequest) -> str:
    return request.reason or (f"{done} by {request.user}" if request.user else done)


def _node(decision: DecisionBuilder, request: inputs.NodeRequest) -> Node:
    state = decision.state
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


def _settled_node(decision: DecisionBuilder, request: inputs.NodeRequest) -> Node:
    """Return the requested node, which must have joined and not be leaving."""
    node = _node(decision, request)
    if not node.joined or node.mode == "leaving":
        raise BadInput(f"node {node.name!r} is {node.mode}, and can only be removed")
    return node

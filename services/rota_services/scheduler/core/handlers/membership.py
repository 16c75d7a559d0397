"""Handles nodes that join, fall silent and come back."""

from rota_events import facts
from rota_events.errors import BadInput
from rota_events.inputs import Join, LoseNode, ReturnNode
from rota_events.model.resources import GPU, MILLI
from rota_events.protocol.messages import Discard
from rota_events.state import State
from rota_events.state.entities import Node
from rota_events.state.fold.nodes import ANY_HOME
from rota_services.scheduler.core.decision import DecisionBuilder, Notice
from rota_services.scheduler.core.lifecycle import attempts, gangs
from rota_services.scheduler.core.lifecycle.nodes import leave


def require_test_events(state: State) -> None:
    """Raise BadInput unless the cluster takes test events."""
    if not state.snapshot.allow_test_events:
        raise BadInput("this cluster takes no test events: start it with --allow-test-events")


def notice_for(state: State, name: str, incarnation: int, cluster: str) -> Notice:
    """Return the standing of the node-manager that sent a report or a heartbeat."""
    node = state.nodes.get(name)
    if cluster not in ("", state.snapshot.cluster):
        return Notice(incarnation, "unknown", "")
    if node and node.joined and node.incarnation == incarnation:
        return Notice(incarnation, "member", "")
    removal = state.snapshot.removed.get(name)
    removed = removal is not None and removal[1] == incarnation
    return Notice(incarnation, "removed" if removed else "unknown", "")


def join(decision: DecisionBuilder, asked: Join) -> None:
    """Admit a new node, or note that a known one has restarted or changed size."""
    state, node = decision.state, decision.state.nodes.get(asked.node)
    home, incarnation = state.snapshot.removed.get(asked.node, (None, 0))
    if home == ANY_HOME or (home == asked.home and asked.incarnation <= incarnation):
        decision.notices[asked.node] = Notice(asked.incarnation, "removed", "")
        return
    if node and node.home == asked.home and asked.incarnation < node.incarnation:
        return
    try:
        _check(state, node, asked)
    except BadInput as error:
        decision.notices[asked.node] = Notice(asked.incarnation, "refused", str(error))
        raise

    if node is None or not node.joined:
        _enter(decision, asked)
        _take_inventory(decision, asked)
    elif (node.home, node.incarnation) != (asked.home, asked.incarnation):
        decision.receipts.pop(node.name, None)
        decision.emit(
            facts.NodeRestarted(
                node=node.name,
                home=asked.home,
                incarnation=asked.incarnation,
                batch=asked.batch,
                address=asked.address,
            )
        )
        _resize(decision, node, asked)
        _take_inventory(decision, asked)
    elif asked.batch > node.join_batch:
        _resize(decision, node, asked)
    decision.receipts.setdefault(asked.node, []).append(asked.batch)


def _check(state: State, node: Node | None, asked: Join) -> None:
    if asked.test:
        require_test_events(state)
    elif len(set(asked.gpus)) * MILLI < asked.capacity.get(GPU, 0):
        raise BadInput(f"node {asked.node!r} offers more GPUs than it names")
    if asked.running and asked.cluster not in ("", state.snapshot.cluster):
        raise BadInput(f"node {asked.node!r} still runs work of another cluster")
    if node is None:
        return
    if node.test != asked.test:
        raise BadInput(
            f"the name {node.name!r} belongs to a {'test' if node.test else 'real'} node"
        )
    if node.joined and node.home != asked.home:
        if node.silent_us is None:
            raise BadInput(f"another node is called {node.name!r}: give this one its own --name")
        if state.on_node(node.name).allocations:
            raise BadInput(
                f"a silent node called {node.name!r} may still run jobs:"
                " if it is gone, say so with `rota node remove`"
            )


def _enter(decision: DecisionBuilder, asked: Join) -> None:
    decision.emit(
        facts.NodeJoined(
            node=asked.node,
            capacity=asked.capacity,
            labels=asked.labels,
            gpus=asked.gpus,
            address=asked.address,
            home=asked.home,
            incarnation=asked.incarnation,
            batch=asked.batch,
            ends_us=None if asked.lifetime_us is None else decision.now_us + asked.lifetime_us,
            test=asked.test,
        )
    )


def _resize(decision: DecisionBuilder, node: Node, asked: Join) -> None:
    """Log the node's new size.

    A newer join is logged even if it changes nothing, or a late one could pass for news.
    """
    same = (node.capacity, node.labels, node.gpus) == (asked.capacity, asked.labels, asked.gpus)
    if same and asked.batch <= node.join_batch:
        return
    decision.emit(
        facts.NodeResized(
            node=node.name,
            capacity=asked.capacity,
            labels=asked.labels,
            gpus=asked.gpus,
            batch=asked.batch,
        )
    )
    gangs.requeue_unfit(decision)


def _take_inventory(decision: DecisionBuilder, asked: Join) -> None:
    """Release the allocations that a new node-manager did not take back, and stop unknown ones.

    Even an allocation that was never reported started is not ordered again. It may have run,
    unheard, before the node lost its memory.
    """
    state, name = decision.state, asked.node
    ours = asked.cluster in ("", state.snapshot.cluster)
    inventory = {*asked.running, *asked.ended} if ours else set()
    for allocation in state.allocations_on(name):
        if allocation.id not in inventory:
            attempts.release(decision, allocation, "lost")
    node = state.nodes.get(name)
    if node is None:
        return
    held = state.on_node(name).allocations
    strays = [each for each in asked.running if each not in held]
    for each in strays:
        decision.order(name, Discard(allocation=each))
    if strays and node.lost_us is None:
        decision.emit(facts.NodeLost(node=name, reason="stray-work"))
        gangs.requeue_unfit(decision)
    elif not strays and node.lost_us is not None:
        decision.emit(facts.NodeReturned(node=name))


def lose(decision: DecisionBuilder, finding: LoseNode) -> None:
    """Mark a silent node as lost, and release the jobs that may be replaced at once.

    That follows each job's `on_disconnect`: `replace` is released now, `stop` at a deadline, and
    `wait` never.
    """
    state, node = decision.state, decision.state.nodes.get(finding.node)
    if node is None or not node.joined or (node.silent_us is not None) != finding.again:
        return
    decision.emit(facts.NodeLost(node=node.name, reason="silent"))
    if node.mode == "leaving":
        leave(decision, node, node.reason, confirmed=False)
        return
    for allocation in state.allocations_on(node.name):
        job = state.jobs.get(allocation.job)
        if job and (allocation.placeholder or job.spec.when_disconnected == "replace"):
            attempts.release(decision, allocation, "lost")


def take_back(decision: DecisionBuilder, finding: ReturnNode) -> None:
    """Put a lost node back in service."""
    node = decision.state.nodes.get(finding.node)
    if node and node.lost_us is not None:
        decision.emit(facts.NodeReturned(node=node.name))

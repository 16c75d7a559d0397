"""Nodes joining, falling silent and coming back."""

from rota_events import facts
from rota_events.errors import BadInput
from rota_events.inputs import Join, LoseNode, ReturnNode
from rota_events.model.resources import GPU, MILLI
from rota_events.protocol.messages import Discard
from rota_events.state import State
from rota_events.state.entities import Node
from rota_events.state.fold.nodes import ANY_HOME
from rota_services.scheduler.core.decision import Notice, Turn
from rota_services.scheduler.core.handlers.node_control import leave
from rota_services.scheduler.core.lifecycle import attempts, gangs


def require_test_events(state: State) -> None:
    if not state.snapshot.allow_test_events:
        raise BadInput("this cluster takes no test events: start it with --allow-test-events")


def notice_for(state: State, name: str, incarnation: int, cluster: str) -> Notice:
    """How the node-manager that sent a report or a heartbeat stands."""
    node = state.nodes.get(name)
    if cluster not in ("", state.snapshot.cluster):
        return Notice(incarnation, "unknown", "")
    if node and node.joined and node.incarnation == incarnation:
        return Notice(incarnation, "member", "")
    removal = state.snapshot.removed.get(name)
    removed = removal is not None and removal[1] == incarnation
    return Notice(incarnation, "removed" if removed else "unknown", "")


def join(turn: Turn, asked: Join) -> None:
    state, node = turn.state, turn.state.nodes.get(asked.node)
    home, incarnation = state.snapshot.removed.get(asked.node, (None, 0))
    if home == ANY_HOME or (home == asked.home and asked.incarnation <= incarnation):
        turn.notices[asked.node] = Notice(asked.incarnation, "removed", "")
        return
    if node and node.home == asked.home and asked.incarnation < node.incarnation:
        return
    try:
        _check(state, node, asked)
    except BadInput as error:
        turn.notices[asked.node] = Notice(asked.incarnation, "refused", str(error))
        raise

    if node is None or not node.joined:
        _enter(turn, asked)
        _take_inventory(turn, asked)
    elif (node.home, node.incarnation) != (asked.home, asked.incarnation):
        turn.receipts.pop(node.name, None)
        turn.emit(
            facts.NodeRestarted(
                node=node.name,
                home=asked.home,
                incarnation=asked.incarnation,
                batch=asked.batch,
                address=asked.address,
            )
        )
        _resize(turn, node, asked)
        _take_inventory(turn, asked)
    elif asked.batch > node.join_batch:
        _resize(turn, node, asked)
    turn.receipts.setdefault(asked.node, []).append(asked.batch)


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


def _enter(turn: Turn, asked: Join) -> None:
    turn.emit(
        facts.NodeJoined(
            node=asked.node,
            capacity=asked.capacity,
            labels=asked.labels,
            gpus=asked.gpus,
            address=asked.address,
            home=asked.home,
            incarnation=asked.incarnation,
            batch=asked.batch,
            ends_us=None if asked.lifetime_us is None else turn.now_us + asked.lifetime_us,
            test=asked.test,
        )
    )


def _resize(turn: Turn, node: Node, asked: Join) -> None:
    """A newer join is logged even if it changes nothing, or a late one could pass for news."""
    same = (node.capacity, node.labels, node.gpus) == (asked.capacity, asked.labels, asked.gpus)
    if same and asked.batch <= node.join_batch:
        return
    turn.emit(
        facts.NodeResized(
            node=node.name,
            capacity=asked.capacity,
            labels=asked.labels,
            gpus=asked.gpus,
            batch=asked.batch,
        )
    )
    gangs.return_unlawful(turn)


def _take_inventory(turn: Turn, asked: Join) -> None:
    """What a new node-manager did not take back is gone.

    Even an allocation never reported started is not ordered again: it may have run, unheard,
    before the node lost its memory.
    """
    state, name = turn.state, asked.node
    ours = asked.cluster in ("", state.snapshot.cluster)
    inventory = {*asked.running, *asked.ended} if ours else set()
    for allocation in state.allocations_on(name):
        if allocation.id not in inventory:
            attempts.release(turn, allocation, "lost")
    node = state.nodes.get(name)
    if node is None:
        return
    held = state.on_node(name).allocations
    strays = [each for each in asked.running if each not in held]
    for each in strays:
        turn.order(name, Discard(allocation=each))
    if strays and node.lost_us is None:
        turn.emit(facts.NodeLost(node=name, reason="stray-work"))
        gangs.return_unlawful(turn)
    elif not strays and node.lost_us is not None:
        turn.emit(facts.NodeReturned(node=name))


def lose(turn: Turn, verdict: LoseNode) -> None:
    """By `on_disconnect`: `replace` is released now, `stop` at a deadline, `wait` never."""
    state, node = turn.state, turn.state.nodes.get(verdict.node)
    if node is None or not node.joined or (node.silent_us is not None) != verdict.again:
        return
    turn.emit(facts.NodeLost(node=node.name, reason="silent"))
    if node.mode == "leaving":
        leave(turn, node, node.reason, confirmed=False)
        return
    for allocation in state.allocations_on(node.name):
        job = state.jobs.get(allocation.job)
        if job and (allocation.placeholder or job.spec.when_disconnected == "replace"):
            attempts.release(turn, allocation, "lost")


def take_back(turn: Turn, verdict: ReturnNode) -> None:
    node = turn.state.nodes.get(verdict.node)
    if node and node.lost_us is not None:
        turn.emit(facts.NodeReturned(node=node.name))

"""Handles nodes that join, fall silent and come back."""

from rota_events import facts
from rota_events.errors import BadInput
from rota_events.inputs import End, Join, LoseNode, Progress, ReturnNode
from rota_events.model.resources import GPU, MILLI
from rota_events.protocol.messages import Discard, Heartbeat
from rota_events.state import State
from rota_events.state.entities import FORGOTTEN, Node
from rota_events.state.fold.nodes import ANY_HOME
from rota_services.scheduler.core.decision import DecisionBuilder, Notice
from rota_services.scheduler.core.handlers.rewinds import highest_number, is_forgotten, term_at
from rota_services.scheduler.core.lifecycle import ahead, attempts, gangs
from rota_services.scheduler.core.lifecycle.nodes import leave

SUPERSEDED = "another node-manager has taken this node over"
CLOSED = "its node-manager says: "
"""Begins the reason of a drain that a node asked for, which the node may therefore end."""
FOLDER_DELETED = End(how="vanished", detail="its node's folder was deleted, with its exit code")


def require_test_events(state: State) -> None:
    """Raise BadInput unless the cluster takes test events."""
    if not state.snapshot.allow_test_events:
        raise BadInput("this cluster takes no test events: start it with --allow-test-events")


def notice_for(state: State, message: Progress | Heartbeat) -> Notice:
    """Return the standing of the node-manager that sent a report or a heartbeat."""
    node, incarnation = state.nodes.get(message.node), message.incarnation
    if message.cluster not in ("", state.snapshot.cluster):
        return Notice(incarnation, "unknown", "")
    if is_forgotten(state, message.heard):
        return Notice(incarnation, "unknown", "", rewound=True)
    if node and node.joined and node.incarnation == incarnation:
        return Notice(incarnation, "member", "")
    removal = state.snapshot.removed.get(message.node)
    removed = removal is not None and removal[1] == incarnation
    return Notice(incarnation, "removed" if removed else "unknown", "")


def join(decision: DecisionBuilder, asked: Join) -> None:
    """Admit a new node, or note that a known one has restarted or changed size."""
    state, node = decision.state, decision.state.nodes.get(asked.node)
    home, incarnation = state.snapshot.removed.get(asked.node, (None, 0))
    has_left = asked.leaving and node is None and _is_ours(state, asked)
    if has_left or home == ANY_HOME or (home == asked.home and asked.incarnation <= incarnation):
        decision.notices[asked.node] = Notice(asked.incarnation, "removed", asked.closed)
        return
    if node and _is_superseded(node, asked):
        decision.notices[asked.node] = _turn_away(state, asked, SUPERSEDED)
        return
    try:
        _check(state, node, asked)
    except BadInput as error:
        decision.notices[asked.node] = _turn_away(state, asked, str(error))
        raise

    is_news = True
    if node is None or not node.joined:
        _note_rewind(decision, asked)
        _enter(decision, asked)
        if asked.running or state.expected_on(asked.node):
            _take_inventory(decision, asked)
    elif (node.home, node.incarnation) != (asked.home, asked.incarnation):
        _restart(decision, node, asked)
    elif asked.batch > node.join_batch:
        _resize(decision, node, asked)
        if _note_rewind(decision, asked):
            _release_namesakes(decision, asked)
            _stop_strays(decision, asked)
    else:
        is_news = False
    if is_news and (node := state.nodes.get(asked.node)):
        _open_or_close(decision, node, asked)
    decision.receipts.setdefault(asked.node, []).append(asked.batch)
    if asked.heard and _is_ours(state, asked):
        term = term_at(state, asked.heard)
        if term and (term.leader != state.snapshot.leader or term.seq < asked.heard.seq):
            decision.jobs_known[asked.node] = term.jobs_numbered


def _open_or_close(decision: DecisionBuilder, node: Node, asked: Join) -> None:
    """Drain, resume or remove the node as its back end asks. An admin's hold or drain stands."""
    reason = CLOSED + asked.closed
    own_drain = node.mode == "draining" and node.reason.startswith(CLOSED)
    if asked.closed and (node.mode == "up" or (own_drain and node.reason != reason)):
        decision.emit(facts.NodeDraining(node=node.name, reason=reason))
        gangs.requeue_unfit(decision)
    elif own_drain and not asked.closed:
        decision.emit(facts.NodeResumed(node=node.name))
    if asked.leaving and node.mode != "leaving":
        leave(decision, node, reason)


def _is_ours(state: State, asked: Join) -> bool:
    return asked.cluster in ("", state.snapshot.cluster)


def _is_superseded(node: Node, asked: Join) -> bool:
    """Return whether a later node-manager has taken this one's place."""
    same_folder = node.home == asked.home or (
        node.silent_us is None and _is_in_place_of(node, asked)
    )
    return same_folder and asked.incarnation < node.incarnation


def _is_in_place_of(node: Node, asked: Join) -> bool:
    """Return whether the join comes from the node's own machine, and from its folder's path."""
    here, there = asked.location, node.location
    return here is not None and there is not None and here.machine == there.machine


def _turn_away(state: State, asked: Join, reason: str) -> Notice:
    """Return the notice for a node-manager that may not have the node.

    If all that it runs has been released, it must stop that work, which only `removed` makes it do.
    Otherwise it must stop nothing, since it may see the member's own jobs, as on Slurm.
    """
    node = state.nodes.get(asked.node)
    rival = node and (node.home, node.incarnation) != (asked.home, asked.incarnation)
    if not (rival and asked.running and _is_ours(state, asked)):
        return Notice(asked.incarnation, "refused", reason)
    released = state.expected_on(asked.node).isdisjoint(asked.running)
    return Notice(asked.incarnation, "removed" if released else "refused", reason)


def _check(state: State, node: Node | None, asked: Join) -> None:
    if asked.test:
        require_test_events(state)
    elif len(set(asked.gpus)) * MILLI < asked.capacity.get(GPU, 0):
        raise BadInput(f"node {asked.node!r} offers more GPUs than it names")
    if asked.running and not _is_ours(state, asked):
        raise BadInput(f"node {asked.node!r} still runs work of another cluster")
    if node is None:
        return
    if node.test != asked.test:
        raise BadInput(
            f"the name {node.name!r} belongs to a {'test' if node.test else 'real'} node"
        )
    if node.joined and not _follows_a_dead_manager(state, node, asked):
        _check_takeover(state, node, asked)


def _follows_a_dead_manager(state: State, node: Node, asked: Join) -> bool:
    """Return whether the join shows that no other manager, or job unknown to it, is on the node.

    A node-manager that gives no location is taken at its word.
    """
    if node.home != asked.home:
        if asked.orphans is None or not _is_in_place_of(node, asked):
            return False
        return state.expected_on(node.name).isdisjoint(asked.orphans)
    if asked.incarnation == node.incarnation or not (asked.location and node.location):
        return True
    return asked.location.shares_lock_with(node.location)


def _check_takeover(state: State, node: Node, asked: Join) -> None:
    """Raise BadInput unless the node's manager is silent, and none of its jobs would run twice."""
    name, is_copy = repr(node.name), node.home == asked.home
    taken_over = set(asked.running if is_copy else ())
    left_behind = state.expected_on(node.name) - taken_over
    if not is_copy and left_behind and _is_in_place_of(node, asked):
        raise BadInput(
            f"the folder of node {name} is new, and the jobs of the old one may still run:"
            " the node joins once they have ended, or after `rota node remove`"
        )
    if node.silent_us is None and is_copy:
        raise BadInput(
            f"this folder is a copy of that of node {name}, which is in touch:"
            " give this node its own --name"
        )
    if node.silent_us is None:
        raise BadInput(f"another node is called {name}: give this one its own --name")
    if left_behind:
        raise BadInput(
            f"a silent node called {name} may still run jobs:"
            " if it is gone, say so with `rota node remove`"
        )


def _restart(decision: DecisionBuilder, node: Node, asked: Join) -> None:
    """Hand the node to a new node-manager."""
    folder_is_new = node.home != asked.home
    decision.receipts.pop(node.name, None)
    rewound = _note_rewind(decision, asked)
    decision.emit(
        facts.NodeRestarted(
            node=node.name,
            home=asked.home,
            incarnation=asked.incarnation,
            batch=asked.batch,
            address=asked.address,
            location=asked.location,
            version=asked.version,
            takes_ahead=asked.takes_ahead,
        )
    )
    _resize(decision, node, asked)
    if rewound:
        _release_namesakes(decision, asked)
    for allocation in decision.state.allocations_on(node.name) if folder_is_new else ():
        if allocation.started_us is not None:
            attempts.release(decision, allocation, "vanished", FOLDER_DELETED)
    _take_inventory(decision, asked)


def _has_forgotten(state: State, asked: Join) -> bool:
    holds = [*asked.running, *asked.ended]
    return _is_ours(state, asked) and is_forgotten(state, asked.heard, holds)


def _note_rewind(decision: DecisionBuilder, asked: Join) -> bool:
    """Return whether the log lacks facts that the node knows, and if so skip the node's numbers."""
    snapshot = decision.state.snapshot
    if asked.heard is None or not _has_forgotten(decision.state, asked):
        return False
    highest = highest_number([*asked.running, *asked.ended])
    decision.emit(
        facts.LogRewound(
            node=asked.node,
            heard_seq=asked.heard.seq,
            epoch=max(snapshot.epoch, asked.heard.epoch + 1),
            allocations_skipped=max(highest - snapshot.allocations_numbered, 0),
        )
    )
    return True


def _release_namesakes(decision: DecisionBuilder, asked: Join) -> None:
    """Release each allocation whose id the node may know as that of a forgotten one.

    That is none from a term that the node's own history shares, and none that the log has seen on
    the node, since no report of the node's has been believed since the log went back. Every task
    that was sent ahead is given up, since the log may have forgotten whose room it took.
    """
    for task, sent in decision.state.sent_to(asked.node):
        ahead.give_up(decision, task, sent, "lost")
    term = term_at(decision.state, asked.heard) if asked.heard else None
    is_shared = term and term.leader != decision.state.snapshot.leader
    shared_seq = term.seq if term and is_shared else 0
    holds = {*asked.running, *asked.ended}
    for allocation in decision.state.allocations_on(asked.node):
        if allocation.id in holds and allocation.made_seq > shared_seq and not allocation.seen_seq:
            attempts.release(decision, allocation, "lost")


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
            location=asked.location,
            version=asked.version,
            takes_ahead=asked.takes_ahead,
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
    inventory = {*asked.running, *asked.ended} if _is_ours(state, asked) else set()
    for task, sent in state.sent_to(name):
        if sent.allocation not in inventory:
            ahead.give_up(decision, task, sent, "lost", FORGOTTEN)
    for allocation in state.allocations_on(name):
        if allocation.id not in inventory:
            attempts.release(decision, allocation, "lost", detail=FORGOTTEN)
    _stop_strays(decision, asked)


def _stop_strays(decision: DecisionBuilder, asked: Join) -> None:
    """Stop what the node runs and the log has released, and give it no work meanwhile."""
    state, name = decision.state, asked.node
    node = state.nodes.get(name)
    if node is None:
        return
    held = state.expected_on(name)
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
    for task, sent in state.sent_to(node.name):
        if task.spec.when_disconnected == "replace":
            ahead.give_up(decision, task, sent, "lost")
    for allocation in state.allocations_on(node.name):
        job = state.jobs.get(allocation.job)
        if job and (allocation.placeholder or job.spec.when_disconnected == "replace"):
            attempts.release(decision, allocation, "lost")


def take_back(decision: DecisionBuilder, finding: ReturnNode) -> None:
    """Put a lost node back in service."""
    node = decision.state.nodes.get(finding.node)
    if node and node.lost_us is not None:
        decision.emit(facts.NodeReturned(node=node.name))

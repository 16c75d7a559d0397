"""Folds the facts about nodes."""

from typing import cast

from rota_events import facts
from rota_events.state.cluster import State
from rota_events.state.entities import Node, NodeMode
from rota_events.state.fold.allocations import begin_stopping
from rota_events.state.fold.table import on, on_node
from rota_events.state.lifecycles import ABSENT, NODE

ANY_HOME = "*"
"""Stands for the home of a pool's removed node: its name is never used again."""
REMOVALS_REMEMBERED = 10_000


def _first_mode(fact: facts.NodeFact) -> NodeMode:
    return cast(NodeMode, NODE.targets[fact.type][ABSENT])


def _put(state: State, node: Node) -> None:
    if earlier := state.nodes.get(node.name):
        state.link_node(earlier, -1)
    state.nodes[node.name] = node
    state.snapshot.removed.pop(node.name, None)
    state.link_node(node, 1)


@on(facts.NodeRequested)
def _requested(state: State, fact: facts.NodeRequested) -> None:
    node = Node(
        name=fact.node,
        capacity=fact.capacity,
        mode=_first_mode(fact),
        since_us=state.at_us,
        labels=fact.labels,
        pool=fact.pool,
        test=fact.test,
    )
    _put(state, node)
    if pool := state.pools.get(fact.pool):
        pool.requested += 1
        pool.machines[fact.node] = None


@on_node(facts.NodeCreated)
def _created(state: State, node: Node, fact: facts.NodeCreated) -> None:
    pool = state.pools.get(node.pool)
    if pool and state.at_us < pool.capped_until_us:
        pool.cap = max(pool.cap, state.granted_by(pool))


@on(facts.NodeJoined)
def _joined(state: State, fact: facts.NodeJoined) -> None:
    requested = state.nodes.get(fact.node)
    node = Node(
        name=fact.node,
        capacity=fact.capacity,
        mode=_first_mode(fact),
        since_us=state.at_us,
        idle_us=state.at_us,
        labels=fact.labels,
        gpus=fact.gpus,
        address=fact.address,
        home=fact.home,
        incarnation=fact.incarnation,
        join_batch=fact.batch,
        pool=requested.pool if requested else "",
        ends_us=fact.ends_us,
        location=fact.location,
        version=fact.version,
        takes_ahead=fact.takes_ahead,
        test=fact.test,
    )
    _put(state, node)
    if pool := state.pools.get(node.pool):
        pool.setbacks = 0


@on_node(facts.NodeResized)
def _resized(state: State, node: Node, fact: facts.NodeResized) -> None:
    node.capacity = fact.capacity
    node.join_batch = fact.batch
    if fact.labels is not None:
        node.labels = fact.labels
    if fact.gpus is not None:
        node.gpus = fact.gpus


@on_node(facts.NodeRestarted)
def _restarted(state: State, node: Node, fact: facts.NodeRestarted) -> None:
    node.home = fact.home
    node.incarnation = fact.incarnation
    node.address = fact.address
    node.location = fact.location
    node.version = fact.version
    node.takes_ahead = fact.takes_ahead
    node.join_batch = fact.batch


@on_node(facts.NodeHeld)
def _held(state: State, node: Node, fact: facts.NodeHeld) -> None:
    node.reason = fact.reason
    node.drain_deadline_us = None


@on_node(facts.NodeDraining)
def _draining(state: State, node: Node, fact: facts.NodeDraining) -> None:
    node.reason = fact.reason
    node.drain_deadline_us = fact.deadline_us


@on_node(facts.NodeResumed)
def _resumed(state: State, node: Node, fact: facts.NodeResumed) -> None:
    node.reason = ""
    node.drain_deadline_us = None
    node.failed_to_start = {}
    node.idle_us = state.at_us


@on_node(facts.NodeLost)
def _lost(state: State, node: Node, fact: facts.NodeLost) -> None:
    node.lost_seq = state.seq
    if fact.reason != "stray-work":
        node.silent_us = state.at_us


@on_node(facts.NodeReturned)
def _returned(state: State, node: Node, fact: facts.NodeReturned) -> None:
    node.silent_us = None


@on_node(facts.NodeLeaving)
def _leaving(state: State, node: Node, fact: facts.NodeLeaving) -> None:
    node.reason = fact.reason
    node.drain_deadline_us = None
    for allocation in state.allocations_on(node.name):
        begin_stopping(state, allocation, "node-removed")


@on(facts.NodeRemoved, facts.NodeAbandoned)
def _removed(state: State, fact: facts.NodeFact) -> None:
    node = state.nodes.pop(fact.node, None)
    if node is None:
        return
    state.link_node(node, -1)
    state.forget_node(node.name)
    removed = state.snapshot.removed
    removed[node.name] = (ANY_HOME if node.pool else node.home, node.incarnation)
    if len(removed) > REMOVALS_REMEMBERED:
        del removed[next(iter(removed))]


@on(facts.NodeDestroyed)
def _destroyed(state: State, fact: facts.NodeDestroyed) -> None:
    for pool in state.pools.values():
        pool.machines.pop(fact.node, None)

"""Explains one node: why it is idle, out of service or gone."""

from collections.abc import Iterator

from msgspec import Struct

from rota_events import facts
from rota_events.model.ranges import size_of
from rota_events.model.resources import describe, fits, plus
from rota_events.state import State
from rota_events.state.entities import Job, Node
from rota_events.state.waiting import shape_of
from rota_events.times import describe_duration, rfc3339
from rota_replay.inspect.explain.lookup import FactLookup, FactTypes
from rota_replay.inspect.explain.waits import describe_main_cause
from rota_replay.inspect.time_travel import LogReplayer, Position
from rota_replay.wording import describe_inputs, phrase
from rota_services.scheduler.core.capacity.eligibility import nodes_to_avoid, suits, would_outlast
from rota_services.scheduler.diagnosis import counted, index_nodes
from rota_services.scheduler.diagnosis.cause import jobs_called, jobs_of, pool_cause
from rota_services.scheduler.diagnosis.node_causes import lack_of

MOST_LISTED = 1_000

_MODES: dict[str, tuple[FactTypes, str]] = {
    "requested": (facts.NodeRequested, "its provider creates it"),
    "booting": (facts.NodeCreated, "it joins"),
    "held": (facts.NodeHeld, "rota node resume {}"),
    "draining": (facts.NodeDraining, "rota node resume {}"),
    "leaving": (facts.NodeLeaving, ""),
}
"""The fact that puts a node into each mode in which it takes no work, and what ends the mode."""


class NodeCause(Struct, kw_only=True):
    """One reason why a node takes no more work. `seq` is the fact that began it, if one did."""

    kind: str
    text: str
    remedy: str = ""
    jobs: list[str] = []
    seq: int | None = None


class NodeExplanation(Struct, kw_only=True):
    """The answer of `rota why NODE`, which is also its JSON."""

    node: str
    state: str
    seq: int
    at: str
    summary: str
    causes: list[NodeCause]


def explain_node(
    replayer: LogReplayer, name: str, position: Position, now_us: int = 0
) -> NodeExplanation | None:
    """Explain the node as it stood at the position, or return None if there has been none."""
    return explain_node_in(replayer, replayer.state_at(position), name, now_us)


def explain_node_in(
    replayer: LogReplayer, state: State, name: str, now_us: int
) -> NodeExplanation | None:
    """Return what `explain_node` does, given the state at the position."""
    lookup = FactLookup(replayer, Position(seq=state.seq))
    now_us = max(now_us, state.at_us)
    if node := state.nodes.get(name):
        standing, summary = node.state, _describe_state(state, node, now_us)
        causes = list(_out_of_service(lookup, state, node) or _unused(state, node))
    elif lookup.last(name, (facts.NodeRemoved, facts.NodeAbandoned)):
        standing, summary = "removed", "has left the cluster"
        causes = _of_fact(lookup, name, "removed", (facts.NodeLeaving, facts.NodeAbandoned))
        contact = lookup.last(name, (facts.NodeLost, facts.NodeReturned, facts.NodeJoined))
        if contact and isinstance(contact.fact, facts.NodeLost):
            causes += _of_fact(lookup, name, "lost", facts.NodeLost)
    else:
        return None
    return NodeExplanation(
        node=name,
        state=standing,
        seq=state.seq,
        at=rfc3339(now_us),
        summary=f"node {name} {summary}",
        causes=causes,
    )


def _describe_state(state: State, node: Node, now_us: int) -> str:
    if jobs := jobs_of(state.allocations_on(node.name)):
        return f"is {node.state}, and has {jobs_called(state, jobs)}"
    if not node.joined:
        return f"is {node.state}"
    return f"is {node.state}, and has been idle for {describe_duration(now_us - node.idle_us)}"


def _of_fact(
    lookup: FactLookup, name: str, kind: str, types: FactTypes, remedy: str = ""
) -> list[NodeCause]:
    """Return a cause that tells the node's last fact of these types, and the input behind it."""
    entry = lookup.last(name, types)
    if entry is None:
        return []
    text = f"at {rfc3339(entry.at_us)} (seq {entry.seq}) it {phrase(entry.fact).text}"
    if (origin := lookup.replayer.origin(entry.seq)) and origin.input:
        text += f" (input: {describe_inputs([origin.input])})"
    return [NodeCause(kind=kind, text=text, remedy=remedy, seq=entry.seq)]


def _out_of_service(lookup: FactLookup, state: State, node: Node) -> list[NodeCause]:
    causes = []
    if node.lost_us is not None:
        remedy = f"its node-manager is heard from again, or rota node remove {node.name}"
        causes += _of_fact(lookup, node.name, "lost", facts.NodeLost, remedy)
    if node.mode == "requested" and (pool := state.pools.get(node.pool)) and pool.blocked:
        blocked = pool_cause(pool)
        causes.append(NodeCause(kind="pool", text=blocked.text, remedy=blocked.remedy))
    if node.mode in _MODES:
        types, remedy = _MODES[node.mode]
        causes += _of_fact(lookup, node.name, node.mode, types, remedy.format(node.name))
    return causes


def _unused(state: State, node: Node) -> Iterator[NodeCause]:
    """Yield why each waiting job does not use a node that is in service."""
    for job in state.reserved.values():
        if job.reservation and node.name in job.reservation.nodes:
            kind, verb = (
                ("kept", "claimed") if job.reservation.kept else ("reservation", "reserved")
            )
            text = f"{jobs_called(state, [job.id])} has {verb} room on it"
            yield NodeCause(kind=kind, text=text, jobs=[job.id])
    free = node.capacity
    for allocation in state.allocations_on(node.name):
        free = plus(free, allocation.resources, -1)
    node_index = index_nodes(state)
    reasons: dict[object, tuple[str, str]] = {}
    groups: dict[tuple[str, str], list[Job]] = {}
    for job in state.jobs.values():
        if job.locked or job.cancelling or (job.tasks and not job.tasks.pending):
            continue
        alike = (state.waiting.class_of.get(job.id, job.id), bool(job.reservation), *job.failed_on)
        if alike not in reasons:
            if obstacle := _unsuitability(state, job, node):
                reasons[alike] = "unsuitable", obstacle
            elif not fits(job.resources, free):
                reasons[alike] = "no-room", f"more is needed than its free {describe(free)}"
            elif (cause := describe_main_cause(state, node_index, job))[0] == "no-room":
                reasons[alike] = "no-room", "the other members of a gang have no room"
            else:
                reasons[alike] = cause
        groups.setdefault(reasons[alike], []).append(job)
    for (kind, reason), jobs in groups.items():
        total = sum(size_of(each.tasks.pending) if each.tasks else 1 for each in jobs)
        ids = [each.id for each in jobs]
        text = f"{counted(total, 'waiting job')}, {jobs_called(state, ids)}: {reason}"
        yield NodeCause(
            kind=kind, text=text, remedy=f"see rota why {ids[0]}", jobs=ids[:MOST_LISTED]
        )
    if not groups:
        yield NodeCause(kind="nothing", text="no job is waiting")


def _unsuitability(state: State, job: Job, node: Node) -> str:
    if job.test != node.test:
        return "test jobs run on fake nodes, and real jobs on real ones"
    if job.spec.node not in ("", node.name):
        return "tied to another node"
    if not suits(shape_of(job), node) or not fits(job.resources, node.capacity):
        return f"{node.name} {lack_of(job, node)}"
    if would_outlast(job, node, state.at_us):
        return f"{node.name} would be gone before the time limit"
    if node.name in nodes_to_avoid(state, job, state.at_us):
        return f"a start has failed on {node.name} before"
    return ""

"""Serving the jobs for which room is kept, before anybody else is considered.

A *claimant* has preempted, and waits unlocked for its victims to go. A *promised* job is locked,
and waits for a pool's node to boot. Either takes other room that comes free sooner.
"""

from collections import Counter
from collections.abc import Callable

from rota_events import facts
from rota_events.state import State
from rota_events.state.cluster import Ledger
from rota_events.state.entities import Ending, Job
from rota_events.state.waiting import Line, rank_of, shape_of
from rota_services.scheduler.core.backfill.windows import Hold, Holds
from rota_services.scheduler.core.capacity.eligibility import suits, would_outlast
from rota_services.scheduler.core.capacity.limits import limits_of, room_later
from rota_services.scheduler.core.capacity.node_index import Rooms
from rota_services.scheduler.core.decision import Turn
from rota_services.scheduler.core.handlers import providers
from rota_services.scheduler.core.lifecycle import attempts
from rota_services.scheduler.core.lifecycle.dispatch import allocate, start
from rota_services.scheduler.core.placement.node_choice import choose_nodes


def kept_for(state: State) -> list[Job]:
    jobs = (job for job in state.reserved.values() if job.reservation and job.reservation.kept)
    return sorted(jobs, key=rank_of)


def nodes_kept(job: Job) -> list[str]:
    return job.reservation.nodes if job.reservation and job.reservation.kept else []


def may_start_now(state: State, rooms: Rooms, job: Job) -> bool:
    """False if serving the job, for which room is kept, would be in vain."""
    return _within_limits(state, job) and (
        _is_clear(state, job) or rooms.fits_anywhere(shape_of(job))
    )


def serve_kept(turn: Turn, rooms: Rooms) -> None:
    state = turn.state
    for job in reversed(kept_for(state)):
        if obstacle := _obstacle(turn, job):
            _give_up(turn, job, obstacle)
    served: set[Line] = set()
    for job in kept_for(state):
        rooms.catch_up()
        if not nodes_kept(job):
            continue
        if job.locked:
            if nodes := _room_now(turn, rooms, job):
                allocate(turn, job, nodes)
        elif (line := state.waiting.line_of[job.id]) not in served:
            served.add(line)
            _serve_line(turn, rooms, line)
    rooms.catch_up()


def _serve_line(turn: Turn, rooms: Rooms, line: Line) -> None:
    """Room cleared for any job of a line goes to its head, so first-seen order holds."""
    state = turn.state
    for _, _, name in list(line.claimants):
        while (claimant := state.jobs[name]) and not claimant.locked and nodes_kept(claimant):
            nodes = _room_now(turn, rooms, claimant)
            if not nodes:
                break
            head = state.jobs[line.head()]
            if head is not claimant and nodes_kept(head):
                turn.emit(facts.JobReserved(job=name, nodes=nodes_kept(head), kept=True))
            elif head is not claimant:
                turn.emit(facts.JobUnreserved(job=name, reason=f"passed to {head.id}"))
            start(turn, head, nodes)
            rooms.catch_up()


def _room_now(turn: Turn, rooms: Rooms, job: Job) -> list[str]:
    if not _within_limits(turn.state, job):
        return []
    if _is_clear(turn.state, job):
        return nodes_kept(job)
    nodes = choose_nodes(turn, rooms, job, shape_of(job), [])
    if len(nodes) == job.count and (binding := _holds_over(turn, rooms, job)):
        nodes = choose_nodes(turn, rooms, job, shape_of(job), binding)
    return nodes if len(nodes) == job.count else []


def _within_limits(state: State, job: Job) -> bool:
    for limit in limits_of(state, job):
        used = limit.ledger.used
        if any(used.get(n, 0) + need > limit.max[n] for n, need in limit.bounded(job).items()):
            return False
        if limit.full_of_jobs:
            holders = {each.job for each in limit.ledger.allocations.values()}
            if len(holders) >= (limit.max_running or 0):
                return False
    return True


def _is_clear(state: State, job: Job) -> bool:
    return all(state.nodes[name].in_service for name in nodes_kept(job)) and _everywhere(
        state, job, lambda ledger, most, name, need: ledger.used.get(name, 0) + need <= most
    )


def _holds_over(turn: Turn, rooms: Rooms, job: Job) -> list[Hold]:
    """Having room kept is no right to other room that is reserved.

    A promised job gives way to those ahead in its queue. A claimant gives way to all, or its
    victims would have died for room that it was refused a moment ago.
    """
    holds = Holds(turn, rooms)
    reserved = turn.state.reserved.values()
    for head in sorted((each for each in reserved if not nodes_kept(each)), key=rank_of):
        ahead = head.queue == job.queue and rank_of(head) < rank_of(job)
        if (
            head.waiting
            and head.reservation
            and head.reservation.nodes
            and (ahead or not job.locked)
        ):
            holds.add(head, [], with_nodes=True)
    return holds.binding(job)


def _everywhere(state: State, job: Job, enough: Callable[[Ledger, int, str, int], bool]) -> bool:
    for node, members in Counter(nodes_kept(job)).items():
        ledger, capacity = state.on_node(node), state.nodes[node].capacity
        for name, need in job.resources.items():
            if not enough(ledger, capacity.get(name, 0), name, need * members):
                return False
    return True


def _obstacle(turn: Turn, job: Job) -> str:
    """Why the kept room will not serve after all."""
    state = turn.state
    if not job.locked and not job.waiting:
        return "it is not ready"
    for name in dict.fromkeys(nodes_kept(job)):
        node = state.nodes.get(name)
        if node is None or (node.joined and not node.in_service):
            return f"node {name} is {node.state if node else 'gone'}"
        if not suits(shape_of(job), node) or would_outlast(job, node, turn.now_us):
            return f"node {name} no longer suits it"
    if not _everywhere(
        state, job, lambda ledger, most, name, _: room_later(ledger, most, name) >= 0
    ):
        return "its node has too little"
    for limit in limits_of(state, job):
        too_many = limit.full_of_jobs and limit.slots_later() < 0
        if too_many or any(
            room_later(limit.ledger, limit.max[n], n) < 0 for n in limit.bounded(job)
        ):
            return f"{limit} has too little"
    return ""


def _give_up(turn: Turn, job: Job, obstacle: str) -> None:
    if not job.locked:
        turn.emit(facts.JobUnreserved(job=job.id, reason=obstacle))
        return
    state = turn.state
    arrived = [node for node in map(state.nodes.get, nodes_kept(job)) if node and node.pool]
    if old := next((node for node in arrived if would_outlast(job, node, turn.now_us)), None):
        # The next nodes may fare no better, so this counts: the pool is not paid for ever.
        detail = "it had too little of its lifetime left"
        ending = Ending(reason="no-room", node=old.name, started=False, detail=detail)
        attempts.after_failed_start(turn, job, ending)
    else:
        attempts.unlock(turn, job, "no-room", detail=obstacle)
    for node in arrived:
        promised = state.pools[node.pool].config.capacity
        if any(node.capacity.get(name, 0) < amount for name, amount in promised.items()):
            detail = f"{node.name} joined with less than the pool's capacity"
            providers.pause(turn, state.pools[node.pool], "undersized", detail)

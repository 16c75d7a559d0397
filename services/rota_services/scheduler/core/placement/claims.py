"""Serves the jobs that have claimed room, before anybody else is considered.

A claimant either has preempted, and waits unlocked for its victims to go, or is locked, and waits
for a pool's node to boot. Either kind takes other room that comes free sooner.
"""

from rota_events import facts
from rota_events.state import State
from rota_events.state.entities import Ending, Job, Node
from rota_events.state.waiting import JobClass, rank_of, shape_of
from rota_services.scheduler.core.backfill.reservations import Reservations
from rota_services.scheduler.core.capacity.devices import (
    claim_can_be_met,
    claim_is_clear,
    members_by_node,
)
from rota_services.scheduler.core.capacity.eligibility import NEEDS_NEWER_ROTA, suits, would_outlast
from rota_services.scheduler.core.capacity.limits import limits_of, room_after_stops
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle import attempts, pools
from rota_services.scheduler.core.lifecycle.dispatch import Spare, allocate, start
from rota_services.scheduler.core.placement.node_choice import choose_nodes


def claimants(state: State) -> list[Job]:
    """Return the jobs that have a claim, by rank."""
    jobs = [job for job in state.reserved.values() if job.reservation and job.reservation.kept]
    return sorted(jobs, key=rank_of)


def has_claimants(state: State) -> bool:
    """Return whether any job has a claim."""
    return len(state.reserved) > len(state.promised)


def claimed_nodes(job: Job) -> list[str]:
    """Return the node that the job has claimed for each member, or nothing if it has no claim."""
    return job.reservation.nodes if job.reservation and job.reservation.kept else []


def claimant_can_start(state: State, job: Job) -> bool:
    """Return whether the job can start in the room that it has claimed."""
    return _within_limits(state, job) and _is_clear(state, job)


def serve_claims(decision: DecisionBuilder, node_index: NodeIndex) -> None:
    """Drop the claims that can no longer be met, and start the claimants whose room is ready."""
    state = decision.state
    for job in reversed(claimants(state)):
        if obstacle := _obstacle(decision, job):
            _give_up(decision, job, obstacle)
    served: set[JobClass] = set()
    for job in claimants(state):
        node_index.refresh()
        if not claimed_nodes(job):
            continue
        if job.locked:
            nodes, spare = _room_now(decision, node_index, job)
            if nodes:
                allocate(decision, job, nodes, spare)
        elif (job_class := state.waiting.class_of[job.id]) not in served:
            served.add(job_class)
            _serve_class(decision, node_index, job_class)
    node_index.refresh()


def _serve_class(decision: DecisionBuilder, node_index: NodeIndex, job_class: JobClass) -> None:
    """Start jobs of the class in room that was cleared for any of them, in first-seen order."""
    state = decision.state
    for _, _, name in list(job_class.claimants):
        while (claimant := state.jobs[name]) and not claimant.locked and claimed_nodes(claimant):
            nodes, spare = _room_now(decision, node_index, claimant)
            if not nodes:
                break
            head = state.jobs[job_class.head()]
            if head is not claimant and claimed_nodes(head):
                decision.emit(facts.JobReserved(job=name, nodes=claimed_nodes(head), kept=True))
            elif head is not claimant:
                decision.emit(facts.JobUnreserved(job=name, reason=f"passed to {head.id}"))
            start(decision, head, nodes, spare)
            node_index.refresh()


def _room_now(
    decision: DecisionBuilder, node_index: NodeIndex, job: Job
) -> tuple[list[str], Spare]:
    if not _within_limits(decision.state, job):
        return [], ()
    if _is_clear(decision.state, job):
        return claimed_nodes(job), ()
    binding = []
    nodes = choose_nodes(decision, node_index, job, shape_of(job), [])
    # A claim is no right to other room that is reserved.
    if len(nodes) == job.count and (binding := Reservations(decision, node_index).binding(job)):
        nodes = choose_nodes(decision, node_index, job, shape_of(job), binding)
    return nodes if len(nodes) == job.count else [], [window.spare_on for window in binding]


def _within_limits(state: State, job: Job) -> bool:
    for limit in limits_of(state, job):
        used = limit.usage.used
        if any(used.get(n, 0) + need > limit.max[n] for n, need in limit.bounded(job).items()):
            return False
        if limit.full_of_jobs:
            holders = {each.job for each in limit.usage.allocations.values()}
            if len(holders) >= (limit.max_running or 0):
                return False
    return True


def _is_clear(state: State, job: Job) -> bool:
    return all(
        state.nodes[name].in_service and claim_is_clear(state, job, name, members)
        for name, members in members_by_node(claimed_nodes(job)).items()
    )


def _obstacle(decision: DecisionBuilder, job: Job) -> str:
    """Return why the claimed room will not serve after all, or "" if it will."""
    state = decision.state
    if not job.locked and not job.waiting:
        return "it is not ready"
    for name in dict.fromkeys(claimed_nodes(job)):
        node = state.nodes.get(name)
        if node is None or (node.joined and not node.in_service):
            return f"node {name} is {node.state if node else 'gone'}"
        if not suits(shape_of(job), node) or would_outlast(job, node, decision.now_us):
            return f"node {name} no longer suits it"
    if not all(claim_can_be_met(state, job, name) for name in dict.fromkeys(claimed_nodes(job))):
        return "its node has too little"
    for limit in limits_of(state, job):
        too_many = limit.full_of_jobs and limit.slots_after_stops() < 0
        if too_many or any(
            room_after_stops(limit.usage, limit.max[n], n) < 0 for n in limit.bounded(job)
        ):
            return f"{limit} has too little"
    return ""


def _give_up(decision: DecisionBuilder, job: Job, obstacle: str) -> None:
    decision.claims_lost[job.id] += 1
    if not job.locked:
        decision.emit(facts.JobUnreserved(job=job.id, reason=obstacle))
        return
    state = decision.state
    arrived = [node for node in map(state.nodes.get, claimed_nodes(job)) if node and node.pool]
    unfit = {node.name: _why_unfit(job, node, decision.now_us) for node in arrived}
    if name := next(filter(unfit.get, unfit), None):
        # The next nodes may fare no better, so this counts: the pool is not paid for ever.
        ending = Ending(reason="no-room", node=name, started=False, detail=unfit[name])
        attempts.after_failed_start(decision, job, ending)
    else:
        attempts.unlock(decision, job, "no-room", detail=obstacle)
    for node in arrived:
        expected = state.pools[node.pool].config.capacity
        if any(node.capacity.get(name, 0) < amount for name, amount in expected.items()):
            detail = f"{node.name} joined with less than the pool's capacity"
            pools.pause(decision, state.pools[node.pool], "undersized", detail)


def _why_unfit(job: Job, node: Node, now_us: int) -> str:
    """Return what a pool's node has turned out to lack that no setting of the pool tells, or ""."""
    if would_outlast(job, node, now_us):
        return "it had too little of its lifetime left"
    return f"it {NEEDS_NEWER_ROTA}" if node.outdated and job.spec.needs_recent_node else ""

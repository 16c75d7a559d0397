"""Folds the facts about allocations, and what they mean for the job's attempt and the node."""

from zlib import crc32

from rota_events import facts
from rota_events.model.config import lineage
from rota_events.state.cluster import State
from rota_events.state.entities import FORGOTTEN, GONE, Allocation, Ending, Job
from rota_events.state.fold.table import on, on_allocation
from rota_events.state.past_usage import advanced

GANG_PORTS = range(20_000, 32_000)
"""These are below the ports that Linux and macOS give to outgoing connections."""


@on(facts.AllocationMade)
def _made(state: State, fact: facts.AllocationMade) -> None:
    if fact.allocation in state.allocations:
        return
    job = state.jobs.get(fact.job)
    allocation = Allocation(
        id=fact.allocation,
        job=fact.job,
        token=fact.token,
        node=fact.node,
        queue=job.queue if job else "",
        user=job.user if job else "",
        priority=job.priority if job else 0,
        resources=fact.resources,
        made_seq=state.snapshot.seq,
        made_us=state.snapshot.at_us,
        rank=fact.rank,
        gpus=fact.gpus,
        placeholder=fact.placeholder,
        replaces=fact.replaces,
        preemptible=False,  # Until its job says otherwise. A faulty log may lack the job.
    )
    if not (job and job.ahead):  # or else it has had its number since it was sent
        state.snapshot.allocations_numbered += 1
    if job:
        _add_to_attempt(state, job, allocation)
    _remember_usage(state, allocation)
    state.allocations[allocation.id] = allocation
    state.link_allocation(allocation, 1)


def _remember_usage(state: State, allocation: Allocation) -> None:
    """Bring the averages up to now, before the allocation changes the usage that they follow."""
    snapshot = state.snapshot
    if snapshot.decisions == 1 or allocation.queue not in state.queues:
        return
    now_us, half_life_us = snapshot.at_us, snapshot.config.half_life_us
    for name in lineage(allocation.queue):
        queue = state.queues[name]
        if not (queue.past and queue.past.at_us == now_us and half_life_us):
            queue.past = advanced(queue.past, state.in_queue(name).used, now_us, half_life_us)
    past, user = queue.users_past, allocation.user
    if queue.settings.fair_users or user in past:
        used = state.in_queue(queue.name, user).used
        past[user] = advanced(past.get(user), used, now_us, half_life_us)


def _add_to_attempt(state: State, job: Job, allocation: Allocation) -> None:
    allocation.preemptible, allocation.test = job.spec.preemptible, job.test
    if job.spec.time_limit_us is not None:
        allocation.ends_us = allocation.made_us + job.spec.time_limit_us
    if job.reservation or job.ahead:
        allocation.sent_ahead = job.ahead is not None
        state.link_job(job, -1)
        job.reservation = job.ahead = None
        state.link_job(job, 1)
    if not allocation.placeholder:
        if allocation.rank == 0 and (not job.allocations or _has_only_placeholders(state, job)):
            if job.nodes and job.nodes != [allocation.node]:
                job.moves.append((job.attempt, job.nodes))
            job.attempt += 1
            job.nodes = []
            if job.count > 1 and state.snapshot.decisions > 1:
                job.port = _choose_port(state, job, allocation.node)
        job.nodes.append(allocation.node)
    job.allocations.append(allocation.id)


def _has_only_placeholders(state: State, job: Job) -> bool:
    return all(each.placeholder for each in state.allocations_of(job))


def _choose_port(state: State, gang: Job, node: str) -> int:
    """Return a port that no other gang on the node has. Each attempt and cluster gets another."""
    there = (state.jobs.get(each.job) for each in state.on_node(node).allocations.values())
    taken = {job.port for job in there if job and job is not gang}
    first = crc32(state.snapshot.cluster.encode()) + state.snapshot.allocations_numbered
    ports = (GANG_PORTS[(first + nth) % len(GANG_PORTS)] for nth in range(len(taken) + 1))
    return next((port for port in ports if port not in taken), GANG_PORTS[0])


@on_allocation(facts.AllocationWarned)
def _warned(state: State, allocation: Allocation, fact: facts.AllocationWarned) -> None:
    allocation.warned = True


@on_allocation(facts.AllocationPrepared)
def _prepared(state: State, allocation: Allocation, fact: facts.AllocationPrepared) -> None:
    allocation.prepared = True


@on_allocation(facts.AllocationDispatched)
def _dispatched(state: State, allocation: Allocation, fact: facts.AllocationDispatched) -> None:
    allocation.dispatched = True
    allocation.seen_seq = state.seq


@on_allocation(facts.AllocationWaiting)
def _waiting(state: State, allocation: Allocation, fact: facts.AllocationWaiting) -> None:
    allocation.waiting = fact.reason


@on_allocation(facts.AllocationSignalled)
def _signalled(state: State, allocation: Allocation, fact: facts.AllocationSignalled) -> None:
    allocation.signals.append(str(fact.signal))


@on_allocation(facts.AllocationStarted)
def _started(state: State, allocation: Allocation, fact: facts.AllocationStarted) -> None:
    job, now_us = state.jobs.get(allocation.job), state.snapshot.at_us
    state.link_time_limit(allocation, -1)
    allocation.started_us = now_us
    allocation.seen_seq = state.snapshot.seq
    if job and job.spec.time_limit_us is not None:
        allocation.ends_us = now_us + job.spec.time_limit_us
    state.link_time_limit(allocation, 1)
    if node := state.nodes.get(allocation.node):
        node.failed_to_start.clear()
    if job is None or job.started_us is not None:
        return
    job.move("allocation.started", now_us)
    if (array := state.jobs.get(job.array)) and array.started_us is None:
        array.move("allocation.started", now_us)
    # The job can start, so the nodes on which it failed to start were at fault.
    for name in job.failed_on if job.count == 1 else ():
        if name != allocation.node:
            _blame_node(state, name, job.id, "")
    job.failed_on = []


def _blame_node(state: State, name: str, job: str, detail: str) -> None:
    if node := state.nodes.get(name):
        node.failed_to_start[job] = None
        node.start_failure = detail or node.start_failure


@on_allocation(facts.AllocationStopping)
def _stopping(state: State, allocation: Allocation, fact: facts.AllocationStopping) -> None:
    begin_stopping(state, allocation, fact.reason, fact.for_ or "", fact.detail)


def begin_stopping(
    state: State, allocation: Allocation, reason: str, for_: str = "", detail: str = ""
) -> None:
    """Mark the allocation as stopping, unless it already is. Only its first reason counts."""
    if allocation.state == "stopping":
        return
    state.link_allocation(allocation, -1)
    allocation.stopping, allocation.for_, allocation.detail = reason, for_, detail
    state.link_allocation(allocation, 1)
    job = state.jobs.get(allocation.job)
    if job and job.ending is None and reason != "replaced":
        job.ending = _ending(allocation, reason)
        job.ending.node_failure = _node_failure(state, allocation, reason)


def _node_failure(state: State, allocation: Allocation, reason: str, detail: str = "") -> str:
    """Return how the node failed under the allocation, or "" if the job cannot be to blame."""
    node, started_us = state.nodes.get(allocation.node), allocation.started_us
    if reason not in ("lost", "node-removed") or state.snapshot.decisions == 1:
        return ""
    if node is None or started_us is None or node.mode == "draining":
        return ""
    if node.ends_us is not None and node.ends_us <= state.at_us:
        # A job that began late in the node's life might have finished on a new one.
        return "expired" if 2 * started_us <= node.since_us + node.ends_us else ""
    return (
        "died" if detail == FORGOTTEN or node.silent_us is not None or node.reason == GONE else ""
    )


def _ending(allocation: Allocation, reason: str) -> Ending:
    return Ending(
        reason=reason,
        node=allocation.node,
        started=allocation.started_us is not None,
        detail=allocation.detail,
        for_=allocation.for_,
    )


def _was_seen_to_time_out(state: State, allocation: Allocation) -> bool:
    """Return whether it ran until its time limit. On a silent node it may have ended before."""
    node = state.nodes.get(allocation.node)
    in_touch = node is not None and node.lost_us is None and state.snapshot.decisions > 1
    return in_touch and allocation.stopping == "timeout" and allocation.started_us is not None


@on_allocation(facts.AllocationReleased)
def _released(state: State, allocation: Allocation, fact: facts.AllocationReleased) -> None:
    _remember_usage(state, allocation)
    state.link_allocation(allocation, -1)
    del state.allocations[allocation.id]
    if node := state.nodes.get(allocation.node):
        node.idle_us = state.snapshot.at_us
        if fact.blame:
            node.start_failure = fact.detail
        if fact.blame == "node":
            _blame_node(state, node.name, allocation.job, fact.detail)
    job = state.jobs.get(allocation.job)
    if job is None or allocation.id not in job.allocations:
        return
    job.allocations.remove(allocation.id)
    if fact.blame and allocation.node not in job.failed_on:
        job.failed_on.append(allocation.node)
    if fact.peak_memory_bytes is not None:
        job.peak_memory_bytes = max(job.peak_memory_bytes or 0, fact.peak_memory_bytes)
    if fact.cpu_us is not None:
        job.cpu_us = (job.cpu_us or 0) + fact.cpu_us
    if fact.reason == "exited" and not fact.exit_code:
        job.members_succeeded += 1
    elif fact.reason == "node-removed" and _was_seen_to_time_out(state, allocation):
        return  # Its node's end gives it no further attempt, or it could have them for ever.
    elif fact.reason != "replaced" and (job.ending is None or job.count == 1):
        # The job may have ended before it could be stopped, so its release gives the reason.
        failure = _node_failure(state, allocation, fact.reason, fact.detail)
        if job.ending:
            stands = fact.reason in (job.ending.reason, "lost")
            failure = job.ending.node_failure if stands else ""
        job.ending = _ending(allocation, fact.reason)
        job.ending.node_failure = failure
        job.ending.exit_code, job.ending.blame = fact.exit_code, fact.blame
        if fact.detail or fact.reason != allocation.stopping:
            job.ending.detail = fact.detail
    elif (
        job.ending
        and job.spec.requeue_on
        and (fact.reason, fact.exit_code) == ("timeout", job.spec.requeue_on)
    ):
        # Any member of a gang may answer the stop at its time limit by asking to be queued again.
        job.ending.exit_code = fact.exit_code

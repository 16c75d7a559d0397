"""Changes jobs' priorities, and has each dependency inherit that of the jobs that wait for it.

A job's priority is its own, or the highest among its owner's jobs that wait for it or for its
array, if that is higher, up to its queue's `max_priority`. Each change is a fact, so the order of
jobs, preemption and the checker all see one priority.
"""

from collections.abc import Iterator
from heapq import heappop, heappush

from rota_events import facts
from rota_events.protocol.messages import Renice
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.waiting import Arrival, arrival_of
from rota_services.scheduler.core.decision import DecisionBuilder


def set_priority(
    decision: DecisionBuilder, job: Job, priority: int, *, own: int | None = None, for_: str = ""
) -> None:
    """Log the job's new priority, and tell any outside system that queues it."""
    kind = facts.ArrayReprioritized if job.tasks else facts.JobReprioritized
    decision.emit(kind(job=job.id, priority=priority, own=own, for_=for_))
    for allocation in decision.state.allocations_of(job):
        if allocation.started_us is None and not allocation.placeholder:
            decision.order(allocation.node, Renice(allocation=allocation.id, priority=priority))


def inherit(decision: DecisionBuilder) -> None:
    """Bring every inherited priority up to date.

    The highest goes first, so that a job which many chains reach is raised only once.
    """
    state = decision.state
    due: list[tuple[int, Arrival]] = []
    while due or state.dependencies.inheritance.has_changes:
        for job in _changed_jobs(state):
            if (priority := _priority_due(state, job)) != job.priority:
                heappush(due, (-priority, arrival_of(job)))
        if not due:
            return
        job = state.jobs[heappop(due)[1][2]]
        if (priority := _priority_due(state, job)) != job.priority:
            lenders = state.best_lenders(job) if priority > job.own_priority else None
            for_ = lenders.best() if lenders else ""
            set_priority(decision, job, priority, own=job.own_priority, for_=for_)


def _changed_jobs(state: State) -> Iterator[Job]:
    for target in state.dependencies.inheritance.take_changes():
        for job in filter(None, map(state.jobs.get, state.snapshot.groups.get(target, [target]))):
            yield job
            if job.tasks:
                yield from map(state.jobs.__getitem__, job.tasks.live)


def _priority_due(state: State, job: Job) -> int:
    lenders = state.best_lenders(job)
    if lenders is None or (lent := lenders.highest()) is None:
        return job.own_priority
    ceiling = state.queues[job.queue].settings.max_priority
    return max(job.own_priority, lent if ceiling is None else min(lent, ceiling))

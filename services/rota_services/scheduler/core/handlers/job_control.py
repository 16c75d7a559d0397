"""Cancels, holds, resumes and reprioritizes jobs, one or many at a time."""

from collections.abc import Iterator

from rota_events import facts, inputs
from rota_events.errors import BadInput
from rota_events.model.config import lineage
from rota_events.protocol.messages import Reply
from rota_events.state import State
from rota_events.state.entities import Job
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.handlers.references import resolve
from rota_services.scheduler.core.handlers.submissions import check_priority
from rota_services.scheduler.core.lifecycle import attempts
from rota_services.scheduler.core.lifecycle.arrays import Live, introduce
from rota_services.scheduler.core.lifecycle.priorities import inherit, set_priority


def cancel(decision: DecisionBuilder, request: inputs.Cancel) -> Reply:
    """Cancel the selected jobs."""
    chosen, notes = _select(decision, request)
    jobs = [introduce(decision, each) for each in chosen]
    reason = f"cancelled by {request.user}" if request.user else "cancelled"
    reason = "its terminal's client went away" if request.abandoned else reason
    for job in jobs:
        attempts.cancel(decision, job, reason, user=request.user)
    return _reply(decision, jobs, notes)


def hold(decision: DecisionBuilder, request: inputs.Hold) -> Reply:
    """Keep the selected jobs from starting. An attempt that is under way goes on."""
    chosen, notes = _select(decision, request)
    jobs = [introduce(decision, each) for each in chosen]
    for job in _with_tasks(decision.state, jobs):
        if not job.held:
            decision.emit(facts.JobHeld(job=job.id, user=request.user))
        if job.locked and not job.allocations:
            attempts.unlock(decision, job, "held")
    notes += [f"{job.id} is under way: only a next attempt is held" for job in jobs if job.locked]
    return _reply(decision, jobs, notes)


def resume(decision: DecisionBuilder, request: inputs.Resume) -> Reply:
    """End the hold on the selected jobs."""
    chosen, notes = _select(decision, request)
    jobs = [introduce(decision, each) for each in chosen]
    for job in _with_tasks(decision.state, jobs):
        if job.held:
            decision.emit(facts.JobResumed(job=job.id, user=request.user))
    return _reply(decision, jobs, notes)


def reprioritize(decision: DecisionBuilder, request: inputs.Reprioritize) -> Reply:
    """Give the selected jobs a new priority of their own."""
    state, priority = decision.state, request.priority
    chosen, notes = _select(decision, request)
    for job, _ in chosen:
        check_priority(job.id, priority, job.queue, state.queues[job.queue].settings)
    jobs = [introduce(decision, each) for each in chosen]
    for job in _with_tasks(state, jobs):
        if job.own_priority != priority:
            set_priority(decision, job, priority)
    inherit(decision)
    notes += [
        f"{job.id} inherits priority {job.priority} from a job that waits for it"
        for job in jobs
        if job.priority != priority
    ]
    return _reply(decision, jobs, notes)


def _reply(decision: DecisionBuilder, jobs: list[Job], notes: list[str]) -> Reply:
    return Reply(
        seq=decision.state.seq, jobs=list(dict.fromkeys(job.id for job in jobs)), notes=notes
    )


def _with_tasks(state: State, jobs: list[Job]) -> Iterator[Job]:
    for job in jobs:
        yield job
        if job.tasks:
            yield from (state.jobs[task] for task in job.tasks.live)


def _select(decision: DecisionBuilder, request: inputs.JobRequest) -> tuple[list[Live], list[str]]:
    """Return the jobs that the request selects, and notes on those that have already finished.

    A name means all of the user's unfinished jobs with that name, or anybody's if the user has
    none.
    """
    state = decision.state
    if request.queue and request.queue not in state.queues:
        raise BadInput(f"queue {request.queue!r} does not exist")
    chosen: list[Live] = []
    notes: list[str] = []
    if request.all:
        everyone = (job for job in state.jobs.values() if not job.array)
        chosen += [Live(job) for job in everyone if not _forbidden(request, job)]
    for ref in request.jobs:
        live, finished = resolve(decision, ref, request.past)
        if not live:
            last = max(finished, key=lambda past: past.seen)
            notes.append(f"{last.job} has already finished: {last.outcome}")
        owner = request.owner or request.user
        chosen += [each for each in live if each.job.user == owner] or live
    chosen = [
        each
        for each in chosen
        if (not request.queue or request.queue in lineage(each.job.queue))
        and (not request.owner or request.owner == each.job.user)
    ]
    for job, _ in chosen:
        if reason := _forbidden(request, job):
            raise BadInput(reason)
    return chosen, notes


def _forbidden(request: inputs.JobRequest, job: Job) -> str:
    """Return why the requester may not change the job, or "" if they may."""
    if request.test and not job.test:
        return f"{job.id} is real work, which test events cannot touch"
    if not request.admin and job.user != request.user:
        return f"{job.id} belongs to {job.user}, and only they or an admin may change it"
    return ""

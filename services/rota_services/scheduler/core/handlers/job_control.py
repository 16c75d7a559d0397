"""Cancels, holds, resumes, reprioritizes and updates jobs, one or many at a time."""

from collections.abc import Iterator

from msgspec.structs import replace

from rota_events import facts, inputs
from rota_events.errors import BadInput
from rota_events.model.config import lineage
from rota_events.model.spec import JobSpec
from rota_events.model.validation import check_jobs
from rota_events.protocol.messages import MOST_NOTES, Reply
from rota_events.state import State
from rota_events.state.entities import Job
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.handlers.ownership import forbidden
from rota_services.scheduler.core.handlers.references import resolve
from rota_services.scheduler.core.handlers.submissions import (
    admit,
    check_priority,
    check_times,
    class_of,
    start_warnings,
)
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
    notes += _notes_on_tasks_ahead(decision.state, jobs, "cancelled without running")
    return _reply(decision, jobs, notes)


def hold(decision: DecisionBuilder, request: inputs.Hold) -> Reply:
    """Keep the selected jobs from starting. An attempt that is under way goes on."""
    chosen, notes = _select(decision, request)
    jobs = [introduce(decision, each) for each in chosen]
    for job in _with_tasks(decision.state, jobs):
        if not job.held:
            decision.emit(facts.JobHeld(job=job.id, user=request.user))
        if job.locked and not (job.allocations or job.ahead):
            attempts.unlock(decision, job, "held")
    notes += [
        f"{job.id} is under way: only a next attempt is held"
        for job in jobs
        if job.locked and not job.ahead
    ]
    notes += _notes_on_tasks_ahead(decision.state, jobs, "held")
    return _reply(decision, jobs, notes)


def _notes_on_tasks_ahead(state: State, jobs: list[Job], fate: str) -> Iterator[str]:
    """Yield a note on each job or array whose `fate` depends on a recall arriving in time."""
    for job in jobs:
        if job.ahead:
            node = job.ahead.node
            yield f"{job.id} was sent ahead to {node}, and is {fate} unless it has started"
        elif job.tasks and (sent := sum(bool(state.jobs[each].ahead) for each in job.tasks.live)):
            yield (
                f"{sent:,} of {job.id}'s tasks were sent ahead to their nodes, and are {fate}"
                " unless they have started"
            )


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


def update(decision: DecisionBuilder, request: inputs.Update) -> Reply:
    """Change the resources and limits of the selected jobs and tasks that are not under way."""
    state = decision.state
    if not request.resources and request.time_limit_us is None and request.retries is None:
        raise BadInput("the update changes nothing: give resources, a time limit or retries")
    chosen, notes = _select(decision, request)
    notes = [f"{note}; `rota retry` runs a failed job again with changes" for note in notes]
    waiting = []
    for each in chosen:
        family = [each.job] if each.task is not None else list(_with_tasks(state, [each.job]))
        if changeable := [job for job in family if _can_be_updated(state, job)]:
            waiting.append(each)
        for job in changeable:
            _check_update(state, job, request)
        if sent := sum(job.ahead is not None for job in family[1:]):
            notes += _notes_on_tasks_ahead(state, [each.job], "changed")
        if busy := sum(job.locked for job in family) - sent or not changeable:
            what = (
                f"{busy:,} of {each.job.id}'s tasks are" if each.job.tasks else f"{each.job.id} is"
            )
            notes.append(f"{what} under way, and not changed")
    if notes and not waiting:
        raise BadInput("; ".join(notes[:MOST_NOTES]))
    jobs = [introduce(decision, each) for each in waiting]
    for job in _with_tasks(state, jobs):
        if _can_be_updated(state, job):
            _update(decision, job, request)
    warnings = start_warnings(state, [job.id for job in jobs])
    return _reply(decision, jobs, notes[:MOST_NOTES] + warnings)


def _can_be_updated(state: State, job: Job) -> bool:
    """Return whether the job waits. A task that was sent ahead comes back to its array's values."""
    if job.locked or job.cancelling:
        return False
    tasks = job.tasks
    return tasks is None or bool(tasks.pending) or any(state.jobs[e].ahead for e in tasks.live)


def _check_update(state: State, job: Job, request: inputs.Update) -> None:
    """Raise BadInput unless the new values could be submitted. The rest has been admitted."""
    alone = JobSpec(
        name=job.name or job.id,
        command="unchanged",
        queue=job.queue,
        resources=request.applied_to(job.spec).resources,
        time_limit_us=request.time_limit_us,
        retries=request.retries or 0,
        terminal=job.spec.terminal,
        fake=job.spec.fake,
    )
    check_jobs([alone])
    if request.time_limit_us is not None:
        admit(state, alone, job.test, 0)
        check_times(request.applied_to(job.spec), 0)


def _update(decision: DecisionBuilder, job: Job, request: inputs.Update) -> None:
    spec = request.applied_to(job.spec)
    if spec == job.spec:
        return
    # The room and the time that were promised are those of the job as it was.
    if job.reservation and replace(spec, retries=job.spec.retries) != job.spec:
        decision.emit(facts.JobUnreserved(job=job.id, reason="it was updated"))
    decision.emit(
        facts.JobUpdated(
            job=job.id,
            resources={name: amount for name, amount in spec.resources.items() if amount},
            class_=class_of(spec, job.user, job.test),
            time_limit_us=spec.time_limit_us,
            retries=spec.retries,
            user=request.user,
        )
    )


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
        chosen += [Live(job) for job in everyone if not forbidden(request, job)]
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
        if reason := forbidden(request, job):
            raise BadInput(reason)
    return chosen, notes

"""Folds the facts about jobs and arrays."""

import msgspec

from rota_events import facts
from rota_events.model import ranges
from rota_events.model.references import task_id
from rota_events.model.resources import GPU
from rota_events.model.spec import CONDITIONS, JobSpec
from rota_events.state.cluster import State
from rota_events.state.dependencies import discard
from rota_events.state.entities import SHORT_RUN_US, Job, Reservation, SentAhead, Tasks
from rota_events.state.fold.cluster import introduce_queue
from rota_events.state.fold.table import on, on_job
from rota_events.state.gpu_demand import remember
from rota_events.state.recent_runs import remember_run

_NO_SPEC = JobSpec()
_NODES_REMEMBERED = 8


@on(facts.JobSubmitted, facts.ArraySubmitted)
def _submitted(state: State, fact: facts.JobSubmitted | facts.ArraySubmitted) -> None:
    if fact.job in state.jobs:
        return
    if fact.queue not in state.queues:
        introduce_queue(state, fact.queue)
    class_, now_us = fact.class_ or "", state.snapshot.at_us
    job = Job(
        id=fact.job,
        name=fact.name,
        user=fact.user,
        queue=fact.queue,
        priority=fact.priority,
        resources=fact.resources,
        count=fact.count,
        class_=class_ if isinstance(class_, str) else _as_text(class_),
        seen=state.snapshot.seq if fact.seen is None else fact.seen,
        spec=fact.spec or _NO_SPEC,
        submitted_us=now_us,
        ready_us=now_us,
        key=fact.key,
        test=fact.test,
    )
    if isinstance(fact, facts.ArraySubmitted):
        pending = list(fact.tasks.ranges)
        job.tasks = Tasks(size=ranges.size_of(pending), pending=pending, lines=fact.tasks.lines)
        job.tasks.indexes = fact.tasks.ranges if state.snapshot.decisions > 1 else []
    elif fact.array:
        job.array, job.index = fact.array, fact.index
        _take_from_array(state, job)
    if job.resources.get(GPU, 0) > 0 and state.snapshot.decisions > 1:
        remember(state.gpu_demand(test=job.test), job)
    state.snapshot.jobs_numbered += not job.array
    state.jobs[job.id] = job
    state.name_job(job)
    state.link_job(job, 1)


def _as_text(value: object) -> str:
    return msgspec.json.encode(value, order="sorted").decode()


def _take_from_array(state: State, task: Job) -> None:
    array = state.jobs.get(task.array)
    if array is None or array.tasks is None or task.index is None:
        return
    task.spec = array.spec
    task.raised_from = array.raised_from
    task.submitted_us = array.submitted_us
    task.ready_us = array.ready_us
    array.tasks.live[task.id] = None
    ranges.take(array.tasks.pending, task.index)
    if array.tasks.eligible:
        ranges.take(array.tasks.eligible, task.index)
    if not array.tasks.pending:
        state.waiting.discard(array)


@on_job(facts.JobReprioritized, facts.ArrayReprioritized)
def _reprioritized(state: State, job: Job, fact: facts.JobReprioritized) -> None:
    job.preempted = job.preempted and fact.own is not None and fact.priority < job.priority
    job.priority = fact.priority
    job.raised_from = None if fact.own == fact.priority else fact.own
    if fact.own is None:
        state.dependencies.inheritance.mark(job.id)
    for allocation in state.allocations_of(job):
        state.link_allocation(allocation, -1)
        allocation.priority = fact.priority
        state.link_allocation(allocation, 1)


@on_job(facts.JobUpdated)
def _updated(state: State, job: Job, fact: facts.JobUpdated) -> None:
    # Or a small job could wait out `patience` or `preempt_after`, and then become a large one.
    if (job.resources, job.spec.time_limit_us) != (fact.resources, fact.time_limit_us):
        job.ready_us = state.at_us
    job.resources, job.class_ = fact.resources, fact.class_
    job.spec = msgspec.structs.replace(
        job.spec, resources=fact.resources, time_limit_us=fact.time_limit_us, retries=fact.retries
    )


@on_job(facts.JobHeld)
def _held(state: State, job: Job, fact: facts.JobHeld) -> None:
    job.held = True


@on_job(facts.JobResumed)
def _resumed(state: State, job: Job, fact: facts.JobResumed) -> None:
    job.held = False
    job.ready_us = state.at_us


@on(facts.GroupFormed)
def _group_formed(state: State, fact: facts.GroupFormed) -> None:
    members = {job: None for job in fact.jobs if job in state.jobs}
    if members and fact.group not in state.snapshot.groups:
        state.snapshot.groups[fact.group] = members
        state.dependencies.link_group(fact.group)


@on_job(facts.JobDeferred)
def _deferred(state: State, job: Job, fact: facts.JobDeferred) -> None:
    job.deferred = fact.reason
    job.backoff_until_us = fact.until_us
    job.after.update(dict.fromkeys(fact.after))
    job.after_groups.update(
        (each, None) for each in fact.after_groups if each in state.snapshot.groups
    )
    for field in ("after_any", "after_failed"):
        for each in getattr(fact, field):
            (job.after_groups if each in state.snapshot.groups else job.after)[each] = None
            job.conditions[each] = CONDITIONS[field]
    if fact.after_each and job.tasks:
        _follow(state, job, job.tasks, fact.after_each)
    state.dependencies.link_dependant(job)


def _follow(state: State, array: Job, tasks: Tasks, others: list[str]) -> None:
    """Have each pending task wait for those of its counterparts that have not ended."""
    tasks.eligible = list(tasks.pending)
    for other in filter(None, map(state.jobs.get, others)):
        if other.tasks:
            array.after_each[other.id] = None
            live = [(n, n, 1) for n in (state.jobs[task].index or 0 for task in other.tasks.live)]
            tasks.eligible = ranges.without(tasks.eligible, other.tasks.pending + live)


def _release_followers(state: State, task: Job, index: int) -> None:
    """Make eligible each task that this one's success leaves with no counterpart to wait for."""
    for follower in map(state.jobs.__getitem__, state.dependencies.followers.get(task.array, ())):
        tasks = follower.tasks
        if tasks is None or tasks.eligible is None or not ranges.holds(tasks.pending, index):
            continue
        others = (state.jobs[each] for each in follower.after_each if each != task.array)
        if not any(_has_yet_to_end(state, other, index) for other in others):
            ranges.put(tasks.eligible, index)
            state.changed_arrays.add(follower.id)


def _has_yet_to_end(state: State, array: Job, index: int) -> bool:
    pending = array.tasks.pending if array.tasks else []
    return task_id(array.id, index) in state.jobs or ranges.holds(pending, index)


@on_job(facts.ArrayTrimmed)
def _trimmed(state: State, job: Job, fact: facts.ArrayTrimmed) -> None:
    if tasks := job.tasks:
        for each in filter(None, (tasks.pending, tasks.eligible)):
            if ranges.size_of(fact.indexes) == 1:
                ranges.take(each, fact.indexes[0][0])
            else:
                each[:] = ranges.without(each, fact.indexes)
        tasks.dropped += fact.indexes
        job.cause = job.cause or fact.cause


@on_job(facts.JobReady)
def _ready(state: State, job: Job, fact: facts.JobReady) -> None:
    job.deferred = ""
    job.backoff_until_us = None
    job.ready_us = state.at_us
    state.dependencies.stop_waiting(job)


@on_job(facts.JobReserved)
def _reserved(state: State, job: Job, fact: facts.JobReserved) -> None:
    had = job.reservation
    seq = state.seq if state.snapshot.decisions > 1 else 0
    job.reservation = Reservation(
        nodes=fact.nodes,
        kept=fact.kept,
        since_us=had.since_us if had else state.at_us,
        review_us=fact.review_us,
        start_by_us=fact.start_by_us,
        since_seq=had.since_seq if had else seq,
        chosen_seq=seq,
    )
    # With no time known, what runs there may never end, so each review starts the wait afresh.
    same_nodes = had and (had.nodes == fact.nodes or not had.nodes or not fact.nodes)
    if had and same_nodes and (fact.start_by_us or had.review_us == fact.review_us):
        job.reservation.chosen_seq = had.chosen_seq


@on_job(facts.JobUnreserved)
def _unreserved(state: State, job: Job, fact: facts.JobUnreserved) -> None:
    job.reservation = None


@on_job(facts.JobLocked)
def _locked(state: State, job: Job, fact: facts.JobLocked) -> None:
    job.token = fact.token
    job.ending = None
    job.preempted = False
    job.members_succeeded = 0
    if fact.overdue:
        job.protected_until_us = 2 * state.at_us - job.ready_us
    if fact.overdue == "patience":
        state.queues[job.queue].overdue_us = state.at_us
    job.reservation = (
        Reservation(nodes=fact.nodes, kept=True, since_us=state.at_us) if fact.nodes else None
    )


@on_job(facts.JobSent)
def _sent(state: State, job: Job, fact: facts.JobSent) -> None:
    job.ahead = SentAhead(node=fact.node, allocation=fact.allocation, seq=state.seq)
    state.snapshot.allocations_numbered += 1


@on_job(facts.JobRecalled)
def _recalled(state: State, job: Job, fact: facts.JobRecalled) -> None:
    if job.ahead:
        job.ahead.recalled = True


@on_job(facts.JobUnlocked)
def _unlocked(state: State, job: Job, fact: facts.JobUnlocked) -> None:
    if job.ahead and fact.reason != "returned":  # It may have run there, unheard.
        job.attempt, job.nodes = job.attempt + 1, [job.ahead.node]
    job.ahead = None
    job.reservation = None
    job.protected_until_us = 0
    job.preempted = fact.reason == "preempted" and bool(fact.for_) and state.snapshot.decisions > 1
    job.ready_us = state.at_us
    if fact.reason == "displaced":
        job.displaced_seq = state.seq
    job.retries_spent += fact.spends == "retry"
    job.starts_spent += fact.spends == "start"
    job.nodes_spent += fact.spends == "node"
    job.requeues_spent += fact.spends == "requeue"
    if fact.spends in ("retry", "node") and job.ending and state.snapshot.decisions > 1:
        earlier = [name for name in job.tried_on if name != job.ending.node]
        job.tried_on = [*earlier, job.ending.node][-_NODES_REMEMBERED:]


@on_job(facts.JobCancelling)
def _cancelling(state: State, job: Job, fact: facts.JobCancelling) -> None:
    job.cancelling, job.skipped = True, fact.skipped
    job.reason, job.cause = fact.reason, fact.cause
    if job.tasks:
        job.tasks.dropped, job.tasks.pending = job.tasks.dropped + job.tasks.pending, []
        job.tasks.eligible = None


@on(facts.JobFinished, facts.ArrayFinished)
def _finished(state: State, fact: facts.Finished) -> Job | None:
    job = state.jobs.pop(fact.job, None)
    if job is None:
        return None
    state.link_job(job, -1)
    discard(state.named, job.name, job.id)
    for allocation in state.allocations_of(job):  # Only a faulty log has any left.
        state.link_allocation(allocation, -1)
        allocation.preemptible = False
        state.link_allocation(allocation, 1)
    if job.after or job.after_groups:
        state.dependencies.stop_waiting(job)
    state.dependencies.finished(job)
    if job.tasks:
        state.throttles.pop(job.id, None)
        state.changed_arrays.discard(job.id)
    elif job.started_us is not None and state.snapshot.decisions > 1 and not job.spec.notice_of:
        remember_run(state.snapshot.recent_runs, job, state.at_us - job.started_us, state.seq)
    job.move("job.finished" if job.tasks is None else "array.finished", state.snapshot.at_us)
    job.reservation = job.backoff_until_us = None
    job.outcome, job.exit_code = fact.outcome, fact.exit_code
    job.reason, job.cause = fact.reason, fact.cause
    array = state.jobs.get(job.array)
    if array and array.tasks and job.index is not None:
        _count_task(array.tasks, job, job.index)
        if job.started_us is not None and state.snapshot.decisions > 1:
            is_short = state.at_us - job.started_us < SHORT_RUN_US
            array.tasks.short_runs = array.tasks.short_runs + 1 if is_short else 0
        if job.outcome == "succeeded":
            _release_followers(state, job, job.index)
    return job


def _count_task(tasks: Tasks, task: Job, index: int) -> None:
    tasks.live.pop(task.id, None)
    if task.outcome == "succeeded":
        tasks.succeeded += 1
    elif task.outcome == "failed":
        if not tasks.failed:
            tasks.first_exit_code = task.exit_code
        tasks.failed.append(index)
    else:
        tasks.cancelled.append(index)

"""Introduces an array's tasks as jobs, each only when it is first needed, and trims arrays."""

from typing import NamedTuple

from rota_events import facts
from rota_events.model import ranges
from rota_events.model.references import task_id, task_name
from rota_events.model.spec import CONDITIONS, IndexRange
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.waiting import arrival_of
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle.readiness import await_begin, review


class Live(NamedTuple):
    """An unfinished job, or with `task` an index of that array which is not yet introduced."""

    job: Job
    task: int | None = None


def introduce(decision: DecisionBuilder, live: Live) -> Job:
    """Return the job itself, or introduce the array's task, which is as ready as its array.

    A task waits for its counterparts as for any other jobs, so those are introduced before it.
    """
    array, index = live
    if index is None:
        return array
    jobs, due, task = decision.state.jobs, [array], task_id(array.id, index)
    if not (array.after_each or task in jobs):
        _introduce(decision, due.pop(), index)
    while due:  # A loop, since a chain of arrays may be long.
        if task_id(due[-1].id, index) in jobs:
            due.pop()
        elif earlier := [jobs[each] for each in due[-1].after_each if _awaits(jobs[each], index)]:
            due += earlier
        else:
            _introduce(decision, due.pop(), index)
    return jobs[task]


def _awaits(array: Job, index: int) -> bool:
    """Return whether the array has this task, and the log has yet to introduce it."""
    return array.tasks is not None and ranges.holds(array.tasks.pending, index)


def _introduce(decision: DecisionBuilder, array: Job, index: int) -> None:
    state, task = decision.state, task_id(array.id, index)
    decision.emit(
        facts.JobSubmitted(
            job=task,
            name=task_name(array.name, index),
            user=array.user,
            queue=array.queue,
            priority=array.priority,
            resources=array.resources,
            count=array.count,
            class_=array.class_,
            seen=array.seen,
            array=array.id,
            index=index,
            test=array.test,
        )
    )
    if array.held:
        decision.emit(facts.JobHeld(job=task))
    if array.after or array.after_groups or array.after_each:
        awaited = {
            each: array.conditions.get(each, "succeeded")
            for each in (*array.after, *array.after_groups)
        }
        counterparts = (task_id(each, index) for each in array.after_each)
        awaited |= {each: "succeeded" for each in counterparts if each in state.jobs}
        if awaited:
            decision.emit(deferral(state, task, awaited))
            return
    await_begin(decision, state.jobs[task])


def deferral(state: State, job: str, awaited: dict[str, str]) -> facts.JobDeferred:
    """Return the fact that defers a job for these jobs and groups, each with its condition."""
    lists: dict[str, list[str]] = {condition: [] for condition in CONDITIONS.values()}
    for each, condition in awaited.items():
        lists[condition].append(each)
    return facts.JobDeferred(
        job=job,
        reason="dependency",
        after=[each for each in lists["succeeded"] if each not in state.snapshot.groups],
        after_groups=[each for each in lists["succeeded"] if each in state.snapshot.groups],
        after_any=lists["ended"],
        after_failed=lists["failed"],
    )


def next_to_run(decision: DecisionBuilder, waiting: Job) -> Job:
    """Return the job itself, or introduce an array's next task."""
    if waiting.tasks is None:
        return waiting
    if waiting.reservation:
        decision.emit(facts.JobUnreserved(job=waiting.id, reason="served"))
    task = introduce(decision, Live(waiting, waiting.tasks.next_up[0][0]))
    if waiting.spec.throttle or waiting.spec.after_each:
        review(decision, waiting)
    return task


def trim_followers(decision: DecisionBuilder, array: str, lost: list[IndexRange]) -> list[Job]:
    """Cancel the pending tasks that wait for these tasks of an array, however indirectly.

    Return the arrays that have lost tasks.
    """
    state = decision.state
    trimmed, due = [], [(array, lost)]
    for cause, indexes in due:  # It grows meanwhile.
        followers = (state.jobs[each] for each in state.dependencies.followers.get(cause, ()))
        for follower in sorted(followers, key=arrival_of):
            if doomed := trim(decision, follower, indexes, cause):
                trimmed.append(follower)
                due.append((follower.id, doomed))
    return trimmed


def trim(
    decision: DecisionBuilder, array: Job, indexes: list[IndexRange], cause: str
) -> list[IndexRange]:
    """Cancel those of the array's pending tasks that have these indexes, and return them."""
    if ranges.size_of(indexes) == 1:
        doomed = indexes if _awaits(array, indexes[0][0]) else []
    else:
        doomed = ranges.shared(array.tasks.pending if array.tasks else [], indexes)
    if doomed:
        decision.emit(facts.ArrayTrimmed(job=array.id, indexes=doomed, cause=cause))
    return doomed

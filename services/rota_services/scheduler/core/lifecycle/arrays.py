"""Introduces an array's tasks as jobs, each only when it is first needed."""

from typing import NamedTuple

from rota_events import facts
from rota_events.model.references import task_id, task_name
from rota_events.state.entities import Job
from rota_services.scheduler.core.decision import DecisionBuilder


class Live(NamedTuple):
    """An unfinished job, or with `task` an index of that array which is not yet introduced."""

    job: Job
    task: int | None = None


def introduce(decision: DecisionBuilder, live: Live) -> Job:
    """Return the job itself, or introduce the array's task, which is as ready as its array."""
    array, index = live
    if index is None:
        return array
    task = task_id(array.id, index)
    if task in decision.state.jobs:
        return decision.state.jobs[task]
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
    if array.after or array.after_groups:
        after, groups = list(array.after), list(array.after_groups)
        decision.emit(
            facts.JobDeferred(job=task, reason="dependency", after=after, after_groups=groups)
        )
    return decision.state.jobs[task]


def next_to_run(decision: DecisionBuilder, waiting: Job) -> Job:
    """Return the job itself, or introduce an array's next task."""
    if waiting.tasks is None:
        return waiting
    if waiting.reservation:
        decision.emit(facts.JobUnreserved(job=waiting.id, reason="served"))
    return introduce(decision, Live(waiting, waiting.tasks.pending[0][0]))

"""Defers jobs until their `begin`, and arrays and tasks for their throttles and counterparts.

A job waits for one thing after another: its dependencies, then its `begin`, then its counterparts,
and last a place under its array's throttle. Each wait is a fact, so a placement pass sees only jobs
that are ready, and need know of none of these.
"""

from rota_events import facts
from rota_events.files.begin import begin_us
from rota_events.state.entities import Job
from rota_events.state.waiting import arrival_of, rank_of
from rota_services.scheduler.core.decision import DecisionBuilder

REVIEWED = ("", "counterparts", "throttle")
"""The deferrals of an array that `review` begins and ends. The others come before them."""


def await_begin(decision: DecisionBuilder, job: Job) -> None:
    """Defer the job if its `begin` is still to come."""
    until_us = begin_us(job.spec.begin, job.submitted_us) if job.spec.begin else 0
    if until_us > decision.now_us:
        decision.emit(facts.JobDeferred(job=job.id, reason="begin", until_us=until_us))


def end_dependencies(decision: DecisionBuilder, job: Job) -> None:
    """Let a job whose dependencies are all met wait for its `begin`, or else be ready."""
    await_begin(decision, job)
    if job.deferred != "begin":
        decision.emit(facts.JobReady(job=job.id))


def review_changed(decision: DecisionBuilder) -> None:
    """Review every array whose tasks or counterparts have changed."""
    state = decision.state
    if not state.changed_arrays:
        return
    for array in sorted(filter(None, map(state.jobs.get, state.changed_arrays)), key=arrival_of):
        review(decision, array)
    state.changed_arrays.clear()


def review(decision: DecisionBuilder, array: Job) -> None:
    """Make just as many of the array's tasks ready as its throttle and its counterparts allow."""
    tasks = array.tasks
    if tasks is None or array.cancelling:
        return
    full = array.spec.throttle is not None and _apply_throttle(decision, array, array.spec.throttle)
    reason = ""
    if tasks.pending:
        reason = "counterparts" if not tasks.next_up else "throttle" if full else ""
    if array.deferred in REVIEWED and reason != array.deferred:
        decision.emit(
            facts.JobDeferred(job=array.id, reason=reason)
            if reason
            else facts.JobReady(job=array.id)
        )


def _apply_throttle(decision: DecisionBuilder, array: Job, most: int) -> bool:
    """Defer or release the introduced tasks, and return whether they take up every place."""
    throttle = decision.state.throttles[array.id]
    if (excess := len(throttle.active) - most) > 0:
        unserved = (
            task
            for task in throttle.active.values()
            if not task.locked and not (task.reservation and task.reservation.kept)
        )
        for task in sorted(unserved, key=rank_of)[-excess:]:
            decision.emit(facts.JobDeferred(job=task.id, reason="throttle"))
    while throttle.deferred and len(throttle.active) < most:
        decision.emit(facts.JobReady(job=throttle.deferred[0][3]))
    return len(throttle.active) >= most

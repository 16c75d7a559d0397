"""Ends attempts and jobs.

An allocation is stopped at most once and released exactly once. When a job's last allocation is
released, `_conclude` reads the attempt's `Ending`, and finishes the job or queues it again. Only
the job's own failures spend a retry, only failures to start spend a start, and only a node that
fails under the job spends a node. An exit with the job's `requeue_on` spends only a requeue.
"""

from collections.abc import Container

from msgspec.structs import replace

from rota_events import facts
from rota_events.inputs import End, Past
from rota_events.model.ranges import size_of
from rota_events.model.spec import IndexRange
from rota_events.protocol.messages import Discard, Stop
from rota_events.state import State
from rota_events.state.entities import Allocation, Ending, Job
from rota_events.state.waiting import arrival_of
from rota_events.times import MINUTE, SECOND
from rota_services.scheduler.core.capacity.eligibility import nodes_to_avoid
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle.arrays import trim_followers
from rota_services.scheduler.core.lifecycle.notices import submit_notice
from rota_services.scheduler.core.lifecycle.readiness import end_dependencies

MAX_BACKOFF_US = 10 * MINUTE
NODES_TRIED_FOR_A_BAD_COMMAND = 3


def stop(
    decision: DecisionBuilder,
    job: Job,
    reason: str,
    *,
    for_: str | None = None,
    law: str = "",
    detail: str = "",
    first_on: Container[str] = (),
) -> None:
    """Stop all of the job's allocations that are not stopping yet.

    A placeholder runs nothing, so it is released at once. Anything else stays charged until its
    node reports the end. A gang's members on the nodes `first_on` are stopped first, since they are
    the cause.
    """
    allocations = sorted(decision.state.allocations_of(job), key=lambda a: a.node not in first_on)
    for each in allocations:
        if not each.stopping:
            decision.emit(
                facts.AllocationStopping(
                    allocation=each.id, reason=reason, for_=for_, law=law, detail=detail
                )
            )
            if not each.placeholder:
                decision.order(each.node, Stop(allocation=each.id, token=each.token))
    placeholders = [each for each in allocations if each.placeholder]
    for each in placeholders:
        decision.emit(facts.AllocationReleased(allocation=each.id, reason=each.stopping))
        decision.order(each.node, Discard(allocation=each.id))
    if placeholders:
        _conclude(decision, job)
    for each in placeholders:
        remove_if_emptied(decision, each.node)


def release(
    decision: DecisionBuilder,
    allocation: Allocation,
    reason: str,
    end: End | None = None,
    *,
    detail: str = "",
) -> None:
    """End the allocation's charge, and conclude the attempt if that was its last allocation.

    Without an `end` the node has confirmed nothing, so it is told to drop the allocation.
    """
    if allocation.id not in decision.state.allocations:
        return  # A placeholder that went with its gang.
    if end is None:
        decision.emit(
            facts.AllocationReleased(allocation=allocation.id, reason=reason, detail=detail)
        )
        decision.order(allocation.node, Discard(allocation=allocation.id))
    else:
        decision.emit(
            facts.AllocationReleased(
                allocation=allocation.id,
                reason=reason,
                exit_code=end.exit_code,
                detail=end.detail,
                blame=end.blame if end.how in ("start-failed", "start-timeout") else "",
                peak_memory_bytes=end.peak_memory_bytes,
                cpu_us=end.cpu_us,
            )
        )
    job = decision.state.jobs[allocation.job]
    if not job.allocations:
        _conclude(decision, job)
    elif job.ending:
        stop_peers(decision, job, allocation, reason)
    remove_if_emptied(decision, allocation.node)


def stop_peers(decision: DecisionBuilder, gang: Job, member: Allocation, reason: str) -> None:
    """Stop the rest of a gang, because this member has failed."""
    stop(decision, gang, "cancelled", detail=f"member {member.rank} on {member.node}: {reason}")


def remove_if_emptied(decision: DecisionBuilder, name: str) -> None:
    """Remove a leaving node once it has no allocations.

    This is the only way in which a node leaves, so its capacity never goes before its allocations.
    """
    node = decision.state.nodes.get(name)
    if node and node.mode == "leaving" and not decision.state.expected_on(name):
        decision.emit(facts.NodeRemoved(node=name))
        decision.dismiss(node)


def unlock(
    decision: DecisionBuilder,
    job: Job,
    reason: str,
    *,
    for_: str = "",
    spends: str = "",
    detail: str = "",
) -> None:
    """Queue the job again. `spends` says what the attempt counts against, if anything."""
    decision.unlocks += 1
    decision.emit(
        facts.JobUnlocked(
            job=job.id, token=job.token, reason=reason, for_=for_, spends=spends, detail=detail
        )
    )


def cancel(
    decision: DecisionBuilder, job: Job, reason: str, *, user: str = "", cause: str = ""
) -> None:
    """Cancel the job, with its tasks and the jobs that depend on it."""
    fact = facts.JobCancelling(job=job.id, reason=reason, user=user, cause=cause)
    _follow_through(decision, _begin_cancel(decision, job, fact))


def cancel_for(decision: DecisionBuilder, job: Job, parent: Past) -> None:
    """Cancel the job because a dependency has not ended as it had to."""
    _follow_through(decision, _begin_cancel(decision, job, _cancelling_for(job, parent, "")))


def finish_cancelled(decision: DecisionBuilder, job: Job) -> None:
    """Finish a job that is being cancelled, and has turned out to have started nothing."""
    _finish(decision, job, "cancelled", None, job.reason, job.cause)


def finish_if_over(decision: DecisionBuilder, array: Job) -> None:
    """Finish the array if it has no task left."""
    _follow_through(decision, _array_finish(array))


def meets(condition: str, outcome: str, skipped: bool) -> bool:
    """Return whether a dependency that has ended in this way lets a job go on."""
    if condition == "failed":
        return outcome != "succeeded" and not skipped
    return condition in ("ended", outcome)


def _cancelling_for(job: Job, parent: Past, name: str) -> facts.JobCancelling:
    called = f"{name} ({parent.job})" if name else parent.job
    fate = "was cancelled" if parent.outcome == "cancelled" else parent.outcome
    skipped = parent.skipped or parent.outcome == "succeeded"
    reason = f"dependency {called} {'was skipped' if parent.skipped else fate}"
    return facts.JobCancelling(
        job=job.id,
        reason=f"skipped, since {reason}" if skipped else reason,
        cause=parent.job,
        skipped=skipped,
    )


def _conclude(decision: DecisionBuilder, job: Job) -> None:
    """Finish the job or queue it again, according to how its attempt ended."""
    ending = job.ending
    if ending is None or job.members_succeeded == job.count:
        _finish(decision, job, "succeeded", 0)
    elif job.cancelling:
        _finish(decision, job, "cancelled", ending.exit_code, job.reason, job.cause)
    elif ending.reason == "start-failed" or (ending.reason == "timeout" and not ending.started):
        after_failed_start(decision, job, ending)
    elif ending.reason in ("exited", "timeout", "vanished"):
        _after_failure(decision, job, ending)
    elif job.spec.terminal and ending.started:  # Its user would not be there for another attempt.
        cancel(decision, job, ": ".join(filter(None, [ending.reason, ending.detail])))
    elif (
        ending.reason == "node-removed"
        and not ending.started
        and _has_expired(decision, ending.node)
    ):
        # The pool's next nodes may fare no better, so this counts: the pool is not paid for ever.
        after_failed_start(decision, job, replace(ending, detail="the node's lifetime ended first"))
    elif ending.node_failure:
        _after_node_failure(decision, job, ending)
    else:
        unlock(decision, job, ending.reason, for_=ending.for_, detail=ending.detail)


def _has_expired(decision: DecisionBuilder, name: str) -> bool:
    """Return whether a pool's node has reached the end of its lifetime."""
    node = decision.state.nodes.get(name)
    return bool(node and node.pool and node.ends_us and node.ends_us <= decision.now_us)


def _after_failure(decision: DecisionBuilder, job: Job, ending: Ending) -> None:
    unknown = ending.exit_code is None
    detail = ending.detail or ("exit code unknown" if unknown else f"exit code {ending.exit_code}")
    if not unknown and ending.exit_code == job.spec.requeue_on:
        if job.requeues_spent < job.spec.max_requeues:
            unlock(decision, job, "requeued", spends="requeue", detail=detail)
            return
        detail += f", and max_requeues is {job.spec.max_requeues}"
    if job.retries_spent >= job.spec.retries:
        _finish(decision, job, "failed", ending.exit_code, detail)
        return
    unlock(decision, job, ending.reason, spends="retry", detail=detail)
    _back_off(decision, job, job.spec.backoff_us, job.retries_spent)


def _after_node_failure(decision: DecisionBuilder, job: Job, ending: Ending) -> None:
    """Queue the job again, or fail it, since it may be what kills nodes or may never fit in one's
    lifetime.
    """
    if job.nodes_spent + 1 < decision.state.config.max_node_failures:
        unlock(decision, job, ending.reason, spends="node", detail=ending.detail)
        return
    what = "died under it" if ending.node_failure == "died" else "reached the end of its lifetime"
    reason = f"node {ending.node} {what}, and max_node_failures is {job.nodes_spent + 1}"
    _finish(decision, job, "failed", None, reason)


def after_failed_start(decision: DecisionBuilder, job: Job, ending: Ending) -> None:
    """Queue the job again, or fail it if it has used up its starts.

    A missing program may be a typing error or a broken node. Trying another node tells which.
    """
    most = decision.state.config.max_start_failures
    if ending.blame == "job":
        elsewhere = nodes_to_avoid(decision.state, job, decision.now_us)
        most = min(most, NODES_TRIED_FOR_A_BAD_COMMAND) if elsewhere else 0
    if job.starts_spent + 1 >= most:
        reason = f"could not start on {ending.node}: {ending.detail or ending.reason}"
        _finish(decision, job, "failed", ending.exit_code, reason)
        return
    unlock(decision, job, ending.reason, spends="start", detail=ending.detail)
    if ending.blame != "job":
        _back_off(decision, job, SECOND, job.starts_spent)


def doubling(first_us: int, times: int, most_us: int = MAX_BACKOFF_US) -> int:
    """Return the length of the n-th pause, where each is twice the last, up to a ceiling."""
    return min(first_us << min(max(times - 1, 0), 40), max(most_us, first_us))


def _back_off(decision: DecisionBuilder, job: Job, first_us: int, times: int) -> None:
    if first_us:
        until_us = decision.now_us + doubling(first_us, times)
        decision.emit(facts.JobDeferred(job=job.id, reason="backoff", until_us=until_us))


def _finish(
    decision: DecisionBuilder,
    job: Job,
    outcome: str,
    exit_code: int | None,
    reason: str = "",
    cause: str = "",
) -> None:
    fact = facts.JobFinished(
        job=job.id, outcome=outcome, exit_code=exit_code, reason=reason, cause=cause
    )
    _follow_through(decision, [fact])


_Finish = facts.JobFinished | facts.ArrayFinished


def _follow_through(decision: DecisionBuilder, due: list[_Finish]) -> None:
    """Finish jobs, and then the arrays and dependants that end with them.

    It loops rather than recurses, because a chain of dependencies may be long.
    """
    state = decision.state
    broken_groups: set[str] = set()
    for fact in due:  # It grows meanwhile.
        job = state.jobs.get(fact.job)
        if job is None:
            continue
        dependants = _affected_dependants(state, job, fact.outcome, broken_groups)
        decision.emit(fact)
        if array := state.jobs.get(job.array):
            due += _array_finish(array)
            if job.outcome != "succeeded" and job.index is not None and not job.skipped:
                due += _trim_followers(decision, array, [(job.index, job.index, 1)])
        elif job.spec.notify:
            submit_notice(decision, job)
        for dependant, met in dependants:
            if not met:
                ended = Past(job=job.id, outcome=job.outcome, skipped=job.skipped)
                due += _begin_cancel(
                    decision, dependant, _cancelling_for(dependant, ended, job.name)
                )
            elif not (dependant.after or dependant.after_groups or dependant.cancelling):
                end_dependencies(decision, dependant)


def _affected_dependants(
    state: State, job: Job, outcome: str, broken_groups: set[str]
) -> list[tuple[Job, bool]]:
    """Return the jobs that this job's end may make ready (True) or cancels, in first-seen order.

    Of a group's members, only the last to meet its condition or the first not to affects those that
    wait for it. `broken_groups` collects the groups whose dependants are already being cancelled.
    """
    dependencies = state.dependencies
    if not (job.id in dependencies.of_job or job.id in dependencies.groups_of or job.skipped):
        return []
    met = {
        each: meets(state.jobs[each].conditions.get(job.id, "succeeded"), outcome, job.skipped)
        for each in dependencies.of_job.get(job.id, ())
    }
    for group in dependencies.groups_of.get(job.id, ()):
        if group in broken_groups:
            continue
        if not meets(dependencies.condition_of[group], outcome, job.skipped):
            broken_groups.add(group)
            met |= dict.fromkeys(dependencies.of_group[group], False)
        elif len(dependencies.members[group]) == 1:
            met = dict.fromkeys(dependencies.of_group[group], True) | met
    if job.skipped:
        met |= dict.fromkeys(dependencies.followers.get(job.id, ()), False)
    found = sorted((state.jobs[each] for each in met), key=arrival_of)
    return [(each, met[each.id]) for each in found]


def _begin_cancel(decision: DecisionBuilder, job: Job, why: facts.JobCancelling) -> list[_Finish]:
    """Start to cancel the job, and return the finishes that need not wait for a node."""
    if job.outcome or job.cancelling:
        return []
    untried = job.tasks.pending if job.tasks else []
    decision.emit(why)
    if job.tasks:
        # The followers come first, since stopping the last task may finish the array at once.
        followers_due = [] if why.skipped else _trim_followers(decision, job, untried)
        due = _array_finish(job)
        for task in [decision.state.jobs[task] for task in job.tasks.live]:
            due += _begin_cancel(decision, task, replace(why, job=task.id))
        return due + followers_due
    if job.ahead:
        return []  # It is recalled, and its node says whether it has started.
    if job.allocations:
        stop(decision, job, "cancelled")
        return []
    return [facts.JobFinished(job=job.id, outcome="cancelled", reason=why.reason, cause=why.cause)]


def _trim_followers(decision: DecisionBuilder, array: Job, lost: list[IndexRange]) -> list[_Finish]:
    trimmed = trim_followers(decision, array.id, lost)
    return [finish for each in trimmed for finish in _array_finish(each)]


def _array_finish(array: Job) -> list[_Finish]:
    """Return the array's finish if all of its tasks have ended, and else nothing."""
    tasks = array.tasks
    if tasks is None or tasks.pending or tasks.live:
        return []
    cancelled = len(tasks.cancelled) + size_of(tasks.dropped)
    if tasks.succeeded == tasks.size:
        return [facts.ArrayFinished(job=array.id, outcome="succeeded", exit_code=0)]
    if array.cancelling or not tasks.failed:
        reason = array.reason or f"{cancelled} of {tasks.size} tasks were cancelled"
        return [
            facts.ArrayFinished(job=array.id, outcome="cancelled", reason=reason, cause=array.cause)
        ]
    reason = f"{len(tasks.failed)} of {tasks.size} tasks failed"
    code = tasks.first_exit_code
    return [facts.ArrayFinished(job=array.id, outcome="failed", exit_code=code, reason=reason)]

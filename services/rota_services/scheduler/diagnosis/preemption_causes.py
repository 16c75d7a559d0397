"""Says why a blocked job does not preempt others."""

from collections.abc import Iterator

from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.waiting import QueueKey, shape_of
from rota_events.times import describe_duration, rfc3339
from rota_services.scheduler.core.backfill.windows import BackfillWindow
from rota_services.scheduler.core.capacity.limits import limits_of
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.preemption.borrowers import Borrowers
from rota_services.scheduler.core.preemption.preemptor import PlanFinder
from rota_services.scheduler.core.preemption.rules import (
    VictimRules,
    may_ever_preempt,
    may_preempt_from,
    restrained_until,
    rules_to_try,
)
from rota_services.scheduler.diagnosis.cause import Cause, jobs_called


def preemption_causes(
    state: State, node_index: NodeIndex, job: Job, windows: list[BackfillWindow]
) -> Iterator[Cause]:
    """Yield what keeps the job from preempting, if its user might expect it to."""
    if not (job.spec.node or may_ever_preempt(state, job.queue)):
        running = state.preemptible.get(QueueKey(job.queue, job.test))
        if running and running.together[0].priority < job.priority:
            text = f"jobs of lower priority run, but queue {job.queue} does not preempt them"
            remedy = f"preempt_lower_priority: true for queue {job.queue}"
            yield Cause(kind="preemption", text=text, remedy=remedy, queue=job.queue)
        return
    borrowers, due_us = Borrowers(state), may_preempt_from(state, job)
    tried = list(rules_to_try(state, borrowers, job, state.at_us))
    finder = PlanFinder(state, state.at_us, node_index, borrowers)
    plan = finder.plan(job, shape_of(job), limits_of(state, job), lambda _: windows)
    if plan is None and tried[0].restrained:
        until_us = restrained_until(state, job)
        yield Cause(
            kind="preemption",
            text="it was preempted itself, and a victim does not stop others in turn",
            remedy=f"that ends at {rfc3339(until_us)}, or when it is given a new priority",
            until_us=until_us,
        )
    elif not any(any(rules.candidates()) for rules in tried):
        text = f"it may preempt nobody: {_why_no_victim(state, job, tried[0])}"
        yield Cause(kind="preemption", text=text)
    elif plan is None:
        text = "it preempts nobody, since stopping all the jobs that it may would not make room"
        yield Cause(kind="preemption", text=text)
    elif due_us > state.at_us:
        victims = [victim.job.id for victim in plan.victims]
        after, whom = describe_duration(due_us - job.ready_us), jobs_called(state, victims)
        yield Cause(
            kind="preemption",
            text=f"it may preempt only after waiting {after}",
            remedy=f"at {rfc3339(due_us)} it may stop {whom or 'others'}",
            jobs=victims,
            queue=job.queue,
            until_us=due_us,
        )


def _why_no_victim(state: State, job: Job, rules: VictimRules) -> str:
    settings = state.queues[job.queue].settings
    reasons = []
    if settings.preempt_lower_priority:
        reasons.append(f"nothing preemptible in its queue has a priority below {job.priority}")
    if rules.reclaiming:
        reasons.append("no other queue could lose a preemptible job and keep its guarantee")
    elif job.spec.node:
        reasons.append(f"what runs on {job.spec.node} outranks it, is tied there or protected")
    elif settings.guaranteed or not reasons:
        reasons.append("it would not stay within a guarantee of its queue")
    return ", and ".join(reasons)

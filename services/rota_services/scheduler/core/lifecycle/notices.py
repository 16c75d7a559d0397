"""Submits the notice of a job's end, which is a small job that runs its `notify` command.

Being a job, a notice runs as its owner, survives any crash, is tried again, and keeps its output.
"""

from rota_events import facts
from rota_events.model.references import job_id
from rota_events.model.resources import CPU
from rota_events.model.spec import NOTICE_NAME, Ended, Fake, JobSpec
from rota_events.state.entities import Job
from rota_events.times import MINUTE, SECOND
from rota_services.scheduler.core.decision import DecisionBuilder

CPU_MILLI = 100
TIME_LIMIT_US = 5 * MINUTE
RETRIES = 2
BACKOFF_US = 5 * SECOND


def submit_notice(decision: DecisionBuilder, job: Job) -> None:
    """Submit the notice of a job that has just finished, in the place that the job had."""
    state = decision.state
    limit_us = min(
        TIME_LIMIT_US, state.queues[job.queue].settings.max_time_limit_us or TIME_LIMIT_US
    )
    ended = Ended(
        job=job.id, name=job.name, outcome=job.outcome, exit_code=job.exit_code, reason=job.reason
    )
    spec = JobSpec(
        name=NOTICE_NAME,
        command=job.spec.notify,
        resources={CPU: CPU_MILLI},
        queue=job.queue,
        priority=job.own_priority,
        retries=RETRIES,
        backoff_us=BACKOFF_US,
        time_limit_us=limit_us,
        env=job.spec.env,
        env_file=job.spec.env_file,
        cwd=job.spec.cwd,
        fake=Fake(duration_us=0) if job.test else None,
        inherited=job.spec.inherited,
        notice_of=ended,
    )
    decision.emit(
        facts.JobSubmitted(
            job=job_id(state.snapshot.jobs_numbered + 1),
            name=spec.name,
            user=job.user,
            queue=spec.queue,
            priority=spec.priority,
            resources=spec.resources,
            class_=f"notice {limit_us} {job.user}",
            seen=job.seen,
            spec=spec,
            test=job.test,
        )
    )

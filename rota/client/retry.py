"""Submits again the jobs that did not succeed. An outcome is final, so a retry is a new job.

The scheduler does the work, in one request. A job is retried at most once, so a call that got no
answer may be repeated.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from rota.client import Client
from rota_events.inputs import Retry
from rota_events.model.references import retry_key
from rota_events.state.entities import Job
from rota_events.state.retries import UNSUCCESSFUL


class RetryResult(Struct):
    """The jobs that were retried. `jobs` maps each old id to the new one."""

    jobs: dict[str, str] = {}
    notes: list[str] = []


async def latest(client: Client, job: Job) -> Job:
    """Return the job's most recent retry, or the job itself if it has none."""
    while job.outcome in UNSUCCESSFUL and (found := await client.find(key=retry_key(job.id))).jobs:
        job = found.jobs[0]
    return job


async def retry_jobs(client: Client, refs: Sequence[str], **changes: Any) -> RetryResult:
    """Retry these jobs, and every job that was cancelled because of one of them.

    `changes` are fields of `inputs.Retry`, such as `resources`.
    """
    reply = await client.send(Retry(jobs=list(refs), **changes))
    return RetryResult(dict(zip(reply.retry_of, reply.jobs, strict=True)), reply.notes)

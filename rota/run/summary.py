"""The result of a run. Each task of an array counts as a job."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from rota.client import Client
from rota_events.model.references import task_id
from rota_events.protocol.views import JobView
from rota_events.state.entities import Job
from rota_events.state.retries import UNSUCCESSFUL
from rota_services.launch.in_process import node_folder_of
from rota_services.node_manager.output.files import output_path

MOST_FAILURES = 1000


class FailedJob(Struct, kw_only=True):
    """A job that failed. `output` has a file for each member of its last attempt that wrote one."""

    job: JobView
    output: list[str]


class RunSummary(Struct, kw_only=True):
    """How a run's jobs ended.

    `stuck` says why the unfinished jobs cannot start, and `signal` is the signal that stopped the
    run, or 0.
    """

    log: str
    succeeded: int
    failed: int
    cancelled: int
    unfinished: int
    jobs: list[JobView]
    failures: list[FailedJob]
    stuck: list[str] = []
    signal: int = 0
    skipped: int = 0

    @property
    def exit_status(self) -> int:
        if self.signal:
            return 128 + self.signal
        return 1 if self.failed or self.cancelled or self.unfinished else 0


def count_outcomes(views: Iterable[JobView]) -> Counter[str]:
    """Count the jobs and tasks that succeeded, failed, were cancelled or skipped, or are left."""
    counts: Counter[str] = Counter()
    for view in views:
        for state, count in (view.tasks or {view.state: 1}).items():
            outcome = state if state in ("succeeded", *UNSUCCESSFUL) else "unfinished"
            counts["skipped" if view.skipped else outcome] += count
    return counts


async def summarize(client: Client, log: Path, jobs: list[str], total: int) -> RunSummary:
    """Return the summary of a run of `total` tasks.

    `jobs` are the latest retries, so they leave out the tasks that had already succeeded.
    """
    found = await client.find(*jobs)
    counts = count_outcomes(found.views)
    failed_ids = [each for job in found.jobs for each in _failed_in(job)]
    failed = await client.find(*failed_ids[:MOST_FAILURES])
    return RunSummary(
        log=str(log),
        succeeded=total - (counts.total() - counts["succeeded"]),
        failed=counts["failed"],
        cancelled=counts["cancelled"],
        unfinished=counts["unfinished"],
        skipped=counts["skipped"],
        jobs=found.views,
        failures=[
            FailedJob(job=view, output=_output_of(job, node_folder_of(log), found.cluster))
            for job, view in zip(failed.jobs, failed.views, strict=True)
        ],
    )


def _failed_in(job: Job) -> list[str]:
    if job.tasks is not None:
        return [task_id(job.id, index) for index in sorted(job.tasks.failed)]
    return [job.id] if job.outcome == "failed" else []


def _output_of(job: Job, folder: Path, cluster: str) -> list[str]:
    paths = (output_path(folder, cluster, job.id, job.attempt, rank) for rank in range(job.count))
    return [str(path) for path in paths if path.exists()]

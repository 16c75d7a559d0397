"""Runs one jobs file against one log, with the three workers in this process.

The file is submitted under a key made from its content, so starting and resuming are the same act:
the second submission adds nothing, and the log says what is left to do. A job that the file
has changed since is retried with its new spec, after being cancelled if it has not finished.
"""

import asyncio
import signal
from collections.abc import Callable
from pathlib import Path
from time import monotonic

from msgspec import Struct
from msgspec.structs import replace

from rota.client import Client
from rota.client.retry import latest, retry_jobs
from rota.run.identity import Resumption, check_log_is_for, key_of
from rota.run.progress import ProgressTracker
from rota.run.summary import RunSummary, summarize
from rota_events.bus.connection import local_user
from rota_events.errors import BadInput, RotaError
from rota_events.files.submitter import as_submitted
from rota_events.log.sqlite.database import LogInUse
from rota_events.log.sqlite.file_system import network_warning
from rota_events.model.config import Config
from rota_events.model.ranges import size_of
from rota_events.model.resources import Resources
from rota_events.model.spec import NOTICE_NAME, JobSpec
from rota_events.model.validation import Invalid
from rota_events.state.entities import Job
from rota_events.state.retries import UNSUCCESSFUL
from rota_services.launch.in_process import InProcess

PATIENCE_S = 60
REPEATED_SIGNAL_S = 0.5  # A wrapper may pass on the Ctrl-C that the terminal has already delivered.


class RunOptions(Struct, frozen=True, kw_only=True):
    """What to run, and how to report on it.

    `jobs` are as the file has them. `note` prints a remark. `show` takes how many tasks have ended,
    how many have failed, and the total.
    """

    jobs: list[JobSpec]
    log: Path
    capacity: Resources
    config: Config | None
    retry: bool
    note: Callable[[str], None]
    show: Callable[[int, int, int], None]


class RunAbandoned(RotaError):
    """A second Ctrl-C ended the run without waiting for its jobs to stop."""

    exit_status = 128 + signal.SIGINT


def run_jobs(options: RunOptions) -> RunSummary:
    """Start or resume the run, and return its summary.

    It returns when the jobs have finished, when the rest can never start, or after a signal.
    """
    for position, job in enumerate(options.jobs):
        if job.hold:
            raise Invalid(
                "`rota run` cannot take `hold`: nothing could resume the job", position, "hold"
            )
    resumption = check_log_is_for(options.log, options.jobs, local_user(), options.retry)
    try:
        return asyncio.run(_Runner(options, resumption).run())
    except LogInUse:
        raise BadInput(
            f"{options.log} is in use, probably by another `rota run`: wait for it to end, or give "
            "another --log"
        ) from None
    except asyncio.CancelledError:
        raise RunAbandoned(
            "exited without waiting for the jobs to stop; repeat the command to resume"
        ) from None


def _with_dependants(specs: list[JobSpec], positions: list[int]) -> list[int]:
    """Return these positions, and those of all the jobs that wait for them, however indirectly."""
    waiting: dict[str, list[int]] = {}
    for at, spec in enumerate(specs):
        for _, ref in spec.dependencies:
            waiting.setdefault(ref, []).append(at)
    found = list(positions)
    for at in found:  # It grows meanwhile.
        found += waiting.pop(specs[at].name, ())
    return sorted(set(found))


class _Runner:
    def __init__(self, options: RunOptions, resumption: Resumption) -> None:
        self._options = options
        self._key, self._changed = resumption
        self._stopping: list[str] = []
        self._signal = 0
        self._signalled_at = 0.0
        self._interrupted = asyncio.Event()
        if warning := network_warning(options.log):
            options.note(f"{warning}; --log names another place")
        config = options.config
        if config and config.pools:
            options.note("`run` uses only this machine, so the configuration's pools are left out")
            config = replace(config, pools={})
        containers = any(job.image for job in options.jobs)
        self._workers = InProcess(options.log, options.capacity, config, containers)
        self._client = Client(bus=self._workers.bus, patience=PATIENCE_S)

    async def run(self) -> RunSummary:
        task = asyncio.create_task(self._workers.run(self._work, self._cancel_changed))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if (number, signal.getsignal(number)) != (signal.SIGHUP, signal.SIG_IGN):  # nohup
                asyncio.get_running_loop().add_signal_handler(number, self._on_signal, number, task)
        return await task

    def _on_signal(self, number: int, task: asyncio.Task[RunSummary]) -> None:
        if not self._signal:
            self._signal, self._signalled_at = number, monotonic()
            self._interrupted.set()
        elif number == signal.SIGINT and monotonic() > self._signalled_at + REPEATED_SIGNAL_S:
            task.cancel()

    async def _work(self) -> RunSummary:
        current = await self._resume() or await self._submit()
        total = sum(size_of(job.array.ranges) if job.array else 1 for job in self._options.jobs)
        tracker = ProgressTracker(self._client, total, self._options.show)
        stuck = await tracker.track(current, self._interrupted)
        finished = tracker.finished and await self._send_notices()
        if self._signal and not finished:
            self._options.note(
                "stopping the running jobs; press Ctrl-C again to exit without waiting"
            )
            await self._workers.stop_jobs("`rota run` was interrupted")
        summary = await summarize(self._client, self._options.log, current, total)
        return replace(summary, stuck=stuck, signal=self._signal if summary.unfinished else 0)

    async def _send_notices(self) -> bool:
        """Wait for the notices that are still to run, and return whether they have all ended."""
        if not any(job.notify for job in self._options.jobs):
            return True
        views = await self._client.jobs(finished=True)
        notices = [view.job for view in views if view.name == NOTICE_NAME]
        tracker = ProgressTracker(self._client, len(notices), lambda *counts: None)
        for reason in await tracker.track(notices, self._interrupted):
            self._options.note(reason)
        for job in (await self._client.find(*notices)).jobs:
            if job.outcome == "failed" and (ended := job.spec.notice_of):
                self._options.note(f"the notice of {ended.name or ended.job} failed: {job.reason}")
        return tracker.finished

    async def _resume(self) -> list[str]:
        """Return the id of the latest retry of each job, or nothing if this is a new run."""
        if self._stopping:
            await self._client.wait(*self._stopping)
        if not (jobs := await self._latest_jobs()):
            return []
        if all(job.outcome == "succeeded" or job.skipped for job in jobs):
            self._options.note(
                "nothing is left to do, as every job has succeeded; to run them all again, delete "
                f"{self._options.log}"
            )
        else:
            self._options.note(f"resuming from {self._options.log}")
        if self._options.retry:
            await self._retry(jobs)
            jobs = [await latest(self._client, job) for job in jobs]
        return [job.id for job in jobs]

    async def _latest_jobs(self) -> list[Job]:
        first = (await self._client.find(key=self._key)).jobs
        return [await latest(self._client, job) for job in first]

    async def _cancel_changed(self) -> None:
        """Cancel the unfinished jobs that have changed, before the node starts them as they were.

        The jobs that wait for them go too, or some would take that for the end that they wait for.
        """
        jobs = await self._latest_jobs() if self._changed else []
        affected = _with_dependants(
            self._options.jobs, [at for at in self._changed if not jobs[at].outcome]
        )
        self._stopping = [jobs[at].id for at in affected if not jobs[at].outcome]
        if self._stopping:
            await self._client.cancel(*self._stopping)

    async def _retry(self, jobs: list[Job]) -> None:
        changed = as_submitted(self._options.jobs[at] for at in self._changed)
        specs = {jobs[at].id: spec for at, spec in zip(self._changed, changed, strict=True)}
        for job in jobs:
            if job.id in specs and job.outcome == "succeeded":
                raise BadInput(
                    f"{job.name or job.id} has succeeded as it was, so it cannot change: change it "
                    "back, and repeat the command"
                )
        again = [
            j.id for j in jobs if j.id in specs or (j.outcome in UNSUCCESSFUL and not j.skipped)
        ]
        retried = await retry_jobs(
            self._client,
            again,
            specs=[replace(spec, retry_of=job) for job, spec in specs.items()],
            key=key_of(self._options.jobs),
        )
        if specs:
            self._options.note(f"the changes to {len(specs):,} of the jobs are accepted")
        for note in retried.notes:
            self._options.note(note)

    async def _submit(self) -> list[str]:
        made = await self._client.submit(
            as_submitted(self._options.jobs), key=self._key, timeout=None
        )
        for note in made.notes:
            self._options.note(note)
        return made.jobs

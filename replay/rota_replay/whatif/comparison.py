"""Compares two runs: in total, by queue, and for the jobs that gain and lose the most."""

from collections import Counter, defaultdict
from heapq import nsmallest

from msgspec import Struct

from rota_events.model.ranges import size_of
from rota_events.model.references import parse_task_name, task_id
from rota_events.times import SECOND
from rota_replay.transform.extract import Transcript
from rota_replay.whatif.simulation import SimulatedRun

MOST_JOBS = 5


class WaitStatistics(Struct, kw_only=True):
    """The waits, preemptions and utilization of one run, for one queue or for all.

    A wait is in seconds, and lasts until a job's first start. A queue's utilization is a share of
    all the cluster's cores.
    """

    jobs: int
    started: int
    mean_wait: float
    p95_wait: float
    max_wait: float
    preemptions: int
    utilization: float


class BeforeAndAfter(Struct):
    """The statistics of the unchanged run, and of the changed one."""

    before: WaitStatistics
    after: WaitStatistics


class ChangedJob(Struct, kw_only=True):
    """How one job fared in each run. `job` is its id in the log.

    Times are in seconds from its submission, and None means that it never started or never ended.
    """

    job: str
    name: str
    queue: str
    wait_before: float | None
    wait_after: float | None
    end_before: float | None
    end_after: float | None


class Assumption(Struct):
    """Something that the simulations had to assume, and how many times."""

    text: str
    count: int


class Comparison(Struct, kw_only=True):
    """The whole answer of `rota whatif`."""

    total: BeforeAndAfter
    makespan_before: float
    makespan_after: float
    queues: dict[str, BeforeAndAfter]
    gains: list[ChangedJob]
    losses: list[ChangedJob]
    assumptions: list[Assumption]


def compare(
    transcript: Transcript, before: SimulatedRun, after: SimulatedRun, assumed: Counter[str]
) -> Comparison:
    sizes: Counter[str] = Counter()
    for recorded_job in transcript.jobs.all:
        sizes[recorded_job.spec.queue] += (
            size_of(recorded_job.spec.array.ranges) if recorded_job.spec.array else 1
        )
    (old_total, old), (new_total, new) = _statistics(before, sizes), _statistics(after, sizes)
    changes = _job_changes(transcript, before, after)
    return Comparison(
        total=BeforeAndAfter(old_total, new_total),
        makespan_before=before.metrics.figures().makespan,
        makespan_after=after.metrics.figures().makespan,
        queues={queue: BeforeAndAfter(old[queue], new[queue]) for queue in sorted(sizes)},
        gains=nsmallest(MOST_JOBS, (s for s in changes if _delay(s) < 0), key=_delay),
        losses=nsmallest(
            MOST_JOBS, (s for s in changes if _delay(s) > 0), key=lambda s: -_delay(s)
        ),
        assumptions=[Assumption(text, count) for text, count in assumed.most_common()],
    )


def _statistics(
    run: SimulatedRun, sizes: Counter[str]
) -> tuple[WaitStatistics, dict[str, WaitStatistics]]:
    waits: dict[str, list[int]] = defaultdict(list)
    for job, times in run.metrics.jobs.items():
        if times.wait_us is not None:
            waits[run.queues[job]].append(times.wait_us)
    per_core_us = run.metrics.figures().utilization / max(run.core_us.total(), 1)

    def of(queues: list[str]) -> WaitStatistics:
        waits_us = sorted(wait for queue in queues for wait in waits[queue])
        padded = waits_us or [0]
        return WaitStatistics(
            jobs=sum(sizes[queue] for queue in queues),
            started=len(waits_us),
            mean_wait=sum(padded) / len(padded) / SECOND,
            p95_wait=padded[(len(padded) * 95 + 99) // 100 - 1] / SECOND,
            max_wait=padded[-1] / SECOND,
            preemptions=sum(run.preemptions[queue] for queue in queues),
            utilization=per_core_us * sum(run.core_us[queue] for queue in queues),
        )

    return of(list(sizes)), {queue: of([queue]) for queue in sizes}


def _times(run: SimulatedRun) -> dict[str, tuple[float | None, float | None]]:
    """Return, for each job that started, its wait and the time from its submission to its end."""
    return {
        job.name: (
            job.wait_us / SECOND,
            (job.ended_us - job.submitted_us) / SECOND if job.outcome and job.ended_us else None,
        )
        for job in run.metrics.jobs.values()
        if job.wait_us is not None
    }


def _job_changes(
    transcript: Transcript, before: SimulatedRun, after: SimulatedRun
) -> list[ChangedJob]:
    recorded_jobs = {recorded_job.spec.name: recorded_job for recorded_job in transcript.jobs.all}
    old, new = _times(before), _times(after)
    changes = []
    for name in old | new:
        was, now = old.get(name, (None, None)), new.get(name, (None, None))
        if was != now:
            task = None if name in recorded_jobs else parse_task_name(name)
            recorded_job = recorded_jobs[task.array if task else name]
            changes.append(
                ChangedJob(
                    job=task_id(recorded_job.job, task.task) if task else recorded_job.job,
                    name=name,
                    queue=recorded_job.spec.queue,
                    wait_before=was[0],
                    wait_after=now[0],
                    end_before=was[1],
                    end_after=now[1],
                )
            )
    return changes


def _delay(change: ChangedJob) -> float:
    """Return how much later the job ends, or else how much later it starts.

    The end comes first because it also shows the cost of a preemption.
    """
    for old, new in (
        (change.end_before, change.end_after),
        (change.wait_before, change.wait_after),
    ):
        if old != new:
            return (float("inf") if new is None else new) - (float("inf") if old is None else old)
    return 0

"""Two runs side by side: in all, by queue, and for the jobs that gain and lose most."""

from collections import Counter, defaultdict
from heapq import nsmallest

from msgspec import Struct

from rota_events.model.ranges import size_of
from rota_events.times import SECOND
from rota_replay.transform.extract import Transcript
from rota_replay.whatif.playing import Played

MOST_JOBS = 5


class Figures(Struct, kw_only=True):
    """Seconds. A wait lasts until a job's first start; a queue's utilization is of all cores."""

    jobs: int
    started: int
    mean_wait: float
    p95_wait: float
    max_wait: float
    preemptions: int
    utilization: float


class Pair(Struct):
    before: Figures
    after: Figures


class Shift(Struct, kw_only=True):
    """`job` is its id in the log. Times are from submission; None is "never"."""

    job: str
    name: str
    queue: str
    wait_before: float | None
    wait_after: float | None
    end_before: float | None
    end_after: float | None


class Assumption(Struct):
    text: str
    count: int


class Comparison(Struct, kw_only=True):
    total: Pair
    makespan_before: float
    makespan_after: float
    queues: dict[str, Pair]
    gains: list[Shift]
    losses: list[Shift]
    assumptions: list[Assumption]


def compare(
    transcript: Transcript, before: Played, after: Played, assumed: Counter[str]
) -> Comparison:
    sizes: Counter[str] = Counter()
    for role in transcript.cast.roles:
        sizes[role.spec.queue] += size_of(role.spec.array.ranges) if role.spec.array else 1
    (old_total, old), (new_total, new) = _figures(before, sizes), _figures(after, sizes)
    shifts = _shifts(transcript, before, after)
    return Comparison(
        total=Pair(old_total, new_total),
        makespan_before=before.metrics.figures().makespan,
        makespan_after=after.metrics.figures().makespan,
        queues={queue: Pair(old[queue], new[queue]) for queue in sorted(sizes)},
        gains=nsmallest(MOST_JOBS, (s for s in shifts if _delay(s) < 0), key=_delay),
        losses=nsmallest(MOST_JOBS, (s for s in shifts if _delay(s) > 0), key=lambda s: -_delay(s)),
        assumptions=[Assumption(text, count) for text, count in assumed.most_common()],
    )


def _figures(run: Played, sizes: Counter[str]) -> tuple[Figures, dict[str, Figures]]:
    waits: dict[str, list[int]] = defaultdict(list)
    for job, times in run.metrics.jobs.items():
        if times.wait_us is not None:
            waits[run.queues[job]].append(times.wait_us)
    per_core_us = run.metrics.figures().utilization / max(run.core_us.total(), 1)

    def of(queues: list[str]) -> Figures:
        waits_us = sorted(wait for queue in queues for wait in waits[queue])
        padded = waits_us or [0]
        return Figures(
            jobs=sum(sizes[queue] for queue in queues),
            started=len(waits_us),
            mean_wait=sum(padded) / len(padded) / SECOND,
            p95_wait=padded[(len(padded) * 95 + 99) // 100 - 1] / SECOND,
            max_wait=padded[-1] / SECOND,
            preemptions=sum(run.preemptions[queue] for queue in queues),
            utilization=per_core_us * sum(run.core_us[queue] for queue in queues),
        )

    return of(list(sizes)), {queue: of([queue]) for queue in sizes}


def _times(run: Played) -> dict[str, tuple[float | None, float | None]]:
    """Each started job's wait, and how long it took to its end."""
    return {
        job.name: (
            job.wait_us / SECOND,
            (job.ended_us - job.submitted_us) / SECOND if job.outcome and job.ended_us else None,
        )
        for job in run.metrics.jobs.values()
        if job.wait_us is not None
    }


def _shifts(transcript: Transcript, before: Played, after: Played) -> list[Shift]:
    roles = {role.spec.name: role for role in transcript.cast.roles}
    old, new = _times(before), _times(after)
    shifts = []
    for name in old | new:
        was, now = old.get(name, (None, None)), new.get(name, (None, None))
        if was != now:
            array, _, index = name.rpartition("[")
            role = roles.get(name) or roles[array]
            shifts.append(
                Shift(
                    job=role.job if name in roles else f"{role.job}.{index[:-1]}",
                    name=name,
                    queue=role.spec.queue,
                    wait_before=was[0],
                    wait_after=now[0],
                    end_before=was[1],
                    end_after=now[1],
                )
            )
    return shifts


def _delay(shift: Shift) -> float:
    """By when it ends, which counts a preemption too; failing that, by when it starts."""
    for old, new in ((shift.end_before, shift.end_after), (shift.wait_before, shift.wait_after)):
        if old != new:
            return (float("inf") if new is None else new) - (float("inf") if old is None else old)
    return 0

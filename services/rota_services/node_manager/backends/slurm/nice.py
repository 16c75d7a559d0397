"""Turns Rota's priorities into Slurm's nice values.

Slurm's priority for a job is some figure of its own, less the job's nice. Only the order among
Rota's waiting jobs matters, and any nice is a handicap against other users. So a job is pushed down
only when it is out of order, and raised only when it is much lower than it need be.
"""

from collections.abc import Iterable
from itertools import groupby

from rota_services.slurm.listing import SlurmJob

GAP = 10
SLACK = 100
MOST_NICE = 2**31 - 3


def first_nice(priority: int, waiting: Iterable[tuple[int, int]]) -> int:
    """Return a nice value that puts a new job behind the waiting jobs that should come first.

    `waiting` gives each as (priority, nice). The next poll corrects the value.
    """
    behind = (nice + GAP * (other > priority) for other, nice in waiting if other >= priority)
    return min(max(behind, default=0), MOST_NICE)


def nice_changes(waiting: Iterable[tuple[int, SlurmJob]]) -> list[tuple[SlurmJob, int]]:
    """Return the jobs whose nice must change, each with its new value.

    `waiting` pairs each pending job with its priority in Rota.
    """
    # At 0 a job is held. At 1 it cannot sink, as where Slurm gives no factor any weight.
    movable = sorted((each for each in waiting if each[1].priority > 1), key=lambda each: -each[0])
    changes = []
    lowest: int | None = None
    for _, equals in groupby(movable, key=lambda each: each[0]):
        above = lowest
        for _, job in equals:
            nice = _nice_below(above, job)
            if nice != job.nice:
                changes.append((job, nice))
            level = job.priority + job.nice - nice
            lowest = level if lowest is None else min(lowest, level)
    return changes


def _nice_below(above: int | None, job: SlurmJob) -> int:
    if above is None:
        return 0 if job.nice > SLACK else job.nice
    needed = max(0, job.priority + job.nice - max(above - GAP, 2))
    return (
        min(needed, MOST_NICE) if job.priority >= above or job.nice > needed + SLACK else job.nice
    )

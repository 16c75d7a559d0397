"""What every kind of trace is read into, and the rules for which of its rows become jobs.

The rules are those of the published results: a job's size is the processors it asked for, its
run time is cut to the time it asked for, and one that could not have run is skipped and counted.
They differ in one: a job that asked for no time is kept, and runs with no limit, because in some
traces such jobs do nearly all the work.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from rota_events.model.spec import MAX_DURATION_US

MAX_PROCESSORS = 10**9
LAST_TIME_US = 2 * MAX_DURATION_US
DAMAGED = "damaged"


class TraceJob(NamedTuple):
    name: str
    user: str
    submit_us: int
    run_us: int
    processors: int
    limit_us: int | None


@dataclass
class Trace:
    """The jobs of a trace, and the size of its cluster.

    `skipped` counts rows by reason, and `notes` say what had to be assumed.
    """

    processors: int
    jobs: list[TraceJob] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    first_damage: str = ""

    def skip_damaged(self, problem: str) -> None:
        self.skipped[DAMAGED] += 1
        self.first_damage = self.first_damage or problem

    def add(self, job: TraceJob) -> None:
        """Add the job with its run time cut to its limit, or count it as skipped."""
        if reason := self._unusable(job):
            self.skipped[reason] += 1
        elif job.limit_us is not None and job.run_us > job.limit_us:
            self.jobs.append(job._replace(run_us=job.limit_us))
        else:
            self.jobs.append(job)

    def skip_unlimited(self) -> None:
        """Drop the jobs that asked for no time, as the published method does."""
        limited = [job for job in self.jobs if job.limit_us is not None]
        self.skipped += Counter({"no time asked": len(self.jobs) - len(limited)})
        self.jobs = limited

    def _unusable(self, job: TraceJob) -> str:
        """Return the reason why the job could not have run, or an empty text."""
        if not 0 <= job.submit_us <= LAST_TIME_US:
            return "no submit time"
        if job.processors <= 0:
            return "no processors"
        if job.processors > self.processors:
            return "wider than the cluster"
        if job.run_us <= 0:
            return "no run time"
        if max(job.run_us, job.limit_us or 0) > MAX_DURATION_US:
            return "longer than a century"
        return ""

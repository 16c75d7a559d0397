"""Measures how well a schedule served its jobs. It reads only facts, so it works on any log.

A job's wait lasts until its first start. Its bounded slowdown is max(1, (end - submission) /
max(run, 10 s)), where the run is its last attempt. Utilization is the share of the cores in the
cluster that was allocated, from the first submission to the last release.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from rota_events import facts
from rota_events.clock_steps import step_of
from rota_events.model.ranges import size_of
from rota_events.model.resources import CPU
from rota_events.times import SECOND

SHORTEST_RUN_US = 10 * SECOND
_CHANGES_CORES = (facts.NodeJoined, facts.NodeResized, facts.NodeRemoved)


class ScheduleFigures(Struct, frozen=True, kw_only=True):
    """Sums a schedule up.

    Times are in seconds, and waits and slowdowns are over the jobs that started.
    """

    jobs: int
    started: int
    mean_wait: float
    max_wait: float
    mean_bounded_slowdown: float
    utilization: float
    makespan: float


@dataclass(slots=True)
class JobTimes:
    name: str
    submitted_us: int
    first_start_us: int | None = None
    last_start_us: int = 0
    ended_us: int | None = None
    outcome: str = ""

    @property
    def wait_us(self) -> int | None:
        return None if self.first_start_us is None else self.first_start_us - self.submitted_us

    def bounded_slowdown(self, now_us: int) -> float:
        ended_us = now_us if self.ended_us is None else self.ended_us
        run_us = max(ended_us - self.last_start_us, SHORTEST_RUN_US)
        return max(1.0, (ended_us - self.submitted_us) / run_us)


class Metrics:
    """Collects the figures from facts that are fed to it in order."""

    def __init__(self) -> None:
        self.jobs: dict[str, JobTimes] = {}
        self._arrays_us: dict[str, int] = {}
        self._tasks_to_come = 0
        self._allocations: dict[str, facts.AllocationMade] = {}
        self._node_cores: dict[str, int] = {}
        self._cores = self._busy_cores = 0
        self._now_us = self._stepped_us = 0
        self._began_us: int | None = None
        self._offered = self._used = 0
        self._at_last_release = (0, 0, 0)

    def feed(self, at_us: int, batch: Sequence[facts.Fact]) -> None:
        self._stepped_us += step_of(batch[0]) if batch else 0
        at_us -= self._stepped_us
        if self._began_us is not None:
            self._offered += self._cores * (at_us - self._now_us)
            self._used += self._busy_cores * (at_us - self._now_us)
        self._now_us = at_us
        for fact in batch:
            if isinstance(fact, facts.AllocationFact):
                self._of_allocation(fact)
            elif isinstance(fact, facts.Submitted):
                self._submitted(fact)
            elif isinstance(fact, facts.JobFinished) and fact.job in self.jobs:
                self.jobs[fact.job].outcome = fact.outcome
            elif isinstance(fact, _CHANGES_CORES):
                cores = 0 if isinstance(fact, facts.NodeRemoved) else fact.capacity.get(CPU, 0)
                self._cores += cores - self._node_cores.get(fact.node, 0)
                self._node_cores[fact.node] = cores

    def figures(self) -> ScheduleFigures:
        started = [job for job in self.jobs.values() if job.first_start_us is not None]
        waits_us = [job.wait_us or 0 for job in started]
        slowdown = sum(job.bounded_slowdown(self._now_us) for job in started)
        used, offered, span_us = self._at_last_release
        return ScheduleFigures(
            jobs=len(self.jobs) + self._tasks_to_come,
            started=len(started),
            mean_wait=sum(waits_us) / max(len(started), 1) / SECOND,
            max_wait=max(waits_us, default=0) / SECOND,
            mean_bounded_slowdown=slowdown / len(started) if started else 1.0,
            utilization=used / offered if offered else 0.0,
            makespan=span_us / SECOND,
        )

    def _submitted(self, fact: facts.Submitted) -> None:
        if self._began_us is None:
            self._began_us = self._now_us
        if isinstance(fact, facts.ArraySubmitted):
            self._arrays_us[fact.job] = self._now_us
            self._tasks_to_come += size_of(fact.tasks.ranges)
            return
        array_us = self._arrays_us.get(getattr(fact, "array", ""))
        self._tasks_to_come -= array_us is not None
        self.jobs[fact.job] = JobTimes(fact.name, self._now_us if array_us is None else array_us)

    def _of_allocation(self, fact: facts.AllocationFact) -> None:
        if isinstance(fact, facts.AllocationMade):
            self._allocations[fact.allocation] = fact
            self._busy_cores += fact.resources.get(CPU, 0)
            return
        made = self._allocations.get(fact.allocation)
        job = self.jobs.get(made.job) if made else None
        if made is None or job is None:
            return
        if isinstance(fact, facts.AllocationStarted):
            if job.first_start_us is None:
                job.first_start_us = self._now_us
            job.last_start_us, job.ended_us = self._now_us, None
        elif isinstance(fact, facts.AllocationReleased):
            del self._allocations[fact.allocation]
            self._busy_cores -= made.resources.get(CPU, 0)
            job.ended_us = self._now_us
            span_us = self._now_us - (self._began_us or 0)
            self._at_last_release = (self._used, self._offered, span_us)

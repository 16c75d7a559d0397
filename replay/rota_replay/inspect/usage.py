"""Sums what the jobs of each user or queue were given and used, over a period.

An allocation counts from the start of its process to its release, for the part of that time which
lies in the period. Only the facts of the period are read, after the snapshot before it.
"""

from collections import defaultdict
from typing import Literal

from msgspec import Struct

from rota_events import facts
from rota_events.clock_steps import step_of
from rota_events.model.resources import CPU, GPU, MEMORY, MILLI, Resources, add
from rota_events.state import State
from rota_events.state.entities import Allocation, Job
from rota_events.state.fold import apply
from rota_events.times import HOUR, rfc3339
from rota_replay.inspect.time_travel import LogReplayer

GroupBy = Literal["user", "queue"]


class UsageRow(Struct, kw_only=True):
    """The usage of one user or queue. Test jobs have rows of their own.

    `jobs` counts the jobs and tasks that ran in the period, and `failed` those that failed in it.
    The hours are of what was allocated, and `other_hours` has the resources that users have named.
    `cpu_efficiency` is the CPU time that was measured, as a fraction of the core-hours of those
    allocations that ended in the period and were measured.
    """

    name: str
    test: bool
    jobs: int
    failed: int
    cpu_hours: float
    gpu_hours: float
    memory_gib_hours: float
    other_hours: dict[str, float]
    cpu_efficiency: float | None


class UsageReport(Struct, kw_only=True):
    """The answer of `rota usage`, which is also its JSON. The most core-hours come first."""

    by: GroupBy
    since: str
    until: str
    rows: list[UsageRow]


class _Sums:
    def __init__(self) -> None:
        self.jobs = self.failed = 0
        self.amount_us: Resources = {}
        self.cpu_used_us = self.cpu_measured_us = 0.0

    def row(self, name: str, test: bool) -> UsageRow:
        hours = {resource: total / HOUR for resource, total in sorted(self.amount_us.items())}
        return UsageRow(
            name=name,
            test=test,
            jobs=self.jobs,
            failed=self.failed,
            cpu_hours=hours.pop(CPU, 0) / MILLI,
            gpu_hours=hours.pop(GPU, 0) / MILLI,
            memory_gib_hours=hours.pop(MEMORY, 0) / (1 << 30),
            other_hours=hours,
            cpu_efficiency=self.cpu_used_us / self.cpu_measured_us
            if self.cpu_measured_us
            else None,
        )


class _Totals:
    """Adds up allocations from `since_us` on, which moves whenever the clock is set."""

    def __init__(self, by: GroupBy, since_us: int) -> None:
        self.since_us = since_us
        self.sums: dict[tuple[str, bool], _Sums] = defaultdict(_Sums)
        self._by = by
        self._counted: set[str] = set()

    def charge(self, allocation: Allocation, end_us: int, cpu_us: int | None = None) -> None:
        if allocation.started_us is None:
            return
        sums = self._of(allocation)
        within_us = max(end_us - max(allocation.started_us, self.since_us), 0)
        add(sums.amount_us, allocation.resources, within_us)
        sums.jobs += allocation.job not in self._counted
        self._counted.add(allocation.job)
        if cpu_us is not None and within_us:
            sums.cpu_used_us += cpu_us * within_us / (end_us - allocation.started_us)
            sums.cpu_measured_us += allocation.resources.get(CPU, 0) * within_us / MILLI

    def finish(self, job: Job) -> None:
        self._counted.discard(job.id)
        if job.outcome == "failed" and job.tasks is None:
            self._of(job).failed += 1

    def _of(self, work: Allocation | Job) -> _Sums:
        return self.sums[work.user if self._by == "user" else work.queue, work.test]


def sum_usage(
    replayer: LogReplayer, by: GroupBy, since_us: int | None, until_us: int
) -> UsageReport:
    """Return the usage from `since_us`, or from the log's start, until `until_us`."""
    if since_us is None:
        state, since_us = State(), min(next(replayer.entries()).at_us, until_us)
        totals = _Totals(by, -(2**62))
    else:
        state, totals = replayer.state_at(replayer.at_time(since_us)), _Totals(by, since_us)
    for seq, at_us, fact in replayer.entries(state.seq, replayer.at_time(until_us)):
        totals.since_us += step_of(fact)
        if isinstance(fact, facts.AllocationReleased) and fact.allocation in state.allocations:
            totals.charge(state.allocations[fact.allocation], at_us, fact.cpu_us)
        if job := apply(state, seq, at_us, fact):
            totals.finish(job)
    for allocation in state.allocations.values():
        totals.charge(allocation, until_us)
    rows = [sums.row(*key) for key, sums in sorted(totals.sums.items())]
    rows.sort(key=lambda row: -row.cpu_hours)
    return UsageReport(by=by, since=rfc3339(since_us), until=rfc3339(until_us), rows=rows)

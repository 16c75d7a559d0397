"""Judges that deadlines fire: not before their true time, and not long after it."""

from copy import deepcopy

from rota_events import facts
from rota_events.inputs import Report, Tick
from rota_events.log.chain import Link
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.times import SECOND, describe_duration
from rota_replay.explore.full.history import TrueLog
from rota_replay.explore.full.kernel import Kernel
from rota_replay.explore.judges.names import Rejected
from rota_services.scheduler.core import Scheduler
from rota_services.scheduler.core.deadlines import next_deadline_us

MOST_RECORDS_LATE = 5
"""How many records may pass over a deadline. The scheduler's loop allows itself one."""


class DeadlineJudge:
    """Finds a due deadline by deciding on a `Tick` with a copy of the log's state."""

    def __init__(self, kernel: Kernel, history: TrueLog) -> None:
        self.clocks_differ = False
        """Whether a clock has been set, so that a new leader cannot know how much time has gone."""
        self._kernel = kernel
        self._history = history
        self._started_us: dict[str, int] = {}
        self._limits: dict[str, tuple[int, int]] = {}
        """For each running job, when it truly started and its time limit."""
        self._placed_us = 0
        self._passed_over = 0

    def changed(self, report: Report) -> None:
        if report.started:
            self._started_us.setdefault(report.allocation, self._kernel.now_us)

    def follow(self, link: Link, finished: list[Job]) -> None:
        record = link.record
        for fact in record.facts:
            if isinstance(fact, facts.LeaderElected) and self.clocks_differ:
                self._limits.clear()
            elif isinstance(fact, facts.AllocationStarted | facts.AllocationStopping):
                self._follow_limit(fact)
            elif isinstance(fact, facts.JobUnlocked):
                self._limits.pop(fact.job, None)
        if any(isinstance(fact, facts.JobFact | facts.NodeFact) for fact in record.facts):
            self._placed_us, self._passed_over = record.at_us, 0
        elif not (due := self._due(record.at_us)):
            self._passed_over = 0
        elif (passed_over := self._passed_over + 1) > MOST_RECORDS_LATE:
            raise Rejected("deadline-missed", f"{due} is due, and {passed_over} records lack it")
        else:
            self._passed_over = passed_over

    def overdue(self) -> str:
        """Return the type of a fact that the scheduler should have logged by now, or ""."""
        history = self._history
        return self._due(history.state.at_us + self._kernel.now_us - history.last_us - SECOND)

    def _due(self, at_us: int) -> str:
        state = self._history.state
        deadline_us = next_deadline_us(state, self._placed_us)
        if deadline_us is None or deadline_us > at_us:
            return ""
        decision = Scheduler(State(deepcopy(state.snapshot))).decide([Tick()], at_us)
        return decision.facts[0].type if decision.facts else ""

    def _follow_limit(self, fact: facts.AllocationStarted | facts.AllocationStopping) -> None:
        state = self._history.state
        if not (allocation := state.allocations.get(fact.allocation)):
            return
        job = state.jobs[allocation.job]
        if isinstance(fact, facts.AllocationStarted):
            if job.spec.time_limit_us is not None and fact.allocation in self._started_us:
                started = (self._started_us[fact.allocation], job.spec.time_limit_us)
                self._limits.setdefault(job.id, started)
        elif fact.reason == "timeout" and job.id in self._limits:
            started_us, limit_us = self._limits[job.id]
            if (ran_us := self._kernel.now_us - started_us) < limit_us:
                times = f"{describe_duration(ran_us)} of {describe_duration(limit_us)}"
                raise Rejected("deadline-early", f"{job.id} meets its time limit after {times}")

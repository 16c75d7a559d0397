"""Judges the times in the log against the scheduler's wall clock and the time that has passed."""

from rota_events import facts
from rota_events.log.chain import Link
from rota_events.state.entities import Job
from rota_events.times import SECOND
from rota_replay.explore.judges.names import Rejected
from rota_replay.simulator.world import World
from rota_services.scheduler.loop import SMALLEST_STEP_US

TOLERANCE_US = 2 * SMALLEST_STEP_US
"""A span has two ends, and at each a small step of the clock may have gone unnoticed."""


class TimeJudge:
    """Keeps each time limit and back-off in virtual time, which nobody can set."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._clocks: dict[str, tuple[int, int]] = {}
        """The virtual and the wall time at which each record was decided, by its hash."""
        self._limits_us: dict[str, int | None] = {}
        self._made: dict[str, facts.AllocationMade] = {}
        self._due_us: dict[str, int] = {}
        """When each running allocation's limit, or each job's back-off, should end."""

    def decided(self, link: Link) -> None:
        """Read the clocks, since the commit may come much later."""
        now_us = self._world.clock.now_us
        self._clocks[link.hash] = now_us, now_us + self._world.leader.skew_us

    def follow(self, link: Link, finished: list[Job]) -> None:
        """Reject a record that has the wrong time, or ends a span early, or leaves one overdue."""
        record, (now_us, wall_us) = link.record, self._clocks[link.hash]
        if abs(record.at_us - wall_us) > TOLERANCE_US:
            both = f"{record.at_us / SECOND:g} s, and the clock said {wall_us / SECOND:g} s"
            raise Rejected("wrong-time", f"record {record.number} has the time {both}")
        for fact in record.facts:
            self._follow(fact, now_us, record.at_us)
        for name, due_us in self._due_us.items():
            if now_us > due_us + TOLERANCE_US:
                late = (now_us - due_us) / SECOND
                raise Rejected("wrong-time", f"the deadline of {name} passed {late:g} s ago")

    def _follow(self, fact: facts.Fact, now_us: int, at_us: int) -> None:
        limits_us = self._limits_us
        match fact:
            case facts.JobSubmitted(array=array) if array:
                limits_us[fact.job] = limits_us[array]
            case facts.Submitted():
                limits_us[fact.job] = fact.spec.time_limit_us if fact.spec else None
            case facts.JobUpdated():
                limits_us[fact.job] = fact.time_limit_us
            case facts.AllocationMade():
                limits_us[fact.allocation] = limits_us[fact.job]
                self._made[fact.allocation] = fact
            case facts.AllocationStarted():
                if limit_us := limits_us.get(fact.allocation):
                    self._due_us[fact.allocation] = now_us + limit_us
            case facts.JobDeferred(until_us=int(until_us)):
                self._due_us[fact.job] = now_us + until_us - at_us
            case facts.AllocationStopping(reason="timeout"):
                self._end_on_time(self._first_due_member(fact.allocation), now_us)
                self._forget(fact.allocation)
            case facts.JobReady():
                self._end_on_time(fact.job, now_us)
            case facts.AllocationStopping() | facts.AllocationReleased():
                self._forget(fact.allocation)
            case facts.NodeLeaving():
                for allocation in [name for name, e in self._made.items() if e.node == fact.node]:
                    self._forget(allocation)
            case facts.Finished():
                self._due_us.pop(fact.job, None)

    def _first_due_member(self, allocation: str) -> str:
        """Return the allocation whose limit stops the whole job, and drop the others' limits."""
        job = made.job if (made := self._made.get(allocation)) else None
        members = [name for name in self._due_us if name in self._made]
        members = [name for name in members if self._made[name].job == job]
        first, *others = sorted(members, key=self._due_us.__getitem__) or [allocation]
        for name in others:
            del self._due_us[name]
        return first

    def _forget(self, allocation: str) -> None:
        """Drop the limit of an allocation that is on its way out."""
        for index in (self._limits_us, self._due_us, self._made):
            index.pop(allocation, None)

    def _end_on_time(self, name: str, now_us: int) -> None:
        early_us = self._due_us.pop(name, now_us) - now_us
        if early_us > TOLERANCE_US:
            early = early_us / SECOND
            raise Rejected("wrong-time", f"the deadline of {name} fired {early:g} s early")

"""Runs a scenario without faults, to learn where and when a fault would have an effect."""

from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from rota_events import facts
from rota_events.log.chain import Link
from rota_events.state.entities import Job
from rota_events.times import MINUTE
from rota_replay.explore.seeded_random import SeededRandom
from rota_replay.scenario.model import Scenario
from rota_replay.simulator.world import World

MOST_RECORDS = 2_000
LATEST_US = 10 * MINUTE
"""A job that waits for ever has facts for hours, and a step timed by those makes a run costly."""


class Occurrence(NamedTuple):
    """The time of a fact, with the node and the job that it was about, if any."""

    at_us: int
    node: str = ""
    job: facts.Submitted | None = None


class DryRun:
    """The occurrences of each kind of fact in an undisturbed run of a scenario."""

    def __init__(self, scenario: Scenario) -> None:
        self.last_us = 0
        self._by_kind: dict[str, list[Occurrence]] = {}
        self._jobs: dict[str, facts.Submitted] = {}
        self._made: dict[str, facts.AllocationMade] = {}
        self._world = World(replace(scenario, heartbeats=False))
        self._world.store.followers.append(self._follow)
        with suppress(Exception):  # What goes wrong here is for the judged run to report.
            self._world.run()

    def pick(self, rng: SeededRandom, *kinds: str) -> Occurrence:
        """Choose an occurrence of one of these kinds, or of any kind if none of them occurred.

        Every kind is equally likely, however rare its facts are.
        """
        present = [kind for kind in kinds if kind in self._by_kind] or list(self._by_kind)
        return rng.among(self._by_kind[rng.among(present)]) if present else Occurrence(0)

    def _follow(self, link: Link, finished: list[Job]) -> None:
        if link.record.number > MOST_RECORDS or self._world.clock.now_us > LATEST_US:
            raise OverflowError("enough has been seen")
        self.last_us = self._world.clock.now_us
        for fact in link.record.facts:
            if isinstance(fact, facts.Submitted):
                self._jobs[fact.job] = fact
            elif isinstance(fact, facts.AllocationMade):
                self._made[fact.allocation] = fact
            about = self._made[fact.allocation] if isinstance(fact, facts.AllocationFact) else fact
            node, job = getattr(about, "node", ""), self._jobs.get(getattr(about, "job", ""))
            if node or job:
                occurrence = Occurrence(self.last_us, node, job)
                self._by_kind.setdefault(self._kind(fact, job), []).append(occurrence)

    def _kind(self, fact: facts.Fact, job: facts.Submitted | None) -> str:
        """Return the fact's kind, which is its type except in two cases.

        The making of a placeholder is `placeholder`. The start of a job that might run twice if its
        node were lost is `expose`.
        """
        if isinstance(fact, facts.AllocationMade) and fact.placeholder:
            return "placeholder"
        if isinstance(fact, facts.AllocationStarted) and job:
            spec = self._jobs[getattr(job, "array", "") or job.job].spec
            if spec and spec.fake and spec.when_disconnected != "wait":
                timeout_us = self._world.leader.state.config.node_timeout_us
                if spec.fake.duration_us is None or spec.fake.duration_us > timeout_us:
                    return "expose"
        return fact.type

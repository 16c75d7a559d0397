"""The real scheduler on a virtual clock, driven from a test one step at a time."""

import json
from pathlib import Path
from typing import Any

from rota_events.facts import Entry, Fact
from rota_events.files.units import parse_duration
from rota_events.protocol.views import JobView, view_job
from rota_events.state.entities import Job
from rota_events.times import SECOND
from rota_replay.scenario.model import Scenario
from rota_replay.scenario.reader import parse_scenario, read_scenario
from rota_replay.simulator.world import World
from rota_services.scheduler.diagnosis import Cause, causes_of


class SimulatedCluster:
    """Fields are written as in a scenario file. A step that is refused fails the test."""

    def __init__(self) -> None:
        self._world = World(Scenario(steps=[]))
        self._world.run(until_us=0)

    @property
    def now(self) -> float:
        """Seconds since the start."""
        return self._world.clock.now_us / SECOND

    def step(self, type: str, **fields: Any) -> None:
        """Take any step of a scenario now, and let the cluster answer it."""
        __tracebackhide__ = True
        world = self._world
        refused = len(world.refusals)
        for step in parse_scenario(json.dumps({"type": type, **fields}), "step").steps[0].leaves():
            world.act(step)
        world.run(until_us=world.clock.now_us)
        if world.refusals[refused:]:
            raise AssertionError("\n".join(world.refusals[refused:]))

    def configure(self, **config: Any) -> None:
        self.step("config.set", config=config)

    def join(self, node: str, **capacity: Any) -> None:
        self.step("node.join", node=node, capacity=capacity)

    def submit(self, name: str, **fields: Any) -> None:
        self.step("job.submit", name=name, **fields)

    def run(self, duration: float | str | None = None) -> None:
        """Let so much time pass; with none, until nothing more can happen."""
        clock = self._world.clock
        until_us = None if duration is None else clock.now_us + parse_duration(str(duration))
        self._world.run(until_us=until_us)
        clock.now_us = max(clock.now_us, until_us or 0)

    def play(self, scenario: str | Path) -> None:
        """Start afresh and play a scenario file to its end. Its `expect` steps must hold."""
        __tracebackhide__ = True
        self._world = World(read_scenario(scenario))
        self._world.run()
        if failures := self._world.script.failures():
            raise AssertionError("\n".join(failures))

    def job(self, ref: str) -> JobView:
        """By id or name, as `rota jobs --json` shows it."""
        return view_job(self._world.leader.state, self._find(ref))

    def why(self, ref: str) -> list[Cause]:
        """What keeps the job from starting; nothing, once it has."""
        job = self._find(ref)
        started = job.outcome or (
            not job.tasks.pending if job.tasks else job.started_us is not None
        )
        return [] if started else causes_of(self._world.leader.state, job)

    def entries(self) -> list[Entry]:
        return [entry for record in self._world.store.records for entry in record.entries()]

    def facts(self, *types: str) -> list[Fact]:
        return [each.fact for each in self.entries() if not types or each.fact.type in types]

    def _find(self, ref: str) -> Job:
        state = self._world.leader.state
        live = [state.jobs[each] for each in (*state.named.get(ref, ()), ref) if each in state.jobs]
        job = live[-1] if live else self._world.store.history.finished(ref)
        if job is None:
            raise LookupError(f"no job is called {ref!r}")
        return job

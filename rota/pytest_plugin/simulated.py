"""The real scheduler on a virtual clock, driven from a test one step at a time."""

import json
from pathlib import Path
from typing import Any

from rota_events.facts import Entry, Fact
from rota_events.files.units import parse_duration
from rota_events.model.references import Match, resolve
from rota_events.protocol.views import JobView, view_job
from rota_events.state.entities import Job
from rota_events.times import SECOND
from rota_replay.explore.after_simulation import judge_finished, judge_so_far
from rota_replay.explore.run import Rejection
from rota_replay.scenario.model import Scenario
from rota_replay.scenario.reader import parse_scenario, read_scenario
from rota_replay.simulator.world import World
from rota_services.scheduler.diagnosis import Cause, causes_of


class SimulatedCluster:
    """A cluster on a virtual clock, which starts with no node and no job.

    The methods take fields as a scenario file writes them, such as `memory="4Gi"`. Fields that are
    invalid raise `BadInput`, and a step that the scheduler refuses raises `AssertionError`.
    """

    def __init__(self) -> None:
        self._world = World(Scenario(steps=[]))
        self._world.run(until_us=0)

    @property
    def now(self) -> float:
        """The virtual time, in seconds since the start."""
        return self._world.clock.now_us / SECOND

    def step(self, type: str, **fields: Any) -> None:
        """Take a scenario step of this type now, and let the cluster react to it."""
        __tracebackhide__ = True
        world = self._world
        refused = len(world.refusals)
        for step in parse_scenario(json.dumps({"type": type, **fields}), "step").steps[0].leaves():
            world.act(step)
        world.run(until_us=world.clock.now_us)
        if world.refusals[refused:]:
            raise AssertionError("\n".join(world.refusals[refused:]))

    def configure(self, **config: Any) -> None:
        """Replace the configuration with one that has these fields."""
        self.step("config.set", config=config)

    def join(self, node: str, **capacity: Any) -> None:
        """Add a node with this capacity, such as `cpu=4`."""
        self.step("node.join", node=node, capacity=capacity)

    def submit(self, name: str, **fields: Any) -> None:
        """Submit a fake job with this name and the fields of a `job.submit` step."""
        self.step("job.submit", name=name, **fields)

    def run(self, duration: float | str | None = None) -> None:
        """Advance the clock by `duration`, given in seconds or as a text such as "5m".

        With no duration, run until nothing more can happen.
        """
        clock = self._world.clock
        until_us = None if duration is None else clock.now_us + parse_duration(str(duration))
        self._world.run(until_us=until_us)
        clock.now_us = max(clock.now_us, until_us or 0)

    def play(self, scenario: str | Path) -> None:
        """Discard the cluster's state, and play a scenario file to its end.

        Raises `AssertionError` if one of its `expect` steps is not met, or a judge rejects the run.
        """
        __tracebackhide__ = True
        self._world = World(read := read_scenario(scenario))
        self._world.run()
        if failures := self._world.script.failures():
            raise AssertionError("\n".join(failures))
        _fail_if(judge_finished(self._world, read))

    def judge(self) -> None:
        """Raise `AssertionError` if one of the judges of `rota explore` rejects the log so far."""
        __tracebackhide__ = True
        _fail_if(judge_so_far(self._world))

    def job(self, ref: str) -> JobView:
        """Return the job with this id or name, as `rota jobs --json` shows it.

        Raises `LookupError` if there is none.
        """
        return view_job(self._world.leader.state, self._find(ref).job)

    def why(self, ref: str) -> list[Cause]:
        """Return the causes that keep the job from starting, or none if it has started.

        Raises `LookupError` if there is no such job.
        """
        job, array = self._find(ref)
        started = job.outcome or (
            not job.tasks.pending if job.tasks else job.started_us is not None
        )
        return [] if started else causes_of(self._world.leader.state, array or job, look_ahead=True)

    def entries(self) -> list[Entry]:
        """Return every fact of the log, each with its `seq` and time."""
        return [entry for record in self._world.store.records for entry in record.entries()]

    def facts(self, *types: str) -> list[Fact]:
        """Return the log's facts of these types, such as "job.finished", or all of them."""
        return [each.fact for each in self.entries() if not types or each.fact.type in types]

    def _find(self, ref: str) -> Match[Job]:
        match = resolve(self._world.leader.state, self._world.store.history.finished, ref, "")
        if match is None:
            raise LookupError(f"no job is called {ref!r}")
        return match


def _fail_if(rejection: Rejection | None) -> None:
    __tracebackhide__ = True
    if rejection:
        raise AssertionError(f"{rejection.judge} at {rejection.seq}: {rejection.message}")

"""One scenario, played on the simulator before every judge."""

import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from rota_events import facts
from rota_events.log.chain import Link
from rota_events.log.record import Record, decode_record
from rota_events.state.entities import Job
from rota_events.times import SECOND
from rota_replay.check import Checker
from rota_replay.explore.coverage import reached_by
from rota_replay.explore.judges import Failed
from rota_replay.explore.rest import faults_are_over, judge_at_rest
from rota_replay.explore.submissions import Promises
from rota_replay.explore.truth import Truth
from rota_replay.inspect.decide import decide_again
from rota_replay.scenario.model import Scenario
from rota_replay.simulator.clock import Clock, Task
from rota_replay.simulator.network import Network
from rota_replay.simulator.races import Race
from rota_replay.simulator.store import Follower
from rota_replay.simulator.world import World

MOST_FRUITLESS_RECORDS = 1_000
MOST_FRUITLESS_TASKS = 200_000


class Verdict(Struct, frozen=True):
    """`seq` is that of the last fact committed, and `at` the seconds played."""

    judge: str
    message: str
    seq: int
    at: float


class Trial(Struct, frozen=True):
    """`digest` is the last record's hash, and `events` counts facts."""

    digest: str
    events: int
    verdict: Verdict | None
    reached: set[str]
    races: list[Race]
    refusals: list[str]


def play(scenario: Scenario, expect: bool = True, followers: Iterable[Follower] = ()) -> Trial:
    """With `expect`, the scenario's own expectations are judged too."""
    court = _Court(_with_defaults(scenario), followers)
    world, failed = court.world, None
    try:
        court.sit(expect)
    except Failed as error:
        failed = error
    except Exception as error:
        failed = Failed("worker-raised", _describe(error))
    head, at = world.store.head, world.clock.now_us / SECOND
    verdict = Verdict(failed.judge, failed.message, head.seq, at) if failed else None
    races, refusals = world.leader.races.run, [*world.refusals, *world.fleet.unspent()]
    return Trial(head.hash, head.seq, verdict, reached_by(world), races, refusals)


def _with_defaults(value: Any) -> Any:
    """msgspec leaves a field out only if it holds the very object that is its default.

    So equal scenarios could be logged as other bytes, say after a trip to another process.
    """
    if isinstance(value, Struct):
        defaults = zip(value.__struct_fields__[::-1], value.__struct_defaults__[::-1], strict=False)
        fields = {name: _with_defaults(each) for name, each in asdict(value).items()}
        fields.update((name, default) for name, default in defaults if fields[name] == default)
        return type(value)(**fields)
    if isinstance(value, dict):
        return {key: _with_defaults(each) for key, each in value.items()}
    return [_with_defaults(each) for each in value] if isinstance(value, list) else value


def _describe(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error!r} in {frame.name} ({Path(frame.filename).name}:{frame.lineno})"


class _WatchedClock(Clock):
    """Messages take no time, so two workers that answer each other for ever would stop it."""

    instant_us = 0
    tasks = 0

    def at(self, at_us: int, task: Task) -> None:
        if self.instant_us != self.now_us:
            self.instant_us, self.tasks = self.now_us, 0
        self.tasks += 1
        if self.tasks > MOST_FRUITLESS_TASKS:
            raise Failed("never-rests", "messages go back and forth, and no time passes")
        super().at(at_us, task)


class _Court:
    def __init__(self, scenario: Scenario, followers: Iterable[Follower]) -> None:
        self._clock = _WatchedClock()
        self.world = world = World(scenario, network=Network(self._clock))
        self._checker = Checker()
        self._records: list[Record] = []
        self._fruitless = 0
        self._last_record_us = 0
        self._promises = Promises(world.intake) if world.intake else None
        world.fleet.witness = truth = Truth(world, scenario)
        world.store.followers += [*followers, self._check, truth.follow, self._watch_progress]
        if self._promises:
            world.store.followers.append(self._promises.follow)

    def sit(self, expect: bool) -> None:
        world = self.world
        world.run(done=lambda: self._fruitless > MOST_FRUITLESS_RECORDS)
        if self._promises:
            self._promises.judge_at_rest()
        if faults_are_over(world):
            judge_at_rest(world)
        if difference := decide_again(self._records).difference:
            facts = f"{difference.recorded}, and is now {difference.decided}"
            raise Failed("decides-differently", f"seq {difference.seq} was {facts}")
        if world.store.restore().snapshot != world.leader.state.snapshot:
            raise Failed("restores-differently", "the last scheduler's state is not the log's")
        for unmet in world.script.failures() if expect else ():
            raise Failed("expectation", unmet)

    def _check(self, link: Link, finished: list[Job]) -> None:
        record = decode_record(link.stored)
        self._records.append(record)
        for violation in self._checker.feed_all(record.entries()):
            raise Failed(violation.rule, f"seq {violation.seq}: {violation.message}")

    def _watch_progress(self, link: Link, finished: list[Job]) -> None:
        """A job gets somewhere by finishing, or by spending one of its tries."""
        world, record = self.world, link.record
        time_passed = world.clock.now_us > self._last_record_us
        self._last_record_us = world.clock.now_us
        spent = any(isinstance(each, facts.JobUnlocked) and each.spends for each in record.facts)
        self._fruitless += 1
        if finished or spent or (time_passed and world.script.next_us() is not None):
            self._fruitless = self._clock.tasks = 0
        elif self._fruitless > MOST_FRUITLESS_RECORDS and (
            faults_are_over(world) or self._fruitless > 2 * MOST_FRUITLESS_RECORDS
        ):
            kinds = ", ".join(dict.fromkeys(each.type for each in record.facts))
            raise Failed("never-rests", f"no job gets anywhere; the last record has {kinds}")

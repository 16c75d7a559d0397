"""Runs one scenario on the simulator, and applies every judge to it."""

import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from rota_events.log.chain import Link
from rota_events.log.record import Record, decode_record
from rota_events.policies import PolicyError
from rota_events.state.entities import Job
from rota_events.times import SECOND
from rota_replay.check import Checker, load_rules
from rota_replay.check.custom import RuleError
from rota_replay.explore.coverage import reached_by
from rota_replay.explore.judges.at_rest import faults_are_over, judge_at_rest
from rota_replay.explore.judges.names import Rejected
from rota_replay.explore.judges.processes import ProcessJudge, ScenarioExcuses
from rota_replay.explore.judges.progress import ProgressJudge, WatchedClock
from rota_replay.explore.judges.scheduling import judge_scheduling
from rota_replay.explore.judges.submissions import SubmissionJudge
from rota_replay.explore.judges.times import TimeJudge
from rota_replay.explore.judges.transitions import TransitionJudge
from rota_replay.explore.judges.waste import judge_waste
from rota_replay.inspect.decide import decide_again
from rota_replay.scenario.model import Scenario
from rota_replay.simulator.network import Network
from rota_replay.simulator.races import Race
from rota_replay.simulator.store import RecordListener
from rota_replay.simulator.world import World


class Rejection(Struct, frozen=True):
    """Why a judge rejected a run.

    `seq` is that of the last fact that was committed, and `at` is the simulated time in seconds.
    """

    judge: str
    message: str
    seq: int
    at: float


class RunResult(Struct, frozen=True):
    """The result of one run. `digest` is the last record's hash, and `events` counts the facts."""

    digest: str
    events: int
    rejection: Rejection | None
    reached: set[str]
    races: list[Race]
    refusals: list[str]


def run_and_check(
    scenario: Scenario,
    expect: bool = True,
    followers: Iterable[RecordListener] = (),
    rule_files: Sequence[Path] = (),
    seed: int | None = None,
) -> RunResult:
    """Run the scenario and judge it. With `expect`, its own expectations are judged too."""
    run = _JudgedRun(with_defaults(scenario), followers, rule_files, seed)
    world, rejected = run.world, None
    try:
        run.run_and_check(expect)
    except Rejected as error:
        rejected = error
    except (PolicyError, RuleError):  # The fault is the user's, and would end every run alike.
        raise
    except Exception as error:
        rejected = Rejected("worker-raised", describe_error(error))
    head, at = world.store.head, world.clock.now_us / SECOND
    rejection = Rejection(rejected.judge, rejected.message, head.seq, at) if rejected else None
    races, refusals = world.leader.races.run, [*world.refusals, *world.fleet.unused_faults()]
    return RunResult(head.hash, head.seq, rejection, reached_by(world), races, refusals)


def with_defaults(value: Any) -> Any:
    """Return the value with each field that equals its default set to that very object.

    msgspec leaves a field out only if it holds the default object itself. Without this, equal
    scenarios could be logged as different bytes, say after a trip to another process.
    """
    if isinstance(value, Struct):
        defaults = zip(value.__struct_fields__[::-1], value.__struct_defaults__[::-1], strict=False)
        fields = {name: with_defaults(each) for name, each in asdict(value).items()}
        fields.update((name, default) for name, default in defaults if fields[name] == default)
        return type(value)(**fields)
    if isinstance(value, dict):
        return {key: with_defaults(each) for key, each in value.items()}
    return [with_defaults(each) for each in value] if isinstance(value, list) else value


def judge_records(records: list[Record]) -> None:
    """Raise Rejected if a whole log fails a judge that needs nothing but the log."""
    if difference := decide_again(records).difference:
        both = f"{difference.recorded}, and is now {difference.decided}"
        raise Rejected("decides-differently", f"seq {difference.seq} was {both}")
    transitions = TransitionJudge()
    for record in records:
        for entry in record.entries():
            transitions.feed(entry)
    judge_scheduling(records)
    judge_waste(entry for record in records for entry in record.entries())


def describe_error(error: BaseException) -> str:
    for frame in traceback.extract_tb(error.__traceback__)[-1:]:
        return f"{error!r} in {frame.name} ({Path(frame.filename).name}:{frame.lineno})"
    return repr(error)


class _JudgedRun:
    """A simulated world with all the judges attached."""

    def __init__(
        self,
        scenario: Scenario,
        followers: Iterable[RecordListener],
        rule_files: Sequence[Path],
        seed: int | None,
    ) -> None:
        clock = WatchedClock()
        self.world = world = World(scenario, network=Network(clock), seed=seed)
        self._checker = Checker(load_rules(rule_files))
        self._records: list[Record] = []
        self._progress = ProgressJudge(world, clock)
        self._submissions = SubmissionJudge(world.intake.submissions) if world.intake else None
        world.fleet.observer = processes = ProcessJudge(ScenarioExcuses(world, scenario))
        world.store.followers += [*followers, self._check, processes.follow, self._progress.follow]
        times = TimeJudge(world)
        world.leader.on_decided = times.decided
        world.store.followers.append(times.follow)
        if self._submissions:
            world.store.followers.append(self._submissions.follow)

    def run_and_check(self, expect: bool) -> None:
        """Run the world to its end, and raise Rejected at the first judge that objects."""
        world = self.world
        world.run(done=self._progress.stalled)
        if self._submissions:
            self._submissions.judge_at_rest()
        if faults_are_over(world):
            judge_at_rest(world)
        judge_records(self._records)
        if world.store.restore().snapshot != world.leader.state.snapshot:
            raise Rejected(
                "restores-differently",
                "the state restored from the log differs from the scheduler's",
            )
        for unmet in world.script.failures() if expect else ():
            raise Rejected("expectation", unmet)

    def _check(self, link: Link, finished: list[Job]) -> None:
        record = decode_record(link.stored)
        self._records.append(record)
        for violation in self._checker.feed_all(record.entries()):
            raise Rejected(violation.rule, f"seq {violation.seq}: {violation.message}")

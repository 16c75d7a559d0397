"""Saves a failed run's log, and a small scenario that fails in the same way."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from rota_events.errors import BadInput
from rota_events.log.chain import Link
from rota_events.log.sqlite.writer import fold_record
from rota_events.state import State
from rota_events.state.entities import Job
from rota_replay.explore.campaign import Campaign, FailedRun
from rota_replay.explore.parallel import in_parallel
from rota_replay.explore.run import run_and_check
from rota_replay.explore.shrinking import shrink
from rota_replay.scenario.model import Scenario
from rota_replay.scenario.writer import write_scenario
from rota_replay.simulator.recording import recording


class SavedFailure(Struct, frozen=True):
    """The paths of a failure's two files, and the number of steps in its small scenario."""

    log: str
    scenario: str
    steps: int


class SavedTrace(Struct, frozen=True):
    """The paths of the two files of a failure under `--full`, and what repeats it."""

    log: str
    trace: str
    command: str


Saved = TypeVar("Saved")


def save_failures(campaign: Campaign, folder: Path, most: int) -> dict[int, SavedFailure]:
    """Save up to `most` failures, and return what was saved by the number of the run."""
    return save_each(
        campaign, most, partial(_keep, campaign.given, campaign.policy, campaign.rule_files, folder)
    )


def save_each(
    campaign: Campaign, most: int, save: Callable[[FailedRun], Saved]
) -> dict[int, Saved]:
    """Call `save` with up to `most` failures, and return its results by the number of the run.

    The first failure of each judge is preferred to any judge's second.
    """
    earlier: Counter[str] = Counter()
    place = {}
    for failure in campaign.failures:
        place[failure.run] = earlier[failure.rejection.judge]
        earlier[failure.rejection.judge] += 1
    chosen = sorted(campaign.failures, key=lambda failure: place[failure.run])[:most]
    kept = in_parallel(save, chosen, campaign.processes, 1)
    return dict(zip((failure.run for failure in chosen), kept, strict=True))


def _keep(
    given: Scenario | None,
    policy: str | None,
    rule_files: Sequence[Path],
    folder: Path,
    failure: FailedRun,
) -> SavedFailure:
    """Shrink and save one failure.

    The files' names hold the run's digest, so a log that is already there is this run's.
    """
    seed, judge = failure.case.seed, failure.rejection.judge
    name = f"{f'run-{failure.run}' if seed is None else f'seed-{seed}'}-{failure.digest[:8]}"
    log, path = folder / f"{name}.db", folder / f"{name}.yaml"
    scenario = failure.case.scenario(given, policy)
    # Without the steps that it is about, an expectation fails for no good reason.
    keep = len(given.steps) if given and judge == "expectation" else 0
    small = shrink(scenario, judge, keep, rule_files)
    write_text(path, f"# Fails `rota explore` by: {judge}\n{write_scenario(small)}")
    if not log.exists():
        _write_log(scenario, log, rule_files)
    return SavedFailure(str(log), str(path), len(small.steps))


def write_text(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    except OSError as error:
        raise BadInput(f"{path} cannot be written: {error.strerror}") from None


def _write_log(scenario: Scenario, path: Path, rule_files: Sequence[Path]) -> None:
    commits: list[tuple[Link, list[Job]]] = []
    run_and_check(
        scenario,
        followers=[lambda link, finished: commits.append((link, finished))],
        rule_files=rule_files,
    )
    state = State()
    with recording(path) as saved:
        for link, finished in commits:
            saved.follow(link, finished)
            fold_record(state, link.record)
        saved.finish(state)

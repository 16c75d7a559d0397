"""Makes many runs and sums them up: one for each seed, or for each order of a scenario's inputs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from rota_replay.explore.faults import with_faults
from rota_replay.explore.interleavings import Interleaving, interleavings_after
from rota_replay.explore.parallel import in_parallel
from rota_replay.explore.run import Rejection, RunResult, run_and_check
from rota_replay.explore.workload import random_workload
from rota_replay.scenario.model import Scenario
from rota_replay.simulator.races import Race

SEEDS_PER_CHUNK = 4
ORDERS_PER_CHUNK = 32


class Case(NamedTuple):
    """What sets one run apart: a seed for its faults, or an order for its concurrent inputs."""

    seed: int | None = None
    interleaving: Interleaving = ()

    def scenario(self, given: Scenario | None, policy: str | None = None) -> Scenario:
        """Return the scenario to run, built on the user's own if one is `given`."""
        base = given or random_workload(self.seed or 0)
        if policy is not None:
            base = base.with_policy(policy)
        if self.seed is not None:
            return with_faults(base, self.seed)
        return replace(base, steps=[*base.steps, *self.interleaving])


class FailedRun(NamedTuple):
    """A run that a judge rejected. `run` is its number in the campaign."""

    case: Case
    run: int
    digest: str
    rejection: Rejection


@dataclass
class Campaign:
    """A series of runs, with their totals and their failures.

    With `expect`, the given scenario's own expectations are judged in every run. A `policy` takes
    the place of every other, and `run_seed` that of the plain simulator. `on_run` is called after
    each run, with the number of runs that are known to be needed so far.
    """

    given: Scenario | None = None
    policy: str | None = None
    rule_files: Sequence[Path] = ()
    expect: bool = False
    processes: int = 1
    run_seed: Callable[[int], RunResult] | None = None
    on_run: Callable[["Campaign", int], None] = lambda campaign, known: None
    runs: int = 0
    events: int = 0
    complete: bool = True
    digest: str = ""
    failures: list[FailedRun] = field(default_factory=list)
    reached: set[str] = field(default_factory=set)

    def try_seeds(self, seeds: range) -> None:
        """Make one run for each seed."""
        cases = (Case(seed) for seed in seeds)
        for _ in self._run(cases, len(seeds), SEEDS_PER_CHUNK):
            pass

    def try_as_written(self) -> RunResult:
        """Run the given scenario once, with nothing added."""
        return next(self._run([Case()], 1, 1))[1]

    def try_every_order(self, most_runs: int) -> None:
        """Run the given scenario in every order of its concurrent inputs, up to
        `most_runs` runs.
        """
        cases = [Case()]
        while cases:
            known = self.runs + len(cases)
            met: list[tuple[Interleaving, list[Race]]] = [
                (case.interleaving, result.races)
                for case, result in self._run(cases, known, ORDERS_PER_CHUNK)
            ]
            interleavings = chain.from_iterable(interleavings_after(*each) for each in met)
            cases = [
                Case(interleaving=interleaving)
                for interleaving in islice(interleavings, most_runs - self.runs)
            ]
            self.complete &= next(interleavings, None) is None

    def _run(
        self, cases: Iterable[Case], known: int, chunk: int
    ) -> Iterator[tuple[Case, RunResult]]:
        work = partial(_try, self.given, self.policy, self.rule_files, self.expect, self.run_seed)
        for case, result in in_parallel(work, cases, self.processes, chunk):
            self.runs += 1
            self.events += result.events
            self.reached |= result.reached
            judge = result.rejection.judge if result.rejection else ""
            self.digest = sha256(f"{self.digest} {result.digest} {judge}".encode()).hexdigest()
            if result.rejection:
                self.failures.append(FailedRun(case, self.runs, result.digest, result.rejection))
            self.on_run(self, known)
            yield case, result


def _try(
    given: Scenario | None,
    policy: str | None,
    rule_files: Sequence[Path],
    expect: bool,
    run_seed: Callable[[int], RunResult] | None,
    case: Case,
) -> tuple[Case, RunResult]:
    if run_seed and case.seed is not None:
        return case, run_seed(case.seed)
    return case, run_and_check(case.scenario(given, policy), expect, rule_files=rule_files)

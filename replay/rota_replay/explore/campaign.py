"""Many runs, summed up: from seeds, or in every order of one scenario's inputs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from itertools import chain, islice
from typing import NamedTuple

from msgspec.structs import replace

from rota_replay.explore.faults import with_faults
from rota_replay.explore.orders import Plan, plans_after
from rota_replay.explore.parallel import in_parallel
from rota_replay.explore.trial import Trial, Verdict, play
from rota_replay.explore.workload import random_workload
from rota_replay.scenario.model import Scenario
from rota_replay.simulator.races import Race

SEEDS_PER_CHUNK = 4
ORDERS_PER_CHUNK = 32


class Case(NamedTuple):
    """One run: a seed's faults, or a plan's order, added to the user's scenario if there is one."""

    seed: int | None = None
    plan: Plan = ()

    def scenario(self, given: Scenario | None) -> Scenario:
        base = given or random_workload(self.seed or 0)
        if self.seed is not None:
            return with_faults(base, self.seed)
        return replace(base, steps=[*base.steps, *self.plan])


class Failure(NamedTuple):
    case: Case
    run: int
    digest: str
    verdict: Verdict


@dataclass
class Campaign:
    """With `expect`, the given scenario's own expectations are judged in every run.

    `on_run` is told of each run as it is counted, with the number of runs now known of.
    """

    given: Scenario | None = None
    expect: bool = False
    processes: int = 1
    on_run: Callable[["Campaign", int], None] = lambda campaign, known: None
    runs: int = 0
    events: int = 0
    complete: bool = True
    digest: str = ""
    failures: list[Failure] = field(default_factory=list)
    reached: set[str] = field(default_factory=set)

    def try_seeds(self, seeds: range) -> None:
        cases = (Case(seed) for seed in seeds)
        for _ in self._run(cases, len(seeds), SEEDS_PER_CHUNK):
            pass

    def try_as_written(self) -> Trial:
        return next(self._run([Case()], 1, 1))[1]

    def try_every_order(self, most_runs: int) -> None:
        cases = [Case()]
        while cases:
            known = self.runs + len(cases)
            met: list[tuple[Plan, list[Race]]] = [
                (case.plan, trial.races)
                for case, trial in self._run(cases, known, ORDERS_PER_CHUNK)
            ]
            plans = chain.from_iterable(plans_after(*each) for each in met)
            cases = [Case(plan=plan) for plan in islice(plans, most_runs - self.runs)]
            self.complete &= next(plans, None) is None

    def _run(self, cases: Iterable[Case], known: int, chunk: int) -> Iterator[tuple[Case, Trial]]:
        work = partial(_try, self.given, self.expect)
        for case, trial in in_parallel(work, cases, self.processes, chunk):
            self.runs += 1
            self.events += trial.events
            self.reached |= trial.reached
            judge = trial.verdict.judge if trial.verdict else ""
            self.digest = sha256(f"{self.digest} {trial.digest} {judge}".encode()).hexdigest()
            if trial.verdict:
                self.failures.append(Failure(case, self.runs, trial.digest, trial.verdict))
            self.on_run(self, known)
            yield case, trial


def _try(given: Scenario | None, expect: bool, case: Case) -> tuple[Case, Trial]:
    return case, play(case.scenario(given), expect)

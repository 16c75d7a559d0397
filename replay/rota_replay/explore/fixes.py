"""Adds users' updates and retries to a workload, timed to meet reservations, claims and ends."""

from typing import Any

from msgspec.structs import replace

from rota_events import inputs
from rota_events.model.resources import CPU, MILLI
from rota_events.times import SECOND
from rota_replay.explore.dry_run import DryRun
from rota_replay.explore.seeded_random import SeededRandom
from rota_replay.scenario.model import Scenario, Step

PERCENT_OF_SEEDS = 25
MOST_REQUESTS = 6


def with_fixes(scenario: Scenario, rng: SeededRandom) -> Scenario:
    """Return the scenario as it is, or for some seeds with a few `job.update` and `job.retry`."""
    if not rng.chance(PERCENT_OF_SEEDS):
        return scenario
    submissions = (step.action for step in scenario.steps if isinstance(step.action, inputs.Submit))
    jobs = [spec for each in submissions for spec in each.jobs]
    # An endless job is cancelled only once, so its retry would keep the run from resting.
    may_retry = all(spec.fake and spec.fake.duration_us is not None for spec in jobs)
    dry_run, steps = DryRun(scenario), list(scenario.steps)
    for _ in range(rng.between(1, MOST_REQUESTS)):
        is_retry = may_retry and rng.chance(50)
        moments = ("job.finished",) if is_retry else ("job.reserved", "job.submitted")
        occurrence = dry_run.pick(rng, *rng.one_of((), moments, moments))
        other = rng.among(jobs)
        name = f"{other.name}[0]" if other.array and rng.chance(50) else other.name
        name = occurrence.job.name if occurrence.job and rng.chance(70) else name
        fields: dict[str, Any] = rng.one_of(
            {"resources": {CPU: rng.one_of(1, 2, 4) * MILLI}},
            {"time_limit_us": rng.seconds(5, 20, 200)},
            {} if is_retry else {"retries": rng.between(0, 2)},
        )
        at_us = (occurrence.at_us // SECOND + rng.one_of(0, 1, 1, 3)) * SECOND
        if is_retry and rng.chance(50):
            steps.append(Step(at_us=at_us, action=inputs.Cancel(jobs=[name])))
            at_us += rng.seconds(0, 1, 15)
        kind = inputs.Retry if is_retry else inputs.Update
        steps.append(Step(at_us=at_us, action=kind(jobs=[name], **fields)))
    return replace(scenario, steps=sorted(steps, key=lambda step: step.at_us or 0))

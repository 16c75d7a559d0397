"""Applies the judges to a simulation that ran without them, for `rota simulate` and pytest.

A judge ends a run at its first objection, and some cost far more than the run itself. So a
simulation first runs to its end alone. A small one is then played again with every judge, which
gives the same run. Of a large one, only what is left at its end is judged.
"""

from rota_events.times import SECOND
from rota_replay.explore.judges.at_rest import faults_are_over, judge_at_rest
from rota_replay.explore.judges.names import Rejected
from rota_replay.explore.run import Rejection, judge_records, run_and_check
from rota_replay.scenario.model import Scenario
from rota_replay.simulator.world import World

MOST_FACTS_FOR_ALL_JUDGES = 1_000


def judge_finished(world: World, scenario: Scenario, seed: int | None = None) -> Rejection | None:
    """Return why a judge rejects a world that has played the scenario to its end, or None."""
    if world.store.head.seq <= MOST_FACTS_FOR_ALL_JUDGES:
        return run_and_check(scenario, expect=False, seed=seed).rejection
    try:
        if faults_are_over(world):
            judge_at_rest(world)
    except Rejected as error:
        return _rejection(world, error)
    return None


def judge_so_far(world: World) -> Rejection | None:
    """Return why a judge rejects the log of a small world that may not be at rest, or None."""
    try:
        if world.store.head.seq <= MOST_FACTS_FOR_ALL_JUDGES:
            judge_records(world.store.records)
    except Rejected as error:
        return _rejection(world, error)
    return None


def _rejection(world: World, error: Rejected) -> Rejection:
    return Rejection(error.judge, error.message, world.store.head.seq, world.clock.now_us / SECOND)

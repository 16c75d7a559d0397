"""`explore` finds each fault that is put back, from random seeds alone."""

import pytest
from msgspec.structs import replace

from rota_events.inputs import Progress
from rota_replay.explore.campaign import Case
from rota_replay.explore.run import run_and_check
from rota_replay.explore.shrinking import shrink
from rota_replay.scenario.reader import parse_scenario
from rota_replay.scenario.writer import write_scenario
from rota_replay.simulator.leader import SimulatedLeader
from rota_services.queue_watcher.core import QueueWatcher
from tests.replay.explore.mutants import (
    MOST_SEEDS,
    MUTANTS,
    Mutant,
    node_removal,
    orders_overtake,
    seeds_to_find,
    wrap,
    wrap_handler,
)
from tests.support.paths import REPOSITORY

MANUAL = REPOSITORY / "docs/how-to/explore.md"
# Where the rarest faults were last found. This only saves time: the other seeds are tried next.
TRIED_FIRST = {
    "strays_take_no_room": 99,
    "leases_never_expire": 98,
    "priorities_overtake_for_ever": 96,
    "released_and_preempted": 89,
    "placeholders_leak_quota": 73,
    "placeholder_lost": 93,
    "silence_counted_while_deaf": 253,
    "room_is_given_twice": 75,
    "restart_forgets_tasks_ahead": 203,
    "drain_recalls_nothing": 107,
}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda mutant: mutant.name)
@pytest.mark.slow
def test_a_fault_is_found_by_a_seed_that_is_clean_without_it(mutant):
    seed = seeds_to_find(mutant, TRIED_FIRST.get(mutant.name, 1))
    assert seed is not None, f"not found in {MOST_SEEDS} seeds"
    assert run_and_check(Case(seed).scenario(None)).rejection is None
    assert f"| {mutant.fault} | {mutant.origin} | `{mutant.judge}` |" in MANUAL.read_text()


def newest_submission_first(patch):
    @wrap(patch, QueueWatcher, "_begin_batch")
    def _(real, watcher):
        real(watcher)
        watcher._positions.reverse()


def orders_leave_before_the_commit(patch):
    @wrap(patch, SimulatedLeader, "_append")
    def _(real, leader, link, uncommitted):
        for node, orders in uncommitted.decision.orders.items():
            leader.fleet.order(node, orders)
        real(leader, link, uncommitted)


def every_exit_reads_as_zero(patch):
    @wrap_handler(patch, Progress)
    def _(real, decision, news):
        reports = [replace(r, end=r.end and replace(r.end, exit_code=0)) for r in news.reports]
        return real(decision, replace(news, reports=reports))


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("judge", "put_back"),
    [
        ("submission-order", newest_submission_first),
        ("answer-before-commit", orders_leave_before_the_commit),
        ("false-report", every_exit_reads_as_zero),
        ("ran-after-release", orders_overtake),
    ],
)
def test_a_judge_that_no_listed_fault_needs_can_still_fail(judge, put_back):
    assert seeds_to_find(Mutant("", "", "", judge, put_back)) is not None


def test_a_failure_shrinks_to_the_steps_that_it_needs(monkeypatch):
    mutant = next(each for each in MUTANTS if each.put_back is node_removal)
    seed = seeds_to_find(mutant)
    mutant.put_back(monkeypatch)
    large = Case(seed).scenario(None)
    small = parse_scenario(write_scenario(shrink(large, mutant.judge)))
    assert len(small.steps) <= 5 < len(large.steps)
    assert run_and_check(small).rejection.judge == mutant.judge
    monkeypatch.undo()
    assert run_and_check(small).rejection is None

"""`explore` finds each fault that is put back, from random seeds alone."""

from pathlib import Path

import pytest

from rota_replay.explore.campaign import Case
from rota_replay.explore.shrinking import shrink
from rota_replay.explore.trial import play
from rota_replay.scenario.reader import parse_scenario
from rota_replay.scenario.writer import write_scenario
from tests.explore.mutants import MOST_SEEDS, MUTANTS, node_removal, seeds_to_find

MANUAL = Path(__file__).parents[2] / "docs/how-to/explore.md"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda mutant: mutant.name)
def test_a_fault_is_found_by_a_seed_that_is_clean_without_it(mutant):
    seed = seeds_to_find(mutant)
    assert seed is not None, f"not found in {MOST_SEEDS} seeds"
    assert play(Case(seed).scenario(None)).verdict is None
    assert f"| {mutant.fault} | {mutant.origin} | `{mutant.judge}` |" in MANUAL.read_text()


def test_a_failure_shrinks_to_the_steps_that_it_needs(monkeypatch):
    mutant = next(each for each in MUTANTS if each.put_back is node_removal)
    seed = seeds_to_find(mutant)
    mutant.put_back(monkeypatch)
    large = Case(seed).scenario(None)
    small = parse_scenario(write_scenario(shrink(large, mutant.judge)))
    assert len(small.steps) <= 5 < len(large.steps)
    assert play(small).verdict.judge == mutant.judge
    monkeypatch.undo()
    assert play(small).verdict is None

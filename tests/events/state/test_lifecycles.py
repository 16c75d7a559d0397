"""The tables of life cycles are sound, and the fold follows them and reads any log all the same."""

from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rota_events import facts
from rota_events.state import State
from rota_events.state.entities import NodeMode
from rota_events.state.fold import apply
from rota_events.state.lifecycles import ABSENT, ALLOCATION, JOB, LIFE_CYCLES, NODE
from tests.replay.check.cases import EVERY_FACT

JOINED = facts.NodeJoined(node="n", capacity={"cpu_milli": 1})
SUBMITTED = facts.JobSubmitted(job="j", queue="q", priority=0, resources={})
LOCKED = facts.JobLocked(job="j", token=1)
MADE = facts.AllocationMade(allocation="a", job="j", token=1, node="n", resources={})
STARTED = facts.AllocationStarted(allocation="a")

each_life_cycle = pytest.mark.parametrize("life_cycle", LIFE_CYCLES, ids=lambda each: each.name)


def folded(*log):
    state = State()
    for seq, fact in enumerate(log, 1):
        apply(state, seq, seq, fact)
    return state


@each_life_cycle
def test_a_table_names_real_facts_and_gives_each_one_meaning_in_a_state(life_cycle):
    assert life_cycle.facts <= set(facts.FACT_TYPES)
    for state, staying in life_cycle.stays.items():
        assert not life_cycle.moves[state].keys() & set(staying)


@each_life_cycle
def test_every_state_can_be_reached_from_the_first(life_cycle):
    reached = list(life_cycle.moves)[:1]
    for state in reached:
        reached += set(life_cycle.moves[state].values()) - set(reached)
    assert set(reached) == set(life_cycle.moves)


def test_a_nodes_modes_are_the_states_of_its_table():
    assert {ABSENT, *get_args(NodeMode)} == set(NODE.moves)


def test_the_fold_goes_where_the_tables_say(monkeypatch):
    def states():
        state = folded(JOINED, SUBMITTED, LOCKED, MADE, facts.NodeHeld(node="n"), STARTED)
        return state.jobs["j"].state, state.allocations["a"].state, state.nodes["n"].state

    assert states() == ("running", "running", "held")
    monkeypatch.setitem(JOB.targets["allocation.started"], "locked", "queued")
    monkeypatch.setitem(ALLOCATION.targets["allocation.started"], "made", "dispatched")
    monkeypatch.setitem(NODE.targets["node.held"], "up", "draining")
    assert states() == ("queued", "dispatched", "draining")


def test_a_fact_that_the_table_lacks_is_taken_at_its_word():
    leaving = facts.NodeLeaving(node="n", reason="")
    assert NODE.after("leaving", "node.resumed") is None
    assert folded(JOINED, leaving, facts.NodeResumed(node="n")).nodes["n"].mode == "up"


def test_a_providers_late_answer_leaves_a_node_up():
    assert folded(JOINED, facts.NodeCreated(node="n")).nodes["n"].mode == "up"


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.randoms(use_true_random=True))
def test_any_jumble_of_facts_folds_to_states_that_the_tables_have(random):
    state = folded(*random.sample(EVERY_FACT, 80))
    assert {each.state for each in state.jobs.values()} <= set(JOB.moves)
    assert {each.state for each in state.allocations.values()} <= set(ALLOCATION.moves)
    assert {each.mode for each in state.nodes.values()} <= set(NODE.moves)

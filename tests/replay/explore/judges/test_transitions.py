"""The judge rejects a transition that the tables lack, and a fold that strays from them."""

import pytest

from rota_events import facts
from rota_events.facts import Entry
from rota_events.inputs import ResumeNode
from rota_events.state.fold.table import STEPS
from rota_replay.explore.judges.names import Rejected
from rota_replay.explore.judges.transitions import TransitionJudge
from rota_replay.explore.run import run_and_check
from rota_replay.scenario.reader import parse_scenario
from tests.events.state.test_lifecycles import JOINED, LOCKED, MADE, STARTED, SUBMITTED
from tests.replay.explore.mutants import wrap_handler

RUNNING = [JOINED, SUBMITTED, LOCKED, MADE, STARTED]


def judge(log):
    transitions = TransitionJudge()
    for seq, fact in enumerate(log, 1):
        transitions.feed(Entry(seq, 0, fact))


@pytest.mark.parametrize(
    ("fact", "message"),
    [
        (LOCKED, "job.locked comes while j is running, and the job life cycle"),
        (facts.JobHeld(job="x"), "job.held comes while x is absent, and the job life cycle"),
        (facts.ArrayFinished(job="j", outcome="failed"), "while j is running, and the job life"),
        (STARTED, "allocation.started comes while a is running, and the allocation life cycle"),
        (facts.NodeRemoved(node="n"), "node.removed comes while n is up, and the node life cycle"),
        (facts.NodeReturned(node="n"), "while n is in touch, and the contact life cycle"),
    ],
)
def test_a_transition_that_a_table_lacks_is_rejected(fact, message):
    judge(RUNNING)
    with pytest.raises(Rejected, match=message):
        judge([*RUNNING, fact])


def test_a_fold_that_strays_from_a_table_is_rejected(monkeypatch):
    monkeypatch.delitem(STEPS, facts.AllocationStarted)
    with pytest.raises(Rejected, match="leaves it made, where its life cycle says running"):
        judge(RUNNING)


def test_explore_fails_a_run_with_such_a_transition(monkeypatch):
    scenario = parse_scenario(
        "- {at: 0, type: node.join, node: n, capacity: {cpu: 1}}\n"
        "- {at: 1, type: node.resume, node: n}\n"
    )
    assert run_and_check(scenario).rejection is None

    @wrap_handler(monkeypatch, ResumeNode)
    def _(real, decision, request):
        decision.emit(facts.NodeResumed(node=request.node))
        return real(decision, request)

    assert run_and_check(scenario).rejection.judge == "unknown-transition"

"""A plain simulation and the pytest plugin notice what the judges notice."""

import json
import sys

import pytest

from rota.cli.main import main
from rota.pytest_plugin.simulated import SimulatedCluster
from rota_replay.explore import after_simulation
from rota_services.node_manager.core import NodeManager
from rota_services.scheduler.core import Scheduler
from tests.services.scheduler.core.test_orders import PREEMPTED_AS_IT_STARTS


@pytest.fixture
def race(tmp_path, monkeypatch):
    """A scenario whose nodes keep a placeholder, which breaks no rule of the checker."""
    monkeypatch.setattr(NodeManager, "_discard", lambda *_: None)
    (tmp_path / "race.yaml").write_text(PREEMPTED_AS_IT_STARTS)
    return str(tmp_path / "race.yaml")


@pytest.mark.parametrize("most_facts", [1_000, 0], ids=["small", "large"])
def test_simulate_fails_a_run_that_a_judge_rejects(race, most_facts, monkeypatch, capsys):
    monkeypatch.setattr(after_simulation, "MOST_FACTS_FOR_ALL_JUDGES", most_facts)
    monkeypatch.setattr(sys, "argv", ["rota", "simulate", race, "--json"])
    monkeypatch.setattr("gc.disable", lambda: None)
    with pytest.raises(SystemExit) as ended:
        main()
    printed = json.loads(capsys.readouterr().out)
    assert (ended.value.code, printed["violations"]) == (1, [])
    assert printed["rejection"]["judge"] == "stray-work"


def test_the_plugin_judges_a_scenario(race):
    with pytest.raises(AssertionError, match="stray-work"):
        SimulatedCluster().play(race)


def test_the_plugin_judges_single_steps(monkeypatch):
    cluster = SimulatedCluster()
    cluster.join("n1", cpu=1)
    cluster.submit("a")
    cluster.judge()
    decide = Scheduler.decide
    monkeypatch.setattr(Scheduler, "decide", lambda self, _, *rest: decide(self, [], *rest))
    with pytest.raises(AssertionError, match="decides-differently"):
        cluster.judge()

"""Policies that users write: how they are loaded, and what they may not do."""

import sys
from itertools import count

import pytest

from rota import BadInput, Config, PolicyError, load_policy
from rota_events.facts import AllocationMade
from rota_events.inputs import Configure
from rota_events.policies.registry import LOADED
from rota_replay.scenario.reader import parse_scenario
from rota_replay.simulator.run import simulate
from tests.services.scheduler.core.bench import Bench

STORY = """
steps:
  - {at: 0, type: job.submit, name: short, duration: 9, time_limit: 1m}
  - {at: 0, type: job.submit, name: long, duration: 9, time_limit: 1h}
  - at: 1
    type: together
    steps:
      - {type: node.join, node: n1, capacity: {cpu: 1}}
      - {type: node.join, node: n2, capacity: {cpu: 4}, labels: {speed: "9"}}
"""
MODULES = count()


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(code):
        module = f"own_policy_{next(MODULES)}"
        (tmp_path / f"{module}.py").write_text(f"import random, time, rota\n{code}\n")
        return f"{module}:mine"

    yield write
    LOADED.clear()


@pytest.fixture
def placed(written, tmp_path):
    def placed(code):
        load_policy(name := written(code), tmp_path)
        facts = []
        scenario = parse_scenario(STORY, "story").with_policy(name)
        simulate(scenario, followers=[lambda link, finished: facts.extend(link.record.facts)])
        return [(fact.job, fact.node) for fact in facts if isinstance(fact, AllocationMade)]

    return placed


def test_a_function_orders_the_jobs_and_a_class_scores_the_nodes(placed):
    assert placed("def mine(job, state, now_us): return 0") == [("j1", "n1"), ("j2", "n2")]
    longest = "def mine(job, state, now_us): return -job.spec.time_limit_us"
    assert placed(longest) == [("j2", "n1"), ("j1", "n2")]
    fastest = """
class mine(rota.Policy):
    def score(self, job, node, state, now_us):
        return int(node.labels.get("speed", 0))
"""
    assert placed(fastest) == [("j1", "n2"), ("j2", "n2")]


def test_all_that_the_manual_offers_can_be_read(placed):
    reading = """
class mine(rota.Policy):
    def score(self, job, node, state, now_us):
        assert state.jobs[job.id] == job and job.resources == {"cpu_milli": 1000}
        assert list(state.nodes) == ["n1", "n2"] and state.config.policy.endswith("mine")
        assert state.past_usage(job.queue, job.user, now_us) == {}
        used = state.in_queue(job.queue, job.user).used
        assert used.get("cpu_milli", 0) == 1000 * len(state.allocations)
        assert state.expected_run_us(job) is None
        return node.capacity["cpu_milli"] - state.on_node(node.name).used.get("cpu_milli", 0)
"""
    assert placed(reading) == [("j1", "n2"), ("j2", "n2")]


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("return 1 // 0", r"raised ZeroDivisionError: .*own_policy_\d+.py:3\)"),
        ("raise SystemExit(3)", "raised SystemExit"),
        ("return state.waiting", "the state offers .* and no waiting"),
        ("return 0.5", "returned 0.5, which is not an integer"),
        ("pass", "returned None"),
        ("job.priority = 9; return 0", r"tried to change the state \(.*py:3\)"),
        ("job.resources['cpu'] = 1; return 0", "tried to change the state"),
        ("state.jobs.pop(job.id); return 0", "tried to change the state"),
        ("state.in_queue(job.queue).used.clear(); return 0", "tried to change the state"),
        ("job.nodes.append('n1'); return 0", "tried to change the state"),
        ("job.move('job.locked', 0); return 0", "tried to change the state"),
        ("return random.getrandbits(99)", r"not deterministic, as it returned \d+ and then \d+"),
        ("return int(time.time())", r"not deterministic, as it calls time\(\)"),
        ("return hash(job.name)", r"not deterministic, as it calls hash\(\)"),
    ],
)
def test_a_policy_that_breaks_its_contract_is_told_how(placed, body, problem):
    with pytest.raises(PolicyError, match=rf":mine failed: for job j1, order .*{problem}"):
        placed(f"def mine(job, state, now_us):\n    {body}")


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("def mime(): pass", r"\.py has no mine \(did you mean 'mime'"),
        ("import not_installed_anywhere", "loading it raised ModuleNotFoundError"),
        ("def mine(:", "loading it raised SyntaxError"),
        ("mine = 3", "neither a subclass of rota.Policy nor a function"),
        ("class mine(rota.Policy):\n    def oder(self): pass", "defines none of order"),
    ],
)
def test_a_policy_that_cannot_be_loaded_says_why(written, tmp_path, code, problem):
    with pytest.raises(BadInput, match=problem):
        load_policy(written(code), tmp_path)
    assert not LOADED


def test_a_missing_module_or_a_file_name_gets_a_hint(written):
    with pytest.raises(BadInput, match="there is no module nowhere on Python's path or in /"):
        load_policy("nowhere:mine")
    with pytest.raises(BadInput, match="or module:name for one of your own"):
        load_policy("folder/mine.py:order")


def test_a_configuration_that_is_sent_imports_nothing(written, tmp_path):
    name = written("def mine(job, state, now_us): return 0")
    sys.path.append(str(tmp_path))
    [reply] = Bench().decide(Configure(config=Config(policy=name))).replies
    assert f"Start the scheduler with --load-policy {name}" in reply.error
    assert name.partition(":")[0] not in sys.modules

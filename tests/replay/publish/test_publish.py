"""`rota publish` on a real `rota up`."""

import json
import signal
import subprocess

import pytest

from rota_events.log.sqlite.reader import LogReader
from rota_events.model.config import Config
from rota_events.state import State
from rota_events.state.fold import apply
from tests.support.cluster import PATIENCE, ROTA, Cluster, eventually
from tests.support.paths import REPOSITORY
from tests.support.scenarios import entries, play

STORIES = REPOSITORY / "tests/replay/simulator/scenarios"
RACE = STORIES / "exit-meets-preemptor.yaml"
ENDLESS = """
config: {policy: fifo, pools: {p: {provider: simulated, capacity: {cpu: 2}}}}
steps:
  - {type: node.join, node: n1, capacity: {cpu: 1}}
  - {type: job.submit, name: endless, array: 0-9, duration: 1h, stop_delay: 1h, grace: 1h}
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("publish") / "cluster"
    with Cluster(folder).up("--cpu", "1", "--allow-test-events") as cluster:
        yield cluster


@pytest.fixture
def scenario(tmp_path):
    def write(text):
        (tmp_path / "scenario.yaml").write_text(text)
        return tmp_path / "scenario.yaml"

    return write


def published(cluster, result):
    with LogReader(cluster.log) as log:
        span = range(result["first_seq"], result["last_seq"] + 1)
        return [entry.fact for entry in log.entries() if entry.seq in span]


def of_jobs(facts):
    return [fact.type for fact in facts if fact.type.startswith(("job.", "allocation."))]


def assert_cleared(cluster):
    state = State()
    with LogReader(cluster.log) as log:
        for entry in log.entries():
            apply(state, *entry)
    assert [each for each in (*state.nodes.values(), *state.jobs.values()) if each.test] == []
    assert [pool.name for pool in state.pools.values() if pool.machines] == []
    assert state.config == Config()


def start(cluster, path):
    command = [*ROTA, "publish", str(path), "--wait", "--json"]
    return cluster.spawn(command, stdout=subprocess.PIPE)


def start_endless(cluster, scenario):
    before = len(cluster.facts("allocation.started"))
    process = start(cluster, scenario(ENDLESS))
    eventually(lambda: len(cluster.facts("allocation.started")) >= before + 3, "the fakes to run")
    return process


def test_two_runs_at_once_each_give_the_facts_of_the_simulation(cluster):
    simulated = of_jobs(entry.fact for entry in entries(play(RACE)))
    for process in [start(cluster, RACE), start(cluster, RACE)]:
        result = json.loads(process.communicate(timeout=PATIENCE)[0])
        facts = published(cluster, result)
        assert (process.returncode, of_jobs(facts)) == (0, simulated)
        assert {fact.test for fact in facts if hasattr(fact, "test")} == {True}
    assert_cleared(cluster)


def test_a_stale_poll_is_stated_live(cluster):
    facts = published(cluster, cluster.json("publish", STORIES / "stale-poll.yaml"))
    assert [fact.outcome for fact in facts if fact.type == "job.finished"] == ["succeeded"]


def test_ctrl_c_clears_the_fakes_away(cluster, scenario):
    process = start_endless(cluster, scenario)
    process.send_signal(signal.SIGINT)
    assert "endless" in json.loads(process.communicate(timeout=PATIENCE)[0])["unfinished"]
    assert process.returncode == 130
    assert_cleared(cluster)


def test_the_next_run_clears_up_after_one_that_was_killed(cluster, scenario):
    start_endless(cluster, scenario).kill()
    cluster.rota("publish", RACE)
    assert_cleared(cluster)


def test_real_work_is_left_alone(cluster, scenario):
    job = cluster.rota("submit", "--name", "a", "--", "sleep", "600").stdout.strip()
    try:
        assert "config.set was refused" in cluster.rota("publish", RACE, status=2).stderr
        node = cluster.json("nodes")[0]["node"]
        removal = scenario(f"- {{type: node.remove, node: {node}}}")
        assert "is a real node" in cluster.rota("publish", removal, status=2).stderr
        steps = "- {type: job.cancel, name: a}\n- {type: job.submit, name: nowhere, duration: 1}"
        result = cluster.json("publish", scenario(steps), "--wait")
        assert (len(result["refused"]), result["unfinished"]) == (1, ["nowhere"])
        assert [each["job"] for each in cluster.json("jobs")] == [job]
        assert_cleared(cluster)
    finally:
        cluster.rota("cancel", job)
        cluster.rota("wait", job, status=None)


def test_an_ordinary_cluster_takes_no_test_events(tmp_path):
    with Cluster(tmp_path / "cluster").up("--nodes", "0") as ordinary:
        assert "--allow-test-events" in ordinary.rota("publish", RACE, status=2).stderr
        assert ordinary.facts("node.joined", "config.applied", "job.submitted") == []


def test_the_configuration_goes_back_though_real_work_came_meanwhile(cluster, scenario):
    process = start_endless(cluster, scenario)
    job = cluster.rota("submit", "--", "sleep", "600").stdout.strip()
    try:
        process.terminate()
        assert process.wait(PATIENCE) == 130
        assert_cleared(cluster)
    finally:
        cluster.rota("cancel", job)
        cluster.rota("wait", job, status=None)


def test_a_failed_expectation_is_a_no(cluster, scenario):
    path = scenario("- {type: expect, facts: job.locked}")
    assert "expected job.locked" in cluster.rota("publish", path, status=1).stderr

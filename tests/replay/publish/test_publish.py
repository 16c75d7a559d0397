"""`rota publish` on a real `rota up`."""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress

import psutil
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
# In each, the fakes have nothing to do for longer than a second before a deadline.
DEADLINES = {
    "preemption": """
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 2}}}
steps:
  - {type: node.join, node: n1, capacity: {cpu: 1}}
  - {type: job.submit, name: low}
  - {at: 0.1, type: job.submit, name: urgent, duration: 0.1, priority: 5}
  - {type: expect, facts: {type: job.finished, job: urgent, outcome: succeeded}}
""",
    "drain": """
- {type: node.join, node: n1, capacity: {cpu: 1}}
- {type: job.submit, name: a}
- {at: 0.1, type: node.drain, node: n1, deadline: 2}
- {type: expect, facts: {type: allocation.stopping, law: drain}}
""",
    "max": """
- {type: node.join, node: n1, capacity: {cpu: 2}}
- {type: job.submit, name: a, resources: {cpu: 2}}
- {at: 0.1, type: config.set, config: {queues: {default: {max: {cpu: 1}, enforce_max_after: 2}}}}
- {type: expect, facts: {type: allocation.stopping, law: max}}
""",
    "lifetime": """
config: {policy: fifo}
steps:
  - {type: node.join, node: n1, capacity: {cpu: 2}, lifetime: 602}
  - {type: job.submit, name: a}
  - {at: 0.1, type: job.submit, name: head, resources: {cpu: 2}, time_limit: 600}
  - {type: job.submit, name: behind, duration: 0.1}
  - {type: expect, facts: {type: job.finished, job: behind}}
""",
    "idle pool node": """
config: {pools: {p: {provider: simulated, capacity: {cpu: 1}, boot_time: 0.1, idle_timeout: 2}}}
steps:
  - {type: job.submit, name: a, duration: 0.1}
  - {type: expect, facts: {type: node.removed}}
""",
    "silent node": """
config: {node_timeout: 1}
steps:
  - {type: node.join, node: n1, capacity: {cpu: 1}}
  - {type: job.submit, name: a, on_disconnect: stop, grace: 0}
  - {at: 0.1, type: node.lose, node: n1}
  - {type: expect, facts: {type: allocation.released, reason: lost}}
""",
    "time limit": """
- {type: node.join, node: n1, capacity: {cpu: 1}}
- {type: job.submit, name: a, time_limit: 2}
- {type: expect, facts: {type: allocation.stopping, reason: timeout}}
""",
}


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


@pytest.mark.parametrize("kind", DEADLINES)
def test_a_run_waits_for_a_deadline(cluster, scenario, kind):
    assert cluster.json("publish", scenario(DEADLINES[kind]), "--wait")["unmet"] == []


def test_a_run_waits_for_a_scheduler_that_is_late_for_a_deadline(cluster, scenario):
    before = len(cluster.facts("job.submitted"))
    scheduler = int(cluster.facts("leader.elected")[-1].scheduler.rpartition(":")[2])
    process = start(cluster, scenario(DEADLINES["preemption"]))
    eventually(lambda: len(cluster.facts("job.submitted")) == before + 2, "both jobs")
    os.kill(scheduler, signal.SIGSTOP)
    try:
        time.sleep(2.5)
    finally:
        os.kill(scheduler, signal.SIGCONT)
    assert json.loads(process.communicate(timeout=PATIENCE)[0])["unmet"] == []


def test_a_run_ends_after_a_wait_to_preempt_that_finds_too_few_victims(cluster, scenario):
    text = """
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0.5}}}
steps:
  - {type: node.join, node: n1, capacity: {cpu: 2}}
  - {type: job.submit, name: low}
  - {type: job.submit, name: high, priority: 9}
  - {at: 0.1, type: job.submit, name: wide, resources: {cpu: 2}, priority: 5}
"""
    result = cluster.json("publish", scenario(text), "--wait")
    assert result["unfinished"] == ["low", "high", "wide"]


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
    job = cluster.rota(
        "submit", "--name", "a", "--time-limit", "1h", "--", "sleep", "600"
    ).stdout.strip()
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


def keepers(cluster):
    found = []
    for process in cluster.descendants():
        with suppress(psutil.Error):
            found += [process] if "--keeper" in process.cmdline() else []
    return found


def test_kept_fakes_live_on_between_events_until_they_are_cleared(cluster, scenario):
    def send(event, status=0):
        return cluster.rota("publish", "--keep", "--event", event, status=status)

    path = scenario("""
config: {policy: fifo}
steps:
  - {type: node.join, node: n1, capacity: {cpu: 1}}
  - {type: job.submit, name: first, duration: 1.5}
  - {type: job.submit, name: second}
""")
    before = len(cluster.facts("allocation.started"))
    assert "n1" in cluster.json("publish", "--keep", path)["kept"]
    eventually(lambda: len(cluster.facts("allocation.started")) == before + 2, "the second job")
    facts = len(cluster.facts())
    assert "--event:1:19: unknown field 'nod'" in send("{type: node.lose, nod: n1}", 2).stderr
    assert "no node 'n2' has joined" in send("{type: node.lose, node: n2}", 1).stderr
    assert "keeps fakes on this cluster" in cluster.rota("publish", RACE, status=2).stderr
    assert len(cluster.facts()) == facts

    elected = cluster.facts("leader.elected")
    cluster.children()["scheduler"].kill()
    eventually(lambda: cluster.facts("leader.elected") != elected, "a new scheduler")
    ending = send("""
- {type: job.exit, name: second, exit_code: 3}
- {type: expect, facts: {type: allocation.released, job: second}}
- {type: expect, never: {type: node.lost, node: n1}}
""")
    assert "outcome=failed" in ending.stdout and ending.stderr == ""

    assert len(keepers(cluster)) == 1
    assert cluster.json("publish", "--clear")["cleared"] == ["n1"]
    assert_cleared(cluster)
    eventually(lambda: not keepers(cluster), "the keeper to end")


def test_two_first_events_share_one_keeper_and_ctrl_c_keeps_the_fakes(cluster):
    def send(event):
        command = [*ROTA, "publish", "--keep", "--wait", "--json", "--event", event]
        return cluster.spawn(command, stdout=subprocess.PIPE)

    before = len(cluster.facts("allocation.started"))
    joins = [send(f"{{type: node.join, node: {each}, capacity: {{cpu: 1}}}}") for each in "xy"]
    assert [each.wait(PATIENCE) for each in joins] == [0, 0]
    waiting = send("{type: job.submit, name: long, duration: 1h}")
    eventually(lambda: len(cluster.facts("allocation.started")) > before, "the job to start")
    waiting.send_signal(signal.SIGINT)
    kept = json.loads(waiting.communicate(timeout=PATIENCE)[0])["kept"]
    assert (waiting.returncode, sorted(kept)) == (130, ["long", "x", "y"])
    cluster.rota("publish", "--clear", env=cluster.env | {"ROTA_USER": "another"})
    assert_cleared(cluster)
    eventually(lambda: not keepers(cluster), "the keeper to end")


@pytest.mark.parametrize("keep", [[], ["--keep"]], ids=["alone", "kept"])
def test_a_users_own_rule_is_checked(cluster, scenario, keep):
    path = scenario("""
- {type: node.join, node: n1, capacity: {cpu: 3}}
- {type: job.submit, name: a, array: 1-3}
""")
    rules = ["--rules", REPOSITORY / "examples/rules.py"]
    result = json.loads(cluster.rota("publish", path, *keep, *rules, "--json", status=1).stdout)
    [violation] = result["violations"]
    assert violation["rule"] == "two-to-a-node"
    assert cluster.facts()[violation["seq"] - 1] == cluster.facts("allocation.made")[-1]
    for keeper in keepers(cluster):
        keeper.terminate()
    eventually(lambda: not keepers(cluster), "the keeper to clear its fakes")
    assert_cleared(cluster)

"""Gangs, preemption and a change of quota, with real processes under `rota up`."""

import pytest

from tests.support.cluster import Cluster, eventually

WAITS_FOR_GO = "until [ -e go ]; do sleep 0.05; done"


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Cluster(tmp_path / "cluster").up("--nodes", "2", "--cpu", "1") as running:
        yield running


def configure(cluster, tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    cluster.rota("config", "apply", "config.yaml")


def test_a_gang_starts_whole_and_a_failing_member_stops_the_rest(cluster, tmp_path):
    meet = 'echo "$ROTA_NODES" > $ROTA_RANK; until [ -s 0 ] && [ -s 1 ]; do sleep 0.05; done'
    cluster.rota("submit", "--wait", "--count", "2", "--", "sh", "-c", meet)
    assert {(tmp_path / rank).read_text() for rank in "01"} == {"local-1,local-2\n"}

    fail = f'[ "$ROTA_RANK" = 0 ] && exit 7; {WAITS_FOR_GO}'
    cluster.rota("submit", "--wait", "--count", "2", "--", "sh", "-c", fail, status=7)
    assert [fact.reason for fact in cluster.facts("allocation.released")[-2:]] == [
        "exited",
        "cancelled",
    ]


def test_a_victim_gets_term_and_runs_again_without_spending_a_retry(cluster, tmp_path):
    configure(
        cluster, tmp_path, "queues: {default: {preempt_lower_priority: true, preempt_after: 0}}"
    )
    script = f'trap "touch saved; exit 0" TERM; touch up-$ROTA_INDEX; {WAITS_FOR_GO}'
    cluster.rota("submit", "--name", "low", "--array", "1-2", "--", "sh", "-c", script)
    eventually(lambda: len(list(tmp_path.glob("up-*"))) == 2, "both traps to be set")
    cluster.rota("submit", "--wait", "--priority", "5", "--", "test", "-e", "saved")
    (tmp_path / "go").touch()
    cluster.rota("wait", "low")

    [unlock] = cluster.facts("job.unlocked")
    assert (unlock.reason, unlock.for_, unlock.spends) == ("preempted", "j2", "")
    assert [fact.signal for fact in cluster.facts("allocation.signalled")] == ["TERM"]
    cluster.rota("replay", "--decide")


def test_a_lowered_max_is_enforced_and_a_raised_one_lets_the_victim_back(cluster, tmp_path):
    cluster.rota("submit", "--name", "work", "--array", "1-2", "--", "sh", "-c", WAITS_FOR_GO)
    eventually(lambda: len(cluster.facts("allocation.started")) == 2, "both to start")
    configure(cluster, tmp_path, "queues: {default: {max: {cpu: 1}, enforce_max_after: 0.2}}")
    eventually(lambda: cluster.facts("job.unlocked"), "the victim to go")
    assert [queue["allocated"] for queue in cluster.json("queues")] == [{"cpu_milli": 1000}]

    configure(cluster, tmp_path, "queues: {default: {max: {cpu: 2}}}")
    eventually(lambda: len(cluster.facts("allocation.started")) == 3, "the victim to start again")
    (tmp_path / "go").touch()
    cluster.rota("wait", "work")
    assert [fact.law for fact in cluster.facts("allocation.stopping")] == ["max"]

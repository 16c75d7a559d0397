"""A user's policy on a live cluster, and in the commands that read its log."""

import json
import os

import pytest

from tests.support.cluster import Cluster, eventually
from tests.support.sample_logs import rota

POLICY = """
import pathlib
pathlib.Path(__file__).with_name("imported").touch()

def longest(job, state, now_us):
    assert job.name != "poison", "no such job"
    return -job.spec.time_limit_us
"""
STORY = """
config: {policy: "site_policy:longest"}
steps:
  - {at: 0, type: job.submit, name: short, duration: 10, time_limit: 1m}
  - {at: 0, type: job.submit, name: %s, duration: 10, time_limit: 1h}
  - {at: 1, type: node.join, node: n1, capacity: {cpu: 1}}
"""
NAME = "site_policy:longest"


@pytest.fixture
def site(tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "site_policy.py").write_text(POLICY)
    (site / "config.yaml").write_text(f"policy: {NAME}\n")
    return site


def test_a_live_policy_orders_jobs_and_its_failure_loses_none(site, tmp_path):
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.up("--cpu", "1", "--config", str(site / "config.yaml"))

        def started_in_order(*names):
            cluster.rota("node", "hold", "local-1")
            for minutes, name in enumerate(names, 1):
                cluster.rota("submit", "--name", name, "--time-limit", f"{minutes}m", "--", "true")
            cluster.rota("node", "resume", "local-1")
            cluster.rota("wait", *names)
            return [fact.job for fact in cluster.facts("job.locked")][-len(names) :]

        assert started_in_order("a", "b") == ["j2", "j1"]
        assert started_in_order("poison", "c") == ["j3", "j4"]
        [failed] = cluster.facts("policy.failed")
        assert "for job j3, order raised AssertionError: no such job" in failed.detail
        assert not cluster.facts("input.refused")
        assert f"easy stands in for the policy {NAME}" in cluster.rota("why", "c").stdout
        assert (
            "has failed" in cluster.rota("config", "apply", site / "config.yaml", status=2).stderr
        )
        again = cluster.rota("replay", "--decide", "--load-policy", NAME, "--json", cwd=site)
        assert json.loads(again.stdout)["unchecked"] == 0


def test_a_scheduler_leads_although_the_policy_fails_at_once(site, tmp_path):
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.up("--cpu", "1").rota("submit", "--name", "poison", "--count", "2", "--", "true")
        cluster.stop()
        cluster.bare().worker("scheduler", "--config", str(site / "config.yaml"))
        eventually(lambda: cluster.rota("jobs", status=None).returncode == 0, "the scheduler")
        assert [job["name"] for job in cluster.json("jobs")] == ["poison"]
        assert [fact.policy for fact in cluster.facts("policy.failed")] == [NAME]


def test_reading_a_log_loads_no_code_and_says_what_it_cannot_know(site):
    (site / "story.yaml").write_text(STORY % "long")
    options = {"cwd": site, "env": os.environ | {"PYTHONPATH": str(site)}}
    rota("simulate", "story.yaml", "--log", "own.db", **options)
    (site / "imported").unlink()

    def output(*arguments):
        result = rota(*arguments, **options)
        return (result.stdout + result.stderr).decode()

    assert "whose code is not loaded here" in output("why", "short", "--log", "own.db")
    assert f"give --load-policy {NAME}" in output("replay", "own.db", "--decide")
    assert "easy stands in for the log's policy" in output("whatif", "own.db", "--policy", "fifo")
    assert "Wrote" in output("report", "own.db", "-o", "own.html")
    output("config", "check", "config.yaml")
    assert not (site / "imported").exists()
    loaded = output("whatif", "own.db", "--policy", "fifo", "--load-policy", NAME)
    assert "GAINS MOST" in loaded and "stands in" not in loaded


@pytest.mark.parametrize("command", [["simulate"], ["explore", "--seeds=1-40", "--processes=2"]])
def test_a_failing_policy_ends_a_simulation_with_one_message(site, command):
    (site / "story.yaml").write_text(STORY % "poison")
    result = rota(*command, site / "story.yaml", status=2, cwd=site.parent)
    assert f"the policy {NAME} failed: for job j".encode() in result.stderr

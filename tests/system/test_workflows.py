"""Workflows with real processes: under `rota run`, and from flags under `rota up`."""

import json
import shutil

import pytest

from tests.support.cluster import Cluster
from tests.support.paths import REPOSITORY

JOBS = """
jobs:
  - {name: a, array: 0-3%1, command: 'mkdir alone && touch a$ROTA_INDEX && rmdir alone'}
  - {name: b, array: 0-3, after_each: a, command: 'test -e a$ROTA_INDEX',
     notify: 'sleep 0.3; echo $ROTA_ENDED_NAME $ROTA_OUTCOME $ROTA_EXIT_CODE > notice'}
  - {name: repair, after_failed: b, command: touch repaired}
  - {name: tidy, after_any: repair, begin: 0.2s, command: touch tidied}
"""


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Cluster(tmp_path / "cluster") as cluster:
        yield cluster


def test_a_run_waits_for_its_notices_and_a_skipped_job_is_no_failure(cluster, tmp_path):
    (tmp_path / "jobs.yaml").write_text(JOBS)
    summary = json.loads(cluster.rota("run", "jobs.yaml", "--cpu", "4", "--json").stdout)
    assert (summary["succeeded"], summary["skipped"], summary["cancelled"]) == (9, 1, 0)
    assert (tmp_path / "notice").read_text() == "b succeeded 0\n"
    assert (tmp_path / "tidied").exists() and not (tmp_path / "repaired").exists()

    (tmp_path / "held.yaml").write_text("- {command: x, hold: true}")
    assert "held.yaml:1:22: `rota run` cannot" in cluster.rota("run", "held.yaml", status=2).stderr


def test_the_example_checkpoints_under_a_shell_that_has_no_handler(cluster, tmp_path):
    shutil.copytree(REPOSITORY / "examples/checkpoint", tmp_path, dirs_exist_ok=True)
    [job] = json.loads(cluster.rota("run", "jobs.yaml", "--json").stdout)["jobs"]
    assert job["state"] == "succeeded" and job["attempt"] >= 2


def test_each_flag_reaches_the_job(cluster, tmp_path):
    cluster.up("--nodes", "2", "--cpu", "2")
    unhandled = ["--time-limit", "100", "--signal", "USR2@99.9", "--", "sleep", "99"]
    notify = ["--notify", 'echo "$ROTA_ENDED_JOB $ROTA_REASON" > notice']
    cluster.rota("submit", "--hold", "--begin", "2020-01-01", *notify, *unhandled)
    gang = [
        "--count",
        "2",
        "--one-per-node",
        "echo $ROTA_COUNT $ROTA_NODES $ROTA_PORT > $ROTA_RANK",
    ]
    cluster.rota("submit", "--after-failed", "j1", *gang)
    assert not cluster.facts("job.locked")
    cluster.rota("resume", "j1")
    cluster.rota("wait", "j2")
    cluster.rota("wait", "rota-notice")
    assert (tmp_path / "notice").read_text() == "j1 exit code 140\n"
    [said] = {(tmp_path / rank).read_text() for rank in "01"}
    count, nodes, port = said.split()
    assert (count, nodes) == ("2", "local-1,local-2") and 20_000 <= int(port) < 32_000

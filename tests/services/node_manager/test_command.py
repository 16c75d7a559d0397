"""`rota node-manager`, with a real scheduler and a real NATS server."""

import pytest

from tests.support.cluster import Cluster, eventually
from tests.support.node import supervisors

GATED = "echo ran >> runs; while [ ! -e gate ]; do sleep 0.02; done; echo done; exit 5"


def test_a_killed_manager_takes_its_job_back_with_the_right_exit_code(tmp_path):
    options = ["--name", "n1", "--cpu", "3", "--gpu", "0", "--containers", "none"]
    options += ["--resource", "licence=2", "--label", "room=b"]
    with Cluster(tmp_path / "c").up("--nodes", "0") as cluster:
        manager = cluster.worker("node-manager", *options)
        job = cluster.rota("submit", "--cwd", tmp_path, "--", "sh", "-c", GATED).stdout.strip()
        eventually((tmp_path / "runs").exists)
        manager.kill()
        manager.wait()
        (tmp_path / "gate").touch()
        eventually(lambda: not supervisors(cluster.folder / "nodes/n1"))
        cluster.worker("node-manager", *options)
        [finished] = eventually(lambda: cluster.facts("job.finished"))
        assert (finished.job, finished.outcome, finished.exit_code) == (job, "failed", 5)
        assert (tmp_path / "runs").read_text() == "ran\n"
        assert cluster.rota("logs", job).stdout == "done\n"
        [joined] = cluster.facts("node.joined")
        assert (joined.capacity["cpu_milli"], joined.capacity["licence"]) == (3000, 2)
        assert joined.labels["room"] == "b"


@pytest.mark.parametrize(
    ("option", "words"),
    [("--cpu=lots", "lots"), ("--label=room", "NAME=VALUE"), ("--backend=cloud", "cloud")],
)
def test_a_bad_setting_is_named(tmp_path, option, words):
    with Cluster(tmp_path / "c") as cluster:
        assert words in cluster.rota("node-manager", option, status=2).stderr

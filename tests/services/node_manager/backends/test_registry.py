"""The registry of back ends, and the capabilities by which the scheduler knows them."""

import subprocess
import sys
from pathlib import Path

import pytest

from rota_events.errors import BadInput
from rota_events.inputs import End, Report
from rota_events.model.capabilities import Capabilities, outside_queue, runs_images
from rota_services.node_manager.backends.interface import NodeSettings
from rota_services.node_manager.backends.registry import prepare_backend
from rota_services.node_manager.supervisor.client import JOURNAL_FILE
from rota_services.node_manager.supervisor.journal import Journal, SupervisedJob
from rota_services.node_manager.supervisor.protocol import ProcessPlan
from tests.support.cluster import Cluster, eventually

ROTA_WITH_TOY = [sys.executable, Path(__file__).with_name("toy_backend.py")]


def test_a_new_back_end_runs_jobs_and_is_known_by_its_capabilities(tmp_path):
    with Cluster(tmp_path / "c").up("--nodes", "0") as cluster:
        cluster.spawn([*ROTA_WITH_TOY, "node-manager", "--backend=toy", "--cpu=4", "--label=a=b"])
        [joined] = eventually(lambda: cluster.facts("node.joined"))
        assert joined.labels == {"containers": "toybox", "rota/outside-queue": "ToyQueue", "a": "b"}

        gang = cluster.rota("submit", "--count", "2", "--", "true").stdout.strip()
        job = cluster.rota("submit", "--image", "any", "--", "one", "two", "three").stdout.strip()
        [finished] = eventually(lambda: cluster.facts("job.finished"))
        assert (finished.job, finished.exit_code) == (job, 3)
        assert "other than ToyQueue" in " ".join(cluster.rota("why", gang).stdout.split())


def test_the_command_takes_its_choices_from_the_registry(tmp_path):
    command = [*ROTA_WITH_TOY, "node-manager", "--dir", tmp_path, "--backend=cloud"]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 2 and "kubernetes, fake or toy" in refused.stderr


@pytest.mark.parametrize(("backend", "module"), [("process", "process"), ("fake", "live_fake")])
def test_only_the_chosen_back_end_is_loaded(tmp_path, backend, module):
    script = f"""
import pathlib, sys
from rota.cli.workers.node_manager import NodeSettings, prepare_backend
folder = pathlib.Path({str(tmp_path)!r})
prepare_backend(NodeSettings(name="n", folder=folder, backend={backend!r}, containers="none"))
print(*(name.partition(".backends.")[2] for name in sys.modules))
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert set(loaded) & {"process", "live_fake", "slurm"} == {module}


def test_one_back_ends_flag_is_refused_by_another(tmp_path):
    settings = NodeSettings(name="n", folder=tmp_path, backend_flags={"--sbatch-arg": ["--qos=a"]})
    with pytest.raises(BadInput, match="--sbatch-arg needs --backend slurm"):
        prepare_backend(settings)


def test_a_node_changes_its_back_end_only_once_its_jobs_have_ended(tmp_path):
    (tmp_path / "supervisor").mkdir()
    journal = Journal(tmp_path / "supervisor" / JOURNAL_FILE)
    plan = ProcessPlan(
        allocation="a1", token=1, env={}, cwd="/", output="", grace_us=0, start_by_us=0
    )
    journal.write(SupervisedJob(plan=plan, report=Report(allocation="a1", token=1), stage="run"))
    settings = NodeSettings(name="n", folder=tmp_path, backend="fake")
    with pytest.raises(BadInput, match="still has jobs on this machine"):
        prepare_backend(settings)
    ended = Report(allocation="a1", token=1, end=End(how="exited", exit_code=0))
    journal.write(SupervisedJob(plan=plan, report=ended, stage="ended"))
    assert callable(prepare_backend(settings))


@pytest.mark.parametrize(
    ("capabilities", "labels"),
    [
        (Capabilities(), {}),
        (Capabilities(container_runtime="podman"), {"containers": "podman"}),
        (Capabilities(outside_queue="Slurm"), {"slurm": "true"}),
    ],
)
def test_capabilities_keep_the_labels_that_stored_logs_have(capabilities, labels):
    assert capabilities.as_labels() == labels
    assert runs_images(labels) == bool(capabilities.container_runtime)
    assert outside_queue(labels) == capabilities.outside_queue

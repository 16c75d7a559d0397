"""The steps of docs/how-to/upgrade.md, on a running cluster of the released commit itself."""

import getpass

import pytest

from benchmarks.measuring import Unavailable
from benchmarks.released import released_environment
from rota_services.launch.nats_server import find_nats_server
from tests.support.cluster import PATIENCE, eventually
from tests.support.lab import Lab


@pytest.fixture
def released(tmp_path):
    """The variable under which `rota` is 0.1.0, in a folder that is not a source tree."""
    try:
        return {"PYTHONPATH": released_environment(tmp_path)["PYTHONPATH"]}
    except Unavailable as reason:
        pytest.skip(str(reason))


def stop(worker):
    worker.terminate()
    worker.wait(PATIENCE)


def test_separate_workers_with_members_are_upgraded_under_a_running_job(
    tmp_path, released, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with Lab(tmp_path / "head") as lab:
        todays, lab.env = lab.env, lab.env | released
        assert "No such command" in lab.rota("backup", status=2).stderr  # so this is 0.1.0
        lab.init(admin=getpass.getuser())
        lab.rota("cluster", "enrol", "n1", "--output", lab.file("n1"))
        lab.spawn([find_nats_server(), "--config", lab.register.configuration(1)])
        as_worker = {"ROTA_CREDENTIALS": str(lab.register.worker_credentials)}
        lab.env |= as_worker
        head, node = [lab.worker("queue-watcher"), lab.worker("scheduler")], lab.node("n1")
        lab.env = todays | released
        eventually(lambda: "n1" in lab.rota("nodes", status=None).stdout, "the node")
        job = "echo ran >> runs; until [ -e done ]; do sleep 0.05; done; echo bye; exit 7"
        lab.rota("submit", "--", "sh", "-c", job)
        eventually((tmp_path / "runs").exists, "the job to start")
        lab.rota("log", "backup", "-o", "before.db")

        lab.env = todays
        lab.rota("cluster", "rewrite")
        lab.rota("cluster", "reload")
        lab.env = todays | as_worker
        for worker, name in zip(head, ("queue-watcher", "scheduler"), strict=True):
            stop(worker)
            lab.worker(name)
        lab.env = todays
        lab.rota("submit", "--wait", "--", "true")
        assert "n1" in version_notes(lab)

        stop(node)
        lab.node("n1")
        eventually(lambda: lab.json("nodes")[0].get("version"), "its new version")
        assert not version_notes(lab)
        (tmp_path / "done").touch()
        lab.rota("wait", "j1", status=None)
        assert [each.exit_code for each in lab.facts("allocation.released")] == [0, 7]
        assert (tmp_path / "runs").read_text() == "ran\n"
        assert lab.rota("logs", "j1", "--tail", "1").stdout == "bye\n"


def version_notes(lab):
    lines = lab.rota("doctor", status=None).stdout.splitlines()
    return "".join(line for line in lines if line.startswith("note") and "version" in line)

"""A busy cluster for each tool: others' jobs always fill its cores, and more of them wait."""

from contextlib import contextmanager

import pytest

import rota
from tests.support.cluster import PATIENCE, Cluster, eventually

CONFIG = """
queues:
  default: {preempt_lower_priority: true, preempt_after: 0}
  lab: {}
  others: {}
"""


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    (folder / "config.yaml").write_text(CONFIG)
    with Cluster(folder / "c") as cluster:
        cluster.env |= {"ROTA_NODE_GPU": "1", "ROTA_NODE_ADDRESS": "127.0.0.1"}
        cluster.up("--cpu", "6", "--config", str(folder / "config.yaml"))
        with rota.connect(cluster.folder, patience=PATIENCE) as client:
            load = client.submit("sleep 0.3", array=range(100_000), queue="others", timeout=None)
            yield cluster
            tasks = load.view().tasks
            assert tasks["queued"] and not tasks["failed"]


@pytest.fixture
def client(busy, here, monkeypatch):
    monkeypatch.setenv("ROTA_DIR", str(busy.folder))
    monkeypatch.delenv("ROTA_URL", raising=False)
    with rota.connect(patience=PATIENCE) as client:
        yield client
        eventually(
            lambda: all(job.queue == "others" for job in client.jobs()), "the tool's jobs to end"
        )


@pytest.fixture
def named(busy, client):
    """Returns the jobs that were submitted with a name."""

    def named(name):
        facts = busy.facts("job.submitted")
        return [client.job(fact.job) for fact in facts if fact.spec and fact.spec.name == name]

    return named


@pytest.fixture
def gpu_taken(client):
    """In this context an urgent job has the only GPU, and has preempted the job that had it."""

    @contextmanager
    def gpu_taken():
        urgent = client.submit("sleep 600", cpu=0, gpu=1, priority=10, timeout=None)
        try:
            eventually(lambda: urgent.view().state == "running", "the preemption")
            yield
        finally:
            urgent.cancel()

    return gpu_taken

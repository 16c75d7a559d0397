"""Submissions that stall or kill a real scheduler, and withdrawing one that is pending."""

import asyncio
import sys

import pytest

from rota import BadInput, JobSpec
from rota_events.model.config import Config
from rota_events.times import SECOND
from rota_services.scheduler.server.fatal_submissions import MOST_DEATHS
from tests.support.cluster import Cluster, until

NODE_TIMEOUT_S = 3
# A scheduler on which a job named `fatal` acts as the OOM killer does, and `slow` computes long.
SCHEDULER = f"""
import os, sys, time
from rota.cli.main import main
from rota_services.scheduler.core import Scheduler

decide = Scheduler.decide

def decide_badly(self, batch, now_us):
    new = [each for each in batch if each.type == "job.submit" and not each.earlier]
    names = [job.name for each in new for job in each.jobs]
    if "fatal" in names:
        os.kill(os.getpid(), 9)
    until = time.monotonic() + {2.5 * NODE_TIMEOUT_S}
    while "slow" in names and time.monotonic() < until:
        pass
    return decide(self, batch, now_us)

Scheduler.decide = decide_badly
sys.argv[1:] = ["scheduler"]
main()
"""


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path / "c").bare() as cluster:
        yield cluster


def named(name, **fields):
    return JobSpec(command="true", name=name, **fields)


def submitted(cluster):
    return [fact.name for fact in cluster.facts("job.submitted")]


async def test_a_submission_that_keeps_killing_the_scheduler_is_set_aside(cluster):
    async with cluster.client(patience=0) as client:
        await client.submit(named("before"), timeout=0)
        await client.submit(named("fatal"), key="k", timeout=0)
        await client.submit(named("after"), timeout=0)
        culprit = asyncio.create_task(client.submit(named("fatal"), key="k", timeout=None))
        cluster.worker("queue-watcher")
        for _ in range(MOST_DEATHS):
            scheduler = cluster.spawn([sys.executable, "-c", SCHEDULER])
            assert await until(scheduler.poll) == -9
        survivor = cluster.spawn([sys.executable, "-c", SCHEDULER])
        with pytest.raises(BadInput, match=f"died {MOST_DEATHS} times"):
            await asyncio.wait_for(culprit, 60)
        await client.submit(named("later"), timeout=None)
    assert submitted(cluster) == ["before", "after", "later"]
    assert {fact.key for fact in cluster.facts("input.refused")} == {"k"}
    assert survivor.poll() is None
    survivor.terminate()
    survivor.wait()
    assert not list(cluster.folder.glob("*-deciding"))


async def test_a_stop_job_outlives_a_decision_that_is_longer_than_its_lease(cluster, tmp_path):
    cluster.worker("queue-watcher")
    cluster.worker("node-manager", "--name", "n", "--cpu", "2", "--containers", "none")
    cluster.spawn([sys.executable, "-c", SCHEDULER])
    go = tmp_path / "go"
    async with cluster.client(patience=60) as client:
        await client.configure(Config(node_timeout_us=NODE_TIMEOUT_S * SECOND))
        job = JobSpec(command=f"until [ -e {go} ]; do sleep 0.1; done", on_disconnect="stop")
        await client.submit(job, timeout=None)
        await until(lambda: cluster.facts("allocation.started"))
        await client.submit(named("slow"), timeout=None)
        go.touch()
        (view,) = await client.wait("j1", timeout=60)
    assert (view.state, view.attempt) == ("succeeded", 1)
    assert cluster.facts("node.lost", "allocation.signalled") == []


async def test_a_pending_submission_is_withdrawn_while_no_worker_runs(cluster):
    async with cluster.client(patience=0) as client:
        await client.submit(named("withdrawn"), key="k", timeout=0)
        await client.submit(named("kept"), key="other", timeout=0)
    said = cluster.rota("cancel", "--key", "k", status=3).stderr
    assert "withdrawal is stored" in said and "may still start" in said
    cluster.worker("scheduler")
    async with cluster.client(patience=60) as client:
        await client.nodes()
        cluster.worker("queue-watcher")
        with pytest.raises(BadInput, match="was withdrawn"):
            await client.submit(named("again"), key="k", timeout=None)
        assert submitted(cluster) == ["kept"]
        assert (await client.withdraw("other")).jobs == ["j1"]
        assert "no submission" in (await client.withdraw("misspelt")).notes[0]
    assert [fact.outcome for fact in cluster.facts("job.finished")] == ["cancelled"]
    assert "has been withdrawn" in cluster.rota("jobs", "--key", "k", status=None).stderr
    cluster.rota("replay", "--decide")

"""A copy of a node's folder or of the log, and a deleted folder, with real workers and jobs."""

import json
import shutil
import signal

import pytest

from tests.support.cluster import is_gone, until
from tests.system.failover.helpers import lead, let_end, lines, one_node_site, run, submit

NODE = ("node-manager", "--name", "n1", "--cpu", "4", "--containers", "none")


@pytest.fixture
async def site(tmp_path):
    async with one_node_site(tmp_path / "site") as site:
        yield site


@pytest.fixture
async def client(site):
    async with site.client() as client:
        await until(client.nodes)
        yield client


def starts(site, name):
    return [line for line in lines(site, name) if line.endswith("start")]


def clone(site, **changes):
    """Start n1 again from a copy of its identity. No `path` is as if on another machine."""
    folder = site.folder / "clone/nodes/n1"
    folder.mkdir(parents=True)
    identity = json.loads((site.folder / "n1/nodes/n1/node.json").read_text())
    (folder / "node.json").write_text(json.dumps(identity | changes))
    site.start("clone", *NODE)


async def test_a_clone_of_a_node_runs_nothing_while_the_node_may_run_jobs(site, client):
    await run(site, client, "wait")
    await run(site, client, "stop", on_disconnect="stop")
    await until(lambda: len(site.facts_of("a", "allocation.started")) == 2)
    clone(site, path="")
    await until(lambda: site.facts_of("a", "input.refused", "node.restarted"))
    assert not site.facts_of("a", "node.restarted")
    await until(lambda: site.said("clone", "is a copy of that of node 'n1'"))
    let_end(site, "stop")
    assert [job.state for job in await client.wait("stop")] == ["succeeded"]

    site.freeze("n1")
    await until(lambda: site.facts_of("a", "node.lost"))
    site.kill("clone")
    site.restart("clone")
    await until(lambda: site.said("clone", "may still run jobs"))
    site.wake("n1")
    let_end(site, "wait")
    assert [job.state for job in await client.wait("wait")] == ["succeeded"]
    assert starts(site, "wait") == starts(site, "stop") == ["1 start"]


async def test_a_copy_of_a_folder_that_is_in_use_on_this_machine_does_not_start(site, client):
    clone(site)
    assert site.exit_status("clone") == 2
    assert site.said("clone", "whose node-manager is running")


async def test_a_manager_whose_node_was_taken_over_stops_its_work(site, client):
    first = await run(site, client, "job", retries=1)
    site.freeze("n1")
    await until(lambda: site.facts_of("a", "node.lost"))
    clone(site, path="")
    await until(lambda: len(starts(site, "job")) == 2)
    site.wake("n1")
    await until(lambda: is_gone(first))
    let_end(site, "job")
    assert [job.state for job in await client.wait("job")] == ["succeeded"]


async def test_a_node_whose_folder_was_deleted_returns_once_its_jobs_have_ended(site, client):
    await run(site, client, "job")
    await until(lambda: site.facts_of("a", "allocation.started"))
    site.kill("n1")
    shutil.rmtree(site.folder / "n1/nodes")
    site.restart("n1")
    await until(lambda: site.said("n1", "the jobs of the old one may still run"))
    assert [job.state for job in await client.jobs()] == ["running"]
    let_end(site, "job")
    (job,) = await client.wait("job")
    assert (job.state, job.exit_code, starts(site, "job")) == ("failed", None, ["1 start"])
    assert "folder was deleted" in job.reason
    await submit(client, "next")
    assert [job.state for job in await client.wait("next")] == ["succeeded"]


@pytest.mark.parametrize(
    ("leaders_forgotten", "manager"), [(0, "frozen"), (0, "killed"), (2, "frozen")]
)
async def test_a_log_put_back_with_cp_gives_no_new_job_an_old_result(
    site, client, leaders_forgotten, manager
):
    site.kill("a", signal.SIGTERM)
    shutil.copyfile(site.log_of("a"), site.folder / "older.db")
    await lead(site, "a", "scheduler")
    for _ in range(leaders_forgotten):
        site.kill("a")
        await lead(site, "a", "scheduler")
    old = await run(site, client, "old", code=7)
    await submit(client, "older", command="echo forgotten")
    await client.wait("older")
    site.freeze("n1") if manager == "frozen" else site.kill("n1")
    let_end(site, "old")
    await until(lambda: is_gone(old))

    site.kill("a", signal.SIGTERM)
    shutil.copyfile(site.folder / "older.db", site.log_of("a"))
    await lead(site, "a", "scheduler")
    assert await submit(client, "new", command="echo new") == ["j1"]
    site.wake("n1") if manager == "frozen" else site.restart("n1")
    assert [(job.state, job.exit_code) for job in await client.wait("new")] == [("succeeded", 0)]
    assert [chunk async for chunk in client.output("new")] == [b"new\n"]
    assert [fact.node for fact in site.facts_of("a", "log.rewound")] == ["n1"]
    outputs = site.folder.glob("n1/nodes/n1/output/*/j2-*")
    assert [each.suffix.partition("-")[0] for each in outputs] == [".before"]
    site.rota("replay", site.log_of("a"), "--decide")

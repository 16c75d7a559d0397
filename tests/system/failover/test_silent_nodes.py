"""Nodes that fall silent, reboot or are upgraded, with real jobs that record their own runs."""

import asyncio
import shutil
import signal
from contextlib import suppress
from time import time_ns

import psutil
import pytest

from rota_events.log.sqlite.reader import LogReader
from rota_events.model.config import Config
from rota_events.times import SECOND
from tests.support.cluster import is_gone, until
from tests.system.chaos.judge import fault_in
from tests.system.failover.helpers import (
    NODE_TIMEOUT_S,
    attempt,
    lead,
    let_end,
    lines,
    one_node_site,
    run,
    start_node,
    submit,
)


@pytest.fixture
async def site(tmp_path):
    async with one_node_site(tmp_path / "site") as site:
        yield site


async def test_each_mode_of_on_disconnect_while_a_node_is_silent_and_when_it_returns(site):
    async with site.client() as client:
        # No node may seem silent but the frozen one, however busy the machine is.
        await client.configure(Config(node_timeout_us=8 * SECOND))
        waiting = await run(site, client, "wait")
        ending = await run(site, client, "ends", code=7)
        replaced = await run(site, client, "replace", retries=5)
        stopped = await run(site, client, "stop", retries=5, on_disconnect="stop")
        site.freeze("n1")
        start_node(site, "n2")
        await attempt(site, "replace", 2)
        assert not is_gone(replaced)
        await attempt(site, "stop", 2)
        assert is_gone(stopped)
        await client.configure(Config(node_timeout_us=30 * SECOND))
        let_end(site, "ends")
        await until(lambda: is_gone(ending))
        assert [(await client.job(name)).attempt for name in ("wait", "ends")] == [1, 1]

        site.wake("n1")
        await until(lambda: is_gone(replaced))
        assert [job.exit_code for job in await client.wait("ends")] == [7]
        assert not is_gone(waiting)
        let_end(site, "wait", "replace", "stop")
        modes = ("wait", "replace", "stop")
        assert {job.state for job in await client.wait(*modes)} == {"succeeded"}
        assert [fault_in(mode, lines(site, mode)) for mode in modes] == [""] * 3
        await until(lambda: any(each.node == "n1" for each in site.facts_of("a", "node.returned")))


async def test_a_rebooted_node_gives_up_what_it_ran(site):
    async with site.client() as client:
        shell = await run(site, client, "again", retries=1, on_disconnect="wait")
        await run(site, client, "once")
        await until(lambda: len(site.facts_of("a", "allocation.started")) == 2)
        supervisor = shell.parent()
        site.kill("n1")
        for process in [supervisor, *supervisor.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        await until(lambda: site.facts_of("a", "node.lost"))
        assert [job.state for job in await client.jobs()] == ["running"] * 2
        site.restart("n1")
        await attempt(site, "again", 2)
        let_end(site, "again")
        assert [job.state for job in await client.wait("again", "once")] == ["succeeded", "failed"]


async def test_a_scheduler_that_was_frozen_listens_for_a_whole_timeout_again(site):
    async with site.client() as client:
        await until(client.nodes)
    site.freeze("n1")
    site.freeze("a")
    await asyncio.sleep(NODE_TIMEOUT_S + 0.5)
    back_us = time_ns() // 1000
    site.wake("a")
    await until(lambda: site.facts_of("a", "node.lost"))
    with LogReader(site.log_of("a")) as log:
        (lost,) = (each for each in log.entries() if each.fact.type == "node.lost")
    assert lost.at_us - back_us >= (NODE_TIMEOUT_S - 0.1) * SECOND


async def test_an_upgrade_of_everything_kills_no_job_and_repeats_none(site):
    async with site.client() as client:
        staying = await run(site, client, "stays")
        ending = await run(site, client, "ends", code=3)
    everything = ("n1", "watcher", "a", "nats-0")
    assert [site.kill(name, signal.SIGTERM) for name in everything][:3] == [0] * 3
    let_end(site, "ends")
    await until(lambda: is_gone(ending))
    for name in everything:
        site.restart(name)
    await until(lambda: site.leads("a") == 2)
    async with site.client() as client:
        assert [job.exit_code for job in await client.wait("ends")] == [3]
        assert not is_gone(staying)
        let_end(site, "stays")
        assert [job.state for job in await client.wait("stays")] == ["succeeded"]
    assert [fault_in("wait", lines(site, name)) for name in ("stays", "ends")] == ["", ""]


async def test_a_restored_log_is_obeyed_and_takes_no_old_run_for_a_new_one(site):
    async with site.client() as client:
        await until(client.nodes)
        site.rota("log", "backup", site.log_of("a"), "-o", site.log_of("backup"))
        for _ in range(2):  # so that the node has heard of later epochs
            site.kill("a")
            await lead(site, "a", "scheduler")
        folder = str(site.folder)
        await submit(client, "old", command="echo old; echo 1 start > old; sleep 999", cwd=folder)
        await until(lambda: lines(site, "old"))
        site.freeze("n1")
        site.kill("a")
        shutil.rmtree(site.folder / "a")
        shutil.move(site.folder / "backup", site.folder / "a")
        await lead(site, "a", "scheduler")
        assert await submit(client, "new", command="echo new") == ["j1"]
        site.wake("n1")
        assert [job.state for job in await client.wait("new")] == ["succeeded"]
        assert [chunk async for chunk in client.output("new")] == [b"new\n"]
    site.rota("replay", site.log_of("a"), "--decide")

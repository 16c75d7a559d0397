"""NATS loses its store, and the cluster says what is wrong and goes on."""

import asyncio
import shutil

import pytest

from rota.client import submitting
from rota.doctor.cluster import ClusterCheck
from rota_events.bus import Message, work_queue
from rota_events.protocol import subjects
from rota_services.scheduler.replication.streams import LEASE_STREAM
from tests.support.cluster import PATIENCE, until
from tests.support.replicas import Site
from tests.system.failover.helpers import REPLICA, lead, names, submit

CACHED_S = 6
"""Longer than nats-server 2.9 keeps in memory a message that nobody reads."""


def remove_store(site):
    shutil.rmtree(site.folder / "nats-0/jetstream")


async def queued(client):
    info = await client.bus.client.jetstream(timeout=PATIENCE).stream_info(work_queue.STREAM)
    return info.state.messages


@pytest.mark.parametrize(
    ("recent", "restart"), [(False, False), (True, False), (False, True)], ids=str
)
async def test_a_pending_submission_outlasts_the_loss_of_the_store(
    tmp_path, monkeypatch, recent, restart
):
    monkeypatch.setattr(submitting, "LOST_ANSWER_S", 0.2)
    monkeypatch.setattr(submitting, "LOOK_UP_EVERY_S", 0.2)
    with Site(tmp_path / "site", recent=recent) as site:
        await lead(site, "scheduler", "scheduler")
        async with site.client() as client:
            await client.bus.enqueue(Message(subjects.submit("other"), b"{}"))
            pending = asyncio.create_task(submit(client, "a"))
            await until(lambda: client.bus.has_queued(subjects.submit(client.bus.user)))
            await asyncio.wait([pending], timeout=1)
            assert await queued(client) == 2  # It is not stored again while NATS has it.
            remove_store(site)
            if restart:
                site.kill("nats-0")
                site.restart("nats-0")
            site.start("watcher", "queue-watcher")
            assert await pending == ["j1"]
            assert await names(client) == ["a"]


async def test_the_workers_replace_their_streams_under_a_live_server(tmp_path):
    with Site(tmp_path / "site") as site:
        await lead(site, "scheduler", "scheduler")
        site.start("watcher", "queue-watcher")
        async with site.client() as client:
            await submit(client, "a")
            site.freeze("watcher")
            site.freeze("scheduler")
            remove_store(site)
            check = ClusterCheck()
            checking = asyncio.create_task(check.run(site.folder, site.url))
            await until(lambda: check.findings)
            checking.cancel()
            [store] = [each for each in check.findings if each.check == "jetstream"]
            assert "cannot write" in store.message
            site.wake("watcher")
            await asyncio.sleep(CACHED_S)  # Looking at the lease would keep it in the cache.
            site.wake("scheduler")
            await until(lambda: site.said("watcher", "work queue replaced"))
            assert await submit(client, "b") == ["j2"]
        assert site.start("other", "scheduler").wait(PATIENCE) == 2  # The lease holds again.


async def test_a_leader_that_cannot_renew_its_lease_says_so_and_recovers(tmp_path):
    """A lease stream that takes no message stands for a JetStream that is down."""
    with Site(tmp_path / "site") as site:
        await lead(site, "scheduler", *REPLICA)
        async with site.client() as client:
            streams = client.bus.client.jetstream(timeout=PATIENCE)
            config = (await streams.stream_info(LEASE_STREAM)).config
            await streams.update_stream(config, max_msg_size=1)

            async def lapsed():
                problem = (await client.problems()).get("lease", "")
                return "lease lapsed" in problem and problem

            assert "message size" in await until(lapsed)
            doctor = site.rota("doctor", "--quick", "--dir", site.folder / "scheduler", status=1)
            assert "lease lapsed" in doctor.stdout
            await streams.update_stream(config)
            assert await client.jobs() == []
            assert await client.problems() == {}

"""Schedulers without --replicas: of two, only one ever leads."""

import shutil

import pytest

from tests.support.cluster import Cluster, is_gone, until
from tests.support.replicas import Site
from tests.system.failover.helpers import lead, names, submit


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path / "site") as site:
        yield site


def refused(site, name, words):
    site.start(name, "scheduler")
    return site.exit_status(name) == 2 and site.said(name, words)


async def test_of_two_started_at_once_one_leads_and_the_other_says_why(site):
    schedulers = {name: site.start(name, "scheduler") for name in "ab"}
    (loser,) = await until(lambda: [name for name in "ab" if schedulers[name].poll()])
    winner = "ab".replace(loser, "")
    await until(lambda: site.leads(winner))
    assert site.said(loser, f"will not lead: this NATS belongs to .*/{winner}/log.db")
    assert site.head(loser).number == 0


async def test_no_other_log_leads_though_the_first_is_frozen_or_dead(site):
    site.start("watcher", "queue-watcher")
    await lead(site, "a", "scheduler")
    async with site.client() as client:
        await submit(client, "one")
        site.rota("log", "backup", site.log_of("a"), "-o", site.log_of("copy"))
        site.freeze("a")
        assert refused(site, "copy", "belongs to the scheduler of")
        site.wake("a")
        await submit(client, "two")
        site.kill("a")
        shutil.move(site.folder / "a", site.folder / "moved")
        assert refused(site, "a", "belongs to cluster .* is empty")
        await lead(site, "moved", "scheduler")
        assert await names(client) == ["one", "two"]


async def test_a_scheduler_that_was_taken_over_while_frozen_stops(site):
    await lead(site, "a", "scheduler")
    site.freeze("a")
    await lead(site, "b", "scheduler", "--take-over")
    site.start("watcher", "queue-watcher")
    async with site.client() as client:
        await submit(client, "one")
    site.wake("a")
    assert (site.exit_status("a"), site.said("a", "/b/log.db has taken the lead")) == (1, 1)
    assert site.head("a").number == 1


async def test_a_scheduler_keeps_its_lease_on_a_server_that_lost_its_store(site):
    await lead(site, "a", "scheduler")
    site.freeze("a")
    site.kill("nats-0")
    shutil.rmtree(site.folder / "nats-0")
    site.restart("nats-0")
    await until(lambda: site.said("nats-0", "is ready") == 2)
    site.wake("a")

    async def has_lease():
        streams = await client.bus.client.jetstream().streams_info()
        return any(each.state.messages for each in streams)

    async with site.client() as client:
        await until(has_lease)
        assert await client.nodes() == []
    assert refused(site, "b", "belongs to the scheduler of")


async def test_up_leads_with_a_copied_restored_or_deleted_log(tmp_path):
    with Cluster(tmp_path / "c").up("--nodes", "0") as first, Cluster(tmp_path / "copy") as copy:
        async with first.client(patience=60) as client:
            await submit(client, "kept")
        children = first.children()
        shutil.copytree(first.folder, copy.folder, ignore=shutil.ignore_patterns("log.db*"))
        first.rota("log", "backup", "-o", copy.log)
        async with copy.up("--nodes", "0").client(patience=60) as client:
            assert await names(client) == ["kept"]
        assert not any(map(is_gone, children.values()))

        first.stop()
        first.log.unlink()
        async with first.up("--nodes", "0").client(patience=60) as client:
            assert await client.jobs() == []

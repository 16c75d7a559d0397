"""Schedulers under --replicas, as processes."""

import asyncio
import sys

import msgspec
import psutil
import pytest
from nats.js.errors import APIError

from rota_events.bus import encode
from rota_events.model.config import Config
from rota_events.protocol import subjects
from rota_events.protocol.messages import Heartbeat, Orders
from rota_events.times import SECOND
from rota_services.launch.nats_server import find_nats_server
from rota_services.scheduler.replication.frames import frame
from rota_services.scheduler.replication.lease import RENEW_US
from rota_services.scheduler.replication.streams import LEASE_STREAM, LOG_STREAM, LOG_SUBJECT
from tests.support.cluster import until
from tests.support.replicas import Site, is_recent
from tests.system.failover.helpers import REPLICA, lead, names, stand_by, submit

LARGE = {"PAD": "x" * 100_000}


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path / "site") as site:
        site.start("watcher", "queue-watcher")
        yield site


async def test_a_standby_takes_over_and_a_woken_leader_says_and_appends_nothing(site):
    config = site.folder / "config.yaml"
    config.write_text("policy: fifo")
    await lead(site, "a", *REPLICA, "--config", config)
    await stand_by(site, "b", *REPLICA, "--config", config)
    async with site.client() as client:
        await submit(client, "one")
        await client.configure(Config(policy="responsive"))
        old, new = sorted("ab", key=site.epoch, reverse=True)
        site.freeze(old)
        epoch = site.epoch(old)
        await until(lambda: site.epoch(new) > epoch)
        # Both hear these, and only the new one may answer.
        epochs, beat = [], Heartbeat(node="n", incarnation=1, cluster="", beat=1, as_of=0)
        await client.bus.subscribe(
            subjects.orders("n"),
            lambda message: epochs.append(msgspec.json.decode(message.data, type=Orders).epoch),
        )
        client.bus.publish(subjects.report("n"), encode(beat))
        await submit(client, "two")
        site.wake(old)
        await until(lambda: site.said(old, "no longer leading") and site.level("a", "b"))
        assert await names(client) == ["one", "two"]
        assert epochs == [epoch + 1]

        site.kill(new)
        assert await submit(client, "three") == ["j3"]
    assert site.facts_of(old, "config.applied")[-1].config.policy == "responsive"


async def test_an_idle_log_does_not_grow_and_cannot_be_cut(site):
    await lead(site, "a", *REPLICA)
    async with site.client() as client:
        streams = client.bus.client.jetstream()
        await asyncio.sleep(3 * RENEW_US / SECOND)
        for cut in (streams.purge_stream(LOG_STREAM), streams.delete_msg(LOG_STREAM, 1)):
            with pytest.raises(APIError, match="not permitted"):
                await cut
        assert (await streams.stream_info(LOG_STREAM)).state.messages == site.head("a").number == 1


async def test_a_takeover_voids_an_unfinished_record_and_a_large_one_commits_whole(site):
    await lead(site, "a", *REPLICA)
    site.kill("a")
    async with site.client() as client:
        begun = frame(b"gone", site.head("a").number + 1, [b"x" * 100], 40)[:-1]
        for message in begun:
            await client.bus.client.jetstream().publish(LOG_SUBJECT, message)
        await lead(site, "b", *REPLICA, "--stream-size", "1Mi")
        site.restart("a")
        await submit(client, "large", env={f"PAD{n}": "x" * 100_000 for n in range(9)})
        await until(lambda: site.level("a", "b"))
    assert [fact.name for fact in site.facts_of("a", "job.submitted")] == ["large"]


async def test_a_new_standby_comes_up_after_the_stream_has_dropped_records(site):
    bounded = (*REPLICA, "--stream-size", "1Mi")
    await lead(site, "a", *bounded)
    async with site.client() as client:
        for index in range(12):
            await submit(client, f"job-{index}", env=LARGE)
        kept = (await client.bus.client.jetstream().stream_info(LOG_STREAM)).state
        assert kept.first_seq > 2
        assert kept.bytes <= 1 << 20
        site.kill("a")
        site.start("b", *bounded)
        await until(lambda: site.said("b", "no longer holds record 1"))
        site.restart("a")
        await until(lambda: site.level("a", "b"))
    assert len(site.facts_of("b", "job.submitted")) == 12


async def test_moving_to_replicas_and_back_keeps_the_history(site):
    await lead(site, "a", "scheduler")
    async with site.client() as client:
        await submit(client, "alone")
        site.start("b", *REPLICA)
        await until(lambda: site.said("b", "cannot lead.*has no --replicas|no --replicas.*cannot"))
        site.kill("a")
        await lead(site, "a", *REPLICA)
        site.kill("a")
        await submit(client, "replicated")

        reasons = {"a": "kept with --replicas", "c": "use --replicas"}
        for name in reasons:
            site.start(name, "scheduler")
        for name, words in reasons.items():
            assert (site.exit_status(name), site.said(name, words)) == (2, 1)
        site.kill("b")
        await lead(site, "a", "scheduler", "--take-over")
        assert not (site.folder / "a/log.db.replicated").exists()
        assert await names(client) == ["alone", "replicated"]


@pytest.mark.parametrize("fault", ["lost", "forked"])
async def test_a_stream_that_is_untrue_stops_a_scheduler_and_is_restored(site, fault):
    await lead(site, "a", *REPLICA)
    async with site.client() as client:
        await submit(client, "kept")
        streams, head = client.bus.client.jetstream(), site.head("a")
        if fault == "lost":
            await streams.delete_stream(LOG_STREAM)
            await streams.delete_stream(LEASE_STREAM)
        else:
            last = (await streams.get_last_msg(LOG_STREAM, LOG_SUBJECT)).data
            await streams.publish(LOG_SUBJECT, last.replace(b"kept", b"else"))
        assert await asyncio.to_thread(site.exit_status, "a") == 1
        words = "has lost records 1 to 2" if fault == "lost" else "forks at or before record 2"
        assert site.said("a", f"{words}.*--restore-stream") == 1
        assert site.head("a") == head

        if fault == "lost":
            site.start("b", *REPLICA)
            await until(lambda: site.said("b", "had record 2"))
        await lead(site, "a", *REPLICA, "--restore-stream")
        if fault == "forked":
            site.start("b", *REPLICA)
        await until(lambda: site.level("a", "b"))
        assert await names(client) == ["kept"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
async def test_a_leader_whose_disk_is_full_makes_way_and_follows_when_there_is_room(site):
    await lead(site, "a", *REPLICA)
    await stand_by(site, "b", *REPLICA)
    leader = psutil.Process(site.processes["a"].pid)
    limits = leader.rlimit(psutil.RLIMIT_FSIZE)
    full = (site.folder / "a/log.db-wal").stat().st_size
    leader.rlimit(psutil.RLIMIT_FSIZE, (full, limits[1]))
    async with site.client() as client:
        assert await submit(client, "one") == ["j1"]
        assert site.leads("b")
        assert not site.facts_of("a", "job.submitted")
        leader.rlimit(psutil.RLIMIT_FSIZE, limits)
        await until(lambda: site.level("a", "b"))
        assert await names(client) == ["one"]


def test_copies_are_refused_where_they_would_not_be_safe(site):
    said = site.rota("scheduler", "--replicas", "3", status=2).stderr
    recent = is_recent(find_nats_server())
    assert ("a cluster of NATS servers" if recent else "drop or fork acknowledged records") in said

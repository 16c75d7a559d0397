"""What both buses promise, and what only NATS can get wrong."""

import asyncio
import random
import shutil
import signal
import socket
from itertools import chain, repeat

import pytest
from msgspec.structs import replace

from rota import JobSpec
from rota_events.bus import (
    MAX_QUEUED_SUBMISSIONS,
    Message,
    NoAnswer,
    NobodyListening,
    QueueFull,
    work_queue,
)
from rota_events.bus.memory import MemoryBus
from rota_events.bus.nats import NatsBus
from rota_events.errors import Unreachable
from rota_events.protocol import subjects
from tests.support.cluster import Cluster, until

LARGE = random.Random(1).randbytes(3_500_000)


@pytest.fixture
def server(tmp_path):
    with Cluster(tmp_path / "c").bare() as cluster:
        yield cluster


@pytest.fixture
async def nats_bus(server):
    bus = await NatsBus.connect(server.connection, wait=True)
    yield bus
    await bus.close()


@pytest.fixture(params=["memory", "nats"])
def bus(request):
    return MemoryBus() if request.param == "memory" else request.getfixturevalue("nats_bus")


async def test_messages_of_any_size_arrive_whole_and_in_order(bus):
    heard = []
    await bus.subscribe(subjects.ALL_REPORT, heard.append)
    sent = [Message(subjects.report("a.b *"), data) for data in (b"1", LARGE, b"", b"2")]
    for message in sent:
        bus.publish(*message)
    await until(lambda: len(heard) == len(sent))
    assert heard == sent


async def test_a_request_is_answered_or_says_why_not(bus):
    subject = subjects.query(bus.user)
    with pytest.raises(NobodyListening):
        await bus.request(subject, b"", 30)
    await bus.subscribe(subject, lambda asked: asked.data and bus.answer(asked, asked.data[::-1]))
    assert await bus.request(subject, LARGE, 30) == LARGE[::-1]
    with pytest.raises(NoAnswer) as silence:
        await bus.request(subject, b"", 0.05)
    assert not isinstance(silence.value, NobodyListening)


async def test_submissions_wait_in_order_until_settled(bus):
    sent = [Message(subjects.submit("ann"), data, "to.me") for data in (b"1", LARGE, b"3")]
    for message in sent:
        await bus.enqueue(message)
    first, second = [], []
    consumer = asyncio.create_task(bus.consume(first.append))
    await until(lambda: len(first) >= 3)
    assert [each.message for each in first[:3]] == sent
    bus.settle(first[0].position)
    consumer.cancel()
    await asyncio.wait([consumer])
    consumer = asyncio.create_task(bus.consume(second.append))
    await until(lambda: len(second) >= 2)
    consumer.cancel()
    await asyncio.wait([consumer])
    # `more` may differ, since a redelivery cannot tell what is behind it.
    assert sorted(each[:3] for each in second[:2]) == [each[:3] for each in first[1:3]]


async def test_a_flood_is_refused_at_the_stated_limit(bus):
    message = Message(subjects.submit("ann"), b"{}")
    for _ in range(MAX_QUEUED_SUBMISSIONS // 500):
        await asyncio.gather(*(bus.enqueue(message) for _ in range(500)))
    with pytest.raises(QueueFull, match="10,000"):
        await bus.enqueue(message)


async def test_parts_leave_the_stream_when_settled_or_orphaned(nats_bus, monkeypatch):
    monkeypatch.setattr(work_queue, "ORPHAN_AGE_S", 0.2)
    streams = nats_bus.client.jetstream()
    await nats_bus.enqueue(Message(subjects.submit("ann"), LARGE))
    await streams.publish(subjects.part(subjects.submit("ann"), "orphan", 0), b"x")
    taken = []

    def settle(delivery):
        taken.append(delivery.message.data)
        nats_bus.settle(delivery.position)

    async def empty():
        return not (await streams.stream_info(work_queue.STREAM)).state.messages

    consumer = asyncio.create_task(nats_bus.consume(settle))
    await until(empty)
    consumer.cancel()
    await asyncio.wait([consumer])
    assert taken[0] == LARGE


async def test_nothing_published_while_down_is_sent_late(server, nats_bus):
    heard = []
    await nats_bus.subscribe("news", heard.append)
    await nats_bus.subscribe("question", lambda _: server.stop(signal.SIGKILL))
    with pytest.raises(NoAnswer, match="connection broke"):
        await nats_bus.request("question", b"", 60)
    nats_bus.publish("news", b"stale")
    server.bare()
    await until(lambda: nats_bus.publish("news", b"fresh") or heard)
    assert {message.data for message in heard} == {b"fresh"}


async def test_a_client_fails_fast_and_says_why(server):
    with pytest.raises(Unreachable, match="refused the secret") as refusal:
        await NatsBus.connect(replace(server.connection, token="wrong"))
    assert "wrong" not in str(refusal.value)
    server.stop()
    with pytest.raises(Unreachable, match="nothing is listening"):
        await NatsBus.connect(server.connection)


async def test_an_old_receipt_settles_nothing_in_a_stream_made_anew(nats_bus):
    taken, streams = [], nats_bus.client.jetstream()
    consumer = asyncio.create_task(nats_bus.consume(taken.append))
    await nats_bus.enqueue(Message(subjects.submit("ann"), b"old"))
    await until(lambda: taken)
    await streams.delete_stream(work_queue.STREAM)
    await nats_bus.enqueue(Message(subjects.submit("ann"), b"new"))
    await until(lambda: len(taken) == 2)
    nats_bus.settle(taken[0].position)
    consumer.cancel()
    await asyncio.wait([consumer])
    assert taken[1].position > taken[0].position
    assert (await streams.stream_info(work_queue.STREAM)).state.messages == 1


async def test_a_submission_outlasts_a_frozen_server_and_counts_once(server):
    server.worker("scheduler")
    server.worker("queue-watcher")
    async with server.client(patience=60) as client:
        await client.submit(JobSpec(command="true"), timeout=None)
    async with server.client(patience=0) as client:
        server.process.send_signal(signal.SIGSTOP)
        submitting = asyncio.create_task(client.submit(JobSpec(command="true"), timeout=None))
        await asyncio.wait([submitting], timeout=work_queue.BRIEF_TIMEOUT_S + 0.3)
        server.process.send_signal(signal.SIGCONT)
        assert (await submitting).jobs == ["j2"]
    assert len(server.facts("job.submitted")) == 2


async def test_a_silent_server_is_passed_over_for_the_next(server, monkeypatch):
    monkeypatch.setattr("rota_events.bus.nats.CONNECT_TIMEOUT_S", 3600)
    monkeypatch.setattr("rota_events.bus.nats.cycle", lambda servers: chain(servers, repeat(good)))
    good = server.connection.url
    with socket.create_server(("127.0.0.1", 0)) as silent:
        both = f"nats://127.0.0.1:{silent.getsockname()[1]},{good}"
        async with asyncio.timeout(60):
            bus = await NatsBus.connect(replace(server.connection, url=both))
    assert bus.connected
    await bus.close()


async def test_a_private_server_takes_a_bound_that_the_free_disk_lacks(server, nats_bus):
    bound = shutil.disk_usage(server.folder).total + 1
    made = await nats_bus.client.jetstream(timeout=60).add_stream(name="wide", max_bytes=bound)
    assert made.config.max_bytes == bound

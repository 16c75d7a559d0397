"""Large messages on a real server: in flight while it is killed or frozen, and in pages."""

import asyncio
import random
import signal

import pytest

from rota_events.bus import Message, NoAnswer, NobodyListening, pages
from rota_events.bus.nats import NatsBus
from rota_events.protocol import subjects
from rota_services.monitoring.monitor import MONITOR, watch_bus
from tests.support.cluster import PATIENCE, Cluster, until

HUGE = random.Random(1).randbytes(24 << 20)
"""More than the sockets' buffers hold, so that its sender has to wait."""
ASKED = subjects.query("ann")


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr("rota_events.bus.login.PING_S", 0.5)
    monkeypatch.setattr("rota_events.bus.outbox.STALLED_S", 0.2)
    monkeypatch.setattr("rota_services.launch.nats_server.local_user", lambda: "ann")
    with Cluster(tmp_path / "c").bare() as cluster:
        yield cluster


@pytest.fixture
async def connect(server):
    buses = []

    async def connect():
        buses.append(await NatsBus.connect(server.connection, wait=True))
        return buses[-1]

    yield connect
    for bus in buses:
        await bus.close()


async def outage(server, how, *buses):
    """Let the connections break, and then bring the frozen server back or replace it."""
    if how == "killed":
        server.stop(signal.SIGKILL)
    await until(lambda: not any(bus.connected for bus in buses))
    server.bare() if how == "killed" else server.process.send_signal(signal.SIGCONT)
    await until(lambda: all(bus.connected for bus in buses))


async def answering(bus):
    await bus.subscribe(ASKED, lambda asked: bus.answer(asked, HUGE))
    return bus


@pytest.mark.parametrize("how", ["killed", "frozen"])
async def test_a_sender_that_was_stuck_says_so_and_sends_again(server, connect, how, monkeypatch):
    for sources in ("problems", "probes", "collectors"):
        monkeypatch.setattr(MONITOR, sources, {})
    bus, heard = await connect(), []
    watch_bus(bus)
    await bus.subscribe("news", lambda message: heard.append(message.data))
    server.process.send_signal(signal.SIGSTOP)
    bus.publish("news", HUGE)
    await until(lambda: "cannot send" in MONITOR.find_problems().get("bus", ""))
    tasks = len(asyncio.all_tasks())
    await outage(server, how, bus)
    await until(lambda: bus.publish("news", b"small") or heard)
    await until(lambda: len(asyncio.all_tasks()) <= tasks)  # The old connection left none behind.
    bus.publish("news", HUGE[::-1])
    await until(lambda: heard[-1] != b"small")
    assert set(heard) == {b"small", HUGE[::-1]}
    assert not MONITOR.find_problems()


async def test_a_short_freeze_loses_nothing(server, connect, monkeypatch):
    monkeypatch.setattr("rota_events.bus.login.PING_S", PATIENCE)
    bus, heard = await connect(), []
    await bus.subscribe("news", lambda message: heard.append(message.data))
    server.process.send_signal(signal.SIGSTOP)
    bus.publish("news", HUGE)
    bus.publish("news", b"last")
    await until(lambda: bus.outbox.stalled)
    server.process.send_signal(signal.SIGCONT)
    await until(lambda: len(heard) == 2)
    assert heard == [HUGE, b"last"] and not bus.outbox.stalled


@pytest.mark.parametrize("how", ["killed", "frozen"])
async def test_every_call_ends_while_large_ones_are_in_flight(server, connect, how):
    bus, submission = await connect(), Message(subjects.submit("ann"), HUGE[: 1 << 17])
    await bus.enqueue(submission)
    server.process.send_signal(signal.SIGSTOP)
    calls = [bus.request(ASKED, HUGE, 3600), *(bus.enqueue(submission) for _ in range(200))]
    calls = asyncio.gather(*calls, return_exceptions=True)
    await until(lambda: bus.outbox.stalled)
    await outage(server, how, bus)
    async with asyncio.timeout(PATIENCE):
        asked, *stored = await calls
        assert isinstance(asked, NoAnswer) and all(isinstance(each, NoAnswer) for each in stored)
        await bus.enqueue(submission)


async def test_closing_does_not_wait_for_a_frozen_server(server, monkeypatch):
    monkeypatch.setattr("rota_events.bus.login.PING_S", 3600)
    bus = await NatsBus.connect(server.connection, wait=True)
    monkeypatch.setattr("rota_events.bus.nats.CONNECT_TIMEOUT_S", 0.2)
    server.process.send_signal(signal.SIGSTOP)
    bus.publish("news", HUGE)
    await until(lambda: bus.outbox.stalled)
    assert (await asyncio.wait([asyncio.create_task(bus.close())], timeout=PATIENCE))[0]


@pytest.mark.parametrize("how", ["killed", "frozen"])
async def test_an_answer_that_is_cut_short_can_be_asked_for_again(server, connect, how):
    answerer, asker = await answering(await connect()), await connect()
    asking = asyncio.create_task(asker.request(ASKED, b"", 3600))
    while not asker.client.stats["in_msgs"]:
        await asyncio.sleep(0)
    server.process.send_signal(signal.SIGSTOP)
    await outage(server, how, answerer, asker)
    with pytest.raises(NoAnswer) as lost:
        await asking
    assert not isinstance(lost.value, NobodyListening)
    await answerer.subscribe("news", print)  # returns once the server has its subscriptions
    assert await asker.request(ASKED, b"", PATIENCE) == HUGE


async def test_an_asker_that_stops_reading_is_sent_one_page(connect, monkeypatch):
    monkeypatch.setattr(pages, "KEPT_S", 0.2)
    answerer, asker = await answering(await connect()), await connect()
    asker.publish(ASKED, b"", f"{subjects.inbox('ann')}.gone.0-paged")
    await until(lambda: answerer.outbox.dropped)
    assert 0 < answerer.client.stats["out_bytes"] <= pages.PAGE_BYTES


async def test_an_asker_that_knows_no_pages_gets_the_whole_answer(connect):
    _, asker = await answering(await connect()), await connect()
    with asker.expecting(ASKED) as (reply, answer):
        asker.publish(ASKED, b"", reply)
        assert await asyncio.wait_for(answer, PATIENCE) == HUGE
    assert asker.client.stats["out_msgs"] == 1

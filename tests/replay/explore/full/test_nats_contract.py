"""What the workers rely on NATS for. Each contract runs on the real server and on its stand-in."""

import asyncio
from contextlib import asynccontextmanager

import nats
import pytest
from nats.js import api
from nats.js.errors import (
    APIError,
    BucketNotFoundError,
    KeyNotFoundError,
    KeyWrongLastSequenceError,
    NoStreamResponseError,
)

from rota_events.bus import Message, NobodyListening
from rota_events.bus.connection import Connection
from rota_events.bus.nats import NatsBus
from rota_events.protocol import subjects
from rota_replay.explore.full.cluster import URL
from rota_replay.explore.full.kernel import Host, Kernel, Process
from rota_replay.explore.full.nats_server import SimulatedNats
from rota_replay.explore.full.network import TcpNetwork
from rota_replay.explore.full.system import System
from tests.support.cluster import Cluster, until

CONTRACTS = []
LARGE = bytes(range(256)) * 10_000
ACK_WAIT_S = 0.5


def contract(check):
    CONTRACTS.append(check)
    return check


@asynccontextmanager
async def connected(connection):
    bus = await NatsBus.connect(connection, wait=True)
    try:
        yield bus
    finally:
        await bus.close()


async def run(check, connection):
    async with connected(connection) as bus:
        await check(bus, bus.client, bus.client.jetstream())


async def refusal(call):
    with pytest.raises(APIError) as refused:
        await call
    return refused.value.code, refused.value.err_code


async def span(streams, name):
    state = (await streams.stream_info(name)).state
    return state.messages, state.first_seq, state.last_seq


async def work_queue(streams, **options):
    await streams.add_stream(name="Q", subjects=["q.>"], retention=api.RetentionPolicy.WORK_QUEUE)
    return await streams.add_consumer(
        "Q",
        durable_name="c",
        filter_subject="q.jobs.*",
        ack_policy=api.AckPolicy.EXPLICIT,
        **{"ack_wait": 30, "max_ack_pending": 1000} | options,
    )


async def pull(client, batch=10, for_s=0.1):
    """Return the messages of one pull. One that is not filled must end with status 408."""
    inbox = await client.subscribe(client.new_inbox())
    request = b'{"batch": %d, "expires": %d}' % (batch, for_s * 1e9)
    await client.publish("$JS.API.CONSUMER.MSG.NEXT.Q.c", request, inbox.subject)
    got = []
    while len(got) < batch and (message := await inbox.next_msg(30)).reply:
        got.append(message)
    assert len(got) == batch or message.headers["Status"] == "408"
    await inbox.unsubscribe()
    return got


def bodies(messages):
    return [each.data for each in messages]


@contract
async def wildcards_match_whole_tokens(bus, client, streams):
    heard = {pattern: [] for pattern in ("a.b", "a.*", "a.>", "*.b.c", ">")}
    for pattern, messages in heard.items():
        await bus.subscribe(pattern, messages.append)
    for subject in ("a", "a.b", "a.bb", "a.b.c", "aa.b", "end"):
        bus.publish(subject, b"")
    await until(lambda: len(heard[">"]) == 6)
    assert {pattern: [each.subject for each in got] for pattern, got in heard.items()} == {
        "a.b": ["a.b"],
        "a.*": ["a.b", "a.bb"],
        "a.>": ["a.b", "a.bb", "a.b.c"],
        "*.b.c": ["a.b.c"],
        ">": ["a", "a.b", "a.bb", "a.b.c", "aa.b", "end"],
    }


@contract
async def headers_and_binary_bodies_arrive_unchanged(bus, client, streams):
    listening = await client.subscribe("a")
    await client.publish("a", b"\r\nPING\r\n\0", "back", {"Name": "two words"})
    got = await listening.next_msg(30)
    assert (got.data, got.reply, got.headers) == (b"\r\nPING\r\n\0", "back", {"Name": "two words"})


@contract
async def a_request_learns_that_its_listener_has_gone(bus, client, streams):
    subject = subjects.query(bus.user)
    async with connected(bus.connection) as other:
        await other.subscribe(subject, lambda asked: other.answer(asked, asked.data[::-1]))
        assert await bus.request(subject, LARGE, 30) == LARGE[::-1]

    async def nobody_listens():
        outcome, *_ = await asyncio.gather(bus.request(subject, b"", 1), return_exceptions=True)
        return isinstance(outcome, NobodyListening)

    await until(nobody_listens)
    await (await client.subscribe("a")).unsubscribe()
    with pytest.raises(nats.errors.NoRespondersError):
        await client.request("a", timeout=30)


@contract
async def a_missing_stream_says_so(bus, client, streams):
    assert await refusal(streams.stream_info("S")) == (404, 10059)
    assert await refusal(streams.get_msg("S", 1)) == (404, 10059)
    assert await refusal(streams.delete_stream("S")) == (404, 10059)
    assert await refusal(streams.add_consumer("S", durable_name="c")) == (404, 10059)
    with pytest.raises(NoStreamResponseError):
        await streams.publish("s", b"")


@contract
async def a_stream_is_made_once_and_can_grow(bus, client, streams):
    made = await streams.add_stream(name="S", subjects=["s"], max_bytes=1000)
    assert (made.config.max_msgs, made.config.num_replicas) == (-1, 1)
    assert await span(streams, "S") == (0, 0, 0)
    await streams.publish("s", b"1")
    again = await streams.add_stream(name="S", subjects=["s"], max_bytes=1000)
    assert (again.created, again.state.messages) == (made.created, 1)
    assert await refusal(streams.add_stream(name="S", subjects=["s"], max_bytes=9)) == (400, 10058)
    await streams.update_stream(made.config.evolve(max_bytes=2000))
    assert (await streams.stream_info("S")).config == made.config.evolve(max_bytes=2000)
    await streams.delete_stream("S")
    anew = await streams.add_stream(name="S", subjects=["s"])
    assert anew.created != made.created
    assert (await streams.publish("s", b"1")).seq == 1


@contract
async def only_the_expected_sequence_is_appended(bus, client, streams):
    await streams.add_stream(name="S", subjects=["s"])

    def append(after, data):
        return streams.publish("s", data, headers={"Nats-Expected-Last-Sequence": str(after)})

    assert await refusal(append(1, b"early")) == (400, 10071)
    receipt = await append(0, b"first")
    assert (receipt.stream, receipt.seq) == ("S", 1)
    assert await refusal(append(0, b"rival")) == (400, 10071)
    assert (await append(1, b"second")).seq == 2
    assert (await streams.get_msg("S", 1)).data == b"first"
    last = await streams.get_last_msg("S", "s")
    assert (last.seq, last.data, last.headers) == (
        2,
        b"second",
        {"Nats-Expected-Last-Sequence": "1"},
    )
    assert await refusal(streams.get_msg("S", 3)) == (404, 10037)


@contract
async def a_full_stream_drops_its_oldest(bus, client, streams):
    await streams.add_stream(name="ONE", subjects=["one"], max_msgs=1)
    await streams.add_stream(name="SMALL", subjects=["small"], max_bytes=500)
    for _ in range(5):
        await streams.publish("one", b"x")
        await streams.publish("small", b"x" * 100, headers={"A": "b"})
    assert await span(streams, "ONE") == (1, 5, 5)
    assert await span(streams, "SMALL") == (3, 3, 5)
    assert (await streams.stream_info("SMALL")).state.bytes == 471
    assert await refusal(streams.get_msg("SMALL", 2)) == (404, 10037)


@contract
async def a_full_work_queue_refuses_the_newest(bus, client, streams):
    new = api.DiscardPolicy.NEW
    await streams.add_stream(name="ONE", subjects=["one"], max_msgs=1, discard=new)
    await streams.add_stream(name="SMALL", subjects=["small"], max_bytes=500, discard=new)
    for subject in ("one", "small"):
        await streams.publish(subject, b"x" * 300)
        with pytest.raises(APIError, match="maximum") as refused:
            await streams.publish(subject, b"x" * 300)
        assert refused.value.err_code == 10077


@contract
async def a_purge_takes_what_matches_below_a_sequence(bus, client, streams):
    await streams.add_stream(name="S", subjects=["s.>"])
    for subject in ("s.a.1", "s.b.1", "s.a.2", "s.a.3"):
        await streams.publish(subject, b"")
    await streams.purge_stream("S", seq=4, subject="s.a.*")
    assert (await span(streams, "S"))[::2] == (2, 4)
    assert await refusal(streams.get_msg("S", 3)) == (404, 10037)
    await streams.purge_stream("S")
    assert await span(streams, "S") == (0, 5, 4)


@contract
async def a_key_is_replaced_only_by_who_read_it_last(bus, client, streams):
    with pytest.raises(BucketNotFoundError):
        await streams.key_value("B")
    await streams.create_key_value(bucket="B", ttl=3600)
    bucket = await streams.key_value("B")
    with pytest.raises(KeyNotFoundError):
        await bucket.get("a")
    assert [await bucket.update(key, b"1", 0) for key in "ab"] == [1, 2]
    for stale in (0, 2):
        with pytest.raises(KeyWrongLastSequenceError):
            await bucket.update("a", b"2", stale)
    assert await bucket.update("a", b"3", 1) == 3
    entry = await bucket.get("a")
    assert (entry.value, entry.revision) == (b"3", 3)
    assert await span(streams, "KV_B") == (2, 2, 3)


@contract
async def a_pull_takes_the_oldest_and_an_ack_removes_it(bus, client, streams):
    made = await work_queue(streams, max_ack_pending=2)
    for number, subject in enumerate(("q.jobs.a", "q.other", "q.jobs.b", "q.jobs.a"), 1):
        await streams.publish(subject, b"%d" % number, headers={"A": "b"})
    first, second = await pull(client)
    assert (first.subject, first.data, first.headers) == ("q.jobs.a", b"1", {"A": "b"})
    assert (second.metadata.sequence.stream, second.metadata.num_delivered) == (3, 1)
    assert (first.metadata.num_pending, second.metadata.num_pending) == (2, 1)
    again = await work_queue(streams, max_ack_pending=2)
    assert (again.created, again.num_ack_pending, again.num_pending) == (made.created, 2, 1)
    await client.publish(first.reply, b"+ACK")
    assert bodies(await pull(client, 1, 30)) == [b"4"]

    async def removed():
        return await span(streams, "Q") == (3, 2, 4)

    await until(removed)


@contract
async def an_open_pull_is_served_at_once(bus, client, streams):
    await work_queue(streams)
    waiting = asyncio.create_task(pull(client, 1, 20))
    await asyncio.sleep(0.05)
    await streams.publish("q.jobs.a", b"1")
    assert bodies(await waiting) == [b"1"]


@contract
async def what_is_handed_back_comes_before_what_is_new(bus, client, streams):
    await work_queue(streams)
    await streams.publish("q.jobs.a", b"1")
    (taken,) = await pull(client)
    await streams.publish("q.jobs.a", b"2")
    await client.request(taken.reply, b"-NAK", timeout=30)
    again = await pull(client, 2, 20)
    assert [(each.data, each.metadata.num_delivered) for each in again] == [(b"1", 2), (b"2", 1)]


@contract
async def a_message_returns_unless_work_on_it_goes_on(bus, client, streams):
    await work_queue(streams, ack_wait=ACK_WAIT_S)
    for data in (b"kept", b"forgotten"):
        await streams.publish("q.jobs.a", data)
    kept, _ = await pull(client, 2)
    returned = asyncio.create_task(pull(client, 1, 20))
    while not returned.done():
        await client.publish(kept.reply, b"+WPI")
        await asyncio.sleep(ACK_WAIT_S / 20)
    assert bodies(await returned) == [b"forgotten"]


@contract
async def a_submission_in_parts_leaves_nothing_once_settled(bus, client, streams):
    sent, taken = Message(subjects.submit(bus.user), LARGE, "to.me"), []
    await bus.enqueue(sent)
    consuming = asyncio.create_task(bus.consume(taken.append))
    await until(lambda: taken)
    assert taken[0].message == sent
    bus.settle(taken[0].position)

    async def empty():
        return not (await span(streams, "ROTA_SUBMISSIONS"))[0]

    await until(empty)
    consuming.cancel()
    await asyncio.wait([consuming])


@pytest.mark.parametrize("check", CONTRACTS)
def test_the_real_server(check, tmp_path):
    with Cluster(tmp_path / "c").bare() as cluster:
        asyncio.run(run(check, cluster.connection))


@pytest.mark.parametrize("check", CONTRACTS)
def test_the_stand_in(check):
    kernel = Kernel(seed=1)
    system = System(TcpNetwork(kernel, SimulatedNats(kernel)), seed=1, find_program=None)
    with system.installed({}):
        process = Process(Host(kernel, "h"), "test", run(check, Connection(url=URL, user="ann")))
        process.on_exit.append(kernel.stop)
        kernel.run()
    assert (kernel.rejected, process.returncode) == (None, 0)

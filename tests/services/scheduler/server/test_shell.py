"""The scheduler's shell on the memory bus, with a real log. The tests play the nodes."""

import asyncio
import threading
from contextlib import aclosing, asynccontextmanager

import msgspec
import pytest
from structlog.testing import capture_logs

from rota import BadInput, Client, JobSpec
from rota_events import inputs
from rota_events.bus.memory import MemoryBus
from rota_events.log.sqlite.database import WriteFailed
from rota_events.log.sqlite.reader import LogReader
from rota_events.log.sqlite.writer import LogWriter
from rota_events.model.config import Config, QueueConfig
from rota_events.protocol import subjects
from rota_events.protocol.messages import Reply
from rota_events.protocol.wire import encode
from rota_replay.check import check
from rota_services.queue_watcher.shell import run_queue_watcher
from rota_services.scheduler.core import Scheduler
from rota_services.scheduler.server import shell
from rota_services.scheduler.server.inbox import LARGE_BATCH_BYTES, BatchQueue
from rota_services.scheduler.server.shell import run_scheduler
from tests.support.cluster import until

JOB = JobSpec(command="true")


@pytest.fixture
def bus():
    return MemoryBus("ann")


@pytest.fixture
def path(tmp_path):
    yield tmp_path / "log.db"
    with LogReader(tmp_path / "log.db") as log:
        assert check(log.entries()).violations == []


@asynccontextmanager
async def running(bus, path, **options):
    work = [run_scheduler(bus, path, **options), run_queue_watcher(bus)]
    tasks = [asyncio.create_task(each) for each in work]
    try:
        client = Client(bus=bus, patience=60)
        await client.nodes()
        yield client
        assert not any(task.done() for task in tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


@pytest.fixture
async def client(bus, path):
    async with running(bus, path) as client:
        yield client


def join(node):
    return inputs.Join(node=node, incarnation=1, batch=1, home="h", capacity={"cpu_milli": 1000})


async def refusals(client):
    return [each.fact async for each in client.facts() if each.fact.type == "input.refused"]


async def request_as(bus, subject, request):
    """Under a name other than the bus's own."""
    heard, inbox = [], f"{subjects.inbox(subjects.speaker(subject))}.1"
    unsubscribe = await bus.subscribe(inbox, heard.append)
    bus.publish(subject, encode(request), inbox)
    await until(lambda: heard)
    unsubscribe()
    return msgspec.json.decode(heard[0].data, type=Reply)


async def test_a_key_gives_one_job_however_it_is_repeated(client):
    at_once = await asyncio.gather(*(client.submit(JOB, key="k") for _ in range(3)))
    assert [each.jobs for each in at_once] == [["j1"]] * 3
    await client.cancel("j1")
    later = await client.submit(JOB, key="k")
    assert (later.jobs, later.repeat) == (["j1"], True)
    assert [view.state for view in (await client.find(key="k")).views] == ["cancelled"]


async def test_a_clients_own_second_try_is_no_repeat(bus, client, monkeypatch):
    enqueue = bus.enqueue

    async def twice(message):
        await enqueue(message._replace(reply=""))
        await enqueue(message)

    monkeypatch.setattr(bus, "enqueue", twice)
    made = await client.submit(JOB, timeout=None)
    assert (made.jobs, made.repeat) == (["j1"], False)


async def test_a_name_means_the_latest_job_that_has_it(client):
    for _ in range(2):
        await client.submit(JobSpec(command="true", name="train"))
    await client.cancel("j2")
    assert (await client.job("train")).id == "j2"
    with pytest.raises(BadInput, match="did you mean 'train'"):
        await client.job("trian")
    assert [job.job for job in await client.jobs()] == ["j1"]
    assert [job.job for job in await client.jobs(finished=True)] == ["j1", "j2"]


async def test_a_job_that_fits_nowhere_says_so(bus, client):
    bus.publish(subjects.report("n"), encode(join("n")))
    await until(client.nodes)
    await client.submit(JobSpec(command="true", resources={"cpu_milli": 64_000}))
    assert "cpu" in (await client.jobs())[0].reason


async def test_waiting_ends_with_the_last_job_and_not_before(client):
    await client.submit([JOB, JOB])
    named, everything = map(asyncio.create_task, (client.wait("j2", "j1"), client.wait()))
    with pytest.raises(TimeoutError):
        await client.wait("j1", timeout=0.05)
    await client.cancel("j1")
    assert [job.job for job in await client.wait("j1")] == ["j1"]
    assert not named.done()
    await client.cancel("j2")
    assert [(job.job, job.state) for job in await named] == [
        ("j2", "cancelled"),
        ("j1", "cancelled"),
    ]
    assert [job.job for job in await everything] == ["j1", "j2"]


async def test_the_subject_is_believed_and_not_the_body(bus, client):
    await client.submit(JOB)
    claim = inputs.Cancel(jobs=["j1"], user="ann", admin=True)
    assert (await request_as(bus, subjects.control("bob"), claim)).error
    assert (await client.job("j1")).state == "queued"
    bus.publish(subjects.report("mine"), encode(join("theirs")))

    async def refused_join():
        return [each for each in await refusals(client) if "may not speak" in each.reason]

    await until(refused_join)
    assert await client.nodes() == []


async def test_an_answer_cannot_be_steered_to_a_node(bus, client):
    heard = []
    await bus.subscribe(subjects.orders("n"), heard.append)
    bus.publish(subjects.query("ann"), b'{"type": "cluster"}', subjects.orders("n"))
    await client.nodes()
    assert heard == []


async def test_nothing_leaves_until_the_append_succeeds(bus, client, monkeypatch):
    room, tries, heard, append = threading.Event(), [], [], LogWriter.append_all

    def append_if_room(self, batch):
        tries.append(batch[0][0].stored)
        if not room.is_set():
            raise WriteFailed("disk full")
        return append(self, batch)

    bus.publish(subjects.report("n"), encode(join("n")))
    await until(client.nodes)
    for subject in (subjects.orders("n"), subjects.RECORDS):
        await bus.subscribe(subject, heard.append)
    monkeypatch.setattr(LogWriter, "append_all", append_if_room)
    submitting = asyncio.create_task(client.submit(JOB, timeout=None))
    await until(lambda: tries)
    asking = asyncio.create_task(client.jobs())
    await until(lambda: len(tries) >= 3)
    assert (heard, submitting.done(), asking.done()) == ([], False, False)
    assert len(set(tries)) == 1
    room.set()
    assert (await submitting).jobs == ["j1"]
    assert [job.state for job in await asking] == ["locked"]
    assert {message.subject for message in heard} == {subjects.orders("n"), subjects.RECORDS}


async def test_an_input_that_breaks_the_core_is_set_aside_alone(client, monkeypatch):
    decide = Scheduler.decide

    def decide_then_fail(self, batch, now_us):
        decision = decide(self, batch, now_us)
        if any(isinstance(each, inputs.Submit) and each.key == "bad" for each in batch):
            raise KeyError("a bug")
        return decision

    monkeypatch.setattr(Scheduler, "decide", decide_then_fail)
    submissions = [client.submit(JOB, key=key, timeout=None) for key in ("a", "bad", "b")]
    with capture_logs() as said:
        before, bad, after = await asyncio.gather(*submissions, return_exceptions=True)
    assert "deciding failed" in [line["event"] for line in said]
    assert (before.jobs, after.jobs) == (["j1"], ["j2"])
    assert isinstance(bad, BadInput)
    assert {(each.key, "a bug" in each.reason) for each in await refusals(client)} == {
        ("bad", True)
    }


async def test_a_cancel_is_not_stuck_behind_submissions(bus, client):
    await client.submit(JOB)
    for number in range(1500):
        bus.publish(subjects.admin("ann"), encode(inputs.Submit(jobs=[JOB], key=str(number))))
    await client.cancel("j1")
    types = [entry.fact.type async for entry in client.facts()]
    assert types[: types.index("job.finished")].count("job.submitted") < 500


async def test_a_silent_node_is_lost(bus, path):
    async with running(bus, path, config=Config(node_timeout_us=300_000)) as client:
        bus.publish(subjects.report("n"), encode(join("n")))
        with LogReader(path) as log:
            await until(lambda: any(each.fact.type == "node.lost" for each in log.entries()))
        assert [node.state for node in await client.nodes()] == ["lost"]


async def test_a_deadline_is_met_with_no_message_to_prompt_it(bus, client):
    orders = []
    await bus.subscribe(subjects.orders("n"), orders.append)
    bus.publish(subjects.report("n"), encode(join("n")))
    await client.submit(JOB)
    await client.drain_node("n", within_us=50_000)
    await until(lambda: any(b'"stop"' in message.data for message in orders), timeout=20)


@asynccontextmanager
async def awaiting_a_preemption(bus, path, after_us):
    """Yield a client, and the list that gets the order to stop the victim."""
    queue = QueueConfig(preempt_lower_priority=True, preempt_after_us=after_us)
    config, stops = Config(queues={"default": queue}, node_timeout_us=3_600_000_000), []
    async with running(bus, path, config=config) as client:
        await bus.subscribe(
            subjects.orders("n"), lambda order: b'"stop"' in order.data and stops.append(order)
        )
        bus.publish(subjects.report("n"), encode(join("n")))
        await until(client.nodes)
        await client.submit(JOB)
        await client.submit(JobSpec(command="true", priority=5))
        yield client, stops


async def test_a_preemption_fires_while_refused_requests_keep_arriving(bus, path, monkeypatch):
    decide, loop = Scheduler.decide, asyncio.get_running_loop()

    def decide_as_another_arrives(self, batch, now_us):
        refused = encode(inputs.Cancel(jobs=["nothing"]))
        loop.call_soon_threadsafe(bus.publish, subjects.control("ann"), refused)
        return decide(self, batch, now_us)

    async with awaiting_a_preemption(bus, path, 300_000) as (client, stops):
        monkeypatch.setattr(Scheduler, "decide", decide_as_another_arrives)
        with pytest.raises(BadInput):
            await client.cancel("nothing")
        await until(lambda: stops, timeout=20)


async def test_a_preemption_fires_after_the_state_has_been_rebuilt(bus, path, monkeypatch):
    decide = Scheduler.decide

    def fail_on_a_cancel(self, batch, now_us):
        if any(isinstance(each, inputs.Cancel) for each in batch):
            raise KeyError("a bug")
        return decide(self, batch, now_us)

    monkeypatch.setattr(Scheduler, "decide", fail_on_a_cancel)
    async with awaiting_a_preemption(bus, path, 500_000) as (client, stops):
        with pytest.raises(BadInput, match="set it aside"):
            await client.cancel("j1")
        await until(lambda: stops, timeout=20)


async def test_a_follower_sees_every_fact_once_though_messages_are_lost(bus, client, monkeypatch):
    publish, published = bus.publish, []

    def lose_some(subject, *rest):
        published.append(subject)
        if subject != subjects.RECORDS or published.count(subject) % 3 != 2:
            publish(subject, *rest)

    monkeypatch.setattr(bus, "publish", lose_some)
    async with aclosing(client.facts(after=1, follow=True)) as facts:
        await client.submit(JOB)
        seen = [await anext(facts)]
        for _ in range(6):
            last = await client.submit(JOB)
            while seen[-1].seq < last.seq and published.count(subjects.RECORDS) % 3 != 2:
                seen.append(await anext(facts))
    assert seen == [entry async for entry in client.facts(after=1)]


@pytest.mark.parametrize("key", [None, "mine"])
async def test_a_submitter_learns_of_a_refusal_whose_answer_is_lost(bus, client, monkeypatch, key):
    answer, lost = bus.answer, []

    def lose_the_first(request, data):
        if request.subject == subjects.submit("ann") and not lost:
            lost.append(data)
        else:
            answer(request, data)

    monkeypatch.setattr(bus, "answer", lose_the_first)
    monkeypatch.setattr("rota.client.submitting.LOST_ANSWER_S", 0)
    with pytest.raises(BadInput, match="nowhere"):
        async with asyncio.timeout(30):
            await client.submit(JobSpec(command="true", after=["nowhere"]), key=key, timeout=None)
    assert b"nowhere" in lost[0]


async def test_the_logs_configuration_stands_across_a_restart(bus, path):
    async with running(bus, path, config=Config(queues={"lab": QueueConfig()})) as client:
        await client.submit(JobSpec(command="true", queue="lab"))
        before = await client.cluster()
    async with running(bus, path) as client:
        after = await client.cluster()
    assert (after.jobs, after.queues) == (before.jobs, before.queues)
    assert [(queue.queue, queue.state) for queue in after.queues][-1] == ("lab", "open")


async def test_a_submission_is_not_blamed_while_its_commit_waits_for_the_disk(
    path, client, monkeypatch
):
    append_all, counts = LogWriter.append_all, path.with_name("log.db-deciding")

    def fail(self, batch):
        raise WriteFailed("the disk is full")

    monkeypatch.setattr(shell, "STALLED_COMMIT_US", 500_000)
    monkeypatch.setattr(LogWriter, "append_all", fail)
    submitting = asyncio.create_task(client.submit(JOB, key="patient", timeout=None))
    await until(lambda: counts.exists() and "patient" in counts.read_text())
    await until(lambda: "patient" not in counts.read_text())
    monkeypatch.setattr(LogWriter, "append_all", append_all)
    assert (await submitting).jobs == ["j1"]


async def test_a_large_submission_that_a_scheduler_lost_is_soon_sent_again(client, monkeypatch):
    put, lost = BatchQueue.put, []

    def lose_the_first(self, batch, size=0):
        lost.append(size)
        return len(lost) > 1 and put(self, batch, size)

    monkeypatch.setattr(BatchQueue, "put", lose_the_first)
    monkeypatch.setattr("rota_services.queue_watcher.core.RETRY_US_PER_BYTE", 1000)
    monkeypatch.setattr("rota_services.queue_watcher.shell.PROBE_S", 0.1)
    made = await client.submit([JobSpec(command="x" * 50_000)] * 30, timeout=20)
    assert len(made.jobs) == 30
    assert lost[0] > LARGE_BATCH_BYTES


async def test_a_large_submission_that_has_killed_thrice_is_not_even_decoded(bus, path):
    path.with_name("log.db-deciding").write_text('[[["ann","k"],3]]')
    undecodable = {"type": "job.submit", "user": "ann", "key": "k", "jobs": "x" * (2 << 20)}
    async with running(bus, path):
        answer = await bus.request(subjects.intake("ann"), encode([undecodable]), 20)
    assert b"died 3 times" in answer

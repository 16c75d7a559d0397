"""Workers as separate processes, on a NATS server of their own."""

import asyncio
import signal
import sys

import psutil
import pytest

from rota import JobSpec
from rota_events.bus import Message, work_queue
from rota_events.protocol import subjects
from tests.support.cluster import Cluster, eventually, until


def named(name, **more):
    return JobSpec(name=name, command="true", **more)


async def test_workers_may_start_before_the_server_and_in_any_order(tmp_path):
    with Cluster(tmp_path / "c") as cluster:
        workers = [cluster.worker(name) for name in ("node-manager", "queue-watcher", "scheduler")]
        eventually(lambda: cluster.output.read_text().count("waiting for a cluster") == 3)
        async with cluster.bare().client(patience=60) as client:
            await client.submit(named("a"), timeout=None)
            assert [job.state for job in await client.wait("a")] == ["succeeded"]
        for worker in workers:
            worker.terminate()
        assert [worker.wait(60) for worker in workers] == [0, 0, 0]
        assert "Traceback" not in cluster.output.read_text()


async def test_pending_submissions_outlast_kills_and_keep_their_order(tmp_path):
    with Cluster(tmp_path / "c").bare() as cluster:
        async with cluster.client(patience=60) as client:

            async def submit(name):
                submission = await client.submit(named(name), key=name, timeout=0)
                assert (submission.pending, submission.key, submission.jobs) == (True, name, [])

            async def held():
                streams = client.bus.client.jetstream()
                consumers = await streams.consumers_info(work_queue.STREAM)
                return consumers and consumers[0].num_ack_pending

            await submit("a")
            cluster.stop(signal.SIGKILL)
            cluster.bare()
            await submit("b")
            watcher = cluster.worker("queue-watcher")
            await until(held)
            watcher.kill()
            await submit("c")
            await submit("a")
            cluster.worker("queue-watcher")
            cluster.worker("scheduler")
            await client.submit(named("d"), timeout=None)
            assert [job.name for job in await client.jobs()] == ["a", "b", "c", "d"]
            assert [job.name for job in (await client.find(key="b")).jobs] == ["b"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
async def test_a_scheduler_that_cannot_write_acknowledges_nothing_until_it_can(tmp_path):
    with Cluster(tmp_path / "c").bare() as cluster:
        cluster.worker("queue-watcher")
        scheduler = psutil.Process(cluster.worker("scheduler").pid)
        async with cluster.client(patience=60) as client:
            await client.submit(named("a"), timeout=None)
            limits = scheduler.rlimit(psutil.RLIMIT_FSIZE)
            full = (cluster.folder / "log.db-wal").stat().st_size
            scheduler.rlimit(psutil.RLIMIT_FSIZE, (full, limits[1]))
            submitting = asyncio.create_task(client.submit(named("b"), timeout=None))
            await until(lambda: "append failed" in cluster.output.read_text())
            assert not submitting.done()
            scheduler.rlimit(psutil.RLIMIT_FSIZE, limits)
            assert (await submitting).jobs == ["j2"]
        assert [fact.name for fact in cluster.facts("job.submitted")] == ["a", "b"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("workers") / "c").bare() as cluster:
        workers = [cluster.worker(name) for name in ("scheduler", "queue-watcher", "queue-watcher")]
        yield cluster
        assert [worker.poll() for worker in workers] == [None] * 3


@pytest.fixture
async def client(cluster):
    async with cluster.client(patience=60) as client:
        await client.nodes()
        yield client


async def test_malformed_messages_are_set_aside_with_their_reasons(cluster, client):
    bodies = [b"", b"\xff\xfe", b"[1]", b'{"type": "lead", "cluster": "x"}', b'{"x":' * 50_000]
    makers = (subjects.report, subjects.control, subjects.admin, subjects.intake, subjects.provided)
    for body in bodies:
        await client.bus.enqueue(Message(subjects.submit("eve"), body))
        for make in (*makers, subjects.query):
            client.bus.publish(make("eve"), body)
    streams = client.bus.client.jetstream()
    for label in ("gone 2", "nonsense"):
        await streams.publish(subjects.submit("eve"), headers={work_queue.PARTS_HEADER: label})

    def reasons():
        return [each.reason for each in cluster.facts("input.refused") if each.user == "eve"]

    await until(lambda: len(reasons()) >= len(bodies) * (len(makers) + 1) + 2)
    assert "part 1 of 2 is missing" in reasons()
    assert all(reasons())
    assert (await client.submit(named("sound"), timeout=None)).jobs


async def test_a_submission_above_the_payload_limit_commits_whole(client):
    specs = [named(f"large-{index}", env={"PAD": "x" * 1000}) for index in range(3000)]
    submission = await client.submit(specs, timeout=None)
    found = await client.find(*submission.jobs)
    assert [job.name for job in found.jobs] == [spec.name for spec in specs]
    sizes = [len(link.stored) async for link in client.links()]
    assert max(sizes) > 3_000_000


async def test_two_queue_watchers_hand_on_each_submission_once(client):
    submissions = await asyncio.gather(
        *(client.submit(named("many"), key=f"k{index % 300}", timeout=None) for index in range(600))
    )
    assert [each.jobs for each in submissions[:300]] == [each.jobs for each in submissions[300:]]
    assert sum(job.name == "many" for job in await client.jobs()) == 300


def test_a_second_scheduler_on_one_log_is_refused(cluster, client):
    assert "another process" in cluster.rota("scheduler", status=2).stderr


def test_a_key_says_why_it_was_refused_and_may_be_used_again(cluster):
    cluster.rota("submit", "--key", "typo", "--queue", "nowhere", "--", "true", status=2)
    said = cluster.rota("jobs", "--key", "typo", status=1).stderr
    assert "it was refused" in said and "nowhere" in said
    made = cluster.rota("submit", "--key", "typo", "--", "true").stdout.split()
    assert [job["job"] for job in cluster.json("jobs", "--key", "typo")] == made

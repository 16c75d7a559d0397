"""A wait is told of changes, whatever is lost and whichever side is the older."""

import asyncio
import json

import pytest

from rota import ArraySpec, Client, JobSpec
from rota.client import waiting
from rota_events.bus.memory import MemoryBus
from rota_events.protocol import subjects
from rota_services.queue_watcher.shell import run_queue_watcher
from rota_services.scheduler.server import waits
from rota_services.scheduler.server.shell import run_scheduler
from tests.support.cluster import PATIENCE, until
from tests.support.logs import assert_clean

JOB = JobSpec(command="true")


class TappedBus(MemoryBus):
    """Keeps the queries and answers of waits. `alter` may change one, or lose it with None."""

    def __init__(self):
        super().__init__("ann")
        self.queries, self.answers, self._replies = [], [], set()
        self.alter = lambda body: body

    def publish(self, subject, data, reply=""):
        is_query = subject == subjects.query("ann") and "wait" in json.loads(data)["type"]
        if is_query or subject in self._replies:
            self._replies.add(reply)
            (self.queries if is_query else self.answers).append(json.loads(data))
            if (body := self.alter(json.loads(data))) is None:
                return
            data = json.dumps(body).encode()
        super().publish(subject, data, reply)

    def views_sent(self):
        return [len(each["value"]["finished"]) for each in self.answers if "value" in each]


class Running:
    def __init__(self, path):
        self.bus, self._path = TappedBus(), path
        self.client = Client(bus=self.bus, patience=PATIENCE)
        self.start()

    def start(self):
        work = run_scheduler(self.bus, self._path), run_queue_watcher(self.bus)
        self._tasks = [asyncio.create_task(each) for each in work]

    async def stop(self):
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)

    async def submit(self, *specs):
        return (await self.client.submit(specs, timeout=None)).jobs

    async def begin_wait(self, *jobs, queries=2):
        wait = asyncio.create_task(self.client.wait(*jobs, timeout=PATIENCE / 2))
        await until(lambda: len(self.bus.queries) >= queries)
        await self.client.pools()  # queries are answered in order
        return wait


@pytest.fixture
async def running(tmp_path, monkeypatch):
    monkeypatch.setattr(waiting, "RENEW_S", PATIENCE)
    monkeypatch.setattr(waits, "VIEWS_IN_A_PAGE", 4)
    running = Running(tmp_path / "log.db")
    yield running
    await running.stop()
    assert_clean(tmp_path / "log.db")


@pytest.fixture
def quick_renewals(running, monkeypatch):
    monkeypatch.setattr(waiting, "RENEW_S", 1)
    monkeypatch.setattr(waiting, "SECOND", 10_000)


@pytest.mark.parametrize(("count", "page"), [(10, 3), (1_100, 2_000)])
async def test_ids_are_sent_once_and_each_end_once(
    running, quick_renewals, monkeypatch, count, page
):
    monkeypatch.setattr(waiting, "JOBS_IN_A_PAGE", page)
    ids = await running.submit(*[JOB] * count)
    await running.client.cancel(ids[0])
    wait = await running.begin_wait(*ids, queries=7)
    await running.client.cancel(*ids[:0:-1])
    assert [view.job for view in await wait] == ids
    named = [each["refs"] for each in running.bus.queries if "refs" in each]
    assert [job for refs in named for job in refs] == ids and max(map(len, named)) <= page
    assert sum(running.bus.views_sent()) == count and max(running.bus.views_sent()) == 4
    assert sum(len(each["value"]["jobs"]) for each in running.bus.answers) == count


async def test_lost_answers_and_a_restart_lose_no_end(running, quick_renewals, monkeypatch):
    monkeypatch.setattr("rota.client.session.LOST_ANSWER_S", 0.1)
    ids = await running.submit(*[JOB] * 12)
    wait = await running.begin_wait(*ids)
    running.bus.alter = lambda body: None if "value" in body else body
    await running.client.cancel(*ids[:6])
    await until(lambda: any(running.bus.views_sent()))
    running.bus.alter = lambda body: body
    await until(lambda: running.bus.queries[-1].get("received") == 6)
    await running.stop()
    running.start()
    await running.client.cancel(*ids[6:])
    assert [view.job for view in await wait] == ids
    assert [each["refs"] for each in running.bus.queries if "refs" in each] == [ids, ids[6:]]


@pytest.mark.parametrize("cancelled", ["j2", "j1"], ids=["the array", "its dependency"])
async def test_a_task_that_is_cancelled_with_its_array_is_told_at_once(running, cancelled):
    await running.submit(JOB)
    await running.submit(JobSpec(command="true", array=ArraySpec(ranges=[(0, 9, 1)]), after=["j1"]))
    wait = await running.begin_wait("j2.7")
    await running.client.cancel(cancelled)
    assert [(view.job, view.state) for view in await wait] == [("j2.7", "cancelled")]


async def test_a_restart_while_the_jobs_are_being_named_loses_none(running, monkeypatch):
    monkeypatch.setattr(waiting, "JOBS_IN_A_PAGE", 2)
    monkeypatch.setattr("rota.client.session.LOST_ANSWER_S", 0.1)
    ids = await running.submit(*[JOB] * 4)
    running.bus.alter = lambda body: None if body.get("refs") == ids[2:] else body
    wait = await running.begin_wait(*ids)
    await running.stop()
    running.bus.alter = lambda body: body
    running.start()
    await until(lambda: running.bus.queries[-1]["type"] == "renew-wait")
    await running.client.cancel(*ids)
    assert [view.job for view in await wait] == ids


async def test_a_wait_with_no_name_works_as_released(running):
    """A released client sends no name, and a released scheduler ignores it."""
    running.bus.alter = lambda body: {key: body[key] for key in body if key != "name"}
    ids = await running.submit(*[JOB] * 10)
    wait = await running.begin_wait(*ids)
    await running.client.cancel(*ids)
    assert [view.job for view in await wait] == ids
    assert {each["type"] for each in running.bus.queries} == {"wait"}
    assert running.bus.views_sent() == [0, 10]


@pytest.mark.parametrize("says_so", [True, False])
async def test_a_wait_that_is_given_up_frees_its_place(running, monkeypatch, says_so):
    monkeypatch.setattr(waits, "MAX_WAITED_JOBS", 2)
    ids = await running.submit(JOB, JOB)
    if not says_so:
        monkeypatch.setattr(waits, "REMEMBERED_S", 0.05)
        monkeypatch.setattr(waiting, "SECOND", 1000)
        running.bus.alter = lambda body: None if body.get("type") == "end-wait" else body

    async def is_refused():
        query = json.dumps({"type": "wait", "refs": ids, "within_us": 1}).encode()
        return b"too many" in await running.bus.request(subjects.query("ann"), query, PATIENCE)

    async def is_taken():
        return not await is_refused()

    wait = await running.begin_wait(*ids)
    await until(is_refused)
    wait.cancel()
    await until(is_taken, PATIENCE / 4)

"""A long list or a snapshot keeps no heartbeat waiting."""

import asyncio
import threading

import pytest

from rota import Client, JobSpec
from rota_events.bus import encode
from rota_events.bus.memory import MemoryBus
from rota_events.log.sqlite.reader import LogReader
from rota_events.log.sqlite.writer import LogWriter
from rota_events.protocol import subjects
from rota_events.protocol.messages import Heartbeat
from rota_services.queue_watcher.shell import run_queue_watcher
from rota_services.scheduler.server import answers
from rota_services.scheduler.server.shell import run_scheduler
from tests.support.cluster import PATIENCE, until
from tests.support.logs import assert_clean


@pytest.fixture
async def client(tmp_path):
    bus = MemoryBus("ann")
    work = run_scheduler(bus, tmp_path / "log.db"), run_queue_watcher(bus)
    tasks = [asyncio.create_task(each) for each in work]
    yield Client(bus=bus, patience=PATIENCE)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert_clean(tmp_path / "log.db")


@pytest.mark.parametrize(
    ("owner", "slow"),
    [(LogWriter, "save_snapshot"), (LogReader, "finished_jobs"), (answers, "view_jobs")],
)
async def test_heartbeats_are_answered_meanwhile(client, monkeypatch, owner, slow):
    began, may_end, real = threading.Event(), threading.Event(), getattr(owner, slow)

    def held_up(*arguments):
        began.set()
        assert may_end.wait(PATIENCE)
        return real(*arguments)

    async def make_it_busy():
        await client.submit([JobSpec(command="x" * 600)] * (answers.FEW_JOBS + 1), timeout=None)
        return await client.jobs(finished=True)

    monkeypatch.setattr(owner, slow, held_up)
    busy, heard = asyncio.create_task(make_it_busy()), []
    await client.bus.subscribe(subjects.orders("n"), heard.append)
    await until(began.is_set)
    beat = Heartbeat(node="n", incarnation=1, cluster="", beat=1, as_of=0)
    client.bus.publish(subjects.report("n"), encode(beat))
    await until(lambda: heard)
    may_end.set()
    assert len(await busy) == answers.FEW_JOBS + 1


async def test_the_same_query_is_answered_once_for_all_who_wait(client, monkeypatch):
    made, real = [], answers.view_jobs
    monkeypatch.setattr(answers, "view_jobs", lambda *given: made.append(1) or real(*given))
    ids = (await client.submit([JobSpec(command="true")] * 3, timeout=None)).jobs
    lists = await asyncio.gather(*(client.jobs() for _ in range(20)))
    assert [[job.job for job in each] for each in lists] == [ids] * 20 and len(made) == 1
    await client.cancel(ids[0])
    assert len(await client.jobs()) == 2


async def test_finished_jobs_come_in_pages_and_in_first_seen_order(client, monkeypatch):
    for module in ("rota.client.client", "rota_services.scheduler.server.answers"):
        monkeypatch.setattr(f"{module}.FACTS_IN_A_PAGE", 3)
    ids = (await client.submit([JobSpec(command="true")] * 12, timeout=None)).jobs
    await client.cancel(*ids[::-2])
    listed = await client.jobs(finished=True)
    assert [job.job for job in listed] == ids
    assert [job.state for job in listed] == ["queued", "cancelled"] * 6

"""A commit is one synced transaction, wherever its task is cancelled."""

import asyncio
import subprocess
import sys
import threading
from itertools import count

import pytest

from rota_events.log.maintenance.verifying import verify
from rota_events.log.source import Source
from rota_events.log.sqlite.database import WriteFailed
from rota_events.log.sqlite.writer import LogWriter, fold_record
from rota_events.state import State
from rota_services.scheduler.server.commit import FileCommit
from tests.support.sample_logs import busy_links, write_busy

PATIENCE = 30


def two_batches():
    state = State()
    folded = [(link, fold_record(state, link.record)) for link in busy_links()]
    return folded[:10], folded[10:]


class Cancelling:
    """Runs a coroutine, and cancels its task as it suspends at each of the chosen awaits."""

    def __init__(self, coroutine, is_chosen):
        self.coroutine, self.is_chosen = coroutine, is_chosen

    def __await__(self):
        resume, value = self.coroutine.send, None
        for number in count():
            try:
                awaited = resume(value)
            except StopIteration:
                return
            if self.is_chosen(number):
                asyncio.current_task().cancel()
            try:
                resume, value = self.coroutine.send, (yield awaited)
            except BaseException as error:
                resume, value = self.coroutine.throw, error


@pytest.mark.parametrize("cancellations", [1, 5])
@pytest.mark.parametrize("refusals", [0, 2])
async def test_cancelling_at_any_await_leaves_whole_commits(
    tmp_path, monkeypatch, cancellations, refusals
):
    batches, append_all, ends = two_batches(), LogWriter.append_all, set()

    def append_if_room(self, batch):
        if next(tries) < refusals:
            raise WriteFailed("disk full")
        return append_all(self, batch)

    async def write(path, acknowledged):
        async with FileCommit.open(path) as file:
            await file.restore()
            for batch in batches:
                await file.append(batch)
                acknowledged.append(batch[-1][0].record.number)

    monkeypatch.setattr(LogWriter, "append_all", append_if_room)
    for first in count():
        path, acknowledged, tries = tmp_path / f"{first}.db", [0], count()
        threads = set(threading.enumerate())
        chosen = range(first, first + cancellations).__contains__
        task = asyncio.ensure_future(Cancelling(write(path, acknowledged), chosen))
        await asyncio.wait([task])

        with LogWriter(path) as log, Source(path, pytest.fail) as source:  # The lock is free.
            assert verify(source).damage is None
            assert log.head.number >= acknowledged[-1]
            ends.add(log.head.number)
        for thread in set(threading.enumerate()) - threads:
            thread.join(PATIENCE)
            assert not thread.is_alive()
        if not task.cancelled():
            task.result()
            break
    assert first >= 5
    assert ends == {0, 10, len(busy_links())}


async def test_cancelling_between_any_two_statements_still_commits_once(tmp_path):
    batch, loop = two_batches()[0], asyncio.get_running_loop()

    async def statements_when_cancelled_before(number):
        statements, seen = [], threading.Event()

        def before_statement(sql):
            if len(statements) == number:
                loop.call_soon_threadsafe(task.cancel)
                seen.wait(PATIENCE)
            statements.append(sql.split()[0])

        async with FileCommit.open(tmp_path / f"{number}.db") as file:
            connection = file.log.write_connection
            assert connection.execute("PRAGMA synchronous").fetchall() == [(2,)]  # FULL
            connection.set_trace_callback(before_statement)
            task = asyncio.create_task(file.append(batch))
            await asyncio.wait([task])
            seen.set()
            assert task.cancelled() == (number is not None)
            assert (await file.restore()).seq == file.head.seq == batch[-1][0].head.seq
        return statements

    whole = await statements_when_cancelled_before(None)
    assert (whole[0], whole[-1], whole.count("COMMIT")) == ("BEGIN", "COMMIT", 1)
    for number in range(len(whole)):
        assert await statements_when_cancelled_before(number) == whole


@pytest.mark.parametrize("command", ["check", "replay", "history j1", "log verify", "log export"])
def test_reading_a_log_loads_no_event_loop(tmp_path, command):
    arguments = [*command.split(), *["--log"] * ("j1" in command), write_busy(tmp_path / "log.db")]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "rota", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "sqlite3" in loaded
    assert not loaded & {"asyncio", "aiosqlite", "dateutil"}

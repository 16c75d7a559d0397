"""What a commit costs through aiosqlite, beside the same transaction on a bare thread."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.measuring import Figure, Goal
from rota_events.log.chain import Link
from rota_events.log.record import hash_of
from rota_events.log.sqlite.writer import LogWriter, fold_record
from rota_events.state import State
from rota_services.scheduler.server.commit import FileCommit
from tests.support.sample_logs import busy_links

ALLOWED_MS = 0.2
BASELINE = "sqlite3 on a thread"


def measure(bench):
    ours, bare = [], []
    for number in range(bench.size(20, 1)):
        asyncio.run(_round(bench.scratch / str(number), ours, bare))
    for clock, work in enumerate(("one synced commit", "one synced commit, CPU time")):
        own_ms, bare_ms = (median(each[clock] for each in side) * 1000 for side in (ours, bare))
        goal = Goal(f"{ALLOWED_MS} ms more", own_ms <= bare_ms + ALLOWED_MS)
        yield Figure(work, own_ms, "ms", BASELINE, bare_ms, goal)


async def _round(folder, ours, bare):
    """Commit each record to both logs, which take turns at going first."""
    async with FileCommit.open(folder / "ours.db") as file:
        with LogWriter(folder / "bare.db") as log, ThreadPoolExecutor(1) as thread:

            async def on_a_thread(stored, record, finished):
                batch = [(Link(record, stored, hash_of(stored)), finished)]
                await asyncio.wrap_future(thread.submit(log.append_all, batch))

            state, sides = State(), [(file.commit, ours), (on_a_thread, bare)]
            for record, stored, _ in busy_links():
                finished = fold_record(state, record)
                sides.reverse()
                for commit, costs in sides:
                    wall, cpu = time.perf_counter(), time.process_time()
                    await commit(stored, record, finished)
                    costs.append((time.perf_counter() - wall, time.process_time() - cpu))

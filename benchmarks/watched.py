"""Measures what a busy `rota web` costs the scheduler: the same decisions, with it and without.

Each decision is one change of a job's priority, so the two runs commit the same records. The
viewers ask again as soon as they are answered, which is far more often than a page does.
"""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import count, cycle
from statistics import median
from threading import Event

from benchmarks.measuring import Figure, Goal, cluster_in, cpu_seconds
from rota.pytest_plugin.live import eventually
from rota_events.model.spec import JobSpec
from tests.support.web import web_server

PAGE_POLL_S = 0.4
MOST_RATIO = 1.1


def measure(bench):
    backlog, decisions, rounds = bench.size((5000, 1000, 5), (20, 10, 1))
    with cluster_in(bench.scratch / "up") as cluster:
        cluster.up("--cpu", "1")
        running, *_, waiting = asyncio.run(_fill(cluster, backlog))
        eventually(lambda: cluster.facts("allocation.started"))
        priorities = count(1)

        def trial(surroundings):
            delays = []
            with surroundings:
                changes = _change(cluster, waiting, priorities, decisions, delays)
                used_s = cpu_seconds(
                    [cluster.children()["scheduler"]], lambda: asyncio.run(changes)
                )
            return 1000 * used_s / decisions, 1000 * median(delays)

        alone, watched = [], []
        for _ in range(rounds):
            alone.append(trial(nullcontext()))
            watched.append(trial(_busy_web(cluster, running, waiting)))
    for place, work in enumerate(("the scheduler's CPU time for a decision", "a request's answer")):
        ours, bare = (median(each[place] for each in runs) for runs in (watched, alone))
        goal = Goal(f"{MOST_RATIO}", ours <= MOST_RATIO * bare)
        yield Figure(f"{work}, beside a busy `rota web`", ours, "ms", "without it", bare, goal)


async def _fill(cluster, backlog):
    """Submit a job that takes the only core and writes output, and others that wait behind it."""
    talker = JobSpec(command="while date; do sleep 1; done")
    async with cluster.client() as client:
        first = await client.submit(talker, timeout=None)
        others = await client.submit([JobSpec(command=["true"])] * backlog, timeout=None)
    return first.jobs + others.jobs


async def _change(cluster, job, priorities, times, delays):
    async with cluster.client() as client:
        for _ in range(times):
            began = time.perf_counter()
            await client.set_priority(next(priorities), job)
            delays.append(time.perf_counter() - began)


@contextmanager
def _busy_web(cluster, running, waiting):
    """Run a server whose threads always have a question, and follow a job's output through it."""
    views = ["status", "moment", "queues", "waiting", "nodes", "jobs", f"causes?job={waiting}"]
    histories = ["timeline", f"why?job={waiting}", f"history?job={running}"]
    viewers = [(views, 0), (histories, 0), ([f"output?job={running}"], PAGE_POLL_S)]
    over = Event()

    def view(routes, rest_s):
        for route in cycle(routes):
            status, body = server.request(f"/api/{route}")
            if status not in (200, 503):  # On a very busy machine, the cluster may seem lost.
                raise RuntimeError(f"{route} gave {status}: {body}")
            if over.wait(rest_s):
                return

    with web_server(env=cluster.env) as server, ThreadPoolExecutor(len(viewers)) as threads:
        eventually(lambda: server.get("status")["lost"] == "")
        asking = [threads.submit(view, *each) for each in viewers]
        try:
            yield
        finally:
            over.set()
        for each in asking:
            each.result()

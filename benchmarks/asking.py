"""Measures how the cost of `rota why` and `rota wait` grows with ten times the jobs."""

import asyncio
import resource
import time
from contextlib import closing
from functools import partial

import psutil

from benchmarks.long_logs import JOBS_A_SUBMISSION, SteadyCluster, long_log
from benchmarks.measuring import ROTA, Figure, Goal, cluster_in, cpu_seconds, medians, output_of
from rota.client.waiting import RENEW_S
from rota.pytest_plugin.live import eventually
from rota_events.inputs import Cancel, Lead, Submit
from rota_events.log.sqlite.writer import LogWriter
from rota_events.model.spec import JobSpec

QUIET_SHARE = 0.02
PATIENCE_S = 600


def measure(bench):
    rounds = bench.size(3, 1)
    sizes = bench.size((1000, 10_000), (3, 30))
    logs = [cancelled_chain(bench.scratch / f"chain-{jobs}.db", jobs) for jobs in sizes]
    trials = [partial(_why, log, f"j{jobs}") for log, jobs in zip(logs, sizes, strict=True)]
    yield _growth("`why` at the end of a cancelled chain of", sizes, medians(rounds, *trials))

    sizes = bench.size((5000, 50_000), (5, 50))
    # Each job makes three facts or so, and the last of them is the one that is asked about.
    logs = [long_log(3 * jobs, bench.cache, backlog=jobs) for jobs in sizes]
    trials = [partial(_why, log, f"step-{jobs}") for log, jobs in zip(logs, sizes, strict=True)]
    yield _growth("`why` with a backlog of", sizes, medians(rounds, *trials))

    beginning, idle = zip(*(_waits(bench, jobs) for jobs in sizes), strict=True)
    yield _growth("the scheduler, while ten `rota wait` begin on", sizes, beginning)
    yield _growth(f"the scheduler, in {2 * RENEW_S} s of ten idle `rota wait` on", sizes, idle)


def _growth(work, sizes, seconds):
    (few, many), (short, long) = sizes, seconds
    goals = Goal("20", long <= 20 * short), Goal("12", long <= 12 * short)
    return Figure(f"{work} {many:,} jobs, CPU time", long, "s", f"{few:,} jobs", short, *goals)


def cancelled_chain(path, jobs):
    """Write a log in which each job runs after the one before, and the first is cancelled."""
    specs = [
        JobSpec(name=f"step-{n}", command=["true"], after=[f"step-{n - 1}"] if n else [])
        for n in range(jobs)
    ]
    with closing(LogWriter(path)) as log:
        cluster = SteadyCluster(log)
        cluster.decide([Lead(cluster="bench"), Submit(jobs=specs, key="chain", user="ada")])
        cluster.decide([Cancel(jobs=["j1"], user="ada")])
    return path


def _why(log, job):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output_of(*ROTA, "why", job, "--log", log)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def _waits(bench, jobs):
    """Return the scheduler's CPU time while the waits begin, and then while they are idle."""
    waits, quiet_s, idle_s = bench.size((10, 1, 2 * RENEW_S), (1, 0.1, 0.1))
    with cluster_in(bench.scratch / f"wait-{jobs}", check=False) as cluster:
        cluster.up("--nodes", "0")
        asyncio.run(_submit(cluster, jobs))
        scheduler, waiting = [cluster.children()["scheduler"]], []

        def settle():
            def is_quiet():
                used_s = cpu_seconds(scheduler + waiting, partial(time.sleep, quiet_s))
                return used_s <= QUIET_SHARE * quiet_s

            eventually(is_quiet, timeout=PATIENCE_S)

        def begin():
            waiting.extend(psutil.Process(cluster.worker("wait").pid) for _ in range(waits))
            settle()

        settle()
        used = cpu_seconds(scheduler, begin), cpu_seconds(scheduler, partial(time.sleep, idle_s))
        if any(each.status() == psutil.STATUS_ZOMBIE for each in waiting):
            raise RuntimeError(f"a wait has ended: {cluster.output.read_text()[-2000:]}")
        return used


async def _submit(cluster, jobs):
    async with cluster.client() as client:
        for left in range(jobs, 0, -JOBS_A_SUBMISSION):
            specs = [JobSpec(command=["true"])] * min(left, JOBS_A_SUBMISSION)
            await client.submit(specs, timeout=None)

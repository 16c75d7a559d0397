"""Measures large single decisions of the scheduler's core, beside those of release 0.1.0."""

import gc
import sys
import time

from benchmarks.gpu_cluster import DATA, JOBS_A_NODE, LATE_QUEUE_US, gpu_cluster
from benchmarks.measuring import Figure, Goal
from benchmarks.released import NAME, on_both
from benchmarks.timed_core import SECOND, TimedCore, job
from rota_events import inputs
from rota_events.config import QueueConfig
from rota_replay.simulator.world import World
from rota_services.scheduler.core import Scheduler


def placing(size):
    """Return what it costs to place the jobs, which have been submitted while no node was there."""
    core = TimedCore(queues={"a": QueueConfig(), "b": QueueConfig()})
    core.submit([job(queue="a"), job(queue="b")] * (size // 2))
    first = len(core.costs)
    core.join(size // 2, 3)
    return core.costs[first]


def groups(size):
    core = TimedCore()
    core.submit([job(name="map")] * size)
    core.submit([job(after=["map"])] * size)
    return max(core.costs)


def largest_submission(size):
    core = TimedCore()
    core.submit([job()] * size)
    core.decide(inputs.Cancel(all=True, test=True))
    return max(core.costs)


def largest_gang(size):
    core = TimedCore()
    core.join(size // 4, 4)
    core.submit([job(count=size)])
    return max(core.costs)


def many_starts(size):
    core = TimedCore()
    core.join(size // 20, 20)
    core.submit([job()] * size)
    while len(core.state.allocations) < size:
        core.decide(inputs.Tick())
    return max(core.costs)


def reclaim(size):
    """Simulate the GPU cluster until a minute after two queues have begun to preempt the third."""
    decide, costs = Scheduler.decide, []

    def timed(*arguments):
        began = time.process_time()
        decision = decide(*arguments)
        costs.append(time.process_time() - began)
        return decision

    Scheduler.decide = timed
    gc.disable()
    World(gpu_cluster(size, size * JOBS_A_NODE)).run(LATE_QUEUE_US + 90 * SECOND)
    return max(costs)


LONGEST = {
    "jobs that each wait for as many others": (groups, 4000),
    "jobs submitted, or cancelled, at once": (largest_submission, 200_000),
    "members of a gang start": (largest_gang, 10_000),
    "jobs are submitted, and all have room": (many_starts, 100_000),
    "nodes with shared GPUs are filled, and then reclaimed": (reclaim, 5000),
}


def measure_placement(bench):
    size = bench.size(10_000, 40)
    ours, theirs = on_both(bench, bench.size(3, 1), __name__, "placing", size)
    goals = Goal("0.5", 2 * ours <= theirs), Goal("0.2", 5 * ours <= theirs)
    work = f"{size:,} jobs of two queues on {size // 2:,} new nodes"
    yield Figure(work, ours, "s", NAME, theirs, *goals)


def measure_longest(bench):
    for name, (work, size) in LONGEST.items():
        size = bench.size(size, 40)
        if work is reclaim and not DATA.is_dir():
            yield Figure(f"{size:,} {name}", beside="Alibaba's trace is not in ../shared/data")
            continue
        ours, theirs = on_both(bench, 1, __name__, work.__name__, size)
        goals = Goal("4.8 s", ours <= 4.8), Goal("1 s", ours <= 1)
        yield Figure(f"{size:,} {name}", ours, "s", NAME, theirs, *goals)


if __name__ == "__main__":
    print(globals()[sys.argv[1]](int(sys.argv[2])))

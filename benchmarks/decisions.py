"""Measures large single decisions of the scheduler's core, beside those of release 0.1.0."""

import sys

from benchmarks.measuring import Figure, Goal
from benchmarks.released import NAME, on_both
from benchmarks.timed_core import TimedCore, job
from rota_events import inputs
from rota_events.config import QueueConfig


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


LONGEST = {
    "jobs that each wait for as many others": (groups, 4000),
    "jobs submitted, or cancelled, at once": (largest_submission, 200_000),
    "members of a gang start": (largest_gang, 10_000),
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
        ours, theirs = on_both(bench, 1, __name__, work.__name__, size)
        goals = Goal("4.8 s", ours <= 4.8), Goal("1 s", ours <= 1)
        yield Figure(f"{size:,} {name}", ours, "s", NAME, theirs, *goals)


if __name__ == "__main__":
    print(globals()[sys.argv[1]](int(sys.argv[2])))

"""Measures the resident memory of a scheduler with a huge array, and of `check` on long logs."""

import asyncio
import re
import sys
from itertools import islice
from statistics import median

from benchmarks.fleet import fake_cluster, run_array
from benchmarks.long_logs import long_export
from benchmarks.measuring import MB, ROTA, Figure, Goal, output_of
from benchmarks.released import NAME, released_environment, todays_environment

NODES = 4
CORES = 250
PATIENCE_S = 1800
FLAT = 1.1
# A child's peak starts at its parent's size, so the parent must be a small process.
PEAK_KIB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
NEW_ID = re.compile(rb'"type":"(job\.submitted|allocation\.made)"')


def measure(bench):
    yield from _scheduler(bench)
    yield _check(bench)


def _scheduler(bench):
    tasks = bench.size(1_000_000, 200)
    released = max(_sizes(bench.scratch / "released", tasks, released_environment(bench.cache)))
    sizes = _sizes(bench.scratch / "up", tasks, todays_environment())
    peak = max(sizes)
    work = f"a scheduler's peak, through an array of {tasks:,}"
    yield Figure(work, peak, "MB", NAME, released, Goal("1.0", peak <= released))
    tenth = max(len(sizes) // 10, 1)
    early, late = median(sizes[: 2 * tenth][-tenth:]), median(sizes[-tenth:])
    goal = Goal(f"flat ({FLAT})", late <= FLAT * early)
    yield Figure("the same, in the last tenth", late, "MB", "in the second tenth", early, goal)


def _sizes(folder, tasks, version):
    with fake_cluster(folder, NODES, CORES, check=False, version=version) as cluster:
        return asyncio.run(_sizes_through_an_array(cluster, tasks))


async def _sizes_through_an_array(cluster, tasks):
    scheduler, sizes = cluster.children()["scheduler"], []
    running = asyncio.create_task(run_array(cluster, tasks, 0, PATIENCE_S))
    while not running.done():
        sizes.append(scheduler.memory_info().rss / MB)
        await asyncio.wait([running], timeout=0.2)
    running.result()
    return sizes


def _check(bench):
    facts = bench.size(1_000_000, 6000)
    whole, half = long_export(facts, bench.cache), bench.scratch / "half.jsonl"
    with whole.open("rb") as lines, half.open("wb") as file:
        file.writelines(islice(lines, facts // 2))
        ids = sum(1 for line in lines if NEW_ID.search(line))
    each = (_peak_bytes(*ROTA, "check", whole) - _peak_bytes(*ROTA, "check", half)) / ids
    seqs = {f"j{seq}": seq for seq in range(ids)}
    bare = sum(map(sys.getsizeof, [seqs, *seqs, *seqs.values()])) / ids
    work = "`check` grows, for each job or allocation, by"
    goal = Goal("only its id (1.5)", each <= 1.5 * bare)
    return Figure(work, each, "bytes", "an id and a `seq` in a `dict`", bare, goal)


def _peak_bytes(*command):
    return 1024 * int(output_of(sys.executable, "-c", PEAK_KIB, *command))

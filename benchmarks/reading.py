"""Measures the commands that read a long log, each as a whole process."""

import sys
import time
from contextlib import ExitStack
from functools import partial

from benchmarks.long_logs import long_export, long_log
from benchmarks.measuring import ROTA, Figure, Goal, cluster_in, medians, seconds_of
from benchmarks.released import NAME, released_environment, todays_environment
from rota_events.facts import Finished
from rota_events.log.sqlite.reader import LogReader

BARE_PASS = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"
PLACES = (0.5, 0.6, 0.7, 0.8, 0.9)
POLL_S = 0.005


def measure_check(bench):
    facts = bench.size(1_000_000, 3000)
    export, log = long_export(facts, bench.cache), long_log(facts, bench.cache)
    check = partial(seconds_of, sys.executable, "-P", "-m", "rota", "check")
    versions = todays_environment(), released_environment(bench.cache)
    bare, *seconds = medians(
        bench.size(5, 1),
        partial(seconds_of, sys.executable, "-c", BARE_PASS, export),
        *(partial(check, file, env=env) for file in (export, log) for env in versions),
    )
    for form, (ours, theirs) in {"an export": seconds[:2], "a log": seconds[2:]}.items():
        goals = Goal("3", ours <= 3 * bare), Goal("1", ours <= bare)
        work = f"`check` on {form} of {facts:,} facts"
        yield Figure(work, ours, "s", "`json.loads` on the export", bare, *goals)
        yield Figure(work, ours, "s", NAME, theirs, Goal("1.0", ours <= theirs))


def measure_history(bench):
    few, many = bench.size((1_000_000, 10_000_000), (3000, 6000))
    logs = [long_log(facts, bench.cache) for facts in (few, many)]
    places = bench.size(PLACES, PLACES[:1])

    def figure(work, trials):
        short, long = medians(len(places), *trials)
        goals = Goal("1.5", long <= 1.5 * short), Goal("under 1 s", long < 1)
        return Figure(f"{work} on {many:,} facts", long, "s", f"on {few:,}", short, *goals)

    yield figure("`replay --at`", [partial(_replay, log, iter(places)) for log in logs])
    yield figure("`why`", [partial(_why, log, iter(places)) for log in logs])
    with ExitStack() as stack:
        restarts = []
        for log in logs:
            cluster = stack.enter_context(cluster_in(bench.scratch / log.stem, check=False))
            cluster.bare().log.symlink_to(log.absolute())
            restarts.append(partial(_restart, cluster))
        yield figure("a scheduler's restart", restarts)


def _replay(path, places):
    with LogReader(path) as log:
        seq = int(log.head.seq * next(places))
    return seconds_of(*ROTA, "replay", path, "--at", seq)


def _why(path, places):
    with LogReader(path) as log:
        entries = log.entries(after=int(log.head.seq * next(places)))
        job = next(entry.fact.job for entry in entries if isinstance(entry.fact, Finished))
    return seconds_of(*ROTA, "why", job, "--log", path)


def _restart(cluster):
    """Time a restart until its first record is committed, which adds one fact to the cached log."""
    with LogReader(cluster.log) as log:
        before, began = log.head, time.perf_counter()
        scheduler = cluster.worker("scheduler")
        while log.head == before:
            if scheduler.poll() is not None:
                raise RuntimeError(cluster.output.read_text())
            time.sleep(POLL_S)
        seconds = time.perf_counter() - began
    scheduler.terminate()
    scheduler.wait()
    return seconds

"""Measures fake nodes over real NATS: idle for longer than `node_timeout`, then full for
as long.
"""

import asyncio
import time

from benchmarks.fleet import fake_cluster, run_array
from benchmarks.measuring import Figure, Goal
from rota_events.log.sqlite.reader import LogReader
from rota_events.model.config import Config
from rota_events.times import SECOND

CORES = 2
WAVES = 3
PATIENCE_S = 300


def measure(bench):
    # The scheduler looks for silent nodes every tenth of the time-out.
    spell_us = bench.size(Config().node_timeout_us * 12 // 10, SECOND // 10)
    for nodes, level in bench.size([(1000, "must"), (5000, "then")], [(12, "must")]):
        with fake_cluster(bench.scratch / str(nodes), nodes, CORES) as cluster:
            scheduler = cluster.children()["scheduler"]
            with LogReader(cluster.log) as log:
                before, used_s = log.head, sum(scheduler.cpu_times()[:2])
                time.sleep(spell_us / SECOND)
                grown = log.head.seq - before.seq
                share = (sum(scheduler.cpu_times()[:2]) - used_s) / (spell_us / SECOND)
            work = f"{nodes:,} nodes idle: the log grew by"
            beside = f"the scheduler took {share:.0%} of a core"
            yield Figure(work, grown, "facts", beside, **{level: Goal("0", not grown)})

            tasks, began = nodes * CORES * WAVES, time.perf_counter()
            asyncio.run(run_array(cluster, tasks, spell_us // WAVES, PATIENCE_S))
            took_s = time.perf_counter() - began
            lost = len(cluster.facts("node.lost"))
            work = f"{nodes:,} nodes idle, then busy: falsely lost"
            beside = f"{tasks:,} jobs took {took_s:.0f} s, of at least {spell_us / SECOND:.0f}"
            yield Figure(work, lost, "nodes", beside, **{level: Goal("0", not lost)})

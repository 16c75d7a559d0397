"""Measures the time from a client's call until the job itself reads the clock, on an idle
cluster.
"""

import asyncio
import time
from statistics import median

from benchmarks import peers
from benchmarks.measuring import Figure, Goal, Unavailable, cluster_in
from benchmarks.throughput import SLOTS
from rota_events.model.spec import JobSpec

REST_S = 0.1
WORK = "submit to start"


def measure(bench):
    rounds, samples = bench.size((3, 20), (1, 2))
    ours, theirs, absence = [], [], ""
    with cluster_in(bench.scratch / "up") as cluster:
        cluster.up("--cpu", str(SLOTS))
        for _ in range(rounds):
            ours += asyncio.run(_delays(cluster, samples))
            try:
                theirs += peers.hyperqueue(bench, "latency", samples, SLOTS)
            except Unavailable as missing:
                absence = str(missing)
    own_ms = median(ours) * 1000
    if absence:
        yield Figure(WORK, own_ms, "ms", absence)
        return
    peer_ms = median(theirs) * 1000
    goals = Goal("1.0", own_ms <= peer_ms), Goal("0.5", own_ms <= peer_ms / 2)
    yield Figure(WORK, own_ms, "ms", "HyperQueue's package", peer_ms, *goals)


async def _delays(cluster, samples):
    spec, delays = JobSpec(command=["/bin/date", "+%s.%N"]), []
    async with cluster.client() as client:
        await client.wait(*(await client.submit(spec)).jobs)
        for _ in range(samples):
            await asyncio.sleep(REST_S)
            began = time.time()
            [job] = (await client.submit(spec)).jobs
            await client.wait(job)
            delays.append(float(b"".join([chunk async for chunk in client.output(job)])) - began)
    return delays

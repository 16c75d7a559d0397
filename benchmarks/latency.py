"""Measures the time from a client's call until the job itself reads the clock, on an idle
cluster.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks import peers
from benchmarks.measuring import Figure, Goal, Unavailable, cluster_in, output_of
from benchmarks.released import NAME, released_environment, todays_environment
from benchmarks.throughput import SLOTS

WORK = "submit to start"
CLIENT = """
import asyncio, sys, time
from rota.client import Client
from rota_events.spec import JobSpec

async def main():
    spec = JobSpec(command=["/bin/date", "+%s.%N"])
    async with Client() as client:
        await client.wait(*(await client.submit(spec)).jobs)
        for _ in range(int(sys.argv[1])):
            await asyncio.sleep(0.1)
            began = time.time()
            [job] = (await client.submit(spec)).jobs
            await client.wait(job)
            print(float(b"".join([chunk async for chunk in client.output(job)])) - began)

asyncio.run(main())
"""


def measure(bench):
    rounds, samples = bench.size((3, 20), (1, 2))
    baselines = {
        NAME: lambda: _delays_under(released_environment(bench.cache), bench, samples),
        "HyperQueue's package": lambda: peers.hyperqueue(bench, "latency", samples, SLOTS),
    }
    ours, theirs, absent = [], {name: [] for name in baselines}, {}
    for _ in range(rounds):
        ours += _delays_under(todays_environment(), bench, samples)
        for name, trial in baselines.items():
            try:
                theirs[name] += trial()
            except Unavailable as missing:
                absent[name] = str(missing)
    own_ms = median(ours) * 1000
    for name in baselines:
        if name in absent:
            yield Figure(WORK, own_ms, "ms", absent[name])
        else:
            other_ms = median(theirs[name]) * 1000
            yield Figure(WORK, own_ms, "ms", name, other_ms, Goal("1.0", own_ms <= other_ms))


def _delays_under(environment, bench, samples):
    """Return the delays of a new cluster and its client, both of the version that is imported."""
    with cluster_in(Path(tempfile.mkdtemp(dir=bench.scratch), "up")) as cluster:
        cluster.env |= {"PYTHONPATH": environment["PYTHONPATH"], "PYTHONSAFEPATH": "1"}
        cluster.up("--cpu", str(SLOTS))
        printed = output_of(sys.executable, "-c", CLIENT, samples, env=cluster.env)
    return list(map(float, printed.split()))

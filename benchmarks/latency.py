"""Measures the time from a client's call until the job itself reads the clock, on an idle
cluster.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks import peers
from benchmarks.measuring import Figure, Goal, Unavailable, cluster_in, output_of
from benchmarks.released import NAME, released_environment, todays_environment, use_version
from benchmarks.throughput import SLOTS

WORK = "submit to start"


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
        use_version(cluster, environment)
        cluster.up("--cpu", str(SLOTS))
        printed = output_of(
            sys.executable, "-m", "benchmarks.latency_client", samples, env=cluster.env
        )
    return list(map(float, printed.split()))

"""Measures `rota submit` as a whole process, beside Python loading the libraries that it needs."""

import sys

from benchmarks.measuring import ROTA, Figure, Goal, cluster_in, medians, seconds_of

IMPORTS = "import nats, msgspec, typer"


def measure(bench):
    with cluster_in(bench.scratch / "up") as cluster:
        cluster.up()
        ours, bare = medians(
            bench.size(15, 1),
            lambda: 1000 * seconds_of(*ROTA, "submit", "--", "/bin/true", env=cluster.env),
            lambda: 1000 * seconds_of(sys.executable, "-c", IMPORTS),
        )
    goal = Goal("1.5", ours <= 1.5 * bare)
    yield Figure("`rota submit`", ours, "ms", f'`python -c "{IMPORTS}"`', bare, goal)

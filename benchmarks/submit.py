"""Measures `rota submit` and `rota jobs` as whole processes, beside those of release 0.1.0."""

import sys
from functools import partial

from benchmarks.measuring import Figure, Goal, cluster_in, medians, seconds_of
from benchmarks.released import NAME, released_environment, todays_environment

JOBS_LISTED = 10


def measure(bench):
    sides = todays_environment(), released_environment(bench.cache)
    with cluster_in(bench.scratch / "up") as cluster:
        cluster.up()
        for _ in range(bench.size(JOBS_LISTED, 1)):
            cluster.rota("submit", "--hold", "--", "/bin/true")

        def trial(arguments, environment):
            env = cluster.env | {"PYTHONPATH": environment["PYTHONPATH"]}
            return 1000 * seconds_of(sys.executable, "-P", "-m", "rota", *arguments, env=env)

        for arguments in (["jobs"], ["submit", "--", "/bin/true"]):
            trials = [partial(trial, arguments, side) for side in sides]
            ours, theirs = medians(bench.size(15, 1), *trials)
            goals = Goal("1", ours <= theirs), Goal("0.5", ours <= theirs / 2)
            yield Figure(f"`rota {arguments[0]}`", ours, "ms", NAME, theirs, *goals)

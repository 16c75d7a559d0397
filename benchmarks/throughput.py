"""Measures many `/bin/true` tasks on a few slots, from the command's start to its exit."""

import json
from itertools import count

from benchmarks import peers
from benchmarks.measuring import ROTA, Figure, Goal, Unavailable, cluster_in, medians, seconds_of

SLOTS = 8


def measure(bench):
    tasks, for_slurm = bench.size((5000, 100), (16, 2))
    jobs = bench.scratch / "jobs.json"
    array = {"name": "true", "command": ["/bin/true"], "array": f"1-{tasks}"}
    jobs.write_text(json.dumps({"jobs": [array]}))
    logs = (bench.scratch / f"run-{number}.db" for number in count())

    def xargs():
        return tasks / seconds_of("xargs", f"-P{SLOTS}", "-n1", "/bin/true", input="x\n" * tasks)

    def under_up():
        return tasks / seconds_of(*ROTA, "submit", "--wait", "-f", jobs, env=cluster.env)

    def under_run():
        return tasks / seconds_of(*ROTA, "run", jobs, "--cpu", SLOTS, "--log", next(logs))

    with cluster_in(bench.scratch / "up") as cluster:
        cluster.up("--cpu", str(SLOTS))
        bare, up, run = medians(bench.size(3, 1), xargs, under_up, under_run)
    for name, rate in (("up", up), ("run", run)):
        goals = Goal("0.85", rate >= 0.85 * bare), Goal("1.0", rate >= bare)
        work = f"{tasks:,} `/bin/true` under `{name}`"
        yield Figure(work, rate, "tasks/s", f"`xargs -P{SLOTS}`", bare, *goals)

    others = {
        "HyperQueue's package": lambda: peers.hyperqueue(bench, "throughput", tasks, SLOTS)[0],
        "Dask": lambda: peers.dask(bench, tasks, SLOTS)[0],
        f"Slurm, on {for_slurm} tasks": lambda: peers.slurm(for_slurm, SLOTS),
    }
    work, slower = "the slower of those two", min(up, run)
    for name, peer in others.items():
        try:
            theirs = peer()
        except Unavailable as missing:
            yield Figure(work, slower, "tasks/s", str(missing))
        else:
            yield Figure(work, slower, "tasks/s", name, theirs, Goal("ahead", slower > theirs))

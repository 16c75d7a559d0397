"""Measures the simulator, with the checker, on a large GPU cluster and on a tenth of it."""

import gc
import sys
import time
from statistics import median

from benchmarks.gpu_cluster import DATA, gpu_cluster
from benchmarks.measuring import ROOT, Figure, Goal, Unavailable, output_of
from rota_replay.simulator.run import simulate

JOBS_A_NODE = 20


def measure(bench):
    if not DATA.is_dir():
        raise Unavailable("Alibaba's trace is not in ../shared/data/alibaba")
    nodes = bench.size(5000, 20)

    def rate(size):
        return float(output_of(sys.executable, "-m", __name__, size, cwd=ROOT))

    before, whole, after = rate(nodes // 10), rate(nodes), rate(nodes // 10)
    tenth = median([before, after])
    work = f"{nodes:,} nodes and {nodes * JOBS_A_NODE:,} jobs"
    goals = Goal("2,000", whole >= 2000), Goal("10,000", whole >= 10_000)
    yield Figure(work, whole, "jobs/s", "", None, *goals)
    goal = Goal("1.5", tenth <= 1.5 * whole)
    yield Figure("the cost of a job", 1e6 / whole, "µs", "at a tenth", 1e6 / tenth, goal)


def _jobs_a_second(nodes):
    jobs = nodes * JOBS_A_NODE
    gc.disable()  # as `rota simulate` does
    scenario = gpu_cluster(nodes, jobs)
    began = time.perf_counter()
    outcome = simulate(scenario, keep_records=False)
    seconds = time.perf_counter() - began
    if outcome.violations:
        sys.exit(f"a rule broke: {outcome.violations[0]}")
    return (jobs - len(outcome.never_ran)) / seconds


if __name__ == "__main__":
    print(_jobs_a_second(int(sys.argv[1])))

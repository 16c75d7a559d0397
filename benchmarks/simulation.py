"""Measures the simulator, with the checker, on two public traces, beside release 0.1.0."""

import gc
import resource
import sys
import time

from benchmarks.gpu_cluster import DATA, JOBS_A_NODE, gpu_cluster
from benchmarks.measuring import ROTA, Figure, Goal, Unavailable, output_of
from benchmarks.released import NAME, on_both
from rota_replay.simulator.run import simulate

KTH = DATA.parent / "swf" / "KTH-SP2-1996.swf.gz"


def measure(bench):
    if not (DATA.is_dir() and KTH.exists()):
        raise Unavailable("the public traces are not in ../shared/data")
    if not bench.quick:
        yield _figure("`rota simulate` on KTH-SP2", *on_both(bench, 1, __name__, "kth"))
    nodes = bench.size(5000, 8)
    work = f"{nodes:,} nodes and {nodes * JOBS_A_NODE:,} jobs"
    yield _figure(work, *on_both(bench, 1, __name__, nodes))


def _figure(work, ours, theirs):
    goals = Goal("0.5", 2 * ours <= theirs), Goal("0.2", 5 * ours <= theirs)
    return Figure(work, ours, "s", NAME, theirs, *goals)


def _seconds_for_kth():
    output_of(ROTA[0], "-P", *ROTA[1:], "simulate", KTH)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def _seconds_for_gpu_cluster(nodes):
    gc.disable()  # as `rota simulate` does
    scenario = gpu_cluster(nodes, nodes * JOBS_A_NODE)
    began = time.process_time()
    outcome = simulate(scenario, keep_records=False)
    if outcome.violations:
        sys.exit(f"a rule broke: {outcome.violations[0]}")
    return time.process_time() - began


if __name__ == "__main__":
    what = sys.argv[1]
    print(_seconds_for_kth() if what == "kth" else _seconds_for_gpu_cluster(int(what)))

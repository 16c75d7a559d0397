"""Measures other schedulers.

Dask and HyperQueue run in the environment that scripts/bench makes.
"""

import shutil
import subprocess
import time
from pathlib import Path

import pytest

from benchmarks.measuring import Unavailable, output_of
from tests.support.slurm import private_slurm

PATIENCE_S = 300
# HyperQueue's package listens on every address, so it gets a network that has only loopback.
ISOLATED = [
    *("unshare", "--map-root-user", "--net", "sh", "-c"),
    'PATH="$PATH:/usr/sbin" ip link set lo up && exec "$@"',
    "sh",
]


def dask(bench, *arguments):
    return _ask(bench, [], "distributed", "with_dask.py", arguments)


def hyperqueue(bench, *arguments):
    if not shutil.which("unshare") or not _works(*ISOLATED, "true"):
        raise Unavailable("HyperQueue needs `unshare`, `ip` and a network namespace")
    return _ask(bench, ISOLATED, "hyperqueue", "with_hyperqueue.py", arguments)


def slurm(tasks, slots):
    """Return how many tasks of one array Slurm runs in a second."""
    try:
        with private_slurm(cpus=slots, timeout_s=30) as cluster:
            began = time.perf_counter()
            cluster.run("sbatch", f"--array=1-{tasks}", "-o/dev/null", "--wrap=/bin/true")
            while cluster.run("squeue", "-h"):
                time.sleep(0.1)
            seconds = time.perf_counter() - began
            if (done := len(cluster.jobs("COMPLETED"))) != tasks:
                raise RuntimeError(f"Slurm completed {done} of {tasks} tasks")
    except pytest.skip.Exception as reason:
        raise Unavailable(f"Slurm: {reason}") from None
    return tasks / seconds


def _works(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


def _ask(bench, prefix, package, script, arguments):
    """Run a peer's script, and return the numbers on the last line that it prints."""
    python = bench.cache.absolute() / "peers" / "bin" / "python"
    if not python.exists() or not _works(python, "-c", f"import {package}"):
        raise Unavailable(f"{package} is not installed")
    command = [*prefix, python, Path(__file__).with_name(script), *arguments]
    printed = output_of(*command, cwd=bench.scratch, timeout=PATIENCE_S)
    return [float(word) for word in printed.splitlines()[-1].split()]

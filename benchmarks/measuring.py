"""The parts that all rows share: figures with their goals, and timing in interleaved rounds."""

import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parents[1]
CACHE = ROOT / ".cache" / "bench"
ROTA = [sys.executable, "-m", "rota"]
MB = 1_000_000


class Unavailable(Exception):
    """A peer, a program or some data is not here. The other figures are still taken."""


@dataclass
class Goal:
    text: str
    met: bool


@dataclass
class Figure:
    """One measurement, with `rota` and `baseline` both in `unit`.

    If `rota` is None, `beside` says what was missing.
    """

    work: str
    rota: float | None = None
    unit: str = ""
    beside: str = ""
    baseline: float | None = None
    must: Goal | None = None
    then: Goal | None = None


@dataclass
class BenchmarkRun:
    """The settings of one run. `scratch` is emptied after each row, and `cache` is kept."""

    scratch: Path
    cache: Path = CACHE
    quick: bool = False

    def size(self, full, quick):
        return quick if self.quick else full


def say(text):
    print(text, file=sys.stderr, flush=True)


def medians(rounds, *trials):
    """Return each trial's median. The trials alternate, so a slow spell slows them all alike."""
    results = [[trial() for trial in trials] for _ in range(rounds)]
    return [median(own) for own in zip(*results, strict=True)]


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{command} exited with {done.returncode}: {done.stderr[-2000:]}")
    return done.stdout


def seconds_of(*command, **options):
    began = time.perf_counter()
    output_of(*command, **options)
    return time.perf_counter() - began


def cpu_seconds(processes, work):
    """Do the work, and return the CPU time that these psutil processes used meanwhile."""
    import psutil

    def used():
        seconds = {}
        for process in processes:
            with suppress(psutil.Error):
                seconds[process] = sum(process.cpu_times()[:2])
        return seconds

    before = used()
    work()
    return sum(seconds - before[process] for process, seconds in used().items())


@contextmanager
def cluster_in(folder, check=True):
    """Yield a real cluster that is not started yet. With `check`, its log must end up clean."""
    from rota.pytest_plugin.live import Cluster  # the processes that are measured do without it

    cluster = Cluster(folder)
    try:
        yield cluster
    finally:
        cluster.close()
    if check:
        output_of(*ROTA, "check", cluster.log)

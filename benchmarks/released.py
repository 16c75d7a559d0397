"""Gives release 0.1.0 as a baseline, unpacked from this repository's history."""

import os
import subprocess
import sys
import tarfile
import tempfile
from io import BytesIO
from pathlib import Path

from benchmarks.measuring import ROOT, Unavailable, medians, output_of

COMMIT = "9fc94a3"
NAME = "release 0.1.0"
SOURCE_ROOTS = (".", "events", "services", "replay")


def released_environment(cache):
    """Return the variables under which `python -P` imports the release, with today's libraries.

    The benchmarks are on the path too, so a row can run its own module against the release.
    """
    folder = cache / f"release-{COMMIT}"
    if not folder.exists():
        _unpack(folder)
    # The release did not come with aiohttp, and would be slowed by it, since nats-py loads it.
    (folder / "aiohttp.py").write_text("raise ImportError")
    path = [*(folder / each for each in SOURCE_ROOTS), ROOT]
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}


def todays_environment():
    """Return the same for this tree."""
    return os.environ | {"PYTHONPATH": str(ROOT)}


def use_version(cluster, environment):
    """Have the cluster's later processes import Rota as one of those two environments does."""
    cluster.env |= {"PYTHONPATH": environment["PYTHONPATH"], "PYTHONSAFEPATH": "1"}


def _unpack(folder):
    command = ["git", "archive", COMMIT, "rota", *SOURCE_ROOTS[1:]]
    done = subprocess.run(command, cwd=ROOT, capture_output=True)
    if done.returncode:
        raise Unavailable(f"this clone lacks the commit {COMMIT}")
    scratch = tempfile.mkdtemp(dir=folder.parent)
    with tarfile.open(fileobj=BytesIO(done.stdout)) as archive:
        archive.extractall(scratch, filter="data")
    Path(scratch).rename(folder)
    output_of(sys.executable, "-m", "compileall", "-q", folder)


def on_both(bench, rounds, module, *arguments):
    """Run a module that prints a number, today's and the release's in turn. Return the medians."""
    command = [sys.executable, "-P", "-m", module, *arguments]
    trials = [
        lambda env=env: float(output_of(*command, env=env))
        for env in (todays_environment(), released_environment(bench.cache))
    ]
    return medians(rounds, *trials)

"""Runs the rows, and prints each figure beside its baseline as a Markdown table."""

import argparse
import json
import os
import platform
import sys
import tempfile
import time
import traceback
from dataclasses import asdict
from pathlib import Path

from benchmarks import (
    asking,
    commit,
    decisions,
    growth,
    latency,
    memory,
    nodes,
    packing,
    reading,
    simulation,
    submit,
    throughput,
    watched,
    web,
)
from benchmarks.measuring import CACHE, BenchmarkRun, Figure, Unavailable, say

ROWS = {
    "throughput": throughput.measure,
    "latency": latency.measure,
    "commit": commit.measure,
    "simulation": simulation.measure,
    "growth": growth.measure,
    "placement": decisions.measure_placement,
    "decision": decisions.measure_longest,
    "packing": packing.measure,
    "check": reading.measure_check,
    "history": reading.measure_history,
    "web": web.measure,
    "watched": watched.measure,
    "asking": asking.measure,
    "memory": memory.measure,
    "nodes": nodes.measure,
    "submit": submit.measure,
}
COLUMNS = ["Row", "Work", "Rota", "Baseline", "Ratio", "Must reach", "Then go for"]


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)}; default: all")
    parser.add_argument(
        "--quick", action="store_true", help="tiny sizes, whose figures mean little"
    )
    parser.add_argument("--goals", action="store_true", help="also say which goals are met")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--cache", type=Path, default=CACHE, help="for long logs and peers")
    options = parser.parse_args()
    if unknown := [row for row in options.rows if row not in ROWS]:
        parser.error(f"no row is called {unknown[0]!r}; there are {', '.join(ROWS)}")
    options.cache.mkdir(parents=True, exist_ok=True)
    machine = _machine()
    figures, broken = [], False
    for row in options.rows or ROWS:
        began = time.monotonic()
        say(f"{row} ...")
        # Beside the cache, since the system's temporary folder may be memory, where a sync is free.
        with tempfile.TemporaryDirectory(prefix="run-", dir=options.cache) as scratch:
            broken |= not _run(
                row, BenchmarkRun(Path(scratch), options.cache, options.quick), figures
            )
        say(f"{row} took {time.monotonic() - began:.0f} s")
    if options.json:
        listed = [{"row": row} | asdict(figure) for row, figure in figures]
        print(json.dumps({"machine": machine, "figures": listed}))
    else:
        print(f"{machine}\n")
        columns = COLUMNS if options.goals else COLUMNS[:-2]
        print(_line(columns), "|---" * len(columns) + "|", sep="\n")
        print(*(_line(_cells(*each)[: len(columns)]) for each in figures), sep="\n")
    sys.exit(1 if broken else 0)


def _run(row, bench, figures):
    """Run one row, and return whether it went without a fault. A fault ends only its own row."""
    try:
        for figure in ROWS[row](bench):
            figures.append((row, figure))
            say(_line(_cells(row, figure)))
    except Unavailable as missing:
        figures.append((row, Figure("not measured", beside=str(missing))))
    except Exception as error:
        traceback.print_exc()
        figures.append((row, Figure("broke", beside=type(error).__name__)))
        return False
    return True


def _machine():
    cores = len(os.sched_getaffinity(0))
    return (
        f"{cores} cores, {platform.system()} {platform.machine()}, "
        f"Python {platform.python_version()}; load {os.getloadavg()[0]:.1f} at the start."
    )


def _cells(row, figure):
    baseline, ratio = figure.beside, ""
    if figure.baseline is not None:
        baseline += f": {_amount(figure.baseline, figure.unit)}"
    if figure.rota is not None and figure.baseline:
        ratio = f"{figure.rota / figure.baseline:,.2f}"
    goals = [
        f"{goal.text}: {'met' if goal.met else '**missed**'}" if goal else ""
        for goal in (figure.must, figure.then)
    ]
    return [row, figure.work, _amount(figure.rota, figure.unit), baseline, ratio, *goals]


def _line(cells):
    return f"| {' | '.join(cells)} |"


def _amount(value, unit):
    if value is None:
        return ""
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


if __name__ == "__main__":
    main()

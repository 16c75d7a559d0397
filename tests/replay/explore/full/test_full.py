"""`explore --full` repeats itself, reaches the shells, finds what is put back, and saves it."""

import json
import os
import socket
import subprocess
import sys
import time

import pytest
import typer
from coverage import Coverage

from rota.cli.testing import explore as command
from rota.client import Client
from rota_events import clocks
from rota_replay.explore.full.plan import random_plan
from rota_replay.explore.full.run import FullRun
from rota_services.monitoring.monitor import MONITOR
from tests.replay.explore.full.mutants import MOST_SEEDS, MUTANTS, first_seed
from tests.support.logs import assert_clean
from tests.support.paths import REPOSITORY

SERVICES = REPOSITORY / "services/rota_services"
FROM_SEED = {"ticks_only_when_idle": 750}
"""Where to begin for a fault that few seeds show. This only saves time."""
PARTS = {
    "shell": ["scheduler/server/*.py", "scheduler/loop.py"],
    "replication": ["scheduler/replication/*.py"],
    "providers": ["providers/*.py"],
}


def explore(*arguments, cwd, python=(), status=0, **environment):
    done = subprocess.run(
        [sys.executable, *python, "-m", "rota", "explore", "--full", *arguments],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.mark.timeout(600)
def test_seeds_are_clean_and_reach_most_of_each_part(tmp_path):
    measuring = ["-m", "coverage", "run", f"--include={SERVICES}/*"]
    explore("--seeds=1-30", "--processes=1", cwd=tmp_path, python=measuring)
    measured = Coverage(tmp_path / ".coverage")
    measured.load()
    for part, patterns in PARTS.items():
        files = [str(path) for pattern in patterns for path in SERVICES.glob(pattern)]
        assert measured.report(files) >= 80, part


def test_a_digest_depends_on_neither_the_process_nor_the_environment(tmp_path):
    runs = [
        explore(
            "--seeds=1-8", "--json", f"--processes={n}", cwd=tmp_path, PYTHONHASHSEED=n, TZ=zone
        )
        for n, zone in (("1", "UTC"), ("2", "Asia/Tokyo"))
    ]
    first, second = (json.loads(each.stdout) for each in runs)
    assert first == second
    assert (first["runs"], first["failures"]) == (8, [])
    assert [each.stderr for each in runs if "rota: " not in each.stderr and each.stderr] == []


def test_a_run_leaves_this_process_as_it_was(monkeypatch):
    for real in ((socket, "socket"), (subprocess, "_fork_exec"), (time, "sleep")):
        monkeypatch.setattr(*real, None)
    before = os.getcwd(), dict(vars(MONITOR)), sorted(os.listdir("/dev/fd"))
    plan = next(each for each in map(random_plan, range(1, 99)) if each.config.pools)
    first, second = FullRun(plan, Client), FullRun(plan, Client)
    assert first.run() == second.run()
    assert first.kernel.notes == second.kernel.notes
    assert (os.getcwd(), vars(MONITOR), sorted(os.listdir("/dev/fd"))) == before
    assert clocks.time is time


@pytest.mark.timeout(600)
@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda mutant: mutant.name)
@pytest.mark.slow
def test_a_fault_is_found_by_a_seed_that_is_clean_without_it(mutant):
    seed = first_seed(mutant, FROM_SEED.get(mutant.name, 1))
    assert seed is not None, f"not found in {MOST_SEEDS} seeds"
    assert FullRun(random_plan(seed), Client).run().rejection is None
    manual = (REPOSITORY / "docs/how-to/explore.md").read_text()
    assert f"| {mutant.fault} | `{mutant.judge}` |" in manual


@pytest.mark.slow
def test_a_failure_is_saved_and_its_seed_repeats_it(tmp_path, monkeypatch, capsys):
    mutant = next(each for each in MUTANTS if each.name == "any_acknowledgement_will_do")
    seed = first_seed(mutant)
    mutant.put_back(monkeypatch)
    reports = []
    for _ in range(2):
        with pytest.raises(typer.Exit) as ended:
            command.explore(seeds=str(seed), full=True, out=tmp_path, processes=1, json=True)
        assert ended.value.exit_code == 1
        reports.append(json.loads(capsys.readouterr().out))
    assert reports[0] == reports[1]
    (failure,) = reports[0]["failures"]
    assert failure["command"] == f"rota explore --full --seeds {seed}"
    assert_clean(failure["log"])
    trace = (tmp_path / failure["trace"]).read_text()
    assert "false-duplicate" in trace
    assert trace.endswith(f"{mutant.judge}: {failure['message']}\n")


@pytest.mark.parametrize("other", ["race.yaml", "--exhaustive", "--no-expect"])
def test_full_takes_no_scenario(other, tmp_path):
    assert "--full makes its own workloads" in explore(other, cwd=tmp_path, status=2).stderr

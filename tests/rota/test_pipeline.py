"""The example pipeline gives the right totals, with no server and on a cluster that shrinks."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from tests.support.cluster import eventually
from tests.support.paths import REPOSITORY

EXAMPLE = REPOSITORY / "examples" / "pipeline"


@pytest.fixture(autouse=True)
def pipeline(here):
    shutil.copytree(EXAMPLE, here, dirs_exist_ok=True, ignore=shutil.ignore_patterns("out", ".*"))


def assert_totals_are_right():
    sources = [Path(f"out/{index}.txt").read_bytes() for index in range(300)]
    packed = [Path(f"out/{index}.txt.gz").read_bytes() for index in range(300)]
    assert [gzip.decompress(each) for each in packed] == sources
    assert json.loads(Path("out/total.json").read_text()) == {
        "files": 300,
        "bytes": sum(map(len, sources)),
        "packed_bytes": sum(map(len, packed)),
    }


def test_under_run(machine):
    assert machine.rota("run", "jobs.yaml").stdout == "302 succeeded; the log is .rota/jobs.db\n"
    assert_totals_are_right()
    assert machine.json("check", ".rota/jobs.db")["violations"] == []
    assert {job["state"] for job in machine.json("replay", ".rota/jobs.db")["jobs"]} == {
        "succeeded"
    }


def test_under_up_with_one_of_two_nodes_removed_half_way(machine):
    # Tasks past the middle wait for `go`, so that the removal always finds work to stop.
    gate = "set -e; until [ $ROTA_INDEX -lt 150 ] || [ -e go ]; do sleep 0.05; done"
    Path("jobs.yaml").write_text(Path("jobs.yaml").read_text().replace("set -e", gate))
    machine.up("--nodes", "2", "--cpu", "2")
    assert machine.rota("submit", "-f", "jobs.yaml").stdout == "j1\nj2\nj3\n"

    def gated():
        started = {each.allocation for each in machine.facts("allocation.started")}
        jobs = (each.job for each in machine.facts("allocation.made") if each.allocation in started)
        return sum(int(job.partition(".")[2] or 0) >= 150 for job in jobs)

    eventually(lambda: gated() == 4, "half of the tasks")
    machine.rota("node", "remove", "local-2")
    eventually(lambda: machine.facts("node.removed"), "the node to leave")
    Path("go").touch()
    machine.rota("wait", "total")

    assert_totals_are_right()
    unlocks = [(fact.reason, fact.spends) for fact in machine.facts("job.unlocked")]
    assert [each for each in unlocks if each != ("returned", "")] == [("node-removed", "")] * 2
    assert machine.json("check")["violations"] == []
    replayed = machine.json("replay")
    assert [node["node"] for node in replayed["nodes"]] == ["local-1"]
    assert len(replayed["jobs"]) == 303
    assert replayed["jobs"] == machine.json("jobs", "--all")
    assert replayed["nodes"] == machine.json("nodes")
    assert replayed["queues"] == machine.json("queues")

"""Logs that the real programs wrote, against what their drivers recorded."""

import gzip
import json
import re
import runpy
from collections import Counter

import pytest

from tests.replay.importers.samples import read
from tests.support.paths import REPOSITORY, SHARED

CAPTURES = SHARED / "data" / "foreign"
pytestmark = pytest.mark.skipif(not CAPTURES.is_dir(), reason="the captured logs are not here")


def file(folder, name):
    return next(folder.glob(f"{name}*"))


def text_of(path):
    return (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode()


def cases(pattern):
    return pytest.mark.parametrize("case", sorted(CAPTURES.glob(pattern)), ids=lambda p: p.name)


def test_the_manuals_table_is_what_its_command_prints():
    table = runpy.run_path(str(REPOSITORY / "scripts" / "check-captures"))["table"](CAPTURES)
    assert table in (REPOSITORY / "docs" / "how-to" / "other-schedulers.md").read_text()


@cases("yunikorn/2171-*")
def test_each_removal_of_a_faulty_version_is_found(case):
    log = file(case, "scheduler.log")
    lines = enumerate(text_of(log).splitlines(), 1)
    removals = [number for number, line in lines if "resources from removed node" in line]
    found = [line for rule, line in read(log).broken if rule == "drain-before-remove"]
    assert found == (removals if re.search("faulty|v1.4.0", case.name) else []) and removals


@cases("yunikorn/healthy-a[13]")
def test_the_log_and_the_events_tell_the_same_story(case):
    log, events, config = (file(case, e) for e in ("scheduler.log", "events.json", "queues.yaml"))
    results = [read(log, *sorted(case.glob("queues*"))), read(events, config)]
    results.append(read(log, events, config))
    made = [{(e.job, e.node) for e in each.facts("allocation.made")} for each in results]
    ends = [{e.allocation: e.reason for e in each.facts("allocation.released")} for each in results]
    assert made[0] == made[1] == made[2] and ends[0] == ends[1] == ends[2]
    assert len(made[0]) == len(ends[0]) == {"healthy-a1": 368, "healthy-a3": 423}[case.name]
    cordoned = 2 * (case.name == "healthy-a3")
    assert [len(each.broken) for each in results] == [0, cordoned, cordoned]
    assert not any(each.warnings for each in results)


@cases("yunikorn/healthy-a[24]")
def test_a_part_of_a_healthy_log_raises_no_alarm(case, tmp_path):
    lines = text_of(file(case, "scheduler.log")).splitlines(keepends=True)
    for start in range(500, 4500, 1000):
        (tmp_path / "part").write_text("".join(lines[start : start + 1000]))
        assert read(tmp_path / "part").broken == []


@cases("arvados/*")
def test_the_locks_are_those_that_the_api_server_recorded(case):
    truth = list(map(json.loads, text_of(file(case, "api-truth")).splitlines()))
    result = read(file(case, "dispatch.log"))
    locks = Counter(each["uuid"] for each in truth if each.get("by") == "dispatcher lock")
    unlocks = Counter(
        each["uuid"] for each in truth if each.get("by", "").startswith("dispatcher unlock")
    )
    for each in result.facts("job.finished"):
        if "suitable" in each.reason:  # It is locked only to be cancelled, with no line.
            del locks[each.job]
    assert Counter(each.job for each in result.facts("job.locked")) == locks
    assert Counter(each.job for each in result.facts("job.unlocked")) == unlocks


@cases("arvados/[eq]*")
def test_the_unlocks_alone_show_the_same_flapping(case, tmp_path):
    lines = text_of(file(case, "dispatch.log")).splitlines(keepends=True)
    # This is what today's dispatcher writes at its default level.
    shown = (e if '"level":"debug"' not in e or "unlock because" in e else "\n" for e in lines)
    (tmp_path / "log").write_text("".join(shown))
    assert read(tmp_path / "log").broken == read(file(case, "dispatch.log")).broken


@pytest.mark.parametrize("names", ["slurmctld.log", "jobcomp.txt", "slurmctld.log jobcomp.txt"])
def test_slurms_jobs_end_as_scontrol_says(names):
    folder, expected = CAPTURES / "slurm", {}
    for line in (folder / "final-jobs.txt").read_text().splitlines():
        task = re.search(r"ArrayJobId=(\d+) ArrayTaskId=(\d+) ", line)
        job = "_".join(task.groups()) if task else re.match(r"JobId=(\d+)", line)[1]
        state = re.search(r"JobState=(\w+) Reason", line)[1]
        expected[job] = {"COMPLETED": "succeeded", "CANCELLED": "cancelled"}.get(state, "failed")
    result = read(*(folder / name for name in names.split()), folder / "slurm.conf")
    ends = {each.job: each.outcome for each in result.facts("job.finished")}
    assert ends.items() <= expected.items() and len(ends) == len(result.facts("job.submitted"))
    assert expected.keys() - ends.keys() <= {"8", "18"}  # The log has no start or end of these.
    assert (result.broken, result.warnings) == ([], [])

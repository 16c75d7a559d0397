"""Slurm's two logs: lines that are made for these tests, and those of a real Slurm."""

import socket

import pytest

from rota_replay.importers.slurm.nodes import hosts
from tests.replay.importers.samples import clock, read, write
from tests.support.cluster import eventually
from tests.support.slurm import private_slurm

CONF = (
    "ClusterName=c\nNodeName=DEFAULT Sockets=2\nNodeName=n[1-2] \\\n  CoresPerSocket=2 # 4 CPUs\n"
)


def stamped(second, text):
    return f"[{clock(second)}.500] {text}"


def submit(job, priority=9):
    return f"_slurm_rpc_submit_batch_job: JobId={job} InitPrio={priority} usec=1"


def hold(job, how=""):
    return f"sched: _job_rec: {how}hold on JobId={job} by uid 0"


def start(job, cpus=4, nodes="n1"):
    return f"sched: Allocate JobId={job} NodeList={nodes} #CPUs={cpus} Partition=main"


def complete(job, how="WEXITSTATUS 0"):
    return [f"_job_complete: JobId={job} {how}", f"_job_complete: JobId={job} done"]


def kill(job):
    return f"_slurm_rpc_kill_job: REQUEST_KILL_JOB JobId={job} uid 0"


def record(_, fields):
    job, state, started, ended, *more = fields
    return (
        f"JobId={job} UserId=ann(7) GroupId=ann(7) Name=a JobState=FAKE JobState={state} "
        f"Partition=main TimeLimit=10 StartTime={clock(started)} EndTime={clock(ended)} "
        f"NodeList=n1 NodeCnt=1 ProcCnt=4 WorkDir=/ SubmitTime={clock(0)} {''.join(more)} "
    )


FULL, OVER = [submit(1), start(1)], "!node-capacity"
DENIED = "_slurm_rpc_kill_job: job_str_signal() uid=7 JobId=1 sig=9 returned: Access denied"
DRAIN = "update_node: node n1 state set to DRAINING"

# fmt: off
STORIES = {
    "one after another": [FULL, complete(1), start(2)],
    "overfull": [FULL, start(2, 1), OVER],
    "backfilled into a full node": [
        FULL, "sched/backfill: _start_job: Started JobId=2 in main on n1", OVER],
    "an uneven split": [start(1, 3), start(2, 5, "n[1-2]")],
    "two nodes cannot hold it": [start(1, 3), start(2, 6, "n[1-2]"), OVER],
    "started twice": [FULL, start(1, 1, "n2"), "!one-live-attempt"],
    "cancelled": [FULL, kill(1), start(2)],
    "a cancel is denied": [FULL, kill(1), DENIED, start(2), OVER],
    "a signal that ends nothing": [FULL, kill(1), start(2), OVER, complete(1)],
    "a signal, and then the time limit": [FULL, kill(1), start(2), OVER,
                                          "Time limit exhausted for JobId=1"],
    "cancelled, and requeued by hand": [FULL, kill(1), start(2), complete(2), start(1),
                                        complete(1)],
    "a cancel is denied amid debug lines": [FULL, kill(1), ["debug2: x"] * 30, DENIED, start(2),
                                            OVER],
    "its reservation ends": [FULL, "Reservation ended for JobId=1", start(2)],
    "its time is used up": [FULL, "JobId=1 timed out, assoc 2 is at or exceeds", start(2)],
    "shrunk": [start(1, 8, "n[1-2]"), "sched: _update_job: set nodes to n1 for JobId=1",
               start(2, 4, "n2"), start(3), OVER],
    "started while held": [submit(1), hold(1), start(1), "!not-while-held"],
    "a held array is released": [submit(1, 0), hold("1_*", "release "), start("1_0(1)")],
    "the rest of an array is held": [submit(1), hold("1_*"), start("1_0(2)")],
    "held as it runs": [FULL, hold(1), "_slurm_rpc_suspend(suspend) for 1 usec=1",
                        "_slurm_rpc_suspend(resume) for 1 usec=1"],
    "one task is cancelled": [submit(1), start("1_0(2)", 2), start("1_1(1)", 2), kill("1_[0]"),
                              start(3, 2), start(4, 1), OVER],
    "preempted": [FULL, "preempted JobId=1 has been requeued to reclaim resources for JobId=2",
                  "Requeuing JobId=1", start(2), complete(2), start(1)],
    "timed out": [FULL, "Time limit exhausted for JobId=1", start(2)],
    "suspended": [FULL, "_slurm_rpc_suspend(suspend) for 1 usec=1", start(2),
                  "_slurm_rpc_suspend(resume) for 1 usec=1", complete(1), complete(2)],
    "on a drained node": [DRAIN, start(1), "!node-in-service"],
    "resumed": [DRAIN, "update_node: node n1 state set to IDLE", start(1)],
    "a node fails": [FULL, "requeue job JobId=1 due to failure of node n1",
                     "error: Nodes n1 not responding, setting DOWN",
                     complete(1, "cancelled by interactive user"), "node n1 returned to service",
                     start(1)],
    "requeued after its end": [FULL, complete(1), start(1)],
    "a restart keeps its jobs": [FULL, "slurmctld version 22.05.8 started on cluster c",
                                 "Recovered information about 1 jobs",
                                 "Running as primary controller", start(2), OVER],
    "a restart forgets all": [FULL, DRAIN, "slurmctld version 22.05.8 started on cluster c",
                              "Running as primary controller", start(1)],
}
# fmt: on


@pytest.fixture
def conf(tmp_path):
    (tmp_path / "slurm.conf").write_text(CONF)
    return tmp_path / "slurm.conf"


@pytest.mark.parametrize("name", STORIES)
def test_the_log_breaks_the_marked_rules_and_no_others(name, tmp_path, conf):
    marks = write(tmp_path / "log", STORIES[name], stamped)
    result = read(tmp_path / "log", conf)
    assert (result.broken, result.warnings) == (marks, [])


def test_capacity_is_not_judged_where_it_is_unknown_or_shared(tmp_path, conf):
    write(tmp_path / "log", STORIES["overfull"], stamped)
    conf.write_text(f"{CONF}PartitionName=main OverSubscribe=FORCE:2\n")
    assert read(tmp_path / "log").broken == read(tmp_path / "log", conf).broken == []


def test_records_are_put_in_the_order_of_time(tmp_path):
    records = [(2, "FAILED", 5, 5, "ExitCode=0:9"), (1, "PREEMPTED", 1, 5), (1, "COMPLETED", 5, 9)]
    write(tmp_path / "records", records, record)
    result = read(tmp_path / "records")
    assert [each.job for each in result.facts("allocation.made")] == ["1", "2", "1"]
    ends = [(each.job, each.outcome, each.exit_code) for each in result.facts("job.finished")]
    assert ends == [("2", "failed", 137), ("1", "succeeded", 0)]
    assert {(e.name, e.user) for e in result.facts("job.submitted")} == {("a JobState=FAKE", "ann")}
    assert (result.broken, result.reading.lines) == ([], 3)


def test_attempts_that_overlap_are_found_in_the_records(tmp_path):
    write(tmp_path / "records", [(1, "NODE_FAIL", 1, 5), (1, "COMPLETED", 3, 9)], record)
    assert read(tmp_path / "records").broken == [("one-live-attempt", 2)]


def test_the_records_tell_a_signal_from_a_cancel_and_add_what_the_log_lacks(tmp_path, conf):
    story = [FULL, kill(1), start(2, 1), OVER, ["Saving all slurm state"] * 9, start(3, 3)]
    marks = write(tmp_path / "log", story, stamped)
    write(tmp_path / "records", [(1, "OUT_OF_MEMORY", 1, 9)], record)
    result = read(tmp_path / "log", tmp_path / "records", conf)
    assert result.broken == marks
    assert [each.reason for each in result.facts("job.finished")] == ["OUT_OF_MEMORY"]


def test_an_end_that_only_a_record_has_frees_the_node_for_the_next_start(tmp_path, conf):
    write(tmp_path / "log", [FULL, submit(2), start(2)], stamped)
    write(tmp_path / "records", [(7, "COMPLETED", 0, 0), (1, "TIMEOUT", 1, 3)], record)
    result = read(tmp_path / "log", tmp_path / "records", conf)
    assert result.broken == []
    [end] = [each for each in result.entries if each.fact.type == "job.finished"]
    assert (end.fact.job, end.citation.file, end.citation.line) == ("1", f"{tmp_path}/records", 2)
    assert any("the runs in 1 of the completion records" in e for e in result.reading.limits)


def test_lists_of_hosts():
    assert hosts("n[08-10,3],r[1-2]c[1-2],x") == [
        *("n08", "n09", "n10", "n3", "r1c1", "r1c2", "r2c1", "r2c2", "x")
    ]
    with pytest.raises(ValueError, match="at most"):
        hosts("a[1-9999]b[1-9999]")


def test_a_real_slurms_files_tell_what_it_did(tmp_path):
    records, host = tmp_path / "records", socket.gethostname().partition(".")[0]
    settings = f"JobCompType=jobcomp/filetxt\nJobCompLoc={records}"
    with private_slurm(cpus=2, timeout_s=30, settings=settings) as slurm:

        def sbatch(*words):
            return slurm.run("sbatch", "--parsable", "-o/dev/null", *words).strip()

        long = sbatch("-c2", "-J", "long one", "--wrap", "sleep 600")
        eventually(lambda: slurm.jobs("RUNNING"), "the first job to start")
        array = sbatch("--array=0-2", "--hold", "--wrap", "exit $SLURM_ARRAY_TASK_ID")
        held = sbatch("--hold", "--wrap", "true")
        slurm.run("scontrol", "update", f"NodeName={host}", "State=DRAIN", "Reason=test")
        slurm.run("scontrol", "release", array)
        slurm.run("scancel", long, held)
        slurm.run("scontrol", "update", f"NodeName={host}", "State=RESUME")
        eventually(lambda: len(records.read_text().splitlines()) == 5, "five records")
        log = slurm.folder / "slurmctld.log"
        eventually(lambda: log.read_text().count(") done") >= 3, "the last line")
        results = [read(*files) for files in ([log], [records], [log, records, slurm.conf])]
    expected = {long: ("cancelled", None), held: ("cancelled", None)}
    expected |= {f"{array}_{n}": ("failed" if n else "succeeded", n) for n in range(3)}
    for result in results:
        assert {e.job: (e.outcome, e.exit_code) for e in result.facts("job.finished")} == expected
        assert result.broken == []
    first = results[2].facts("job.submitted")[0]
    assert (first.name, first.resources) == ("long one", {"cpu_milli": 2000})
    assert results[2].facts("node.draining") and results[2].facts("node.resumed")

"""The commands that submit, list and control jobs, against a real `rota up`."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

from rota.client import Client
from rota_events.files.submitter import as_submitted
from tests.support.cluster import PATIENCE, ROTA, eventually
from tests.support.commands import submit


def test_wait_gives_the_commands_exit_code_and_logs_its_bytes(rota, cluster):
    result = rota("submit", "--wait", "--", r"printf 'a\033[2J\377'; exit 7", status=7)
    assert f"failed: exit code 7; see `rota logs {result.out.strip()}`" in result.err
    assert cluster.rota("logs", result.out.strip(), text=False).stdout == b"a\x1b[2J\xff"
    rota("wait", result.out.strip(), status=1)
    assert "could not start" in rota("submit", "--wait", "no-such-program", status=127).err


def test_a_job_gets_the_users_python_and_folder_but_no_other_variable(rota, here, monkeypatch):
    program = here / "venv bin" / "python"
    program.parent.mkdir()
    program.write_text('#!/bin/sh\necho "$1|$PWD|$GIVEN|$NAMED|$UNNAMED"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    monkeypatch.setenv("NAMED", "yes")
    monkeypatch.setenv("UNNAMED", "secret")
    job = submit(rota, "--wait", "--env", "GIVEN=a=b", "--env", "NAMED", "python", "--cpu $x")
    assert rota("logs", job).out == f"--cpu $x|{here}|a=b|yes|\n"


def test_every_flag_reaches_the_log(rota, cluster, here):
    flags = (
        "--name n --cpu 500m --memory 1Gi --gpu 1 --resource seat=2 --priority -3 --count 2"
        " --queue default --array 1,5 --retries 4 --backoff 2 --time-limit 10:00 --grace 3s"
        " --image i --mount d:/d --cwd sub --label a=b --node far --no-preemptible"
        " --on-disconnect stop --key flags -- x y"
    )
    result = rota("submit", *flags.split())
    job = result.out.strip()
    reason = "it is tied to far, and no such node has joined"
    about_containers, about_node = result.err.splitlines()
    assert "only with --one-per-node" in about_containers
    assert about_node == f"rota: {job} is queued, but cannot start: {reason}"
    assert reason in rota("jobs", "--key", "flags").out
    assert submit(rota, *flags.split()) == job
    [fact] = [each for each in cluster.facts("array.submitted") if each.key == "flags"]
    assert fact.tasks.ranges == [(1, 1, 1), (5, 5, 1)]
    assert fact.spec == type(fact.spec)(
        name="n",
        command=["x", "y"],
        resources={"cpu_milli": 500, "memory_bytes": 1 << 30, "gpu_milli": 1000, "seat": 2},
        priority=-3,
        count=2,
        retries=4,
        backoff_us=2_000_000,
        time_limit_us=600_000_000,
        grace_us=3_000_000,
        image="i",
        mounts=[f"{here}/d:/d"],
        cwd=f"{here}/sub",
        labels={"a": "b"},
        node="far",
        preemptible=False,
        on_disconnect="stop",
        inherited=as_submitted([type(fact.spec)()])[0].inherited,
    )
    assert "not finished after 0.1s" in rota("wait", job, "--timeout", "0.1s", status=1).err
    rota("cancel", job)


def test_holds_priorities_and_cancels_decide_what_runs_and_when(rota):
    rota("node", "hold", "local-1", "--reason", "a new fan")
    assert "a new fan" in rota("nodes").out
    a, b, c, d = (submit(rota, "--cpu", "2", f"echo {name} >> order") for name in "abcd")
    assert rota("hold", a, d).out.split() == [a, d]
    rota("priority", b, "-5")
    listed = {job["job"]: (job["held"], job["priority"]) for job in rota("jobs", "--json")}
    assert [listed[job] for job in (a, b, c)] == [(True, 0), (False, -5), (False, 0)]
    rota("node", "resume", "local-1")
    rota("wait", b, c)
    rota("cancel", d)
    rota("resume", "--all")
    rota("wait")
    assert Path("order").read_text().split() == ["c", "b", "a"]
    assert rota("jobs", "--json") == []
    assert {job["job"]: job["state"] for job in rota("jobs", "--all", "--json")}[d] == "cancelled"


def test_lines_may_be_piped_in(rota, cluster):
    cluster.rota("submit", "--wait", "--lines", "-", 'touch "$ROTA_LINE"', input="a b\nc\n")
    assert sorted(os.listdir()) == ["a b", "c"]


def test_logs_follows_to_the_end(rota, cluster):
    job = submit(rota, "echo one; until [ -e go ]; do sleep 0.05; done; echo two")
    follower = cluster.spawn([*ROTA, "logs", "-f", job], stdout=subprocess.PIPE)
    assert follower.stdout.readline() == b"one\n"
    Path("go").touch()
    assert follower.stdout.read() == b"two\n"
    assert follower.wait(PATIENCE) == 0


def test_a_gangs_output_is_said_to_be_one_members(rota):
    job = submit(rota, "--wait", "--count", "2", "--cpu", "0.1", "echo $ROTA_RANK")
    first, second = rota("logs", job), rota("logs", job, "--rank", "1")
    assert (first.out, second.out) == ("0\n", "1\n")
    assert f"rota logs {job} --rank 1" in first.err and not second.err


def test_a_task_can_be_named_before_it_starts_and_after_it_was_dropped(rota, cluster):
    rota("submit", "--wait", "--name", "sweep", "--array", "0-2", "true")
    gate = submit(rota, "until [ -e go ]; do sleep 0.05; done")
    array = submit(rota, "--name", "sweep", "--array", "0-2", "--after", gate, "echo $ROTA_INDEX")
    [task] = rota("jobs", "sweep[2]", "--json")
    assert (task["job"], task["state"], task["reason"]) == (f"{array}.2", "queued", f"after {gate}")
    assert "there is no job" in rota("jobs", f"{array}.3", status=2).err
    rota("wait", f"{array}.2", "--timeout", "0.1", status=1)
    follower = cluster.spawn([*ROTA, "logs", "-f", f"{array}.2"], stdout=subprocess.PIPE)
    doomed = submit(rota, "--array", "0-2", "--after", gate, "true")
    rota("cancel", doomed)
    assert rota("wait", f"{doomed}.1", "--json", status=1)[0]["state"] == "cancelled"
    Path("go").touch()
    assert follower.stdout.read() == b"2\n"
    rota("wait", array)


def test_wait_alone_counts_a_failure_that_came_before_it(rota):
    failed = rota("submit", "--wait", "test -e ok", status=1).out.strip()
    assert [job["job"] for job in rota("wait", "--json", status=1)] == [failed]
    Path("ok").touch()
    rota("retry", failed)
    rota("wait")

    long = submit(rota, "--cpu", "64", "true")
    quick = rota("submit", "--wait", "false", status=1).out.strip()
    mended = rota("submit", "--wait", "test -e mended", status=1).out.strip()
    Path("mended").touch()
    rota("wait", rota("retry", mended).out.strip())

    async def outstanding():
        async with Client() as client:
            return await client.outstanding()

    assert asyncio.run(outstanding()) == [long, quick]
    rota("cancel", long)


def test_the_clusters_refusal_names_the_line_of_the_file(rota):
    Path("jobs.yaml").write_text("- command: true\n- {command: true, queue: nowhere}")
    assert "jobs.yaml:2:26: " in rota("submit", "-f", "jobs.yaml", status=2).err


def test_an_earlier_attempts_output_comes_from_the_node_that_ran_it(machine):
    machine.up("--nodes", "2", "--cpu", "1")
    script = "echo attempt $ROTA_ATTEMPT; touch ran; [ $ROTA_ATTEMPT = 2 ] || sleep 600"
    machine.rota("submit", script)
    eventually(Path("ran").exists)
    [first] = machine.json("jobs")[0]["nodes"]
    machine.rota("node", "drain", first, "--deadline", "0")
    assert machine.json("wait", "j1")[0]["nodes"] != [first]
    assert machine.rota("logs", "j1", "--attempt", "1").stdout.startswith("attempt 1\n")
    assert machine.rota("logs", "j1").stdout == "attempt 2\n"


def test_with_the_scheduler_down_a_submission_is_pending_and_its_key_finds_it(machine):
    assert "no cluster" in machine.rota("submit", "true", status=3).stderr
    machine.bare()
    pending = json.loads(machine.rota("submit", "--json", "true", status=3).stdout)
    assert pending["pending"]
    machine.worker("scheduler")
    machine.worker("queue-watcher")
    eventually(lambda: machine.rota("jobs", "--key", pending["key"], status=None).returncode == 0)
    assert [job["job"] for job in machine.json("jobs")] == ["j1"]


def test_a_jobs_file_given_as_a_command_is_refused_unless_it_can_run(rota, here):
    path = here / "jobs.yaml"
    path.write_text("#!/bin/sh\nexit 9\n")
    assert "-f jobs.yaml" in rota("submit", "jobs.yaml", status=2).err
    path.chmod(0o755)
    rota("submit", "--wait", "./jobs.yaml", status=9)


def test_a_failed_array_is_counted_once_and_logs_names_a_failed_task(rota):
    result = rota("submit", "--wait", "--array", "1-3", "[ $ROTA_INDEX != 2 ]", status=1)
    assert result.err.endswith("failed: 2 succeeded, 1 failed\n")
    job = result.out.strip()
    assert rota("logs", job, "--failed").out == f"==> {job}.2 ([[2]) failed: exit code 1 <==\n"


def test_a_cluster_with_no_job_and_no_node_says_so(machine):
    machine.up("--nodes", "0")
    assert "no job is waiting or running; --all" in machine.rota("jobs").stderr
    said = machine.rota("submit", "true").stderr
    assert said == "rota: j1 is queued, but cannot start: the cluster has no node\n"
    assert machine.rota("jobs").stderr == ""

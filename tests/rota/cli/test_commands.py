"""The user's commands, against a real `rota up`."""

import asyncio
import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from rota.cli.main import main
from rota.client import Client
from rota_events.errors import BadInput
from rota_events.model.spec import JobSpec
from tests.support.cluster import PATIENCE, ROTA, Cluster, eventually


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("commands") / "c").up("--cpu", "2") as cluster:
        yield cluster


@pytest.fixture
def rota(cluster, here, monkeypatch, capsys):
    """Type a command in this process, which is much quicker than starting one."""
    monkeypatch.setenv("ROTA_DIR", str(cluster.folder))
    monkeypatch.delenv("ROTA_URL", raising=False)

    def rota(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["rota", *words])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return json.loads(printed.out) if "--json" in words else printed

    return rota


def submit(rota, *words):
    return rota("submit", *words).out.strip()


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
    assert result.err == f"rota: {job} is queued, but cannot start: {reason}\n"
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
    )
    assert "not finished after 0.1s" in rota("wait", job, "--timeout", "0.1s", status=1).err
    rota("cancel", job)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("submit", "give a command"),
        ("submit --memory lots x", "--memory: expected memory"),
        ("submit --count 0 x", "--count: expected at least 1"),
        ("submit --env NOT_SET_HERE x", "not set here"),
        ("submit --queue defualt x", "did you mean 'default'"),
        ("submit --after nobody x", "no job is called 'nobody'"),
        ("submit --cpu 2 -f jobs.yaml", "--cpu cannot go with it"),
        ("submit -f jobs.yaml", "jobs.yaml: No such file"),
        ("cancel", "name some jobs"),
        ("cancel \x1b[2J", r"\x1b[2J"),
        ("priority j1 high", "expected a whole number"),
        ("logs nobody", "no job 'nobody'"),
        ("retry nobody", "no job 'nobody'"),
        ("node drain local-2", "did you mean 'local-1'"),
    ],
    ids=ascii,
)
def test_bad_usage_is_refused_with_the_cause(rota, words, cause):
    assert cause in rota(*words.split(), status=2).err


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


def test_retry_takes_only_failed_tasks_and_whom_they_took_down(rota):
    Path("jobs.yaml").write_text("""
    - {name: end, after: [middle], command: echo end >> ran}
    - {name: middle, after: [sweep, other, fine], command: echo middle >> ran}
    - {name: sweep, array: 0-3, command: 'echo $ROTA_INDEX >> ran; [ $ROTA_INDEX -lt 2 -o -e ok ]'}
    - {name: other, command: 'echo other >> ran; [ -e ok ]'}
    - {name: fine, command: echo fine >> ran}
    """)
    end, middle, sweep, other, fine = rota(
        "submit", "--wait", "-f", "jobs.yaml", status=1
    ).out.split()
    Path("ok").touch()
    Path("ran").unlink()
    first = rota("retry", sweep, other, fine, "--json")
    assert {each["retry_of"] for each in first} == {end, middle, sweep, other}
    assert rota("retry", sweep, other, "--json") == first
    rota("wait", *(each["job"] for each in first))
    *parents, second, last = Path("ran").read_text().split()
    assert (sorted(parents), second, last) == (["2", "3", "other"], "middle", "end")


def test_parents_retried_one_at_a_time_still_lead_to_one_run_of_their_dependant(rota):
    Path("jobs.yaml").write_text("""
    - {name: left, command: [test, -e, ok]}
    - {name: right, command: [test, -e, ok]}
    - {name: both, after: [left, right], command: echo both >> ran}
    """)
    rota("submit", "--wait", "-f", "jobs.yaml", status=1)
    Path("ok").touch()
    rota("retry", "left")
    rota("retry", "right")
    rota("wait", "both")
    assert Path("ran").read_text() == "both\n"


def test_a_task_for_each_line_and_the_retry_of_one(rota):
    Path("list").write_text("a b\n$(c)\n")
    job = rota("submit", "--wait", "--lines", "list", 'echo "$ROTA_LINE"; [ -e ok ]', status=1).out
    Path("ok").touch()
    again = rota("retry", f"{job.strip()}.1").out.strip()
    assert rota("wait", again, "--json")[0]["tasks"]["succeeded"] == 1
    assert rota("logs", f"{again}.1").out == "$(c)\n"


def test_retrying_an_array_brings_back_a_job_that_waited_for_one_task(rota):
    array = submit(rota, "--array", "0-1", "echo task >> ran; test -e ok")
    rota("submit", "--wait", "--after", f"{array}.1", "echo last >> ran", status=1)
    rota("wait", array, status=1)
    Path("ok").touch()
    rota("wait", *rota("retry", array).out.split())
    assert sorted(Path("ran").read_text().split()) == ["last", *["task"] * 4]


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


def test_a_limit_on_a_misspelt_resource_is_pointed_out(rota):
    Path("typo.yaml").write_text("queues: {q: {max: {cpus: 4, licence: 1}}}")
    assert rota("config", "check", "typo.yaml").err == (
        "rota: queue q: 'cpus' is taken as a resource of your own (did you mean 'cpu'?)\n"
    )


def test_memory_with_no_unit_and_a_boot_that_cannot_finish_are_pointed_out(rota):
    pool = "pools: {p: {provider: local, boot_time: 11m, capacity: {cpu: 1, memory: %s}}}"
    Path("odd.yaml").write_text("queues: {q: {max: {memory: 64}}}\n" + pool % "4Gi")
    queue, boot = rota("config", "check", "odd.yaml").err.splitlines()
    assert "only 64 bytes" in queue and "given up after 10m" in boot
    Path("odd.yaml").write_text(pool % "4")
    for words in ("config check odd.yaml", "submit --memory 4 true"):
        assert "only 4 bytes" in rota(*words.split(), status=2).err


def test_a_configuration_applies_whole_or_not_at_all(rota):
    Path("good.yaml").write_text("queues: {lab.nlp: {max: {cpu: 1}}}")
    Path("bad.yaml").write_text("queues:\n  new: {}\n  b: {max: {cpu: many}}")
    assert rota("config", "check", "good.yaml").out == "good.yaml is valid\n"
    rota("config", "apply", "good.yaml")
    for action in ("check", "apply"):
        assert "bad.yaml:3:18: expected cpu" in rota("config", action, "bad.yaml", status=2).err
    limits = {queue["queue"]: queue["max"] for queue in rota("queues", "--json")}
    assert limits == {"default": {}, "lab": {}, "lab.nlp": {"cpu_milli": 1000}}
    assert "cpu 1" in rota("queues").out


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


async def test_a_files_name_for_a_resource_is_corrected_in_the_client(cluster):
    async with cluster.client() as client:
        made = await client.submit(JobSpec(command="true", resources={"cpu": 2}), timeout=None)
        await client.cancel(*made.jobs)
    assert made.notes[0].endswith("it needs cpu 2, and none has any (did you mean 'cpu_milli'?)")


async def test_the_client_reorders_jobs_and_resumes_a_node(cluster, here):
    whole = {"cpu_milli": 2000}
    specs = [JobSpec(command=f"echo {name} >> order", resources=whole) for name in "abc"]
    async with cluster.client(patience=PATIENCE) as client:
        await client.hold_node("local-1")
        a, b, c = (await client.submit(specs, timeout=None)).jobs
        assert (await client.set_priority(7, b, c)).jobs == [b, c]
        with pytest.raises(BadInput, match="nowhere"):
            await client.resume_node("nowhere")
        assert [node.state for node in await client.nodes()] == ["held"]
        await client.resume_node("local-1")
        assert [node.state for node in await client.nodes()] == ["up"]
        finished = await client.wait(a, b, c, timeout=PATIENCE)
    assert [job.priority for job in finished] == [0, 7, 7]
    assert Path("order").read_text().split() == ["b", "c", "a"]


def test_the_clusters_refusal_names_the_line_of_the_file(rota):
    Path("jobs.yaml").write_text("- command: true\n- {command: true, queue: nowhere}")
    assert "jobs.yaml:2:26: " in rota("submit", "-f", "jobs.yaml", status=2).err


def test_output_that_cannot_be_written_is_not_taken_for_a_no(cluster):
    def status_into(output):
        command = [*ROTA, "nodes", "--json"]
        result = subprocess.run(command, env=cluster.env, stdout=output, stderr=subprocess.PIPE)
        assert b"Traceback" not in result.stderr
        return result.returncode

    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as closed:
        assert status_into(closed) == 141
    if os.path.exists("/dev/full"):
        with open("/dev/full", "wb") as full:
            assert status_into(full) == 2


def test_the_version_is_the_distributions(rota):
    assert rota("--version").out == f"rota {version('rota')}\n"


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


def test_a_name_cannot_steer_the_terminal(rota):
    job = submit(rota, "--wait", "--name", "\x1b[31m[red]\n", "true")
    assert r"\x1b[31m[red]\n" in rota("jobs", job).out


def test_with_the_scheduler_down_a_submission_is_pending_and_its_key_finds_it(machine):
    assert "no cluster" in machine.rota("submit", "true", status=3).stderr
    machine.bare()
    pending = json.loads(machine.rota("submit", "--json", "true", status=3).stdout)
    assert pending["pending"]
    machine.worker("scheduler")
    machine.worker("queue-watcher")
    eventually(lambda: machine.rota("jobs", "--key", pending["key"], status=None).returncode == 0)
    assert [job["job"] for job in machine.json("jobs")] == ["j1"]


def test_submit_loads_nothing_that_it_does_not_use(cluster, here):
    command = [sys.executable, "-X", "importtime", *ROTA[1:], "submit", "--wait", "true"]
    result = subprocess.run(command, env=cluster.env, capture_output=True, text=True, check=True)
    loaded = {
        line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.split("\n")
    }
    assert "nats" in loaded
    assert not loaded & {
        "yaml",
        "rich",
        "pydantic",
        "structlog",
        "sqlite3",
        "psutil",
        "rota_services",
    }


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
    assert f"as {job}.2, which failed" in rota("logs", job, status=2).err


def test_a_cluster_with_no_job_and_no_node_says_so(machine):
    machine.up("--nodes", "0")
    assert "no job is waiting or running; --all" in machine.rota("jobs").stderr
    said = machine.rota("submit", "true").stderr
    assert said == "rota: j1 is queued, but cannot start: the cluster has no node\n"
    assert machine.rota("jobs").stderr == ""


def test_help_is_whole_under_either_flag(rota):
    assert "Debugging" in rota("-h").out
    assert "name[7]" in rota("logs", "-h").out
    assert rota("submit", "-h").out == rota("submit", "--help").out
    assert "and then remove it." in " ".join(rota("node", "-h").out.split())

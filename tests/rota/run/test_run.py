"""`rota run`, as a process, with real jobs."""

import json
import os
import pty
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from rota.run.identity import check_log_is_for
from rota_events.bus.connection import local_user
from rota_events.errors import BadInput
from rota_events.files.jobs import read_jobs
from tests.support.cluster import PATIENCE, ROTA, eventually
from tests.support.paths import REPOSITORY

# Tasks 0 and 1 end at once; 2 and 3 wait for the file `go`.
GATED = """
jobs:
  - name: work
    array: 0-3
    command: |
      trap 'echo $ROTA_INDEX >> termed; exit 0' TERM
      echo $ROTA_INDEX >> started
      while [ $ROTA_INDEX -ge 2 ] && [ ! -e go ]; do sleep 0.05; done
  - {name: last, after: work, command: echo last >> started}
"""


def words(name):
    return sorted(Path(name).read_text().split()) if Path(name).exists() else []


def arguments(machine, *options):
    return ["run", "jobs.yaml", "--log", str(machine.log), "--cpu", "2", *options]


def run(machine, *options, **keywords):
    return machine.rota(*arguments(machine, *options), **keywords)


@pytest.fixture
def halfway(machine):
    """A run of GATED whose last two tasks are running."""
    Path("jobs.yaml").write_text(GATED)
    process = machine.spawn([*ROTA, *arguments(machine)])
    eventually(lambda: len(words("started")) == 4, "all tasks to start")
    eventually(lambda: len(machine.facts("allocation.started")) == 4, "the starts to be logged")
    return process


def test_ctrl_c_sends_term_and_the_same_command_resumes(machine, halfway):
    assert "another `rota run`" in run(machine, status=2).stderr
    halfway.send_signal(signal.SIGINT)
    assert halfway.wait(PATIENCE) == 130
    assert words("termed") == ["2", "3"]
    assert "2 succeeded, 3 unfinished" in machine.output.read_text()
    eventually(lambda: not machine.descendants(), "nothing to be left")

    Path("go").touch()
    Path("jobs.yaml").write_text("# Only a comment is new.\n" + GATED)
    other_path = machine.env | {"PATH": machine.env["PATH"] + ":/elsewhere"}
    assert run(machine, env=other_path).stdout.startswith("5 succeeded;")
    assert words("started") == ["0", "1", "2", "2", "3", "3", "last"]
    assert [fact.spends for fact in machine.facts("job.unlocked")] == ["", ""]


def test_after_kill_9_running_jobs_are_taken_back(machine, halfway):
    halfway.kill()
    halfway.wait()
    Path("go").touch()
    assert run(machine).stdout.startswith("5 succeeded;")
    assert words("started") == ["0", "1", "2", "3", "last"]


def test_after_a_power_cut_only_the_lost_jobs_run_again(machine, halfway):
    for process in machine.descendants():
        with suppress(psutil.Error):
            process.suspend()
    machine.close()
    Path("go").touch()
    assert run(machine).stdout.startswith("5 succeeded;")
    assert words("started") == ["0", "1", "2", "2", "3", "3", "last"]


def test_a_second_ctrl_c_leaves_at_once_and_the_run_still_resumes(machine):
    Path("jobs.yaml").write_text(
        "- grace: 1h\n  command: trap 'touch termed' TERM; echo x >> started;"
        " until [ -e go ]; do sleep 0.05; done"
    )
    process = machine.spawn([*ROTA, *arguments(machine)])
    eventually(lambda: words("started"))
    process.send_signal(signal.SIGINT)
    eventually(Path("termed").exists)
    eventually(lambda: process.send_signal(signal.SIGINT) or process.poll() is not None)
    assert "exited without waiting" in machine.output.read_text()
    Path("go").touch()
    assert run(machine).stdout.startswith("1 succeeded;")
    assert words("started") == ["x", "x"]


def test_failures_are_named_with_their_output_and_only_they_are_retried(machine):
    jobs = """
    - name: each
      array: {lines: [good, bad, fine]}
      command: echo $ROTA_LINE | tee -a started; [ $ROTA_LINE != bad ] || [ -e fixed ] || exit 7
    - {name: total, after: each, command: echo total >> started}
    """
    Path("jobs.yaml").write_text(jobs)
    failure, cancelled, counts = run(machine, status=1).stdout.splitlines()
    assert failure.startswith("j1.1 (each[1]) failed: exit code 7; output: ")
    assert Path(failure.partition("output: ")[2]).read_text() == "bad\n"
    assert cancelled == "j2 (total) cancelled: dependency each (j1) failed"
    assert counts.startswith("2 succeeded, 1 failed, 1 cancelled;")

    Path("fixed").touch()
    assert json.loads(run(machine, "--json", status=1).stdout)["failed"] == 1
    for _ in range(2):
        assert run(machine, "--retry").stdout.startswith("4 succeeded;")
    assert words("started") == ["bad", "bad", "fine", "good", "total"]

    facts = machine.facts()
    Path("jobs.yaml").write_text(jobs.replace("exit 7", "exit 8") + "- {name: new, command: x}")
    refusal = run(machine, status=2).stderr
    assert "'each' differs in command; 'new' is new" in refusal
    assert machine.facts() == facts


def test_retry_accepts_changes_to_the_jobs_that_have_not_succeeded(machine):
    jobs = """
    - {name: done, command: echo done >> started}
    - {name: each, array: 0-1, command: 'echo each$ROTA_INDEX >> started; exit $ROTA_INDEX'}
    - {name: huge, resources: {cpu: 64}, command: echo huge >> started}
    - {name: tidy, after_any: huge, command: 'grep -q huge started && echo tidy >> started'}
    """
    Path("jobs.yaml").write_text(jobs)
    run(machine, status=1)
    mended = jobs.replace("exit $ROTA_INDEX", "true").replace("64", "1")
    Path("jobs.yaml").write_text(mended)
    assert run(machine, "--retry").stdout.startswith("5 succeeded;")
    assert words("started") == ["done", "each0", "each1", "each1", "huge", "tidy"]

    def check(text, retry=True):
        Path("jobs.yaml").write_text(text)
        return check_log_is_for(machine.log, read_jobs("jobs.yaml"), local_user(), retry)

    assert check(mended, retry=False).changed == []
    with pytest.raises(BadInput, match=r"'huge' differs in resources.*'each' has succeeded"):
        check(jobs)
    with pytest.raises(BadInput, match=r"differs in array.*are fixed"):
        check(mended.replace("0-1", "0-2"))


def test_a_job_that_can_never_fit_blocks_nobody_and_ends_the_run(machine):
    Path("jobs.yaml").write_text("""
    - {name: huge, priority: 9, resources: {cpu: 64}, command: echo huge >> started}
    - {name: later, after: huge, command: echo later >> started}
    - {command: 'sleep 0.3; echo small >> started; [ $ROTA_ATTEMPT = 2 ]', retries: 1, backoff: 0.5}
    """)
    result = run(machine, status=1)
    assert "huge can never run here" in result.stderr
    assert "it needs cpu 64" in result.stderr.splitlines()[-1]
    assert words("started") == ["small", "small"]
    assert run(machine, "--cpu", "64").stdout.startswith("3 succeeded;")


def test_a_bad_file_runs_nothing(machine, here):
    Path("jobs.yaml").write_text("- command: touch ran\n- comand: x\n")
    refusal = machine.rota("run", "jobs.yaml", status=2).stderr
    assert refusal == "rota: jobs.yaml:2:3: unknown field 'comand' (did you mean 'command'?)\n"
    assert os.listdir(here) == ["jobs.yaml"]


def test_a_log_must_be_a_file_of_its_own(machine):
    Path("jobs.yaml").write_text("- command: true")
    os.mkfifo("pipe")
    for log, cause in (
        ("pipe", "not a regular file"),
        (".", "not a regular file"),
        ("jobs.yaml", "not a SQLite log"),
    ):
        assert cause in machine.rota("run", "jobs.yaml", "--log", log, status=2).stderr
    assert Path("jobs.yaml").read_text() == "- command: true"


def test_a_refused_file_can_be_put_right_on_the_same_log(machine):
    Path("jobs.yaml").write_text("- {command: true, queue: labs}")
    Path("config.yaml").write_text("queues: {lab: {}}")
    assert "did you mean 'lab'" in run(machine, "--config", "config.yaml", status=2).stderr
    Path("jobs.yaml").write_text("- {command: true, queue: lab}")
    assert run(machine, "--config", "config.yaml").stdout.startswith("1 succeeded;")


@pytest.mark.parametrize(
    ("field", "status", "message"),
    [
        ("after: pakc", 2, "jobs.yaml:3:10: after: no job is called 'pakc' (did you mean 'pack'?)"),
        ("queue: lab", 2, "jobs.yaml:3:10: the job: queue 'lab' does not exist"),
        ("resources: {cpus: 2}", 1, "none has any (did you mean 'cpu'?)"),
    ],
)
def test_what_only_the_scheduler_can_find_wrong_is_explained_too(machine, field, status, message):
    Path("jobs.yaml").write_text(f"- {{name: pack, command: true}}\n- command: true\n  {field}")
    assert message in run(machine, status=status).stderr


def test_a_terminal_gets_a_progress_bar(machine):
    Path("jobs.yaml").write_text("- {command: true, array: 1-3}")
    screen, terminal = pty.openpty()
    env = machine.env | {"TERM": "xterm"}
    command = [*ROTA, *arguments(machine)]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        drawn = b""
        with open(screen, "rb", 0) as file, suppress(OSError):
            while chunk := file.read(4096):
                drawn += chunk
        assert process.stdout.read().startswith(b"3 succeeded;")
    assert b"3/3" in drawn


def test_the_demos_preemption_stops_a_real_job_and_runs_it_again(machine, here):
    shutil.copytree(REPOSITORY / "examples/preemption", here, dirs_exist_ok=True)
    assert run(machine, "--config", "config.yaml").stdout.startswith("3 succeeded;")
    [stopping] = machine.facts("allocation.stopping")
    assert (stopping.reason, stopping.for_) == ("preempted", "j3")
    assert [fact.job for fact in machine.facts("job.finished")] == ["j2", "j3", "j1"]
    assert Path("checkpoint").exists()


def test_a_log_that_lost_its_nodes_folder_still_resumes(machine):
    Path("jobs.yaml").write_text("- command: test -e fixed")
    run(machine, status=1)
    shutil.rmtree(f"{machine.log}.node")
    Path("fixed").touch()
    assert run(machine, "--retry").stdout.startswith("1 succeeded;")


def test_a_runs_output_is_read_with_its_log(machine):
    Path("jobs.yaml").write_text("""
    - {name: each, array: 1-2, command: 'echo $ROTA_INDEX.$ROTA_ATTEMPT; exit 1', retries: 1,
       backoff: 0}
    - {name: never, after: each, command: x}
    """)
    run(machine, status=1)

    def logs(*options, status=0):
        return machine.rota("logs", "--log", machine.log, *options, status=status)

    assert logs("each[2]").stdout == "2.2\n"
    first = logs("j1.1", "--attempt", "1", "--json").stdout
    assert json.loads(first) == {"job": "j1.1", "output": "1.1\n"}
    assert "the job has not started" in logs("never").stderr
    assert {"1.2", "2.2"} <= set(logs("each").stdout.split())
    assert "has no attempt 3" in logs("j1.1", "--attempt", "3", status=2).stderr
    assert "--follow needs a cluster" in logs("j1.1", "-f", status=2).stderr
    shutil.rmtree(f"{machine.log}.node/output")
    assert "cannot read" in logs("j1.1", status=2).stderr
    shutil.rmtree(f"{machine.log}.node")
    assert "where `rota run` would keep the output" in logs("j1.1", status=2).stderr


def test_a_command_that_finds_no_cluster_points_to_the_run_and_the_advice_works(machine):
    assert "rota run" not in machine.rota("check", status=2).stderr
    Path("jobs.yaml").write_text("- {name: a, command: echo hello}")
    machine.rota("run", "jobs.yaml")
    for command, status, answer in (
        ("why a", 2, "a (j1) succeeded"),
        ("logs a", 3, "hello"),
        ("check", 2, "no rule broken"),
        ("log export", 2, "job.finished"),
    ):
        advice = machine.rota(*command.split(), status=status).stderr.rpartition(", add ")[2]
        assert answer in machine.rota(*command.split(), *advice.split()).stdout
    assert "`--log .rota/jobs.db`" in machine.rota("jobs", status=3).stderr
    assert "succeeded" in machine.rota("replay", "--log=.rota/jobs.db").stdout
    assert "--log" in machine.rota("replay", "--log", status=2).stderr


def test_memory_without_a_unit_is_refused(machine):
    Path("jobs.yaml").write_text("- command: touch ran")
    assert "only 4 bytes" in run(machine, "--memory", "4", status=2).stderr
    assert not Path("ran").exists()

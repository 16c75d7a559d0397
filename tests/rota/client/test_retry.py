"""Submitting again what did not succeed, against a real `rota up`."""

import sys
from pathlib import Path

import pytest

from rota_events.model.capabilities import ignores_memory_limits
from tests.support.commands import submit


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


def test_a_job_that_is_skipped_does_not_make_a_retry_fail(rota):
    Path("jobs.yaml").write_text("""
    - {name: fit, command: [test, -e, ok]}
    - {name: check, after: fit, command: 'true'}
    - {name: undo, after: fit, after_failed: check, command: 'true'}
    """)
    rota("submit", "--wait", "-f", "jobs.yaml", status=1)
    Path("ok").touch()
    assert "skipped" in rota("retry", "fit", "--wait").err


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


def test_a_task_that_ran_out_of_memory_is_found_given_more_and_finished_in_two_commands(rota):
    if ignores_memory_limits(rota("nodes", "--json")[0]["labels"]):
        pytest.skip("this machine cannot hold a job to its memory")
    Path("jobs.yaml").write_text(f"""
    - name: grow
      array: 0-2
      resources: {{memory: 64Mi}}
      command: {sys.executable} -Sc "b'x' * ($ROTA_INDEX % 2 * 80 << 20)" && echo $ROTA_INDEX >> ran
    - {{name: merge, after: grow, command: echo merge >> ran}}
    """)
    array, _ = rota("submit", "--wait", "-f", "jobs.yaml", status=1).out.split()
    *_, failure, _, advice = rota("show", "grow").out.splitlines()
    assert failure.startswith(f"{array}.1 ") and "of 64Mi" in failure and "out of memory" in failure
    assert advice.endswith(f"rota retry {array} --memory 128Mi")
    rota(*advice.partition("rota ")[2].split(), "--wait")
    *before, again, last = Path("ran").read_text().split()
    assert (sorted(before), again, last) == (["0", "2"], "1", "merge")


def test_a_waiting_job_is_updated_and_why_says_so(rota):
    job = submit(rota, "--cpu", "64", "--time-limit", "1m", "echo $ROTA_CPUS")
    assert "expected memory" in rota("update", job, "--memory", "lots", status=2).err
    assert rota("update", job, "--cpu", "2", "--time-limit", "1h").out == f"{job}\n"
    rota("wait", job)
    assert rota("logs", job).out == "2\n"
    assert "to cpu 2, with a time limit of 1h and 0 retries" in rota("why", job).out
    assert "is not retried" in rota("retry", job, "--cpu", "1", status=1).err

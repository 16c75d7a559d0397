"""Submitting again what did not succeed, against a real `rota up`."""

from pathlib import Path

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

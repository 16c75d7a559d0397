"""`rota check`, `shrink` and `report`, as processes."""

import json
import signal
import subprocess

import pytest

from rota_events.log.formats.jsonl import fact_lines
from tests.support import stories as s
from tests.support.cluster import ROTA, Cluster
from tests.support.paths import REPOSITORY

INCIDENTS = REPOSITORY / "examples" / "incidents"
STALE_POLL = INCIDENTS / "stale-poll.jsonl"


def rota(*arguments, status=0, **options):
    done = subprocess.run([*ROTA, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def as_text(*story):
    return b"".join(fact_lines(s.tell(story)[0])).decode()


def broken_in(log, *options):
    found = json.loads(rota("check", log, "--json", *options, status=1).stdout)
    return [(each["rule"], each["seq"]) for each in found["violations"]]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("lock-flapping", [("first-seen-order", 10), ("no-lock-flapping", 13)]),
        ("node-removal", [("drain-before-remove", 12)]),
        ("double-counting", [("node-capacity", 8)]),
        ("stale-poll", [("absence-needs-fresh-look", 12), ("term-before-kill", 15)]),
        ("released-and-preempted", [("one-fate", 8), ("one-fate", 9)]),
    ],
)
def test_the_incidents(name, expected):
    assert broken_in(INCIDENTS / f"{name}.jsonl") == expected


def test_the_manual_shows_what_is_printed_even_from_a_pipe():
    printed = rota("check", "-", input=STALE_POLL.read_text(), status=1).stdout
    assert printed in (REPOSITORY / "docs" / "how-to" / "check-a-log.md").read_text()


def test_a_clean_log_passes_and_an_empty_one_does_not():
    printed = rota("check", "-", "--json", input=as_text(s.node())).stdout
    found = json.loads(printed)
    assert (found["events"], found["violations"], found["warnings"]) == (1, [], [])
    assert "one-fate" in found["unexercised"]
    assert "no facts" in rota("check", "-", input="", status=2).stderr


@pytest.mark.parametrize(
    ("by_rota", "flags", "named"),
    [
        (False, [], True),
        (False, ["--brief"], False),
        (True, [], True),
        (True, ["--brief"], False),
    ],
)
def test_unexercised_rules_are_named_whoever_wrote_the_log(by_rota, flags, named):
    text = '{"type": "leader.elected", "cluster": "c", "epoch": 1}\n' * by_rota
    text += '{"type": "node.joined", "node": "n1", "capacity": {"cpu_milli": 1000}}\n'
    printed = rota("check", "-", *flags, input=text).stdout
    assert ("one-fate" in printed, " of the rules." in printed) == (named, not named)


def test_a_fact_of_an_unknown_type_is_among_the_warnings_of_the_json():
    text = as_text(s.node()) + '{"type": "allocation.signaled", "allocation": "a1"}\n'
    [warning] = json.loads(rota("check", "-", "--json", input=text).stdout)["warnings"]
    assert "unknown type 'allocation.signaled'" in warning


def test_names_cannot_rewrite_the_terminal():
    printed = rota("check", "-", input=as_text(s.lock("\x1b[2J\rok")), status=1).stdout
    assert "\x1b" not in printed
    assert printed.count(r"\x1b[2J\rok") == 2


def test_following_reports_at_once_and_ends_with_the_verdict():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*ROTA, "check", "-", "--follow", "--json"], text=True, **pipes) as child:
        child.stdin.write(as_text(s.node(), s.lock("a")))
        child.stdin.flush()
        assert json.loads(child.stdout.readline())["rule"] == "known-references"
        child.stdin.close()
        assert child.wait() == 1
        assert "2 facts checked: 1 violation" in child.stderr.read()


def test_a_rule_of_ones_own_is_checked_and_shrunk(tmp_path):
    log, small = tmp_path / "log.jsonl", tmp_path / "small.jsonl"
    log.write_text(as_text(s.node(), s.running("a"), s.running("b"), s.running("c")))
    rules = ["--rules", REPOSITORY / "examples" / "rules.py"]
    assert broken_in(log, *rules) == [("two-to-a-node", 12)]
    rota("shrink", log, "-o", small, *rules)
    assert broken_in(small, *rules) == [("two-to-a-node", 10)]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "defines no rule"),
        ("def (", "SyntaxError"),
        ("r = rule('r', 'job.lockd')", "rules.py:2: no fact has the type 'job.lockd' (did you"),
        ("r = rule('r')(lambda fact, books: 1 / 0)", "rules.py:2: ZeroDivisionError"),
        ("r = rule('r')(lambda fact, books: True)", "rule r returned True at seq 1"),
    ],
)
def test_a_faulty_rule_is_named_with_its_place(tmp_path, source, message):
    path = tmp_path / "rules.py"
    path.write_text(f"from rota_replay.check import rule\n{source}")
    assert message in rota("check", STALE_POLL, "--rules", path, status=2).stderr


def test_shrink_keeps_the_rule_asked_for(tmp_path):
    small = tmp_path / "small.jsonl"
    printed = rota("shrink", STALE_POLL, "--rule", "term-before-kill", "-o", small, "--json").stdout
    assert json.loads(printed)["kept"] == [1, 3, 4, 5, 15]
    assert broken_in(small) == [("term-before-kill", 5)]


def test_report_is_written_for_a_log_that_breaks_rules(tmp_path):
    page = tmp_path / "page.html"
    printed = rota("report", STALE_POLL, "-o", page, "--json").stdout
    assert json.loads(printed) == {"events": 15, "jobs": 2, "nodes": 1, "violations": 2}
    assert page.read_text().startswith("<!doctype html>")


@pytest.mark.parametrize("command", ["shrink", "report"])
def test_the_log_is_never_overwritten(tmp_path, command):
    log = tmp_path / "log.jsonl"
    log.write_text(STALE_POLL.read_text())
    assert "is a log" in rota(command, log, "-o", log, status=2).stderr
    assert log.read_text() == STALE_POLL.read_text()
    assert "cannot write" in rota(command, log, "-o", tmp_path / "no" / "x", status=2).stderr


@pytest.mark.parametrize("through", ["file", "bus"])
def test_following_a_live_cluster(tmp_path, through):
    rules = tmp_path / "rules.py"
    rules.write_text(
        "from rota_replay.check import rule\n"
        "r = rule('seen', 'node.joined', 'job.finished')(lambda fact, books: fact.type)"
    )
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.up()
        where = ["--url", (cluster.folder / "url").read_text().strip()] if through == "bus" else []
        command = [*ROTA, "check", "--follow", "--json", "--rules", str(rules), *where]
        inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # it may be ignored
        child = cluster.spawn(command, stdout=subprocess.PIPE)
        signal.signal(signal.SIGINT, inherited)
        assert json.loads(child.stdout.readline())["message"] == "node.joined"
        cluster.rota("submit", "--wait", "--", "true")
        assert json.loads(child.stdout.readline())["message"] == "job.finished"
        child.send_signal(signal.SIGINT)
        assert child.wait() == 1
        assert "facts checked: 2 violations" in cluster.output.read_text()


@pytest.mark.parametrize("how", [["--seeds", "1-2"], ["--full", "--seeds", "1"]])
def test_explore_checks_the_users_rules_and_reports_one_that_raises(how, tmp_path):
    rules = tmp_path / "rules.py"
    source = (
        "from rota_replay.check import rule\nidle = rule('idle', 'job.locked')(lambda f, b: %s)"
    )
    rules.write_text(source % "'a job is locked'")
    command = ["explore", *how, "--rules", rules, "--keep", "0"]
    assert "a job is locked" in rota(*command, status=1).stdout
    rules.write_text(source % "1 / 0")
    assert "rule idle failed at seq" in rota(*command, status=2).stderr

"""`rota history`, `replay --until`, `log sql` and `log diff`, on the log of one bad night."""

import json
import re
import sys

import pytest

from rota.cli.main import main
from rota_replay.inspect.tables import TABLES
from tests.support.paths import REPOSITORY
from tests.support.simulated_logs import export, record

NIGHT = """
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 1, type: job.submit, name: low, duration: 100}
  - {at: 10, type: job.submit, name: urgent, priority: 5, duration: 10}
  - {at: 200, type: node.lose, node: n1}
  - {at: 300, type: node.remove, node: n1, force: true, user: ann}
  - {at: 400, type: worker.crash, worker: scheduler, down_for: 5}
"""


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return str(record(NIGHT, tmp_path_factory.mktemp("night") / "log.db"))


@pytest.fixture
def ask(monkeypatch, capsys):
    def ask(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["rota", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return json.loads(printed.out) if "--json" in words else printed

    return ask


def test_the_notable_facts_tell_the_night(ask, log):
    found = ask("history", "--log", log, "--notable", "--since", "+10s", "--json")["facts"]
    assert [each["type"] for each in found] == [
        "allocation.stopping",
        "node.lost",
        "node.leaving",
        "leader.elected",
    ]
    assert found[2]["caused_by"] == {"input": "node.remove", "from": "ann"}
    text = ask("history", "--log", log, "--notable", "--since", "+10s").out
    assert "low (j1) on n1 was preempted for urgent (j2)" in text


def test_history_is_filtered_by_position_and_type(ask, log):
    def seqs(*words):
        return [each["seq"] for each in ask("history", "--log", log, "--json", *words)["facts"]]

    assert seqs("--since", "3", "--until", "5") == [3, 4, 5]
    assert seqs("--type", "node") == seqs("n1", "--type", "node.*") != []
    assert len(seqs("low", "--type", "job.locked,job.finished", "--since", "+2s")) == 2
    assert "node.lost" in ask("history", "--log", log, "--type", "node.lsot", status=2).err
    assert "is after" in ask("history", "--log", log, "--since", "9", "--until", "2", status=2).err


@pytest.mark.parametrize(
    "pattern", ["allocation.started job=urgent", "{type: allocation.started, job: urgent}"]
)
def test_replay_stops_at_the_first_match(ask, log, pattern):
    view = ask("replay", log, "--until", pattern, "--json")
    assert {job["name"]: job["state"] for job in view["jobs"]}["urgent"] == "running"
    assert "no fact after" in ask("replay", log, "--until", pattern, "--since", "+1m", status=1).err


@pytest.mark.parametrize(
    ("pattern", "error"),
    [
        ("node.lsot", "--until:1:1: no fact is called"),
        ("node.lost nod=n1", "--until:1:11: unknown field 'nod'"),
        ("node.lost n1", "--until:1:11: expected FIELD=VALUE"),
        ("node.lost node=", "--until:1:11: expected FIELD=VALUE"),
        ("node.lost reason=silnet", "--until:1:18: no node.lost has that reason"),
        ("job.finished exit_code=x", "--until:1:24: exit_code must be a whole number"),
        ("allocation.started placeholder=yes", "--until:1:32: placeholder must be true or false"),
        ("{type: allocation.made, resources: 4}", "--until:1:36: resources has fields of its own"),
        ("", "--until:1:1: `type` is missing"),
    ],
)
def test_a_malformed_pattern_gets_its_place(ask, log, pattern, error):
    assert error in ask("replay", log, "--until", pattern, status=2).err


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        (
            "SELECT name, state, attempts, started, cpu FROM jobs",
            [["low", "succeeded", 2, 1, 1], ["urgent", "succeeded", 1, 10, 1]],
        ),
        ("SELECT job, stopped_for FROM allocations WHERE reason = 'preempted'", [["j1", "j2"]]),
        ("SELECT node, state, times_lost, removed FROM nodes", [["n1", "removed", 1, 300]]),
        (
            "SELECT node, json_extract(data, '$.law') FROM facts WHERE type LIKE '%stopping'",
            [["n1", "priority"]],
        ),
        ("SELECT count(*), x'00ff' FROM JOBS, json_each('[1]');", [[2, "00ff"]]),
    ],
)
def test_a_query_has_one_answer_in_any_format(ask, log, query, rows):
    for form in (log, export(REPOSITORY / log)):
        assert ask("log", "sql", query, "--log", form, "--json")["rows"] == rows


@pytest.mark.parametrize(
    ("query", "error"),
    [
        ("SELECT job FROM jobs\nWHERE FROM", 'query:2:7: near "FROM": syntax error'),
        ("SELECT nme FROM jobs", "query:1:8: no such column: nme; jobs has job, name"),
        ("SELECT * FROM job", "query:1:15: no such table: job (the tables are"),
        ("SELECT 1; SELECT 2", "one statement"),
        ("", "query:1:1: incomplete input"),
        ("DELETE FROM jobs", "can only be read"),
        ("PRAGMA user_version = 1", "can only be read"),
        ("ATTACH 'made.db' AS made", "can only be read"),
        ("VACUUM INTO 'made.db'", "can only be read"),
    ],
)
def test_a_bad_query_gets_its_place_and_changes_nothing(
    ask, log, query, error, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert error in ask("log", "sql", query, "--log", log, status=2).err
    assert not (tmp_path / "made.db").exists()


def test_the_manual_has_every_column():
    page = (REPOSITORY / "docs/how-to/debug-a-log.md").read_text()
    for table, columns in TABLES.items():
        row = re.search(rf"^\| `{table}` \|.*", page, re.M)[0]
        assert all(f"`{each.split()[0]}`" in row for each in columns.split(","))


def test_two_logs_are_compared(ask, log, tmp_path):
    assert ask("log", "diff", log, export(REPOSITORY / log)).out.startswith("The logs agree.")
    other = record(NIGHT.replace("duration: 10}", "duration: 10, exit_code: 3}"), tmp_path / "b.db")
    found = ask("log", "diff", log, other, "--json", status=1)["differences"]
    assert len(found) == 4
    assert (
        found[0]["a"]["fact"] == "allocation.released job=urgent node=n1 reason=exited exit_code=0"
    )
    assert "only in B" in ask("log", "diff", log, other, status=1).out

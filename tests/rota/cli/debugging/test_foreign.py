"""The commands on another scheduler's log, as processes. The files are made for the tests."""

import json
import subprocess

import pytest

from tests.support.cluster import ROTA
from tests.support.paths import REPOSITORY

EXAMPLES = REPOSITORY / "examples" / "foreign"
TEXT = (EXAMPLES / "scheduler.log").read_text()
FAULT, WORDS = next(each for each in enumerate(TEXT.splitlines(), 1) if "removed node" in each[1])


def rota(*arguments, status=0, **options):
    command = [*ROTA, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=EXAMPLES, **options)
    assert done.returncode == status, done.stderr
    return done.stdout


def as_json(*arguments, **options):
    return json.loads(rota(*arguments, "--json", **options))


@pytest.mark.parametrize("how", [["queues.yaml"], ["--follow", "--format", "yunikorn-log"]])
def test_a_violation_in_a_pipe_has_its_line_and_words(how):
    found = as_json("check", "-", *how, input=TEXT, status=1)
    [violation] = found.get("violations", [found])
    assert (violation["line"], violation["text"]) == (FAULT, WORDS)
    assert len(violation["related_lines"]) == len(violation["related"]) > 0


def test_the_questions_cite_lines():
    logs = "--log", "scheduler.log", "--log", "queues.yaml"
    last = as_json("history", "n2", "--type", "node", *logs)["facts"][-1]
    assert (last["type"], last["line"]) == ("node.removed", FAULT)
    assert as_json("replay", "--at", str(last["seq"]), *logs)["text"] == WORDS
    assert "node removal" in as_json("why", "pod-b", *logs)["source_lines"][-2]["text"]
    query = "SELECT file, line FROM facts WHERE type = 'node.removed'"
    assert as_json("log", "sql", query, *logs)["rows"] == [["scheduler.log", FAULT]]


def test_a_shrunk_log_keeps_its_lines_and_a_redacted_one_does_not(tmp_path):
    rota("shrink", "scheduler.log", "-o", tmp_path / "small")
    assert json.loads((tmp_path / "small").read_text().splitlines()[-1])["line"] == FAULT
    assert as_json("check", tmp_path / "small", status=1)["violations"]
    redacted = rota("log", "export", "--redact", "scheduler.log")
    assert "node.removed" in redacted and "pod-b" not in redacted and "INFO" not in redacted


def test_the_arrivals_run_again_on_nodes_whose_size_the_log_does_not_give(tmp_path):
    part = "".join(line for line in TEXT.splitlines(True) if "added node" not in line)
    (tmp_path / "rota.yaml").write_text(rota("config", "import", "queues.yaml"))
    result = as_json("whatif", "-", "--config", tmp_path / "rota.yaml", input=part)
    assert result["total"]["after"]["started"] == 2
    [waited] = as_json("why", "pod-b", "--log", "-", input=part)["wait"]["parts"]
    assert "neither the reason nor the sizes" in waited["text"]
    (tmp_path / "scenario.yaml").write_text(rota("log", "scenario", "-", input=part))
    assert "none broken" in rota("simulate", tmp_path / "scenario.yaml")

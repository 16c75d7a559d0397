"""The logs of workflows are explained to the second, redacted, and extracted."""

import pytest

from rota_events.log.source import Source
from rota_replay.check import check
from rota_replay.inspect.decide import decide_again
from rota_replay.inspect.explain import explain
from rota_replay.transform.redact import redacted_links
from tests.replay.transform.extract.test_extract import extracted
from tests.support.paths import REPOSITORY
from tests.support.simulated_logs import record, replayer_of

SCENARIOS = REPOSITORY / "tests/services/scheduler/core/scenarios/workflows"


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    return {
        each.stem: record(each, folder / f"{each.stem}.db") for each in SCENARIOS.glob("*.yaml")
    }


def ask(log, ref, at=None):
    with replayer_of(log) as replayer:
        return explain(replayer, ref, replayer.position(at))


@pytest.mark.parametrize(
    ("story", "ref", "expected"),
    [
        ("throttle", "a[3]", {"throttle": 20}),
        ("throttle", "a[4]", {"throttle": 10}),
        ("task-by-task", "c[2]", {"counterparts": 5}),
        ("begin-and-hold", "delayed", {"dependency": 5, "begin": 95}),
        ("begin-and-hold", "dated", {"begin": 59}),
        ("begin-and-hold", "held", {"held": 199}),
    ],
)
def test_every_second_of_a_wait_has_its_cause(logs, story, ref, expected):
    found = dict.fromkeys(expected, 0)
    for part in ask(logs[story], ref).wait.parts:
        found[part.kind] += part.seconds
    assert found == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("story", "ref", "second", "words"),
    [
        ("throttle", "a", 4, "at most 2 tasks at once; the end of one of a[0] (j1.0) and a[1]"),
        ("task-by-task", "b[7]", 5, "it runs after task 7 of a (j1)"),
        ("conditions", "repair", 3, "bad (j2) must fail or be cancelled"),
        ("conditions", "tidy", 6, "bad (j2) must end"),
        ("begin-and-hold", "delayed", 2, "no earlier than 1970-01-01T00:01:41Z"),
        ("one-per-node", "five", 70, "only 4 of its 5 members at once, with one on each"),
    ],
)
def test_a_cause_says_what_must_happen(logs, story, ref, second, words):
    causes = ask(logs[story], ref, f"1970-01-01T00:{second // 60:02}:{second % 60:02}Z").causes
    assert words in " ".join(f"{each.text}; {each.remedy}" for each in causes)


def test_a_task_that_went_with_its_counterpart_is_traced_to_that(logs):
    explanation = ask(logs["task-by-task"], "c[0]")
    assert "its counterpart did not succeed" in explanation.summary
    [setback] = explanation.setbacks
    assert "a[0] (j1.0) on n1 exited with code 1" in setback.chain[-1].text


def test_a_redacted_log_decides_alike_and_keeps_no_command(logs):
    for log in logs.values():
        with Source(log, pytest.fail) as source:
            records = [link.record for link in redacted_links(source)]
        assert decide_again(records).difference is None, log.name
        assert check(entry for each in records for entry in each.entries()).violations == []
        assert "tell" not in str(records)


@pytest.mark.parametrize("story", ["throttle", "conditions", "task-by-task", "checkpoints"])
def test_an_extracted_scenario_does_the_same_again(logs, story):
    _, fidelity = extracted(logs[story])
    assert fidelity.same == fidelity.decisions > 0, fidelity

"""A redacted log has no names, and is checked, replayed and decided like the original."""

import msgspec
import pytest

from rota_events.facts import AnyFact
from rota_events.inputs import AnyInput
from rota_events.log.formats.full_export import full_lines
from rota_events.log.formats.jsonl import fact_lines
from rota_events.log.source import Source
from rota_replay.check import check
from rota_replay.inspect.decide import decide_again
from rota_replay.inspect.time_travel import LogReplayer
from rota_replay.transform.redact import Redactor, redacted_entries, redacted_links
from tests.support.filled import filled
from tests.support.logs import assert_clean
from tests.support.sample_logs import busy_entries, busy_links, rota
from tests.support.simulated_logs import record


def test_a_redacted_log_has_no_names_and_still_checks_replays_and_decides(busy, tmp_path):
    facts = rota("log", "export", "-", "--redact", input=busy.read_bytes()).stdout
    full = rota("log", "export", busy, "--redact", "--full").stdout
    assert b"secret" not in facts + full
    assert not any(link.hash.encode() in full for link in busy_links())

    def shape(path):
        with Source(path, pytest.fail) as source:
            state, finished = LogReplayer(source).state_and_finished()
        return [(j.id, j.state, j.started_us) for j in (*finished, *state.jobs.values())]

    for name, data in (("facts", facts), ("full", full)):
        (tmp_path / name).write_bytes(data)
        assert len(assert_clean(tmp_path / name)) == len(busy_entries())
        assert shape(tmp_path / name) == shape(busy)
    with Source(tmp_path / "full", pytest.fail) as source:
        assert decide_again(link.record for link in source.links()).difference is None
    with Source(busy, pytest.fail) as source:
        records = [link.record for link in redacted_links(source)]
    assert decide_again([*records[:3], *records[4:]]).difference


def test_a_redacted_log_breaks_the_same_rules(tmp_path):
    broken = [entry for entry in busy_entries() if entry.seq % 11]
    (tmp_path / "log").write_bytes(b"".join(fact_lines(broken)))
    with Source(tmp_path / "log", lambda _: None) as source:
        found = [check(each).violations for each in (broken, redacted_entries(source))]
    before, after = ([(each.rule, each.seq) for each in side] for side in found)
    assert len(before) > 5
    assert before == after


@pytest.mark.parametrize("union", [AnyFact, AnyInput], ids=["facts", "inputs"])
def test_no_field_of_any_fact_or_input_lets_text_through(union):
    for kind in msgspec.inspect.type_info(union).types:
        value = msgspec.convert(filled(kind), kind.cls)
        assert b"secret" not in msgspec.json.encode(Redactor().redact(value))


LIKE_IDS = """
config: {queues: {g4471923: {}}}
steps:
  - {type: node.join, node: a4471923, capacity: {cpu: 1}}
  - {type: job.submit, name: p4471923, user: j4471923, queue: g4471923, array: 0-1, duration: 1}
  - {type: job.submit, name: a4471923.5, after: [p4471923], duration: 1}
  - {type: job.hold, name: "p4471923[1]"}
  - {type: job.cancel, name: [p4471923, j4471923]}
  - {type: job.cancel, name: p4471923}
"""


@pytest.mark.parametrize("redacted", [redacted_entries, redacted_links])
def test_a_name_that_looks_like_an_id_is_redacted_and_ids_are_not(redacted, tmp_path):
    with Source(record(LIKE_IDS, tmp_path / "log.db"), pytest.fail) as source:
        text = msgspec.json.encode([getattr(each, "record", each) for each in redacted(source)])
    assert b"4471923" not in text
    assert b'"job":"j1.0"' in text and b'"allocation":"a1"' in text


@pytest.mark.parametrize("name", [{}, {"name": "p4471923"}], ids=["as its id", "as its name"])
def test_another_programs_job_that_is_called_like_an_id_is_redacted(name, tmp_path):
    submitted = {"type": "job.submitted", "job": "p4471923", "queue": "q", "priority": 0}
    lines = [submitted | {"resources": {}, **name}, {"type": "job.held", "job": "p4471923"}]
    (tmp_path / "log").write_bytes(msgspec.json.Encoder().encode_lines(lines))
    with Source(tmp_path / "log", pytest.fail) as source:
        first, second = (entry.fact for entry in redacted_entries(source))
    assert first.job == second.job
    assert b"4471923" not in msgspec.json.encode([first, second])


def test_a_node_that_is_called_like_a_pools_keeps_no_number_and_decides_alike(tmp_path):
    scenario = """
config: {pools: {gpu: {provider: simulated, capacity: {cpu: 1}, max_nodes: 2}}}
steps:
  - {at: 0, type: node.join, node: gpu-4471923, capacity: {cpu: 1}}
  - {at: 0, type: node.join, node: gpu-1, capacity: {cpu: 1}}
  - {at: 1, type: job.submit, name: a, array: 1-4, duration: 100}
"""
    with Source(record(scenario, tmp_path / "log.db"), pytest.fail) as source:
        links = list(redacted_links(source))
    text = b"".join(full_lines(links))
    assert b"4471923" not in text and b"gpu-" not in text and text.count(b"node.requested") == 2
    assert decide_again(link.record for link in links).difference is None

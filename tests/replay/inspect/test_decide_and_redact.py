import json
import os
import re

import msgspec
import pytest
from msgspec.structs import replace

from rota_events.facts import AnyFact, JobLocked
from rota_events.inputs import AnyInput
from rota_events.log.formats.full_export import full_lines
from rota_events.log.formats.jsonl import fact_lines
from rota_events.log.source import Source
from rota_replay.check import check
from rota_replay.inspect.decide import decide_again
from rota_replay.inspect.time_travel import Timeline
from rota_replay.transform.redact import Redactor, redacted_entries, redacted_links
from tests.support.logs import assert_clean
from tests.support.sample_logs import busy_entries, busy_links, rota


@pytest.mark.parametrize("seed", ["1", "2"])
def test_a_log_decides_the_same_under_any_hash_seed(busy, seed):
    result = rota("replay", busy, "--decide", "--json", env=os.environ | {"PYTHONHASHSEED": seed})
    assert json.loads(result.stdout)["facts"] == len(busy_entries())


def test_the_first_difference_is_shown_from_both_sides():
    lock = next(entry for entry in busy_entries() if isinstance(entry.fact, JobLocked))
    lines = list(full_lines(busy_links()))
    lines[lock.seq - 1] = lines[lock.seq - 1].replace(b'"token":1', b'"token":7')
    result = rota("replay", "-", "--decide", input=b"".join(lines), status=1)
    assert b"at seq %d " % lock.seq in result.stdout
    assert re.search(rb'recorded .*"token":7.*\n.*decided .*"token":1', result.stdout)
    assert b"does not match its hash" in result.stderr


def test_a_missing_or_extra_fact_is_a_difference():
    records = [link.record for link in busy_links()[:6]]
    last = records.pop()
    for facts, side in ((last.facts[:-1], "recorded"), (last.facts * 2, "decided")):
        difference = decide_again([*records, replace(last, facts=facts)]).difference
        assert getattr(difference, side) is None


def test_facts_alone_cannot_be_decided_again():
    facts = b"".join(fact_lines(busy_entries()))
    assert b"export --full" in rota("replay", "-", "--decide", input=facts, status=2).stderr


def test_a_redacted_log_has_no_names_and_still_checks_replays_and_decides(busy, tmp_path):
    facts = rota("log", "export", "-", "--redact", input=busy.read_bytes()).stdout
    full = rota("log", "export", busy, "--redact", "--full").stdout
    assert b"secret" not in facts + full
    assert not any(link.hash.encode() in full for link in busy_links())

    def shape(path):
        with Source(path, pytest.fail) as source:
            state, finished = Timeline(source).moment()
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


def filled(kind):
    """A value of this type with `secret` in every place that takes free text."""
    inspect = msgspec.inspect
    match kind:
        case inspect.StructType():
            tag = {kind.tag_field: kind.tag} if kind.tag else {}
            return tag | {field.encode_name: filled(field.type) for field in kind.fields}
        case inspect.UnionType():
            return filled(kind.types[0])
        case inspect.DictType():
            return {"secret": filled(kind.value_type)}
        case inspect.ListType():
            return [filled(kind.item_type)]
        case inspect.TupleType():
            return [filled(each) for each in kind.item_types]
        case inspect.LiteralType():
            return kind.values[-1]
    return {inspect.IntType: 1, inspect.BoolType: True}.get(type(kind), "secret")


@pytest.mark.parametrize("union", [AnyFact, AnyInput], ids=["facts", "inputs"])
def test_no_field_of_any_fact_or_input_lets_text_through(union):
    for kind in msgspec.inspect.type_info(union).types:
        value = msgspec.convert(filled(kind), kind.cls)
        assert b"secret" not in msgspec.json.encode(Redactor().redact(value))

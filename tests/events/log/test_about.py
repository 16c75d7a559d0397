"""The index and the search of records' bytes find what a pass over every fact finds."""

from contextlib import closing

import pytest

from rota_events.facts import ClockStepped, JobFinished, NodeJoined, NodeLost
from rota_events.log import about
from rota_events.log.about import facts_about, facts_of_types, indexed_facts_about
from rota_events.log.chain import seal
from rota_events.log.record import FORMAT, Record
from rota_events.log.sqlite.derived import CLOCK, mentioned
from rota_events.log.sqlite.reader import LogReader
from rota_events.log.sqlite.writer import LogWriter
from tests.support.sample_logs import busy_entries, sql


@pytest.mark.parametrize("is_indexed", [True, False])
@pytest.mark.parametrize("most_searched", [1, 100])
def test_every_id_has_the_same_facts(busy, monkeypatch, is_indexed, most_searched):
    monkeypatch.setattr(about, "MOST_IDS_SEARCHED", most_searched)
    if not is_indexed:
        sql(busy, "UPDATE indexed SET mentions = 0")
    entries = busy_entries()
    with LogReader(busy, records_kept=100) as log:
        for name in {name for each in entries for name in mentioned(each.fact)} | {"\udcff"}:
            assert list(indexed_facts_about(log, name)) == list(facts_about(name, entries)), name


def test_facts_of_some_types_are_found_within_any_bounds(busy):
    entries, types = busy_entries(), (JobFinished, NodeJoined)
    with LogReader(busy) as log:
        for after in range(0, len(entries) + 40, 37):
            expected = [e for e in entries[after : after + 90] if isinstance(e.fact, types)]
            assert list(facts_of_types(log, types, after, after + 90)) == expected


def test_the_clock_and_an_id_that_json_escapes_are_found(tmp_path):
    names = ['a"b', "a\\b", "é/\u2028", "\t\x01\x7f", "\U0001f600"]
    facts = [*(NodeLost(node=name) for name in names), ClockStepped(by_us=1)]
    start = {"format": FORMAT, "cluster": "c", "epoch": 1, "number": 1, "seq": 1, "at_us": 0}
    with closing(LogWriter(tmp_path / "log.db")) as log:
        log.append_all(
            [(seal(Record(**start, previous="", inputs=[], caused=[], facts=facts)), [])]
        )
        for name, fact in zip([*names, CLOCK], facts, strict=True):
            assert [each.fact for each in indexed_facts_about(log, name)] == [fact]

"""Deciding a log again gives its facts, or shows the first that differs."""

import json
import os
import re

import pytest
from msgspec.structs import replace

from rota_events.facts import JobLocked, LeaderElected
from rota_events.log.formats.full_export import full_lines
from rota_events.log.formats.jsonl import fact_lines
from rota_replay.inspect.decide import decide_again, explain_version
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


def test_a_difference_in_an_older_log_is_explained_by_its_version():
    records = [link.record for link in busy_links()[:6]]
    records[-1] = replace(records[-1], facts=records[-1].facts[:-1])
    assert not explain_version(decide_again(records).recorded_version)
    first = [
        replace(f, decisions=1) if isinstance(f, LeaderElected) else f for f in records[0].facts
    ]
    older = decide_again([replace(records[0], facts=first), *records[1:]])
    assert older.difference.record is records[-1]
    assert "version 1 of the decisions (Rota 0.1.0)" in explain_version(older.recorded_version)

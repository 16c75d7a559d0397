"""What an explanation reads and computes, counted and not timed."""

import cProfile
import pstats
from collections import Counter

import pytest

from benchmarks.asking import cancelled_chain
from benchmarks.long_logs import long_log
from rota_events.log import chain
from rota_events.log.sqlite import reader
from rota_replay.inspect.explain import explain
from rota_replay.inspect.explain.setbacks import MOST_STEPS
from rota_replay.inspect.history import history_of
from tests.support.simulated_logs import replayer_of


@pytest.fixture
def decoded(monkeypatch):
    """Counts how often each record is decoded."""
    counts = Counter()

    def decode_link(source, number, *rest):
        counts[number] += 1
        return chain.decode_link(source, number, *rest)

    monkeypatch.setattr(reader, "decode_link", decode_link)
    return counts


def calls_to_explain(log, job):
    with replayer_of(log) as replayer, cProfile.Profile() as profile:
        explanation = explain(replayer, job)
    return pstats.Stats(profile).total_calls, explanation


def test_no_step_of_a_cancelled_chain_reads_its_large_records_again(tmp_path, decoded):
    jobs = 1000
    log = cancelled_chain(tmp_path / "log.db", jobs)
    decoded.clear()
    calls, explanation = calls_to_explain(log, f"j{jobs}")
    assert len(explanation.setbacks[0].chain) == MOST_STEPS
    assert max(decoded.values()) <= 3
    assert calls < 5 * MOST_STEPS * jobs


def test_ten_times_the_backlog_costs_at_most_twelve_times_the_calls(tmp_path):
    def calls_with(jobs):
        log = long_log(5 * jobs, tmp_path, nodes=2, backlog=jobs)
        calls, explanation = calls_to_explain(log, f"step-{jobs}")
        assert "ahead" in {each.kind for each in explanation.causes}
        return calls

    assert calls_with(2000) <= 12 * calls_with(200)


def test_a_jobs_history_decodes_only_the_records_that_name_it(tmp_path, decoded):
    log = long_log(3000, tmp_path, nodes=2, backlog=200)
    with replayer_of(log) as replayer:
        assert replayer.source.log.mentions_upto < 10 < replayer.source.log.head.number
        decoded.clear()
        story = history_of(replayer, "j200")
    assert story.entries[-1].fact.type == "job.finished"
    assert len(decoded) <= 4

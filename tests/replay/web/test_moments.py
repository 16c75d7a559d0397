"""The states that the server keeps in memory, and how it moves them."""

from contextvars import copy_context
from random import Random
from threading import Event
from weakref import WeakSet

import msgspec
import pytest

from rota_events.garbage import collector_paused
from rota_events.log.maintenance.archiving import archive
from rota_events.log.sqlite.reader import LogReader
from rota_replay.check import Checker
from rota_replay.inspect.time_travel import LogReplayer, Position
from rota_replay.web.server import moments
from rota_replay.web.server.abandoning import AbandonableReplayer, Abandoned, abandoned
from rota_replay.web.server.log_answers import LogAnswers
from rota_replay.web.server.marks import MarkFinder
from rota_replay.web.server.moments import Moment, Moments
from rota_replay.web.server.points import Points
from rota_replay.web.server.queries import At, JobQuery, JobsQuery
from rota_replay.web.server.state_answers import StateAnswers
from tests.support.sample_logs import write_busy
from tests.support.simulated_logs import replayer_of


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(moments, "FACTS_BETWEEN_CHECKPOINTS", 30)
    return write_busy(tmp_path / "log.db")


def shown(moment):
    parts = moment.state.snapshot, moment.nearby_lines(), moment.last_finished(5)
    return msgspec.json.encode(parts)


def test_a_moment_is_the_same_after_any_steps_and_leaps(log):
    random, seq = Random(0), 100
    with replayer_of(log) as replayer:
        kept, last = Moments(replayer, 0), replayer.last().seq
        for _ in range(40):
            seq = min(max(seq + random.choice([-40, -9, -1, -1, 1, 9, 45]), 0), last)
            assert shown(kept.at(seq)) == shown(Moment(replayer, seq, 0)), seq


def test_steps_back_from_a_log_that_was_followed_restore_no_snapshot(log, monkeypatch):
    with replayer_of(log) as replayer:
        expected, kept = replayer.state_at(Position(seq=185)), Moments(replayer, 0)
        kept.at(50)
        monkeypatch.setattr(replayer, "state_at", pytest.fail)
        for seq in [*range(51, 200), *range(200, 185, -1)]:
            kept.at(seq)
        assert kept.at(185).state.snapshot == expected.snapshot


def answers_of(replayer):
    points, marks = Points(replayer, live=False), MarkFinder(replayer, Checker([]))
    state = StateAnswers(replayer, points, marks)
    return state, LogAnswers(replayer, points, marks, dict, state.standing)


def test_a_jobs_causes_come_from_the_state_in_memory(log, monkeypatch):
    query = JobQuery(job="secret-huge")
    with replayer_of(log) as replayer:
        state, whole_life = answers_of(replayer)
        causes = whole_life.why(query).causes
        monkeypatch.setattr(replayer, "state_at", pytest.fail)
        assert causes and state.causes(query)["causes"] == causes


def test_a_state_is_freed_without_the_collector_once_its_question_is_answered(log, monkeypatch):
    def state_at(position):
        states.add(state := LogReplayer.state_at(replayer, position))
        return state

    states = WeakSet()
    with replayer_of(log) as replayer, collector_paused():
        state, stretches = answers_of(replayer)
        state.moment(At())
        monkeypatch.setattr(replayer, "state_at", state_at)
        for job in state.jobs(JobsQuery())["items"][:20]:
            stretches.why(JobQuery(job=job.job))
        stretches.timeline(At())
        assert not states


def test_an_abandoned_explanation_reads_no_further(log):
    context, is_over = copy_context(), Event()
    context.run(abandoned.set, is_over)
    with replayer_of(log) as replayer:
        _, answers = answers_of(AbandonableReplayer(replayer.source))
        assert context.run(answers.why, JobQuery(job="j1")).job == "j1"
        is_over.set()
        with pytest.raises(Abandoned):
            context.run(answers.why, JobQuery(job="j1"))


def test_the_facts_just_after_a_missing_archive_can_be_shown(log, tmp_path):
    with LogReader(log) as reader:
        archive(reader, 200, tmp_path / "old.db")
    (tmp_path / "old.db").unlink()
    with replayer_of(log) as replayer:
        (state, stretches), first = answers_of(replayer), Points(replayer, live=False).first.seq
        assert first > 1
        for seq in (first + 1, first):
            assert state.moment(At(at=str(seq)))["seq"] == seq
        timeline = stretches.timeline(At())
        assert timeline.facts.seq[0] == first + 1

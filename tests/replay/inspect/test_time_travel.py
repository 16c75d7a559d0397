"""Every kind of log gives the same state, positions and jobs."""

import gzip
import json

import pytest

from rota_events.errors import BadInput
from rota_events.facts import JobFinished
from rota_events.log.formats.jsonl import fact_lines
from rota_events.protocol.views import view_cluster
from rota_replay.inspect.history import history_of
from rota_replay.inspect.time_travel import Position
from tests.support.sample_logs import busy_entries, rota
from tests.support.simulated_logs import agreed

SECOND = 10**6


def test_every_moment_is_the_same_with_and_without_snapshots(replayers):
    entries = busy_entries()
    for seq in range(0, len(entries) + 1, 3):
        view = agreed(
            replayers, lambda t, seq=seq: view_cluster(*t.state_and_finished(Position(seq)))
        )
        assert view.seq == seq == agreed(replayers, lambda t, seq=seq: t.seq_at(Position(seq)))
        ended = {e.fact.job for e in entries[:seq] if isinstance(e.fact, JobFinished)}
        live = ("queued", "locked", "running")
        assert {job.job for job in view.jobs if job.state not in live and not job.tasks} == ended
    for at_us in range(-SECOND, 80 * SECOND, 4 * SECOND):
        state = agreed(replayers, lambda t, at=at_us: t.state_at(Position(at_us=at)).snapshot)
        assert state.seq == sum(entry.at_us <= at_us for entry in entries)
        assert agreed(replayers, lambda t, at=at_us: t.seq_at(Position(at_us=at))) == state.seq
    assert (
        len(
            agreed(
                replayers, lambda t: t.state_and_finished(Position(150), after=60, last=2).finished
            )
        )
        == 2
    )


def test_a_name_means_the_last_job_seen_with_it_by_then(replayers):
    early = Position(at_us=10 * SECOND)
    assert agreed(replayers, lambda t: t.job("secret-low", early)[1]).id == "j1"
    assert agreed(replayers, lambda t: t.job("secret-low")[1]).outcome == "cancelled"
    for replayer in replayers:
        with pytest.raises(BadInput, match="did you mean 'zsecret'"):
            history_of(replayer, "zsecert")


def test_positions(replayers):
    for text, position in {
        "17": Position(seq=17),
        "17.5": Position(at_us=17_500_000),
        "1m30s": Position(at_us=90 * SECOND),
        "+5s": Position(at_us=5 * SECOND),
        "-1m": Position(at_us=140 * SECOND),
        "0:01": Position(at_us=60 * SECOND),
        "23:00": Position(at_us=-3600 * SECOND),
        "1970-01-01T01:00:30+01:00": Position(at_us=30 * SECOND),
        # As the web page writes a time with its zone.
        "1970-01-01 05:30:30 UTC+05:30": Position(at_us=30 * SECOND),
        "1969-12-31 19:00:30 UTC-05:00": Position(at_us=30 * SECOND),
        "1970-01-01 00:00:30 UTC": Position(at_us=30 * SECOND),
    }.items():
        assert agreed(replayers, lambda t, text=text: t.position(text)) == position
    for text in ("", "soon", "25:00", "-x", "3 parsecs", "01-01 00:00:30"):
        with pytest.raises(BadInput):
            replayers[0].position(text)


def test_the_commands_answer_alike_for_a_file_and_a_pipe(busy):
    piped = gzip.compress(b"".join(fact_lines(busy_entries())))
    view = rota("replay", busy, "--at", "-170s", "--json").stdout
    assert rota("replay", "-", "--at", "-170s", "--json", input=piped).stdout == view
    assert "failed" in {job["state"] for job in json.loads(view)["jobs"]}
    live = json.loads(rota("replay", busy, "--unfinished", "--json").stdout)["jobs"]
    assert [job["name"] for job in live] == ["secret-huge"]
    text = rota("replay", busy).stdout
    assert b"Only the last 20" in text
    assert rota("replay", "-", input=busy.read_bytes()).stdout == text
    story = json.loads(rota("history", "secret-bad", "--log", busy, "--json").stdout)
    assert story["facts"][0]["caused_by"]["input"] == "job.submit"
    told = rota("history", "secret-bad", "--log", "-", input=piped).stdout
    assert len(told.splitlines()) == len(story["facts"]) + 1


def test_users_text_cannot_drive_the_terminal():
    fact = {"type": "job.submitted", "job": "\x1b[2J", "queue": "q", "priority": 0, "resources": {}}
    data = json.dumps(fact).encode()
    for command in (["replay", "-"], ["history", "q", "--log", "-"]):
        shown = rota(*command, input=data).stdout
        assert b"\\x1b[2J" in shown
        assert b"\x1b" not in shown

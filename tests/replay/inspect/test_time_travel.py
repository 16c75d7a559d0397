import gzip
import json
from contextlib import ExitStack

import pytest

from rota_events.errors import BadInput
from rota_events.facts import JobFinished
from rota_events.log.formats.full_export import full_lines
from rota_events.log.formats.jsonl import fact_lines
from rota_events.log.maintenance.copying import write_records_only
from rota_events.log.source import Source
from rota_events.log.sqlite.derived import mentioned
from rota_events.protocol.views import view_cluster
from rota_replay.inspect.differences import changes_between
from rota_replay.inspect.history import history_of
from rota_replay.inspect.time_travel import Position, Timeline
from tests.support.sample_logs import busy_entries, busy_links, rota, sql

SECOND = 10**6


@pytest.fixture
def timelines(busy, tmp_path):
    """With snapshots and indexes, with neither, and as text."""
    assert 0 < sql(busy, "SELECT mentions FROM indexed")[0][0] < len(busy_links())
    write_records_only(busy_links(), tmp_path / "bare.db")
    (tmp_path / "full.jsonl").write_bytes(b"".join(full_lines(busy_links())))
    with ExitStack() as stack:
        paths = (busy, tmp_path / "bare.db", tmp_path / "full.jsonl")
        yield [Timeline(stack.enter_context(Source(path, pytest.fail))) for path in paths]


def agreed(timelines, question):
    first, *others = map(question, timelines)
    assert all(other == first for other in others)
    return first


def test_every_moment_is_the_same_with_and_without_snapshots(timelines):
    entries = busy_entries()
    for seq in range(0, len(entries) + 1, 3):
        view = agreed(timelines, lambda t, seq=seq: view_cluster(*t.moment(Position(seq))))
        assert view.seq == seq
        ended = {e.fact.job for e in entries[:seq] if isinstance(e.fact, JobFinished)}
        live = ("queued", "locked", "running")
        assert {job.job for job in view.jobs if job.state not in live and not job.tasks} == ended
    for at_us in range(-SECOND, 80 * SECOND, 4 * SECOND):
        state = agreed(timelines, lambda t, at=at_us: t.state_at(Position(at_us=at)).snapshot)
        assert state.seq == sum(entry.at_us <= at_us for entry in entries)
    assert len(agreed(timelines, lambda t: t.moment(Position(150), after=60, last=2).finished)) == 2


def test_every_history_is_the_same_with_and_without_the_index(timelines):
    for name in {name for entry in busy_entries() for name in mentioned(entry.fact) if name}:
        assert agreed(timelines, lambda t, name=name: history_of(t, name)).entries


def test_a_jobs_history_has_its_allocations_and_causes(timelines):
    story = agreed(timelines, lambda t: history_of(t, "secret-next"))
    causes = {e.fact.type: story.causes[e.seq].input for e in story.entries}
    assert {kind: each and each.type for kind, each in causes.items()}.items() >= {
        "job.submitted": "job.submit",
        "job.deferred": "job.submit",
        "job.ready": "node.progress",
        "job.locked": None,
        "allocation.made": None,
        "allocation.started": "node.progress",
        "allocation.released": "node.progress",
        "job.finished": "node.progress",
    }.items()


def test_a_cut_full_export_still_has_a_history(tmp_path):
    lines, warnings = list(full_lines(busy_links())), []
    (tmp_path / "cut").write_bytes(b"".join(lines[: busy_links()[2].record.seq]) + b'{"se')
    with Source(tmp_path / "cut", warnings.append) as source:
        timeline = Timeline(source)
        assert timeline.cause(1).input.type == "lead"
        assert timeline.cause(len(lines)) is None
    assert "no causes are known" in warnings[-1]


def test_a_name_means_the_last_job_seen_with_it_by_then(timelines):
    early = Position(at_us=10 * SECOND)
    assert agreed(timelines, lambda t: t.job("secret-low", early)[1]).id == "j1"
    assert agreed(timelines, lambda t: t.job("secret-low")[1]).outcome == "cancelled"
    for timeline in timelines:
        with pytest.raises(BadInput, match="did you mean 'zsecret'"):
            history_of(timeline, "zsecert")


def test_positions(timelines):
    for text, position in {
        "17": Position(seq=17),
        "17.5": Position(at_us=17_500_000),
        "1m30s": Position(at_us=90 * SECOND),
        "+5s": Position(at_us=5 * SECOND),
        "-1m": Position(at_us=140 * SECOND),
        "0:01": Position(at_us=60 * SECOND),
        "23:00": Position(at_us=-3600 * SECOND),
        "1970-01-01T01:00:30+01:00": Position(at_us=30 * SECOND),
    }.items():
        assert agreed(timelines, lambda t, text=text: t.position(text)) == position
    for text in ("", "soon", "25:00", "-x", "3 parsecs"):
        with pytest.raises(BadInput):
            timelines[0].position(text)


def test_the_difference_between_two_positions(timelines):
    span = Position(at_us=29 * SECOND), Position(at_us=50 * SECOND)
    changes = agreed(timelines, lambda t: changes_between(t, *span)).changes
    by_name = {change.name or change.id: change for change in changes if change.id != "j1"}
    assert by_name["bsecret"].after is None
    assert (by_name["secret-low"].before, by_name["secret-low"].after["state"]) == (
        None,
        "cancelled",
    )
    assert "secret-bad" not in by_name
    with pytest.raises(BadInput, match="is after"):
        changes_between(timelines[0], *span[::-1])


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

"""A scenario's log as a file, and a replayer over it."""

from contextlib import contextmanager

import pytest

from rota_events.log.formats.full_export import full_lines
from rota_events.log.formats.jsonl import fact_lines
from rota_events.log.source import Source
from rota_replay.inspect.time_travel import LogReplayer
from rota_replay.simulator.recording import recording
from tests.support.scenarios import play


def record(scenario, path):
    """A SQLite log, checked as it is played."""
    with recording(path) as saved:
        saved.finish(play(scenario, followers=[saved.follow]).world.leader.state)
    return path


def export(log, *, full=False):
    path = log.with_suffix(".full" if full else ".jsonl")
    with Source(log, pytest.fail) as source:
        lines = full_lines(source.links()) if full else fact_lines(source.entries())
        path.write_bytes(b"".join(lines))
    return path


@contextmanager
def replayer_of(log):
    with Source(log, pytest.fail) as source:
        yield LogReplayer(source)


def agreed(replayers, question):
    """Return the answer to the question, which all of the replayers must give."""
    first, *others = map(question, replayers)
    assert all(other == first for other in others)
    return first

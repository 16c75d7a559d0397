"""Times in the local zone."""

import time

import pytest

from rota.cli.support.local_time import (
    local_rfc3339,
    local_time,
    note_if_read_as_utc,
    parse_past_time,
)
from rota_events.errors import BadInput
from rota_events.log.formats.timestamps import parse_timestamp
from rota_events.times import from_rfc3339, rfc3339

NOW_US = from_rfc3339("2026-07-01T23:30:00Z")


@pytest.fixture(autouse=True)
def central_europe():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def test_a_table_shows_local_time_and_an_exact_one_reads_back():
    assert local_time(rfc3339(NOW_US)) == "2026-07-02 01:30:00"
    assert local_rfc3339(NOW_US + 5) == "2026-07-02T01:30:00.000005+02:00"
    assert parse_timestamp(local_rfc3339(NOW_US + 5)) == NOW_US + 5


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("90m", "2026-07-01T22:00:00Z"),
        ("-30d", "2026-06-01T23:30:00Z"),
        ("2026-01-05", "2026-01-04T23:00:00Z"),
        ("2026-07-01 12:00", "2026-07-01T10:00:00Z"),
        ("2026-07-01T12:00Z", "2026-07-01T12:00:00Z"),
        ("1:00", "2026-07-01T23:00:00Z"),
        ("09:00", "2026-07-01T07:00:00Z"),
    ],
)
def test_a_past_time_is_read_in_the_local_zone(text, utc):
    assert rfc3339(parse_past_time("--since", text, NOW_US)) == utc


@pytest.mark.parametrize(
    ("position", "advice"),
    [
        ("2026-07-02 01:30:00", "'2026-07-02 01:30:00+02:00'"),
        ("2026-01-05", "'2026-01-05T00:00+01:00'"),
        (" 2026-03-29 01:30:00 ", "'2026-03-29 01:30:00+01:00'"),  # The clocks go on at 02:00.
        ("3:00", "'3:00+0"),
        *((each, "") for each in (None, "120", "+5m", "03:00Z", "03:00+01:00", "2026-13-01")),
    ],
)
def test_a_position_with_no_zone_gets_a_note(position, advice, capsys):
    assert note_if_read_as_utc(position) == position
    note = capsys.readouterr().err
    assert advice in note and bool(note) == bool(advice)


@pytest.mark.parametrize("at_a_terminal", [True, False])
def test_where_the_zone_is_utc_only_a_person_gets_the_note(at_a_terminal, monkeypatch, capsys):
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()
    monkeypatch.setattr("sys.stderr.isatty", lambda: at_a_terminal)
    note_if_read_as_utc("04:00:00")
    assert ("04:00:00 is read as UTC" in capsys.readouterr().err) == at_a_terminal


@pytest.mark.parametrize("text", ["", "30", "soon", "25:00", "2026-13-01", "0001-01-01", "999999w"])
def test_anything_else_is_refused_with_the_forms(text):
    with pytest.raises(BadInput, match="--since: expected a time ago"):
        parse_past_time("--since", text, NOW_US)

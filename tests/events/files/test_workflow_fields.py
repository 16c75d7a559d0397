"""How `begin`, `signal` and throttles are written, and what is refused."""

import time
from datetime import datetime

import pytest

from rota_events.errors import BadInput
from rota_events.files.begin import begin_us, with_time_zone
from rota_events.files.jobs import read_jobs
from rota_events.model.spec import Signal
from rota_events.times import SECOND, rfc3339


@pytest.fixture
def read(tmp_path):
    def read(fields):
        (tmp_path / "jobs.yaml").write_text(f"jobs:\n  - {{command: x, {fields}}}")
        return read_jobs(tmp_path / "jobs.yaml")[0]

    return read


@pytest.fixture
def in_central_europe():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("90", "1970-01-01T00:01:30Z"),
        ("now+2hours", "1970-01-01T02:00:00Z"),
        ("now + 10:00", "1970-01-01T00:10:00Z"),
        ("22:00", "2027-03-27T21:00:00Z"),
        ("8am", "2027-03-28T06:00:00Z"),  # Summer time begins that night.
        ("12:30 AM", "2027-03-27T23:30:00Z"),
        ("tomorrow", "2027-03-27T23:00:00Z"),
        ("2027-07-01", "2027-06-30T22:00:00Z"),
        ("2027-07-01T08:00Z", "2027-07-01T08:00:00Z"),
    ],
)
def test_begin_is_read_by_the_submitters_clock(read, in_central_europe, text, expected):
    submitted = with_time_zone(read(f"begin: '{text}'").begin, datetime(2027, 3, 27, 15))
    assert rfc3339(begin_us(submitted, 0)) == expected


@pytest.mark.parametrize("text", ["USR1@2m", "sigusr1@120", "10@120", "B:USR1@2:00"])
def test_a_signal_is_read_in_each_form(read, text):
    assert read(f"signal: '{text}'").signal == Signal(name="USR1", before_us=120 * SECOND)


def test_a_throttle_has_two_spellings(read):
    assert read("array: 0-9:3%2") == read("array: 0-9:3, throttle: 2")


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ("begin: 25:00", "expected a delay"),
        ("begin: 2027-02-30", "expected a delay"),
        ("begin: 9999-12-31", "expected a delay"),
        ("signal: KILL@5", "use HUP, INT"),
        ("signal: USR1@soon", "expected a duration"),
        ("array: 0-9%0", "at least 1"),
        ("array: 0-9%", "a whole number"),
        ("array: 0-9%2, throttle: 3", "give the throttle once"),
        ("throttle: 2", "needs an `array`"),
        ("after_each: a", "needs an `array`"),
        ("requeue_on: 0", "at least 1"),
        ("count: 2, node: n, one_per_node: true", "tied to one `node`"),
        ("name: a, after_any: b}\n  - {command: x, name: b, after_failed: a", "in a cycle"),
    ],
)
def test_a_fault_is_named_with_its_line(read, fields, complaint):
    with pytest.raises(BadInput, match=rf"jobs.yaml:[23]:\d+: .*{complaint}"):
        read(fields)

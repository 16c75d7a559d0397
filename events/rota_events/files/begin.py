"""Reads a job's `begin`, which is a delay, a time of day or a date.

The spec keeps the text, so that a jobs file means the same jobs on any day. The submitter's clock
and time zone are applied on submission, and a delay counts from when the job entered the log.
"""

import re
from datetime import datetime, time, timedelta

from rota_events.errors import BadInput
from rota_events.files.units import parse_duration
from rota_events.times import EPOCH

_DATE = re.compile(r"(19[7-9]|2\d\d)\d-\d\d-\d\d", re.ASCII)
_TIME_OF_DAY = re.compile(r"(\d\d?)(?=[:ap])(?::(\d\d)(?::(\d\d))?)?([ap]m)?", re.ASCII)
_WORDS = {"now": "0", "tomorrow": "0:00", "midnight": "0:00", "noon": "12:00"}


def _parse(text: str) -> int | time | datetime:
    word = text.lower().replace(" ", "")
    word = _WORDS.get(word, word)
    try:
        if _DATE.match(text):
            return datetime.fromisoformat(text)
        if clock := _TIME_OF_DAY.fullmatch(word):
            hour, minute, second = (int(part or 0) for part in clock.groups()[:3])
            if clock[4] and 1 <= hour <= 12:
                hour = hour % 12 + 12 * (clock[4] == "pm")
            elif clock[4]:
                raise ValueError(hour)
            return time(hour, minute, second)
        return parse_duration(word.removeprefix("now+").removeprefix("+"))
    except (ValueError, BadInput):
        forms = "a delay (2h, now+90m), a time of day (22:00) or a date (2027-01-20T08:00)"
        raise BadInput(f"expected {forms}, not {text[:80]!r}") from None


def check_begin(text: str) -> str:
    """Return the text without spaces around it, or raise BadInput if it names no time."""
    _parse(text.strip())
    return text.strip()


def with_time_zone(text: str, now: datetime) -> str:
    """Return a time of day, or a date with no zone, as a full local date. `now` is local too."""
    begin = _parse(text)
    if isinstance(begin, time):
        today = datetime.combine(now.date(), begin)
        begin = today if today > now else today + timedelta(days=1)
    return text if isinstance(begin, int) or begin.tzinfo else begin.astimezone().isoformat()


def begin_us(text: str, submitted_us: int) -> int:
    """Return the time before which a job may not start, or raise BadInput."""
    begin = _parse(text)
    if isinstance(begin, int):
        return submitted_us + begin
    if isinstance(begin, time) or begin.tzinfo is None:
        raise BadInput(f"{text!r} has no time zone: give a delay, or a date that ends in Z")
    return (begin - EPOCH) // timedelta(microseconds=1)

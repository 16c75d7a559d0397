"""Times as people read them in tables, and type them in --since, which is in the local zone.

JSON stays in UTC, and so does a position in a log, so that it means the same on every machine.
"""

import re
import sys
from contextlib import suppress
from datetime import datetime, time, timedelta

from rota.cli.support.output import print_note
from rota_events.errors import BadInput
from rota_events.files.units import parse_duration
from rota_events.times import EPOCH, microseconds

FORMS = "a time ago (2h, 30d), a date (2026-03-01), a time of day (09:00), or both, in local time"
WITHOUT_ZONE = re.compile(r"(?:(\d{4}-\d\d-\d\d)[T ]?)?(\d?\d:\d\d(?::\d\d(?:\.\d+)?)?)?")


def _local(at_us: int) -> datetime:
    return (EPOCH + timedelta(microseconds=at_us)).astimezone()


def local_time(utc: str | None) -> str:
    """Return a view's time to the second, such as `2026-03-01 04:00:00`, or "" for none."""
    return f"{datetime.fromisoformat(utc).astimezone():%Y-%m-%d %H:%M:%S}" if utc else ""


def local_rfc3339(at_us: int) -> str:
    """Return the exact time with its offset, which --at reads as the same time."""
    return _local(at_us).isoformat().replace("+00:00", "Z")


def note_if_read_as_utc(position: str | None) -> str | None:
    """Return the position, with a note if it is a time that names no zone.

    Tables show local times, so one that is copied from a table would mean another moment. The web
    page shows those of the browser, which may be elsewhere. So a person at a terminal gets the note
    even where the local zone is UTC.
    """
    text = (position or "").strip()
    if text and (written := WITHOUT_ZONE.fullmatch(text)):
        day, clock = written.groups()
        with suppress(ValueError, OverflowError):  # The command itself refuses a bad date.
            moment = datetime.fromisoformat(f"{day}T{_padded(clock or '0:00')}") if day else None
            offset = (moment or datetime.now()).astimezone().isoformat()[-6:]
            exact = text if clock else f"{day}T00:00"
            if offset != "+00:00":
                print_note(f"{text} is read as UTC; for your local time, write '{exact}{offset}'")
            elif sys.stderr.isatty():
                print_note(f"{text} is read as UTC; for another zone, write it as '{exact}+01:00'")
    return position


def _padded(clock: str) -> str:
    return clock if clock[2:3] == ":" else f"0{clock}"


def parse_past_time(flag: str, text: str, now_us: int) -> int:
    """Read one of `FORMS`. A time of day is the last such time, and not one later today."""
    text = text.strip()
    with suppress(ValueError, OverflowError, BadInput):
        if text[:4].isdecimal() and text[4:5] == "-":
            return microseconds(datetime.fromisoformat(text))
        if ":" in text:
            clock = time.fromisoformat(_padded(text))
            today = _local(now_us).date()
            days = (today + timedelta(days=ahead) for ahead in (1, 0, -1, -2))
            moments = (microseconds(datetime.combine(day, clock)) for day in days)
            return next(each for each in moments if each <= now_us)
        if text[-1:].isalpha():  # A bare number could be seconds, a year or a fact's number.
            return now_us - parse_duration(text.removeprefix("-"))
    raise BadInput(f"{flag}: expected {FORMS}, not {text[:80]!r}")

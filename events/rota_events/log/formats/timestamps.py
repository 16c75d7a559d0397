"""Reading times as people and other programs spell them. A time with no zone is UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from rota_events.times import EPOCH, SECOND

MICROSECOND = timedelta(microseconds=1)
EARLIEST_US = (datetime(1, 1, 2, tzinfo=UTC) - EPOCH) // MICROSECOND
LATEST_US = (datetime(9999, 12, 31, tzinfo=UTC) - EPOCH) // MICROSECOND
MAX_DATE_LENGTH = 100

_NUMBER = re.compile(r"[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?")
_YEAR_FIRST = re.compile(r"\d{4}")
# These add nothing, and dateutil misreads them: `Tues` as a zone, and `GMT+1` as an hour behind.
_REDUNDANT = re.compile(r"^(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*|(?:UTC|GMT)(?=$|[-+ ])|_")
# dateutil takes a zone only after a time of day.
_DATE_BEFORE_ZONE = re.compile(r"^(?:\D*\d\d?\D+\d{4}|\d{4}\D\d\d?\D\d\d?)(?= *[+Z]| +-)")


def parse_timestamp(value: object) -> int:
    """Return a date or a number as microseconds since the epoch.

    Raises ValueError, with advice, for anything that is not one unambiguous time.
    """
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        value = int(value) if value.strip().isdecimal() else float(value.replace(",", "."))
    at_us = None
    with suppress(ArithmeticError, ValueError):
        if isinstance(value, str):
            at_us = _from_date(value.strip())
        elif isinstance(value, int | float) and not isinstance(value, bool):
            at_us = _from_number(value)
    if at_us is None or not EARLIEST_US <= at_us <= LATEST_US:
        raise ValueError(
            f"{str(value)[:60]!r} is not an unambiguous time: "
            "write it as 2026-03-01T03:00:00Z, or as seconds since 1970"
        )
    return at_us


def _from_number(number: float) -> int:
    """Read a number as seconds, or as a finer unit if seconds would be past the year 5138."""
    size = abs(number)
    if size < 1e17:
        return round(number * (SECOND if size < 1e11 else 1000 if size < 1e14 else 1))
    return int(number // 1000)


def _from_date(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = _parse_unambiguous(text)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // MICROSECOND


def _parse_unambiguous(text: str) -> datetime:
    """Read a date in any spelling that dateutil knows, unless it would have to guess.

    The date is read twice, with opposite assumptions about the order of its parts and about the
    parts that are missing. It counts only if both readings agree.
    """
    from dateutil.parser import parse  # It is slow to import, and ISO 8601 does not need it.

    if len(text) > MAX_DATE_LENGTH:
        raise ValueError("too long for a date")
    text = _DATE_BEFORE_ZONE.sub(r"\g<0> 00:00", _REDUNDANT.sub(" ", text.upper()))
    one = parse(text, default=datetime(2000, 1, 1), tzinfos=_zone)
    dayfirst = not _YEAR_FIRST.match(text)
    other = parse(
        text, default=datetime(2004, 3, 8), tzinfos=_zone, dayfirst=dayfirst, yearfirst=True
    )
    if one != other:
        raise ValueError("the date is ambiguous or incomplete")
    return one


def _zone(name: str | None, offset_s: int | None) -> tzinfo:
    """Return the zone with this offset. A name alone is refused, since CST or IST has several."""
    if name and offset_s is None:
        raise ValueError(f"the zone {name} has no offset")
    return timezone(timedelta(seconds=offset_s or 0))

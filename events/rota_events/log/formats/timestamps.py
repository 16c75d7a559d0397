"""Times as people and other programs spell them. A time with no zone is UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from rota_events.times import EPOCH, SECOND

MICROSECOND = timedelta(microseconds=1)
EARLIEST_US = (datetime(1, 1, 2, tzinfo=UTC) - EPOCH) // MICROSECOND
LATEST_US = (datetime(9999, 12, 31, tzinfo=UTC) - EPOCH) // MICROSECOND

_NUMBER = re.compile(r"[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[ T_]+(\d\d?)(?=:))?")
_ZONE_NAME = re.compile(r"\s*(?:UTC|GMT)(?=$|[-+ ])")
_DATES = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


def parse_timestamp(value: object) -> int:
    """Microseconds since the epoch. Raises ValueError, with the cause, for anything else."""
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        value = int(value) if value.strip().isdecimal() else float(value.replace(",", "."))
    at_us = None
    with suppress(OverflowError, ValueError):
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
    """Seconds; but no log reaches the year 5138, so a larger number is in a finer unit."""
    size = abs(number)
    if size < 1e17:
        return round(number * (SECOND if size < 1e11 else 1000 if size < 1e14 else 1))
    return int(number // 1000)


def _from_date(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = _loosely(text)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // MICROSECOND


def _loosely(text: str) -> datetime:
    """Never day and month both as numbers before the year: their order cannot be known."""
    text = _ZONE_NAME.sub("", text.upper())
    if found := _YEAR_FIRST.match(text):
        year, month, day, hour = found.groups()
        start = f"{year}-{month:0>2}-{day:0>2}" + (f"T{hour:0>2}" if hour else "")
        rest = re.sub(r"\s+(?=[-+Z])", "", text[found.end() :])
        return datetime.fromisoformat(start + rest)
    words = " ".join(re.sub(r"^(MON|TUE|WED|THU|FRI|SAT|SUN)\w*|,", " ", text).split())
    for spelling in (d + c + z for d in _DATES for c in _CLOCKS for z in ("", " %z")):
        with suppress(ValueError):
            return datetime.strptime(words, spelling)
    return datetime.strptime(words, "%b %d %H:%M:%S %Y")

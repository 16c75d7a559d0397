"""Units and spellings of time. Times and durations are integer microseconds.

Times count from the Unix epoch.
"""

from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def rfc3339(at_us: int) -> str:
    """Return the time in UTC, such as `2026-03-01T03:00:00Z`."""
    moment = EPOCH + timedelta(microseconds=at_us)
    return moment.isoformat().replace("+00:00", "Z")


def from_rfc3339(text: str) -> int:
    """Return the time that `rfc3339` wrote."""
    return microseconds(datetime.fromisoformat(text))


def microseconds(moment: datetime) -> int:
    """Return a moment as a time. One with no zone is in this machine's."""
    return (moment.astimezone(UTC) - EPOCH) // timedelta(microseconds=1)


def describe_duration(duration_us: int) -> str:
    """Return the duration in its two largest units, such as `1h30m`, `45s` or `0.25s`."""
    if duration_us < MINUTE:
        return f"{round(duration_us / SECOND, 3):g}s"
    parts: list[str] = []
    for unit, suffix in ((DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s")):
        count, duration_us = divmod(duration_us, unit)
        if count or parts:
            parts.append(f"{count}{suffix}" if count else "")
    return "".join(parts[:2])


def describe_step(by_us: int) -> str:
    """Return how far a clock was set, such as `1d forward` or `90s back`."""
    return f"{describe_duration(round(abs(by_us), -3))} {'back' if by_us < 0 else 'forward'}"


def describe_seconds(seconds: float) -> str:
    return describe_duration(round(seconds * SECOND))


def earliest(one: int | None, other: int | None) -> int | None:
    """Return the earlier of two times, of which None means never."""
    return other if one is None or (other is not None and other < one) else one

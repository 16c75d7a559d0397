"""Times and durations are integer microseconds; times count from the Unix epoch."""

from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def rfc3339(at_us: int) -> str:
    moment = EPOCH + timedelta(microseconds=at_us)
    return moment.isoformat().replace("+00:00", "Z")


def describe_duration(duration_us: int) -> str:
    """The two largest units: `1h30m`, `45s`, `0.25s`."""
    if duration_us < MINUTE:
        return f"{round(duration_us / SECOND, 3):g}s"
    parts: list[str] = []
    for unit, suffix in ((DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s")):
        count, duration_us = divmod(duration_us, unit)
        if count or parts:
            parts.append(f"{count}{suffix}" if count else "")
    return "".join(parts[:2])


def describe_seconds(seconds: float) -> str:
    return describe_duration(round(seconds * SECOND))

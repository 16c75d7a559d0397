"""Amounts, durations and arrays as people write them, in files and in flags alike."""

import re
from collections.abc import Iterable
from functools import lru_cache

from rota_events.errors import BadInput, did_you_mean
from rota_events.model.resources import CPU, GPU, MEMORY, MILLI, Resources
from rota_events.model.spec import (
    LINUX_SIGNALS,
    MAX_DURATION_US,
    MAX_NAME_LENGTH,
    IndexRange,
    Signal,
)
from rota_events.times import DAY, HOUR, MINUTE, SECOND

MAX_AMOUNT = 2**62
MAX_INDEX = 2**53
STORED_AS = {"cpu": CPU, "memory": MEMORY, "gpu": GPU}

_NUMBER = r"(?:\d[\d_]{0,30}(?:\.\d{0,30})?|\.\d{1,30})(?:e[+-]?\d{1,2})?"
_QUANTITY = re.compile(rf"\+?({_NUMBER})\s*([a-z]*)\s*", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d{1,9})-)?(\d{1,9}(?::[0-5]?\d){0,2})(\.\d{1,6})?")
_RANGE = re.compile(r"(\d{1,20})(?:\s*(?:-|\u2013|\.\.)\s*(\d{1,20})(?:\s*:\s*(\d{1,20}))?)?")

_BYTES = {"": 1, "b": 1} | {
    f"{prefix}{binary}{byte}": (1024 if binary else 1000) ** power
    for power, prefix in enumerate("kmgtp", 1)
    for binary in ("", "i")
    for byte in ("", "b")
}
_MICROSECONDS = {
    word: size
    for size, words in (
        (1000, "ms"),
        (SECOND, "s sec secs second seconds"),
        (MINUTE, "m min mins minute minutes"),
        (HOUR, "h hr hrs hour hours"),
        (DAY, "d day days"),
        (7 * DAY, "w week weeks"),
    )
    for word in words.split()
}


def _scaled(number: str, unit: int) -> tuple[int, bool]:
    """Return `number` times `unit`, rounded up, and whether that was exact.

    It uses integers, since floats would turn 0.07 cores into 71 thousandths.
    """
    mantissa, _, exponent = number.lower().replace("_", "").partition("e")
    whole, _, fraction = mantissa.partition(".")
    shift = int(exponent or 0) - len(fraction)
    product = int(whole + fraction) * unit * 10 ** max(shift, 0)
    result, remainder = divmod(product, 10 ** max(-shift, 0))
    return result + bool(remainder), not remainder


def _quantity(text: str, units: dict[str, int], expected: str, exact: bool = False) -> int:
    match = _QUANTITY.fullmatch(text.strip())
    if match and (unit := units.get(match[2].lower())):
        amount, was_exact = _scaled(match[1], unit)
        if amount > MAX_AMOUNT:
            raise BadInput(f"{text!r} is too large")
        if was_exact or not exact:
            return amount
    raise BadInput(f"expected {expected}, not {text[:80]!r}")


def parse_integer(text: str, lowest: int = 0, highest: int = MAX_AMOUNT) -> int:
    """Read a whole number within the bounds. It is always decimal, so `010` is ten."""
    digits = text.strip().removeprefix("-")
    if not _QUANTITY.fullmatch(digits):
        raise BadInput(f"expected a whole number, not {text[:80]!r}")
    number = _quantity(digits, {"": 1}, "a whole number", exact=True)
    number = -number if text.strip().startswith("-") else number
    if not lowest <= number <= highest:
        bound = f"at least {lowest:,}" if number < lowest else f"at most {highest:,}"
        raise BadInput(f"expected {bound}, not {number:,}")
    return number


def parse_price(text: str) -> int:
    """Read a price, and return it in millionths."""
    price_micro = _quantity(text, {"": 1_000_000}, "a price such as 0.25")
    if price_micro > MAX_INDEX:
        raise BadInput(f"{text!r} is too large")
    return price_micro


@lru_cache(maxsize=1024)
def parse_amount(name: str, text: str) -> tuple[str, int]:
    """Return a resource's stored name and amount: `cpu` and `0.5` give `cpu_milli` and 500."""
    if name == "memory":
        return MEMORY, _quantity(text, _BYTES, "memory such as 4Gi, 1.5GiB or 512M")
    if name in STORED_AS:
        units = {"": MILLI, "m": 1}
        return STORED_AS[name], _quantity(text, units, f"{name} such as 2, 0.5 or 500m")
    if not 1 <= len(name) <= MAX_NAME_LENGTH:
        raise BadInput(f"a resource's name has 1 to {MAX_NAME_LENGTH} characters")
    if name.lower() in STORED_AS:
        raise BadInput(f"write {name!r} as {name.lower()!r}")
    try:
        return name, parse_integer(text)
    except BadInput as error:
        raise BadInput(f"{name!r}{did_you_mean(name, STORED_AS)} is a count: {error}") from None


class CompleteResources(Resources):
    """All that a job asks for. If it has no core, that is because its user wrote `cpu: 0`."""


def job_resources(amounts: Resources) -> Resources:
    """Return what a job asks for: one core unless `cpu` is named, and no zero amounts."""
    return CompleteResources(each for each in ({CPU: MILLI} | amounts).items() if each[1])


@lru_cache(maxsize=1024)
def parse_duration(text: str) -> int:
    """Read a duration, and return it in microseconds.

    Forms with colons mean what they do in Slurm: `10:00` is ten minutes, and `1-12` is a day and a
    half.
    """
    stripped = text.strip().lower()
    if re.fullmatch(_NUMBER, stripped):
        duration_us: int | None = _scaled(stripped, SECOND)[0]
    elif clock := _CLOCK.fullmatch(stripped):
        duration_us = _clock_us(*clock.groups())
    else:
        duration_us = _worded_us(stripped)
    if duration_us is None:
        forms = "90, 90s, 1h30m, 02:00:00 or 1-12:00:00"
        raise BadInput(f"expected a duration such as {forms}, not {text[:80]!r}")
    if duration_us > MAX_DURATION_US:
        raise BadInput(f"{text!r} is longer than 100 years")
    return duration_us


def _clock_us(days: str | None, clock: str, fraction: str | None) -> int:
    parts = (clock + (fraction or "")).split(":")
    units = (HOUR, MINUTE, SECOND) if days or len(parts) == 3 else (MINUTE, SECOND)
    within = sum(_scaled(part, unit)[0] for part, unit in zip(parts, units, strict=False))
    return int(days or 0) * DAY + within


def _worded_us(text: str) -> int | None:
    total_us = position = 0
    while position < len(text):
        match = _QUANTITY.match(text, position)
        if match is None or match[2] not in _MICROSECONDS:
            return None
        total_us += _scaled(match[1], _MICROSECONDS[match[2]])[0]
        position = match.end()
    return total_us if text else None


def parse_signal(text: str) -> Signal:
    """Read a signal and how long before the time limit it comes, such as `USR1@2m`.

    It also takes Slurm's forms: `SIGUSR1@120`, `10@120`, `B:USR1@120`, and `USR1` for a minute.
    """
    word, at, before = text.strip().partition("@")
    word = word.strip().upper().removeprefix("B:").removeprefix("SIG")
    for name, number in LINUX_SIGNALS.items():
        if word in (name, str(number)):
            return Signal(name=name, before_us=parse_duration(before)) if at else Signal(name=name)
    names = ", ".join(LINUX_SIGNALS)
    raise BadInput(f"expected a signal and a time such as USR1@2m, not {text[:80]!r} (use {names})")


def parse_array(text: str) -> list[IndexRange]:
    """Read indexes such as `0-99`, `1,5,9` or `0-99:10`, and return ranges in rising order."""
    ranges = []
    for part in text.split(","):
        match = _RANGE.fullmatch(part.strip())
        if match is None:
            raise BadInput(f"expected an array such as 0-99, 1,5,9 or 0-99:10, not {text[:80]!r}")
        first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
        if last < first or step < 1:
            raise BadInput(f"the range {part.strip()!r} does not count upwards")
        if max(last, step) > MAX_INDEX:
            raise BadInput(f"an array's index is at most {MAX_INDEX:,}")
        ranges.append((first, last - (last - first) % step, step))
    return sorted(ranges)


def ranges_of(indexes: Iterable[int]) -> list[IndexRange]:
    """Return the indexes as ranges, joining consecutive ones."""
    ranges: list[IndexRange] = []
    for index in sorted(indexes):
        if ranges and ranges[-1][1] == index - 1:
            ranges[-1] = (ranges[-1][0], index, 1)
        else:
            ranges.append((index, index, 1))
    return ranges

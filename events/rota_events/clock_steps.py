"""Keeps spans of time true when the scheduler's wall clock is set.

The times of records and facts are the wall clock's. When that clock is set, the fact
`clock.stepped` says by how much, and the fold moves every time in the state by as much. So a
deadline is as far off as it was, and every time that a user sees agrees with the clock again.

A field is a time if its name ends in `_us` and is not in `DURATIONS`. A new time therefore moves
with the rest, and nobody has to remember it.
"""

from functools import cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rota_events.facts import ClockStepped, Entry, Fact

DURATIONS = frozenset(("cpu_us", "by_us", "time_limit_us"))
"""The fields of facts and of the state that end in `_us`, but measure how long something is."""
_ZERO_MEANS_NONE = frozenset(
    (
        "capped_until_us",
        "protected_until_us",
    )
)


@cache
def time_fields(kind: type[Struct]) -> tuple[str, ...]:
    """Return the names of the fields that hold a time."""
    names = kind.__struct_fields__
    return tuple(name for name in names if name.endswith("_us") and name not in DURATIONS)


def move_times(value: Any, by_us: int) -> None:
    """Add to every time in a part of the state, in place.

    What is frozen is passed over: it is what people wrote, such as a job's spec, and has only
    durations.
    """
    if isinstance(value, Struct):
        if value.__struct_config__.frozen:
            return
        for name, at_us in _moved(value, by_us).items():
            setattr(value, name, at_us)
        value = [getattr(value, name) for name in value.__struct_fields__]
    for each in value.values() if isinstance(value, dict) else value:
        if each and isinstance(each, (Struct, dict, list, tuple)):
            move_times(each, by_us)


def _moved(value: Struct, by_us: int) -> dict[str, int]:
    times = ((name, getattr(value, name)) for name in time_fields(type(value)))
    return {
        name: at_us + by_us
        for name, at_us in times
        if at_us or (at_us == 0 and name not in _ZERO_MEANS_NONE)
    }


def step_of(fact: Fact) -> int:
    """Return how far the fact says that the clock was set, which is 0 for most facts."""
    return fact.by_us if type(fact) is ClockStepped else 0


class SteadyTimes:
    """Gives facts the times that they would have had if the clock had never been set.

    Whatever measures the time between two facts reads them through this, in order.
    """

    def __init__(self) -> None:
        self.stepped_us = 0
        """The sum of the steps so far."""

    def convert(self, entry: Entry) -> Entry:
        """Return the entry with its times converted. A step becomes one of no length."""
        seq, at_us, fact = entry
        if type(fact) is ClockStepped:
            self.stepped_us += fact.by_us
            fact = replace(fact, by_us=0)
        elif not self.stepped_us:
            return entry
        elif moved := _moved(fact, -self.stepped_us):
            fact = replace(fact, **moved)
        return Entry(seq, at_us - self.stepped_us, fact)

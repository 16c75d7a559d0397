"""Makes random choices that depend on a seed alone.

All are derived from `Random.random`, since only that is promised to give the same numbers in every
version of Python.
"""

from collections.abc import Sequence
from random import Random
from typing import TypeVar

from rota_events.times import SECOND

T = TypeVar("T")


class SeededRandom:
    """A source of choices. One seed gives independent choices for each `purpose`."""

    def __init__(self, seed: int, purpose: str) -> None:
        self._random = Random(f"{purpose} {seed}").random

    def chance(self, percent: int) -> bool:
        return self._random() * 100 < percent

    def between(self, low: int, high: int) -> int:
        """Return an integer from `low` to `high`, both included."""
        return low + int(self._random() * (high - low + 1))

    def among(self, choices: Sequence[T]) -> T:
        return choices[self.between(0, len(choices) - 1)]

    def one_of(self, *choices: T) -> T:
        return self.among(choices)

    def seconds(self, *choices: float) -> int:
        """Choose one of these numbers of seconds, and return it in microseconds."""
        return round(self.among(choices) * SECOND)

    def some(self, choices: Sequence[T], percent: int) -> list[T]:
        """Return a subset in which each choice is included with this chance."""
        return [each for each in choices if self.chance(percent)]

"""Choices that depend on a seed alone.

Only `Random.random` is promised to give the same numbers in every version of Python.
"""

from collections.abc import Sequence
from random import Random
from typing import TypeVar

from rota_events.times import SECOND

T = TypeVar("T")


class SeededRandom:
    def __init__(self, seed: int, purpose: str) -> None:
        self._random = Random(f"{purpose} {seed}").random

    def chance(self, percent: int) -> bool:
        return self._random() * 100 < percent

    def between(self, low: int, high: int) -> int:
        return low + int(self._random() * (high - low + 1))

    def among(self, choices: Sequence[T]) -> T:
        return choices[self.between(0, len(choices) - 1)]

    def one_of(self, *choices: T) -> T:
        return self.among(choices)

    def seconds(self, *choices: float) -> int:
        """One of these, in microseconds."""
        return round(self.among(choices) * SECOND)

    def some(self, choices: Sequence[T], percent: int) -> list[T]:
        return [each for each in choices if self.chance(percent)]

"""Inputs that wait for the scheduler at one moment could have reached it in any order."""

from typing import NamedTuple, TypeVar

from rota_replay.scenario.model import Reorder

Waiting = TypeVar("Waiting")


class Race(NamedTuple):
    """The `number`th of its instant. With `deadline`, one that is due counts as the last input."""

    at_us: int
    number: int
    inputs: int
    deadline: bool


class Races:
    def __init__(self) -> None:
        self.run: list[Race] = []
        self._planned: dict[tuple[int, int], Reorder] = {}

    def plan(self, now_us: int, reorder: Reorder) -> None:
        self._planned[now_us, reorder.race] = reorder

    def records(self, now_us: int, rivals: list[Waiting], deadline: bool) -> list[list[Waiting]]:
        """The inputs of each record to come. Left alone they share one, in order of arrival."""
        follows = bool(self.run) and self.run[-1].at_us == now_us
        race = Race(now_us, self.run[-1].number + 1 if follows else 1, len(rivals), deadline)
        self.run.append(race)
        reorder = self._planned.pop((now_us, race.number), None)
        if reorder is None:
            return [rivals[:-1] if deadline else rivals]
        places = dict.fromkeys([*reorder.order, *range(1, len(rivals) + 1)])
        ordered = [rivals[place - 1] for place in places if place <= len(rivals)]
        return [[each] for each in ordered] if reorder.apart else [ordered]

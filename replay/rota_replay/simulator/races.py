"""Orders the inputs that wait for the scheduler at one instant, which could come in any order."""

from typing import NamedTuple

from rota_replay.scenario.model import Reorder
from rota_replay.simulator.clock import Clock
from rota_services.scheduler.loop import InputBatch


class Race(NamedTuple):
    """Describes the `number`th race of an instant.

    With `deadline`, a deadline that is due counts as its last input.
    """

    at_us: int
    number: int
    inputs: int
    deadline: bool


class RacePlanner:
    """Lists the races of a run in `run`, and applies the orders that a scenario plans for them."""

    def __init__(self, clock: Clock) -> None:
        self.run: list[Race] = []
        self._clock = clock
        self._planned: dict[tuple[int, int], Reorder] = {}

    def plan(self, reorder: Reorder) -> None:
        self._planned[self._clock.now_us, reorder.race] = reorder

    def regroup(self, batches: list[InputBatch], deadline: bool) -> list[list[InputBatch]] | None:
        """Note a race, and return the batches of each decision if an order is planned for it."""
        now_us = self._clock.now_us
        follows = bool(self.run) and self.run[-1].at_us == now_us
        race = Race(now_us, self.run[-1].number + 1 if follows else 1, len(batches), deadline)
        self.run.append(race)
        reorder = self._planned.pop((now_us, race.number), None)
        if reorder is None:
            return None
        places = dict.fromkeys([*reorder.order, *range(1, len(batches) + 1)])
        ordered = [batches[place - 1] for place in places if place <= len(batches)]
        return [[each] for each in ordered] if reorder.apart else [ordered]

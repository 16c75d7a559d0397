"""Orders the inputs that wait for the scheduler at one instant, which could come in any order."""

from typing import NamedTuple, TypeVar

from rota_replay.scenario.model import Reorder

Waiting = TypeVar("Waiting")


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

    def __init__(self) -> None:
        self.run: list[Race] = []
        self._planned: dict[tuple[int, int], Reorder] = {}

    def plan(self, now_us: int, reorder: Reorder) -> None:
        self._planned[now_us, reorder.race] = reorder

    def records(self, now_us: int, batches: list[Waiting], deadline: bool) -> list[list[Waiting]]:
        """Return the batches of each record to come.

        With no plan they share one, in order of arrival.
        """
        follows = bool(self.run) and self.run[-1].at_us == now_us
        race = Race(now_us, self.run[-1].number + 1 if follows else 1, len(batches), deadline)
        self.run.append(race)
        reorder = self._planned.pop((now_us, race.number), None)
        if reorder is None:
            return [batches[:-1] if deadline else batches]
        places = dict.fromkeys([*reorder.order, *range(1, len(batches) + 1)])
        ordered = [batches[place - 1] for place in places if place <= len(batches)]
        return [[each] for each in ordered] if reorder.apart else [ordered]

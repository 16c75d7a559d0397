"""Lists every order of a scenario's concurrent inputs.

A run records the races that it met. Each other way to order one of those races adds one step to the
scenario, and the run with that step records its own later races. So the orders form a tree, which
is walked level by level: every run that differs in one race comes before any that differs in two.
"""

from collections.abc import Iterator
from itertools import permutations

from rota_replay.scenario.model import Reorder, Step
from rota_replay.simulator.races import Race

Interleaving = tuple[Step, ...]


def interleavings_after(interleaving: Interleaving, races: list[Race]) -> Iterator[Interleaving]:
    """Yield the interleavings that begin as this one did, and differ in one later race."""
    last = interleaving[-1] if interleaving else None
    settled = (last.at_us, last.action.race) if last and isinstance(last.action, Reorder) else ()
    for race in races:
        if (race.at_us, race.number) > settled:
            for reorder in _other_ways(race):
                yield (*interleaving, Step(at_us=race.at_us, action=reorder))


def _other_ways(race: Race) -> Iterator[Reorder]:
    """Yield every other order of a race's inputs.

    Within one record a deadline always comes last, so it can move only if the inputs are `apart`.
    """
    usual = tuple(range(1, race.inputs + 1))
    for order in permutations(usual):
        yield Reorder(order=list(order), race=race.number, apart=True)
        if order != usual and not (race.deadline and order[-1] != race.inputs):
            yield Reorder(order=list(order), race=race.number)

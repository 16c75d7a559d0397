"""Every order of a scenario's concurrent inputs.

A run lists the races that it met. Each other way to settle one of them is one more step, and that
run lists its own later races. So the orders form a tree, which is walked by depth: every run that
differs in one race comes before any that differs in two.
"""

from collections.abc import Iterator
from itertools import permutations

from rota_replay.scenario.model import Reorder, Step
from rota_replay.simulator.races import Race

Interleaving = tuple[Step, ...]


def interleavings_after(interleaving: Interleaving, races: list[Race]) -> Iterator[Interleaving]:
    """Those that go as `interleaving` did, up to a later race of its run."""
    last = interleaving[-1] if interleaving else None
    settled = (last.at_us, last.action.race) if last and isinstance(last.action, Reorder) else ()
    for race in races:
        if (race.at_us, race.number) > settled:
            for reorder in _other_ways(race):
                yield (*interleaving, Step(at_us=race.at_us, action=reorder))


def _other_ways(race: Race) -> Iterator[Reorder]:
    """Within one record a deadline always comes last, so only `apart` can move it."""
    usual = tuple(range(1, race.inputs + 1))
    for order in permutations(usual):
        yield Reorder(order=list(order), race=race.number, apart=True)
        if order != usual and not (race.deadline and order[-1] != race.inputs):
            yield Reorder(order=list(order), race=race.number)

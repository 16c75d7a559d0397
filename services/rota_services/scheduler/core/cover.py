"""The fewest victims that make up a shortfall.

A greedy choice comes first. Where a bound shows that fewer might do, smaller sets are searched,
up to `MOST_SETS_TRIED`; past that the answer is still one from which nobody can be spared.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations, islice
from typing import NamedTuple

from rota_events.entities import Job

MOST_SETS_TRIED = 5000

Amounts = dict[Hashable, int]


class Victim(NamedTuple):
    """A whole job, since a gang cannot lose one member. It `frees` room and `draws` on a budget."""

    job: Job
    law: str
    frees: Amounts
    draws: Counter[tuple[str, str]]


def fewest(
    short: Amounts, victims: Sequence[Victim], budget: Mapping[tuple[str, str], int]
) -> list[Victim] | None:
    """`victims` come most preferred first. None if no lawful set is found."""
    if not short:
        return []
    useful = [each for each in victims if any(key in short for key in each.frees)]
    if not covers(short, useful):
        return None
    best = _greedy(short, useful, budget)
    at_least = max(
        -(-amount // max(each.frees.get(key, 0) for each in useful))
        for key, amount in short.items()
    )
    sizes = range(at_least, len(best) if best else len(useful) + 1)
    sets = (each for size in sizes for each in combinations(_unlike(useful, size), size))
    for chosen in islice(sets, MOST_SETS_TRIED):
        if covers(short, chosen) and affordable(chosen, budget):
            return list(chosen)
    return best


def covers(short: Amounts, chosen: Sequence[Victim]) -> bool:
    return all(
        sum(each.frees.get(key, 0) for each in chosen) >= amount for key, amount in short.items()
    )


def affordable(chosen: Sequence[Victim], budget: Mapping[tuple[str, str], int]) -> bool:
    drawn: dict[tuple[str, str], int] = {}
    for each in chosen:
        for key, amount in each.draws.items():
            drawn[key] = drawn.get(key, 0) + amount
    return all(amount <= budget[key] for key, amount in drawn.items())


def spare_the_needless(short: Amounts, chosen: list[Victim]) -> list[Victim]:
    """The least preferred are offered their lives first."""
    left = dict(short)
    for each in chosen:
        for key in left:
            left[key] -= each.frees.get(key, 0)
    needed = []
    for each in reversed(chosen):
        if all(amount + each.frees.get(key, 0) <= 0 for key, amount in left.items()):
            for key in left:
                left[key] += each.frees.get(key, 0)
        else:
            needed.append(each)
    return needed[::-1]


def _greedy(
    short: Amounts, victims: list[Victim], budget: Mapping[tuple[str, str], int]
) -> list[Victim] | None:
    left, funds = dict(short), dict(budget)
    groups: dict[Hashable, list[tuple[int, Victim]]] = {}
    for position, victim in reversed(list(enumerate(victims))):
        groups.setdefault(_likeness(victim, short), []).append((position, victim))

    def worth(group: list[tuple[int, Victim]]) -> tuple[int, int]:
        position, victim = group[-1]
        if any(amount > funds[key] for key, amount in victim.draws.items()):
            return 0, 0
        parts = (
            min(victim.frees.get(key, 0), need) * 2**64 // short[key] for key, need in left.items()
        )
        return sum(parts), -position

    chosen = []
    while left:
        group = max(filter(None, groups.values()), key=worth, default=None)
        if group is None or not worth(group)[0]:
            return None
        chosen.append(group.pop())
        victim = chosen[-1][1]
        for key, amount in victim.draws.items():
            funds[key] -= amount
        left = {k: rest for k, need in left.items() if (rest := need - victim.frees.get(k, 0)) > 0}
    return spare_the_needless(short, [victim for _, victim in sorted(chosen, key=lambda c: c[0])])


def _likeness(victim: Victim, keys: Mapping[Hashable, int]) -> Hashable:
    return tuple(victim.frees.get(key, 0) for key in keys), tuple(sorted(victim.draws.items()))


def _unlike(victims: list[Victim], at_most: int) -> list[Victim]:
    """Of victims that are alike, a set needs no more than its size."""
    seen: dict[Hashable, int] = {}
    kept = []
    for victim in victims:
        likeness = _likeness(victim, victim.frees), tuple(victim.frees)
        seen[likeness] = seen.get(likeness, 0) + 1
        if seen[likeness] <= at_most:
            kept.append(victim)
    return kept

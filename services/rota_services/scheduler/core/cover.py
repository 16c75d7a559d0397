"""The fewest victims that make up a shortfall.

A greedy choice comes first. Where a bound shows that fewer might do, smaller sets are searched,
up to `MOST_SETS_TRIED`; past that the answer is still one from which nobody can be spared.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from rota_events.entities import Job

MOST_SETS_TRIED = 2000

Amounts = dict[tuple[Hashable, str], int]
"""Keyed by where the room is, and by resource."""


class Victim(NamedTuple):
    """A whole job, since a gang cannot lose one member. It `frees` room and `draws` on a budget."""

    job: Job
    law: str
    frees: Amounts
    draws: Counter[tuple[str, str]]


def fewest(
    short: Amounts,
    victims: Sequence[Victim],
    budget: Mapping[tuple[str, str], int],
    search_up_to: int | None = None,
) -> list[Victim] | None:
    """`victims` come most preferred first. None if no lawful set is found.

    A caller that has no use for sets beyond some size can spare the search for them.
    """
    if not short:
        return []
    useful = [each for each in victims if not short.keys().isdisjoint(each.frees)]
    counts = [at_least(n, (each.frees.get(key, 0) for each in useful)) for key, n in short.items()]
    if None in counts or any(_most_lawful(key, useful, budget) < n for key, n in short.items()):
        return None
    best = _greedy(short, useful, budget)
    search = _Search(short, useful, budget)
    largest = min(len(best) - 1 if best else len(useful), search_up_to or len(useful))
    for size in range(max(filter(None, counts)), largest + 1):
        if found := search.find(size):
            return found
    return best


def at_least(short: int, amounts: Iterable[int]) -> int | None:
    """How many of the amounts it takes to make up one shortfall; None if all are too little."""
    for count, amount in enumerate(sorted(amounts, reverse=True), 1):
        short -= amount
        if short <= 0:
            return count
    return None


def _most_lawful(
    key: tuple[Hashable, str], victims: list[Victim], budget: Mapping[tuple[str, str], int]
) -> int:
    """No more than this can be freed: a victim draws at least what it frees."""
    freed: dict[tuple[str, str] | None, int] = {}
    for victim in victims:
        fund = next((each for each, n in victim.draws.items() if n and each[1] == key[1]), None)
        freed[fund] = freed.get(fund, 0) + victim.frees.get(key, 0)
    return sum(n if fund is None else min(n, max(budget[fund], 0)) for fund, n in freed.items())


class _Search:
    """Tries sets in order of preference, leaving any that can no longer be completed."""

    def __init__(
        self, short: Amounts, victims: list[Victim], budget: Mapping[tuple[str, str], int]
    ) -> None:
        self._short = short
        self._victims = victims
        self._budget = {
            key: max(funds, 0)
            for key, funds in budget.items()
            if sum(v.draws[key] for v in victims) > funds
        }
        self._tries_left = MOST_SETS_TRIED

    def find(self, size: int) -> list[Victim] | None:
        victims = _unlike(self._victims, self._short, size)
        frees = [[each.frees.get(key, 0) for key in self._short] for each in victims]
        most = [max(column) for column in zip(*frees, strict=True)]
        stack: list[tuple[list[int], list[int]]] = [([], list(self._short.values()))]
        following = 0
        while stack and self._tries_left > 0:
            chosen, left = stack[-1]
            if following >= len(victims):
                stack.pop()
                following = chosen[-1] + 1 if chosen else following
                continue
            self._tries_left -= 1
            rest = [need - freed for need, freed in zip(left, frees[following], strict=True)]
            more = size - len(chosen) - 1
            if all(need <= more * each for need, each in zip(rest, most, strict=True)):
                found = [victims[each] for each in (*chosen, following)]
                if not self._budget or _affordable(found, self._budget):
                    if not more:
                        return found
                    stack.append(([*chosen, following], rest))
            following += 1
        return None


def _affordable(chosen: Sequence[Victim], budget: Mapping[tuple[str, str], int]) -> bool:
    return all(sum(each.draws[key] for each in chosen) <= funds for key, funds in budget.items())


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


def _likeness(victim: Victim, keys: Amounts) -> Hashable:
    return tuple(victim.frees.get(key, 0) for key in keys), tuple(sorted(victim.draws.items()))


def _unlike(victims: list[Victim], short: Amounts, at_most: int) -> list[Victim]:
    """Of victims that are alike, a set needs no more than its size."""
    seen: dict[Hashable, int] = {}
    kept = []
    for victim in victims:
        likeness = _likeness(victim, short)
        seen[likeness] = seen.get(likeness, 0) + 1
        if seen[likeness] <= at_most:
            kept.append(victim)
    return kept

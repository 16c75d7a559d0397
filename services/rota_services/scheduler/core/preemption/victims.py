"""Chooses the fewest victims that make up a shortfall.

A greedy choice comes first. Where a bound shows that fewer might do, smaller sets are searched, up
to `MOST_SETS_TRIED`. Past that, the answer is still one from which no victim can be dropped.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from heapq import heapify, heappop, heappush
from operator import floordiv, gt, sub
from typing import NamedTuple, TypeVar

from rota_events.state.entities import Job

MOST_SETS_TRIED = 2000
_WHOLE = 2**64
_Key = TypeVar("_Key")

Amounts = dict[tuple[Hashable, str], int]
"""Keyed by where the room is, and by resource."""
Budget = dict[tuple[str, str], int]
"""For a queue and a resource, how much may go before the queue falls below its guarantee."""
Row = tuple[int, ...]
"""Amounts without their keys, in the order of a shortfall's or a budget's."""


class Victim(NamedTuple):
    """A job to stop, whole, since a gang cannot lose one member.

    It `frees` room, and `draws` on the budget of what its queues use above their guarantees.
    """

    job: Job
    law: str
    frees: Amounts
    draws: Budget


class _Offer(NamedTuple):
    """What one victim frees of the shortfall, and what it draws on the budget."""

    frees: Row
    draws: Row


def fewest_victims(
    short: Amounts, victims: Sequence[Victim], budget: Budget
) -> list[Victim] | None:
    """Return the fewest victims that cover the shortfall within the budget, or None.

    `victims` come most preferred first. Among equally few, the set with the lowest top priority
    wins.
    """
    best = _smallest_set(short, victims, budget)
    while best:
        highest = max(each.job.priority for each in best)
        victims = [each for each in victims if each.job.priority < highest]
        lower = len(victims) >= len(best) and _smallest_set(short, victims, budget)
        if not lower or len(lower) > len(best):
            break
        best = lower
    return best


def _smallest_set(short: Amounts, victims: Sequence[Victim], budget: Budget) -> list[Victim] | None:
    if not short:
        return []
    useful = [each for each in victims if not short.keys().isdisjoint(each.frees)]
    tight = {
        key: max(budget_left, 0)
        for key, budget_left in budget.items()
        if sum([each.draws.get(key, 0) for each in useful]) > budget_left
    }
    needs, budget_left = tuple(short.values()), tuple(tight.values())
    offers = [
        _Offer(_row(each.frees, short), _row(each.draws, tight) if tight else ()) for each in useful
    ]
    if tight and any(_most_within_budget(key, useful, budget) < n for key, n in short.items()):
        return None
    best = drop_redundant(short, [useful[each] for each in _greedy(needs, offers, budget_left)])
    if 0 < len(best) <= 2:
        return best  # Had one victim been enough, it would have been the greedy choice.
    least = _at_least(needs, [each.frees for each in offers])
    search = _Search(needs, offers, budget_left)
    for size in range(least, len(best) or len(useful) + 1) if least else ():
        if found := search.find(size):
            return [useful[each] for each in found]
        if not search.tries_left:
            break
    return best or None


def _at_least(needs: Row, rows: Sequence[Row]) -> int | None:
    """Return a lower bound on how many rows add up to all the needs, or None if even all do not.

    Each need gives a bound. So does the sum of the parts of the needs that each row meets, which
    notices when the rows that are rich in one resource are poor in another.
    """
    columns = list(zip(*rows, strict=True)) or [()] * len(needs)
    counts = list(map(_how_many, needs, columns))
    if len(needs) > 1 and None not in counts:
        # Each part is rounded down, by less than one.
        whole = len(needs) * (_WHOLE - len(rows))
        counts.append(_how_many(whole, [_worth(row, needs, needs) for row in rows]))
    return None if None in counts else max(filter(None, counts), default=0)


def drop_redundant(short: Amounts, chosen: list[Victim]) -> list[Victim]:
    """Drop victims that the shortfall does not need, least preferred first."""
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


def _row(amounts: Mapping[_Key, int], keys: Iterable[_Key]) -> Row:
    return tuple([amounts.get(key, 0) for key in keys])


def _how_many(need: int, amounts: Iterable[int]) -> int | None:
    for count, amount in enumerate(sorted(amounts, reverse=True), 1):
        need -= amount
        if need <= 0:
            return count
    return None


def _worth(frees: Row, left: Row, needs: Row) -> int:
    """Return the sum of the parts of each need that the row meets, of what is `left` of them."""
    return sum(map(floordiv, map(_WHOLE.__mul__, map(min, frees, left)), needs))


def _most_within_budget(key: tuple[Hashable, str], victims: list[Victim], budget: Budget) -> int:
    """Return an upper bound on what the budget lets be freed: a victim draws at least what it
    frees.
    """
    freed: dict[tuple[str, str] | None, int] = {}
    for victim in victims:
        budget_key = next(
            (each for each, n in victim.draws.items() if n and each[1] == key[1]), None
        )
        freed[budget_key] = freed.get(budget_key, 0) + victim.frees.get(key, 0)
    return sum(
        n if budget_key is None else min(n, max(budget[budget_key], 0))
        for budget_key, n in freed.items()
    )


def _greedy(needs: Row, offers: list[_Offer], budget_left: Row) -> list[int]:
    """Return the positions of offers that together meet the needs, in order, or none."""
    alike: dict[_Offer, list[int]] = {}
    for position in reversed(range(len(offers))):
        alike.setdefault(offers[position], []).append(position)
    # An offer's worth only falls, so one that stays on top when weighed again is the best.
    heap = [(-_worth(offer.frees, needs, needs), alike[offer][-1], offer) for offer in alike]
    heapify(heap)
    left, chosen = needs, []
    while heap and any(left):
        _, position, offer = heappop(heap)
        worth = _worth(offer.frees, left, needs)
        if not worth or any(map(gt, offer.draws, budget_left)):
            continue
        if not heap or (-worth, position) < heap[0][:2]:
            chosen.append(alike[offer].pop())
            budget_left = tuple(map(sub, budget_left, offer.draws))
            left = tuple([max(rest, 0) for rest in map(sub, left, offer.frees)])
        if alike[offer]:
            heappush(heap, (-worth, alike[offer][-1], offer))
    return [] if any(left) else sorted(chosen)


class _Search:
    """Tries sets of victims in order of preference, abandoning any that cannot be completed."""

    def __init__(self, needs: Row, offers: list[_Offer], budget_left: Row) -> None:
        self._needs = needs
        self._offers = offers
        self._budget_left = budget_left
        self.tries_left = MOST_SETS_TRIED

    def find(self, size: int) -> list[int] | None:
        positions = _without_excess_copies(self._offers, size)
        offers = [self._offers[each] for each in positions]
        largest_after = [(0,) * len(self._needs)]
        for offer in reversed(offers[1:]):
            largest_after.append(tuple(map(max, largest_after[-1], offer.frees)))
        largest_after.reverse()
        stack: list[tuple[list[int], Row, Row]] = [([], self._needs, self._budget_left)]
        following = 0
        while stack and self.tries_left > 0:
            chosen, left, budget_left = stack[-1]
            if following >= len(offers):
                stack.pop()
                following = chosen[-1] + 1 if chosen else following
                continue
            self.tries_left -= 1
            frees, draws = offers[following]
            rest, more = tuple(map(sub, left, frees)), size - len(chosen) - 1
            beyond_reach = any(map(gt, rest, map(more.__mul__, largest_after[following])))
            if not beyond_reach and not any(map(gt, draws, budget_left)):
                if not more:
                    return [positions[each] for each in (*chosen, following)]
                stack.append(([*chosen, following], rest, tuple(map(sub, budget_left, draws))))
            following += 1
        return None


def _without_excess_copies(offers: list[_Offer], at_most: int) -> list[int]:
    """Return the positions of the offers, leaving out equal ones past the first `at_most`."""
    seen: dict[_Offer, int] = {}
    positions = []
    for position, offer in enumerate(offers):
        seen[offer] = seen.get(offer, 0) + 1
        if seen[offer] <= at_most:
            positions.append(position)
    return positions

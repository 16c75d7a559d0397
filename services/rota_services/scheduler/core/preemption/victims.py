"""Chooses the victims that make up a shortfall at the least cost.

The cost is counted priority by priority, from the highest down: first the work that is lost, and
then the number of victims. So any loss at a lower priority is cheaper than one at a higher.

A greedy choice comes first, and a search for a cheaper set follows, up to `MOST_SETS_TRIED`. Past
that, the answer is still one from which no victim can be dropped.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from heapq import heapify, heappop, heappush
from itertools import accumulate, repeat
from operator import floordiv, gt
from typing import NamedTuple, TypeVar

from msgspec import Struct

from rota_events.model.resources import dominant
from rota_events.state import State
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
Cost = tuple[tuple[int, int, int], ...]
"""For each priority that has victims, the highest first: it, the work lost, and their number."""


class Victim(Struct, frozen=True):
    """A job to stop, whole, since a gang cannot lose one member.

    It `frees` room, `draws` on the budget of what its queues use above their guarantees, and loses
    the `work` that its attempt has done.
    """

    job: Job
    law: str
    frees: Amounts
    draws: Budget
    work: int


class _Offer(NamedTuple):
    """A victim's priority, what it frees of the shortfall, and what it draws on the budget."""

    priority: int
    frees: Row
    draws: Row


def work_done(state: State, job: Job, now_us: int) -> int:
    """Return the job's dominant share of the cluster, multiplied by how long it has run."""
    if job.started_us is None:
        return 0
    # Rounded up, so that several small jobs never count for less than one of their total size.
    share = dominant(job.resources, state.capacity[job.test]) + 1
    return share * job.count * (now_us - job.started_us)


def cost_of(victims: Iterable[Victim]) -> Cost:
    """Return what stopping the victims costs. Costs compare as tuples."""
    totals: dict[int, tuple[int, int]] = {}
    for each in victims:
        work, count = totals.get(each.job.priority, (0, 0))
        totals[each.job.priority] = work + each.work, count + 1
    return tuple(sorted(((priority, *total) for priority, total in totals.items()), reverse=True))


def cheapest_victims(
    short: Amounts, victims: Iterable[Victim], budget: Budget
) -> list[Victim] | None:
    """Return the cheapest victims that cover the shortfall within the budget, or None.

    Of victims that are alike in every way, the first are taken.
    """
    if not short:
        return []
    useful = sorted((each for each in victims if frees_any(each, short)), key=_own_cost)
    spare = _surplus(short, useful)
    if min(spare.values()) < 0:
        return None
    tight = {
        key: max(budget_left, 0)
        for key, budget_left in budget.items()
        if sum([each.draws.get(key, 0) for each in useful]) > budget_left
    }
    if not tight and (evident := _evident(short, useful, spare)):
        return evident
    if tight and any(_most_within_budget(key, useful, budget) < n for key, n in short.items()):
        return None
    alike: dict[_Offer, list[Victim]] = {}
    for each in useful:
        offer = _Offer(each.job.priority, _row(each.frees, short), _row(each.draws, tight))
        alike.setdefault(offer, []).append(each)
    needs, budget_left = tuple(short.values()), tuple(tight.values())
    best = _greedy(needs, alike, budget_left)
    if not best and tight:
        best = _greedy(needs, alike, budget_left, largest_first=True)
    if len(alike) > 1:
        best = _search(needs, alike, budget_left, drop_redundant(short, best))
    return drop_redundant(short, best) or None


def _evident(short: Amounts, useful: list[Victim], spare: Amounts) -> list[Victim]:
    """Return the cheapest victim if it is enough, or those that any set needs if they are."""
    if min(_surplus(short, useful[:1]).values()) >= 0:
        return useful[:1]
    needed = [each for each in useful if _exceeds(each, spare)]
    return needed if min(_surplus(short, needed).values()) >= 0 else []


def _surplus(short: Amounts, victims: list[Victim]) -> Amounts:
    """Return by how much the victims free more than is short."""
    surplus = {}
    for key, amount in short.items():
        for each in victims:
            amount -= each.frees.get(key, 0)
        surplus[key] = -amount
    return surplus


def _exceeds(victim: Victim, surplus: Amounts) -> bool:
    return any(map(gt, map(victim.frees.get, surplus, repeat(0)), surplus.values()))


def frees_any(victim: Victim, short: Amounts) -> bool:
    """Return whether the victim frees any of what is short."""
    return not short.keys().isdisjoint(victim.frees)


def drop_redundant(short: Amounts, chosen: list[Victim]) -> list[Victim]:
    """Drop victims that the shortfall does not need, the costliest first. Sort the rest by cost."""
    if len(chosen) == 1 and short:
        return chosen
    spare, needed = _surplus(short, chosen), []
    for each in reversed(sorted(chosen, key=_own_cost)):  # noqa: C413 - of equals, the last goes
        if _exceeds(each, spare):
            needed.append(each)
        else:
            for key in spare:
                spare[key] -= each.frees.get(key, 0)
    return needed[::-1]


def _own_cost(victim: Victim) -> tuple[int, int]:
    return victim.job.priority, victim.work


def _row(amounts: Mapping[_Key, int], keys: Iterable[_Key]) -> Row:
    return tuple([amounts.get(key, 0) for key in keys])


def _less(row: Row, other: Row, times: int = 1) -> Row:
    if not (row and times):
        return row
    return tuple([a - b * times if a > b * times else 0 for a, b in zip(row, other, strict=True)])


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


def _greedy(
    needs: Row, alike: dict[_Offer, list[Victim]], budget_left: Row, *, largest_first: bool = False
) -> list[Victim]:
    """Return victims that meet the needs, or none: by priority, then by work for what they free."""
    left = needs
    chosen: list[Victim] = []

    def price(offer: _Offer, nth: int) -> tuple[int, int]:
        worth = sum(map(floordiv, map(_WHOLE.__mul__, map(min, offer.frees, left)), needs)) or 1
        if largest_first:
            return 0, -worth
        return offer.priority, (alike[offer][nth].work + 1) * _WHOLE * _WHOLE // worth

    # A price only rises, so an offer that stays on top when priced again is the best.
    heap = [(price(offer, 0), position, 0, offer) for position, offer in enumerate(alike)]
    heapify(heap)
    while heap and any(left):
        before, position, nth, offer = heappop(heap)
        if not any(map(min, offer.frees, left)) or any(map(gt, offer.draws, budget_left)):
            continue
        if price(offer, nth) == before:
            chosen.append(alike[offer][nth])
            left, budget_left = _less(left, offer.frees), _less(budget_left, offer.draws)
            nth += 1
        if nth < len(alike[offer]):
            heappush(heap, (price(offer, nth), position, nth, offer))
    return [] if any(left) else chosen


class _Partial(NamedTuple):
    """A set in the making: how many victims it takes of each offer so far, and what is left."""

    cost: Cost
    counts: tuple[int, ...]
    needs: Row
    budget_left: Row


def _search(
    needs: Row, alike: dict[_Offer, list[Victim]], budget_left: Row, best: list[Victim]
) -> list[Victim]:
    """Return a set that is cheaper than `best` if one is found, and otherwise `best`.

    It decides how many to take of each offer, the costliest offer first and the fewest first. It
    abandons a set that cannot be completed, or that already costs as much as the best.
    """
    least = cost_of(best) if best else None
    offers = [each for each in reversed(alike) if least is None or each.priority <= least[0][0]]
    beyond = [(0,) * len(needs)]
    for offer in reversed(offers[1:]):
        beyond.append(_less(beyond[-1], offer.frees, -len(alike[offer])))
    beyond.reverse()
    works = [list(accumulate((v.work for v in alike[each]), initial=0)) for each in offers]

    def extensions(partial: _Partial) -> Iterator[_Partial]:
        position = len(partial.counts)
        offer = offers[position]
        fewest = _copies_for(_less(partial.needs, beyond[position]), offer.frees)
        most = min(_copies_for(partial.needs, offer.frees), len(alike[offer]))
        for count in range(fewest, most + 1):
            cost = _plus(partial.cost, offer.priority, works[position][count], count)
            left = _less(partial.needs, offer.frees, count)
            overdrawn = any(map(gt, map(count.__mul__, offer.draws), partial.budget_left))
            if overdrawn or (least is not None and cost >= least):
                return
            if not any(map(gt, left, beyond[position])):
                budget = _less(partial.budget_left, offer.draws, count)
                yield _Partial(cost, (*partial.counts, count), left, budget)

    stack, tries = [extensions(_Partial((), (), needs, budget_left))], 0
    while stack and tries < MOST_SETS_TRIED:
        partial = next(stack[-1], None)
        if partial is None:
            stack.pop()
            continue
        tries += 1
        if any(partial.needs):
            stack.append(extensions(partial))
        else:
            least = partial.cost
            best = [
                v for each, n in zip(offers, partial.counts, strict=False) for v in alike[each][:n]
            ]
    return best


def _copies_for(needs: Sequence[int], frees: Row) -> int:
    """Return how many copies of an offer meet all those needs to which it contributes."""
    return max([-(-need // each) if each else 0 for need, each in zip(needs, frees, strict=True)])


def _plus(cost: Cost, priority: int, work: int, count: int) -> Cost:
    """Return the cost with more victims, whose priority is no higher than any in it."""
    if not count:
        return cost
    if cost and cost[-1][0] == priority:
        return (*cost[:-1], (priority, cost[-1][1] + work, cost[-1][2] + count))
    return (*cost, (priority, work, count))

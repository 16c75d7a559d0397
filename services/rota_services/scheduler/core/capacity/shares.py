"""Whose turn it is: siblings share by dominant resource, weighed by their guarantees.

A sibling with no guarantee weighs an equal part of what the others leave unguaranteed. The jobs
that wait in a parent queue itself count as one more such sibling.
"""

from rota_events.model.config import lineage
from rota_events.model.resources import Resources, plus
from rota_events.state import State
from rota_events.state.waiting import Lane

WHOLE = 1 << 48
_LEAST_WEIGHT = WHOLE // 1000

Share = tuple[bool, int]
"""Whether the guarantee is met, and usage over weight. The lowest goes first."""


def dominant(amounts: Resources, capacity: Resources) -> int:
    return max(
        (amount * WHOLE // capacity[name] for name, amount in amounts.items() if name in capacity),
        default=0,
    )


def below_guarantee(state: State, queue: str) -> bool:
    guaranteed = state.queues[queue].settings.guaranteed
    ledger = state.in_queue(queue)
    return any(guaranteed.values()) and all(
        ledger.used.get(name, 0) + ledger.kept.get(name, 0) < amount
        for name, amount in guaranteed.items()
        if amount
    )


class Shares:
    """For one pass. Call `forget` after anything is charged."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._children: dict[str, list[str]] = {}
        self._weights: dict[tuple[str, bool], int] = {}
        self._shares: dict[tuple[str, bool], Share] = {}

    def forget(self, lane: Lane) -> None:
        for name in lineage(lane.queue):
            self._shares.pop((name, lane.test), None)

    def of_queue(self, queue: str, test: bool) -> Share:
        share = self._shares.get((queue, test))
        if share is None:
            state = self._state
            ledger = state.in_queue(queue)
            usage = dominant(plus(ledger.used, ledger.kept), state.capacity[test])
            share = (not below_guarantee(state, queue), usage * WHOLE // self._weight(queue, test))
            self._shares[queue, test] = share
        return share

    def of_own_jobs(self, queue: str, test: bool) -> Share:
        state = self._state
        used = state.in_queue(queue).used
        for child in self._children_of(queue):
            used = plus(used, state.in_queue(child).used, -1)
        return True, dominant(used, state.capacity[test]) * WHOLE // self._leftover(queue, test)

    def of_user(self, lane: Lane, user: str) -> int:
        ledger = self._state.in_queue(lane.queue, user)
        return dominant(plus(ledger.used, ledger.kept), self._state.capacity[lane.test])

    def _children_of(self, parent: str) -> list[str]:
        if not self._children:
            for name, queue in self._state.queues.items():
                if not queue.dropped:
                    self._children.setdefault(name.rpartition(".")[0], []).append(name)
        return self._children.get(parent, [])

    def _guaranteed(self, queue: str, test: bool) -> int:
        return dominant(self._state.queues[queue].settings.guaranteed, self._state.capacity[test])

    def _weight(self, queue: str, test: bool) -> int:
        return self._guaranteed(queue, test) or self._leftover(queue.rpartition(".")[0], test)

    def _leftover(self, parent: str, test: bool) -> int:
        if (parent, test) not in self._weights:
            weights = [self._guaranteed(child, test) for child in self._children_of(parent)]
            whole = (parent and self._guaranteed(parent, test)) or WHOLE
            each = (whole - sum(weights)) // max(weights.count(0), 1)
            self._weights[parent, test] = max(each, _LEAST_WEIGHT)
        return self._weights[parent, test]

"""Computes fair shares: sibling queues share by dominant resource, weighted by their guarantees.

A sibling with no guarantee weighs an equal part of what the others leave unguaranteed. The jobs
that wait in a parent queue itself count as one more such sibling.
"""

from functools import lru_cache

from rota_events.model.config import lineage
from rota_events.model.resources import WHOLE, dominant, plus
from rota_events.state import State
from rota_events.state.waiting import QueueKey

_LEAST_WEIGHT = WHOLE // 1000

Share = tuple[bool, int]
"""Whether the guarantee is met, and usage over weight. The lowest goes first."""


def below_guarantee(state: State, queue: str) -> bool:
    """Return whether the queue uses less than its guarantee of every guaranteed resource."""
    guaranteed = state.queues[queue].settings.guaranteed
    usage = state.in_queue(queue)
    return any(guaranteed.values()) and all(
        usage.used.get(name, 0) + usage.claimed.get(name, 0) < amount
        for name, amount in guaranteed.items()
        if amount
    )


class Shares:
    """The shares of queues and users, cached for one pass. Call `forget` after any charge."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._children: dict[str, list[str]] = {}
        self._weights: dict[tuple[str, bool], int] = {}
        self._shares: dict[tuple[str, bool], Share] = {}

    def forget(self, queue_key: QueueKey) -> None:
        """Drop the cached shares of the queue and its ancestors."""
        for name in lineage(queue_key.queue):
            self._shares.pop((name, queue_key.test), None)

    def of_queue(self, queue: str, test: bool) -> Share:
        """Return the share of a queue with all below it."""
        share = self._shares.get((queue, test))
        if share is None:
            state = self._state
            usage = state.in_queue(queue)
            used = dominant(plus(usage.used, usage.claimed), state.capacity[test])
            share = (not below_guarantee(state, queue), used * WHOLE // self._weight(queue, test))
            self._shares[queue, test] = share
        return share

    def of_own_jobs(self, queue: str, test: bool) -> Share:
        """Return the share of the jobs in a parent queue itself, without those of its children."""
        state = self._state
        used = state.in_queue(queue).used
        for child in self._children_of(queue):
            used = plus(used, state.in_queue(child).used, -1)
        return True, dominant(used, state.capacity[test]) * WHOLE // self._leftover(queue, test)

    def of_user(self, queue_key: QueueKey, user: str) -> int:
        """Return the user's dominant share of the cluster within one queue."""
        usage = self._state.in_queue(queue_key.queue, user)
        return dominant(plus(usage.used, usage.claimed), self._state.capacity[queue_key.test])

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


@lru_cache(maxsize=4096)
def diverging_queues(queue: str, other: str) -> tuple[list[str], list[str]]:
    """Return, for each of two queues, those on its path from the top and not on the other's."""
    ours, theirs = lineage(queue), lineage(other)
    return [n for n in ours if n not in theirs], [n for n in theirs if n not in ours]

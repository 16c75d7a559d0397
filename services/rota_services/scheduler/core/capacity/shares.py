"""Computes fair shares: sibling queues share by dominant resource, weighted by their guarantees.

A share counts what is used now and the decayed average of what was used before, in equal parts.
A sibling with no guarantee weighs an equal part of what the others leave unguaranteed. The jobs
that wait in a parent queue itself count as one more such sibling.
"""

from functools import lru_cache

from rota_events.model.config import lineage
from rota_events.model.resources import WHOLE, Resources, add, dominant, plus
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.waiting import QueueKey
from rota_services.scheduler.core.capacity.limits import room_after_stops

_LEAST_WEIGHT = WHOLE // 1000
PERIODS_IN_A_HALF_LIFE = 1024
"""Time alone changes shares only between periods, so that their order can be kept."""

Share = tuple[bool, int]
"""Whether the guarantee is met, and usage over weight. The lowest goes first."""


def below_guarantee(state: State, queue: str) -> bool:
    """Return whether the queue uses less than its guarantee of every guaranteed resource."""
    guaranteed = state.queues[queue].settings.guaranteed
    if not any(guaranteed.values()):
        return False
    usage = state.in_queue(queue)
    return all(
        usage.used.get(name, 0) + usage.claimed.get(name, 0) < amount
        for name, amount in guaranteed.items()
        if amount
    )


def stays_within_guarantee(state: State, job: Job, queue: str) -> bool:
    """Return whether the queue would stay within its guarantee of all that the job uses."""
    usage, need = state.in_queue(queue), job.resources
    for name, amount in state.queues[queue].settings.guaranteed.items():
        if name in need and need[name] * job.count > room_after_stops(usage, amount, name):
            return False
    return True


def period_began_us(state: State, now_us: int) -> int:
    """Return the time as of which shares count the usage that has not changed since."""
    period_us = state.config.half_life_us // PERIODS_IN_A_HALF_LIFE
    return now_us - now_us % period_us if period_us else now_us * bool(state.config.half_life_us)


class Shares:
    """The shares of queues and users, cached for one period. Call `forget` after any charge."""

    def __init__(self, state: State, now_us: int) -> None:
        self._now_us = period_began_us(state, now_us)
        self._state = state
        self._children: dict[str, list[str]] = {}
        self._weights: dict[tuple[str, bool], int] = {}
        self._leftovers: dict[tuple[str, bool], int] = {}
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
            used = dominant(self._charged(queue), state.capacity[test])
            share = (not below_guarantee(state, queue), used * WHOLE // self._weight(queue, test))
            self._shares[queue, test] = share
        return share

    def of_own_jobs(self, queue: str, test: bool) -> Share:
        """Return the share of the jobs in a parent queue itself, without those of its children."""
        state = self._state
        used = self._charged(queue)
        for child in self._children_of(queue):
            used = plus(used, self._charged(child), -1)
        return True, dominant(used, state.capacity[test]) * WHOLE // self._leftover(queue, test)

    def of_user(self, queue_key: QueueKey, user: str) -> int:
        """Return the user's dominant share of the cluster within one queue."""
        return dominant(self._charged(queue_key.queue, user), self._state.capacity[queue_key.test])

    def _charged(self, queue: str, user: str | None = None) -> Resources:
        usage = self._state.in_queue(queue, user)
        charged = self._state.past_usage(queue, user, self._now_us)
        add(charged, usage.used)
        if usage.claimed:
            add(charged, usage.claimed)
        return charged

    def _children_of(self, parent: str) -> list[str]:
        if not self._children:
            for name, queue in self._state.queues.items():
                if not queue.dropped:
                    self._children.setdefault(name.rpartition(".")[0], []).append(name)
        return self._children.get(parent, [])

    def _guaranteed(self, queue: str, test: bool) -> int:
        return dominant(self._state.queues[queue].settings.guaranteed, self._state.capacity[test])

    def _weight(self, queue: str, test: bool) -> int:
        if (queue, test) not in self._weights:
            weight = self._guaranteed(queue, test) or self._leftover(queue.rpartition(".")[0], test)
            self._weights[queue, test] = weight
        return self._weights[queue, test]

    def _leftover(self, parent: str, test: bool) -> int:
        if (parent, test) not in self._leftovers:
            weights = [self._guaranteed(child, test) for child in self._children_of(parent)]
            whole = (parent and self._guaranteed(parent, test)) or WHOLE
            each = (whole - sum(weights)) // max(weights.count(0), 1)
            self._leftovers[parent, test] = max(each, _LEAST_WEIGHT)
        return self._leftovers[parent, test]


@lru_cache(maxsize=4096)
def diverging_queues(queue: str, other: str) -> tuple[list[str], list[str]]:
    """Return, for each of two queues, those on its path from the top and not on the other's."""
    ours, theirs = lineage(queue), lineage(other)
    return [n for n in ours if n not in theirs], [n for n in theirs if n not in ours]

"""Gives the order in which job classes are considered, within a queue and among queues.

A *line* is the jobs that shares treat as one: those of a queue, or under `fair_users` those of one
user there. A `Cursor` walks one line, and `walk` merges the cursors by their shares.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from heapq import heapify, heappop, heappush, heapreplace
from typing import Any

from rota_events.model.config import lineage
from rota_events.policies import policy_of
from rota_events.state import State
from rota_events.state.waiting import JobClass, QueueKey, Rank
from rota_services.scheduler.core.capacity.shares import Share, Shares

Order = tuple[int, int, Rank]
"""The priority negated, the policy's order, and the rank. The lowest goes first."""


class Cursor:
    """Walks one line: in order until its head is blocked, and then over what might backfill.

    In first-seen order it follows the state's own index, and never looks past the head.
    """

    def __init__(
        self,
        state: State,
        now_us: int,
        queue_key: QueueKey,
        user: str | None = None,
        classes: Iterable[JobClass] = (),
    ) -> None:
        self._state = state
        self._now_us = now_us
        self._policy = policy_of(state)
        self._index = state.waiting.by_queue[queue_key]
        self._heap: list[tuple[Order, JobClass]] | None = None
        self._passed: Rank | None = None
        self.queue_key = queue_key
        self.user = user
        self.backfilling = False
        if user is not None or self._policy.reorders:
            self._sort(self._index.values() if user is None else classes)
        self.next = self._peek()

    def advance(self, job_class: JobClass, *, served: bool) -> None:
        """Move past `next`. A class that was served comes up again with its next job."""
        if self._heap is None:
            self._passed = self._passed if served else job_class.rank
        else:
            heappop(self._heap)
            if served and job_class.rank is not None:
                heappush(self._heap, (self._order(job_class), job_class))
        self.next = self._peek()

    def rest(self) -> Iterable[JobClass]:
        """Return the classes that are still to come, in no particular order."""
        if self._heap is not None:
            return [job_class for _, job_class in self._heap]
        return map(
            self._index.__getitem__, self._index.irange(self._passed, inclusive=(False, True))
        )

    def firsts(
        self, classes: Iterable[JobClass], group: Callable[[JobClass], int]
    ) -> list[JobClass]:
        """Return the class that comes first in each group."""
        found: dict[int, tuple[Order, JobClass]] = {}
        for job_class in classes:
            key, order = group(job_class), self._order(job_class, in_order=True)
            if key not in found or order < found[key][0]:
                found[key] = order, job_class
        return [job_class for _, job_class in found.values()]

    def backfill(self, wanted: Collection[JobClass], in_order: Collection[JobClass] = ()) -> None:
        """From here on, offer only the classes `wanted`, by the policy's order for backfilling.

        Those `in_order` are offered too, and keep their place.
        """
        if self._heap is not None:
            behind = [each for each in self.rest() if each in wanted or each in in_order]
        else:
            passed, both = self._passed, {*wanted, *in_order}
            behind = [each for each in both if each.rank and (not passed or each.rank > passed)]
        self.backfilling = True
        self._sort(behind, in_order)
        self.next = self._peek()

    def _sort(self, classes: Iterable[JobClass], in_order: Collection[JobClass] = ()) -> None:
        self._heap = [(self._order(each, each in in_order), each) for each in classes]
        heapify(self._heap)

    def _peek(self) -> tuple[Order, JobClass] | None:
        if self._heap is not None:
            return self._heap[0] if self._heap else None
        position = 0 if self._passed is None else self._index.bisect_right(self._passed)
        if position == len(self._index):
            return None
        rank, job_class = self._index.peekitem(position)
        return (rank[0], 0, rank), job_class

    def _order(self, job_class: JobClass, in_order: bool = False) -> Order:
        rank, policy = job_class.rank or (0, 0, 0, ""), self._policy
        order = policy.backfill_order if self.backfilling and not in_order else policy.order
        return rank[0], order(self._state.jobs[rank[3]], self._state, self._now_us), rank


def walk(state: State, shares: Shares, now_us: int) -> Iterator[tuple[Cursor, JobClass]]:
    """Yield the next class to consider, with its cursor, which the caller must move on.

    It descends the tree of queues along the lowest share. Equal shares go by priority, and then by
    first-seen order. Within a queue, priority comes before a user's share.
    """
    cursors = list(_cursors(state, now_us))
    top = cursors[0] if len(cursors) == 1 else _tree(cursors, shares)
    while (cursor := _first(top)) and cursor.next:
        yield cursor, cursor.next[1]
        if isinstance(top, _Branch):
            top.sort_first_again()


def _cursors(state: State, now_us: int) -> Iterator[Cursor]:
    for queue_key, classes in state.waiting.by_queue.items():
        if classes and state.queues[queue_key.queue].settings.fair_users:
            by_user: dict[str, list[JobClass]] = {}
            for rank, job_class in classes.items():
                by_user.setdefault(state.jobs[rank[3]].user, []).append(job_class)
            for user, theirs in by_user.items():
                yield Cursor(state, now_us, queue_key, user, theirs)
        elif classes:
            yield Cursor(state, now_us, queue_key)


class _Branch:
    """A queue with all below it, or the jobs of a queue itself, as a heap of its parts."""

    def __init__(self, shares: Shares, share: Callable[[], Share]) -> None:
        self._shares = shares
        self._share = share
        self.parts: list[_Branch | Cursor] = []
        self.heap: list[tuple[Any, _Branch | Cursor]] = []

    def sort(self) -> None:
        for part in self.parts:
            if isinstance(part, _Branch):
                part.sort()
        self.heap = [(key, part) for part in self.parts if (key := self._key(part))]
        heapify(self.heap)

    def sort_first_again(self) -> None:
        """Put the first cursor in its new place. Only its own shares can have changed."""
        part = self.heap[0][1]
        if isinstance(part, _Branch):
            part.sort_first_again()
        if key := self._key(part):
            heapreplace(self.heap, (key, part))
        else:
            heappop(self.heap)

    def _key(self, part: "_Branch | Cursor") -> tuple[Any, ...]:
        """Return the part's place, or nothing if it has no class left."""
        cursor = _first(part)
        if cursor is None or cursor.next is None:
            return ()
        priority, order, rank = cursor.next[0]
        if len(self.parts) == 1:
            return (rank,)
        if isinstance(part, _Branch):
            return part._share(), rank
        return priority, self._shares.of_user(cursor.queue_key, cursor.user or ""), order, rank


def _first(part: _Branch | Cursor) -> Cursor | None:
    while isinstance(part, _Branch):
        if not part.heap:
            return None
        part = part.heap[0][1]
    return part


def _tree(cursors: list[Cursor], shares: Shares) -> _Branch:
    top = _Branch(shares, lambda: (True, 0))
    branches: dict[tuple[str, bool, bool], _Branch] = {}
    for cursor in cursors:
        parent, (queue, test) = top, cursor.queue_key
        for name, own in [*((name, False) for name in lineage(queue)), (queue, True)]:
            if (name, test, own) not in branches:
                share = partial(shares.of_own_jobs if own else shares.of_queue, name, test)
                branches[name, test, own] = _Branch(shares, share)
                parent.parts.append(branches[name, test, own])
            parent = branches[name, test, own]
        parent.parts.append(cursor)
    top.sort()
    return top

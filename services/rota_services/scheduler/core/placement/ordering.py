"""Gives the order in which job classes are considered, within a queue and among queues."""

from collections.abc import Iterable
from heapq import heapify, heappop, heappush

from rota_events.model.config import lineage
from rota_events.policies import POLICIES
from rota_events.state import State
from rota_events.state.waiting import JobClass, QueueKey, Rank
from rota_services.scheduler.core.capacity.shares import Shares

Order = tuple[int, int, int, Rank]
"""Priority negated, the user's share, what the policy adds, and the rank. Lowest goes first."""


class QueueCursor:
    """Walks one queue: in order until its head is blocked, and then over what might backfill.

    In first-seen order it follows the state's own index, and never looks past the head.
    """

    def __init__(self, state: State, queue_key: QueueKey, shares: Shares, now_us: int) -> None:
        self._state = state
        self._shares = shares
        self._now_us = now_us
        self._policy = POLICIES[state.config.policy]
        self._fair = bool(state.queues[queue_key.queue].settings.fair_users)
        self._heap: list[tuple[Order, JobClass]] | None = None
        self._passed: Rank | None = None
        self.queue_key = queue_key
        self.path = lineage(queue_key.queue)
        self.backfilling = False
        if self._fair or self._policy.reorders:
            self._sort(state.waiting.by_queue[queue_key].values())
        self.next = self._peek()

    def advance(self, job_class: JobClass, *, served: bool) -> None:
        """Move past `next`. A class that was served comes up again with its next job."""
        if self._heap is None:
            self._passed = self._passed if served else job_class.rank
        else:
            heappop(self._heap)
            if served and job_class.rank is not None:
                heappush(self._heap, (self._order(job_class), job_class))
            if served and self._fair:
                self._sort([each for _, each in self._heap])
        self.next = self._peek()

    def backfill(self, head: JobClass, classes: Iterable[JobClass]) -> None:
        """From here on, offer only those of `classes` that come after the blocked `head`."""
        if self._heap is not None:
            unseen = {job_class for _, job_class in self._heap}
            behind = [
                job_class for job_class in classes if job_class in unseen and job_class is not head
            ]
        else:
            behind = [
                job_class
                for job_class in classes
                if job_class.rank and head.rank and job_class.rank > head.rank
            ]
        self.backfilling = True
        self._sort(behind)
        self.next = self._peek()

    def _sort(self, classes: Iterable[JobClass]) -> None:
        self._heap = [
            (self._order(job_class), job_class)
            for job_class in classes
            if job_class.rank is not None
        ]
        heapify(self._heap)

    def _peek(self) -> tuple[Order, JobClass] | None:
        if self._heap is not None:
            return self._heap[0] if self._heap else None
        classes = self._state.waiting.by_queue[self.queue_key]
        position = 0 if self._passed is None else classes.bisect_right(self._passed)
        if position == len(classes):
            return None
        rank, job_class = classes.peekitem(position)
        return (rank[0], 0, 0, rank), job_class

    def _order(self, job_class: JobClass) -> Order:
        rank = job_class.rank or (0, 0, 0, "")
        job = self._state.jobs[rank[3]]
        share = self._shares.of_user(self.queue_key, job.user) if self._fair else 0
        order = self._policy.backfill_order if self.backfilling else self._policy.order
        return rank[0], share, order(job, self._state, self._now_us), rank


def next_queue(cursors: list[QueueCursor], shares: Shares, depth: int = 0) -> QueueCursor:
    """Return the queue that goes next, by descending the tree of queues along the lowest share.

    Equal shares go by priority, and then by first-seen order.
    """
    if len(cursors) == 1:
        return cursors[0]
    branches: dict[tuple[str, bool, bool], list[QueueCursor]] = {}
    for cursor in cursors:
        own = len(cursor.path) == depth
        name = cursor.path[depth - own]
        branches.setdefault((name, cursor.queue_key.test, own), []).append(cursor)
    ranked = {
        (name, test, own): (shares.of_own_jobs if own else shares.of_queue)(name, test)
        for name, test, own in branches
    }
    lowest = min(ranked.values())
    tied = (next_queue(branches[key], shares, depth + 1) for key in ranked if ranked[key] == lowest)
    return min(tied, key=lambda cursor: cursor.next[0][3] if cursor.next else ())

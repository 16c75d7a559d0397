"""Walks over the classes of one line, in the order of the policy."""

from bisect import insort
from collections.abc import Collection, Iterable
from heapq import heapify, heappop, heappush

from rota_events.policies import policy_of
from rota_events.state import State
from rota_events.state.waiting import JobClass
from rota_services.scheduler.core.capacity.lines import Group, Line, Order, Placed


class _GroupQueue:
    """What is left of a group, in order. The `unsorted` classes come after all the others."""

    def __init__(self, group: Group, placed: list[Placed], unsorted: bool = False) -> None:
        self.group = group
        self.placed = placed
        self.position = 0
        self.unsorted = unsorted


_Offer = tuple[int, bool, Order, bool, JobClass, _GroupQueue | None]
"""A class that is to come up, after the key that sorts it, and its group if it is next there.

The key is its negated priority, whether it comes later, its order, and whether it is out of turn.
Under a policy that reorders, one that only backfills comes later than the rest of its priority. So
the heads are known before anything is tried around them.
"""


class Cursor:
    """Offers a line's classes in order until its head is blocked, and then what might backfill.

    It merges the line's groups, and takes the next class of a group only when it has passed the
    one before. So it never looks far behind a head. Without `hopeless`, it leaves out the classes
    that no node in service could hold.
    """

    def __init__(self, state: State, now_us: int, line: Line, *, hopeless: bool) -> None:
        self._state = state
        self._now_us = now_us
        self._policy = policy_of(state)
        self._reorders = self._policy.reorders
        self.line = line
        self.backfilling = False
        self.ends_its_queue = False
        """Once it is set, the other lines of the queue are passed over."""
        self._passed: set[JobClass] = set()
        self._users_left_out: dict[Group, set[str]] = {}
        self._heap: list[_Offer] = []
        self.next: Placed | None = None
        self.group: Group | None = None
        """The group whose turn `next` is, or None if it is offered only to backfill."""
        for group in line.groups.values():
            if group.reach or hopeless:
                self._offer_next(self._queue_of(group))
        self._peek()

    def advance(self, *, served: bool, group_done: bool = False) -> None:
        """Move past `next`. A class that was served comes up again with its next job.

        With `group_done`, the rest of its group is offered only if `backfill` asks for it.
        """
        job_class, queue = heappop(self._heap)[4:]
        if not served or job_class.rank is None:
            self._passed.add(job_class)
        elif queue and not self.backfilling:
            insort(queue.placed, (self._order(job_class), job_class), queue.position)
        else:
            heappush(self._heap, self._to_backfill(job_class))
        if queue and not group_done:
            self._offer_next(queue)
        self._peek()

    def leave_out(self, group: Group, user: str) -> None:
        """Give no further class of the user its turn in the group."""
        self._users_left_out.setdefault(group, set()).add(user)

    def backfill(
        self, wanted: Iterable[JobClass], in_order: Collection[JobClass], *, groups: bool
    ) -> None:
        """From here on, offer the classes `wanted`, by the policy's order for backfilling.

        Those `in_order` keep their place, and with `groups` so does the next class of each group.
        """
        self.backfilling = True
        heap = self._heap = self._heap if groups else []
        for job_class in in_order:
            if job_class.rank:
                order = self._order(job_class)
                heap.append((order[0], False, order, True, job_class, None))
        if others := set(wanted).difference(self._passed, [each[4] for each in heap]):
            heap += [self._to_backfill(each) for each in others if each.rank]
        heapify(heap)
        self._peek()

    def _peek(self) -> None:
        heap = self._heap
        while heap:
            _, _, order, _, job_class, queue = heap[0]
            # A class that was offered in two ways may have come up already.
            if job_class not in self._passed and job_class.rank == order[2]:
                self.next, self.group = (order, job_class), queue.group if queue else None
                return
            heappop(heap)
            if queue:
                self._offer_next(queue)
        self.next = None

    def _offer_next(self, queue: _GroupQueue) -> None:
        placed, left_out = queue.placed, self._users_left_out.get(queue.group, set())
        if left_out and queue.group.users.keys() <= left_out:
            return
        for position in range(queue.position, len(placed)):
            order, job_class = placed[position]
            if job_class.user not in left_out:
                queue.position = position + 1
                heappush(self._heap, (order[0], False, order, False, job_class, queue))
                return
        if queue.unsorted:
            left = [
                each
                for _, each in queue.group.by_rank
                if each.user not in left_out and each.rank and each not in self._passed
            ]
            self._offer_next(_GroupQueue(queue.group, self._sorted(left)))

    def _queue_of(self, group: Group) -> _GroupQueue:
        if not self._reorders:
            return _GroupQueue(group, group.by_rank.copy())
        depth = self._policy.depth
        if depth is None or len(group.by_rank) <= 2 * depth:
            return _GroupQueue(group, self._sorted(each for _, each in group.by_rank))
        first = {each for _, each in group.by_rank[:depth] + group.by_time_limit[:depth]}
        return _GroupQueue(group, self._sorted(first), unsorted=True)

    def _sorted(self, classes: Iterable[JobClass]) -> list[Placed]:
        return sorted([(self._order(each), each) for each in classes])

    def _order(self, job_class: JobClass) -> Order:
        rank, state = job_class.rank or (0, 0, 0, ""), self._state
        order = (
            self._policy.order(state.jobs[rank[3]], state, self._now_us) if self._reorders else 0
        )
        return rank[0], order, rank

    def _to_backfill(self, job_class: JobClass) -> _Offer:
        rank, state = job_class.rank or (0, 0, 0, ""), self._state
        order = self._policy.backfill_order(state.jobs[rank[3]], state, self._now_us)
        return rank[0], self._reorders, (rank[0], order, rank), True, job_class, None

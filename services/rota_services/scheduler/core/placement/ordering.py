"""Gives the order in which job classes are considered, by merging the lines by their shares."""

from collections.abc import Callable, Iterator
from functools import partial
from heapq import heappop, heappush, heapreplace

from rota_events.state import State
from rota_events.state.waiting import JobClass
from rota_services.scheduler.core.capacity.lines import Line
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.capacity.share_order import TOP, Key, Part, ShareOrder
from rota_services.scheduler.core.placement.cursor import Cursor


def walk(
    state: State, node_index: NodeIndex, now_us: int, *, hopeless: bool
) -> Iterator[tuple[Cursor, JobClass]]:
    """Yield the next class to consider, with its cursor, which the caller must move on.

    It descends the tree of queues along the lowest share. Equal shares go by priority, and then by
    first-seen order. Within a queue, priority comes before a user's share.
    """
    lines, cursor_of = node_index.lines.by_key, partial(Cursor, state, now_us, hopeless=hopeless)
    if len(lines) < 2:
        for only in list(map(cursor_of, lines.values())):
            while only.next:
                yield only, only.next[1]
        return
    node_index.share_order.refresh(now_us)
    top = _Branch(node_index.share_order, TOP, cursor_of)
    while (cursor := top.first) and cursor.next:
        yield cursor, cursor.next[1]
        top.sort_first_again()


class _Branch:
    """A part of the tree, with a heap of the parts below it that may come next."""

    def __init__(self, order: ShareOrder, part: Part, cursor_of: Callable[[Line], Cursor]) -> None:
        self._order = order
        self._cursor_of = cursor_of
        self._parts = order.below[part]
        self._opened = 0
        self._heap: list[tuple[Key, Part, _Branch | Cursor]] = []
        self.first: Cursor | None = None
        """The cursor that offers the next class."""
        self._find_first()

    def sort_first_again(self) -> None:
        """Put the first cursor in its new place. Only its own shares can have changed."""
        _, part, below = self._heap[0]
        if isinstance(below, _Branch):
            below.sort_first_again()
        elif below.ends_its_queue:
            self._heap, self._opened, self.first = [], len(self._parts), None
            return
        if key := self._key(part, below):
            heapreplace(self._heap, (key, part, below))
        else:
            heappop(self._heap)
        self._find_first()

    def _find_first(self) -> None:
        heap, parts = self._heap, self._parts
        while self._opened < len(parts) and (not heap or parts[self._opened][0] < heap[0][0]):
            part = parts[self._opened][1]
            self._opened += 1
            line = self._order.only_line_in(part)
            below = self._cursor_of(line) if line else _Branch(self._order, part, self._cursor_of)
            if key := self._key(part, below):
                heappush(heap, (key, part, below))
        self.first = _first(heap[0][2]) if heap else None

    def _key(self, part: Part, below: "_Branch | Cursor") -> Key:
        """Return the part's place, or nothing if it has no class left."""
        cursor = _first(below)
        if cursor is None or cursor.next is None:
            return ()
        priority, order, rank = cursor.next[0]
        if len(self._parts) == 1:
            return (rank,)
        if part.user is None:
            return self._order.share_of(part), rank
        return priority, self._order.shares.of_user(cursor.line.queue_key, part.user), order, rank


def _first(below: _Branch | Cursor) -> Cursor | None:
    return below.first if isinstance(below, _Branch) else below

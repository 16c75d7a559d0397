"""Keeps the queues, and the users in them, sorted by their shares from one pass to the next.

The lines are the leaves of a tree. Each *part* of the tree is filed among its siblings under a key
that is no higher than its true place, so a pass need only look closely at the first few.
"""

from bisect import bisect_left, insort
from typing import Any, NamedTuple

from rota_events.model.config import lineage
from rota_events.policies import policy_of
from rota_events.state import State
from rota_events.state.waiting import QueueKey
from rota_services.scheduler.core.capacity.lines import Line, Lines
from rota_services.scheduler.core.capacity.shares import Share, Shares, period_began_us

Key = tuple[Any, ...]


class Part(NamedTuple):
    """A queue with all below it, or the queue's `own` jobs, or those of one `user` among them."""

    queue: str
    test: bool
    own: bool = False
    user: str | None = None


TOP = Part("", False)


class ShareOrder:
    """The parts that have waiting jobs. Call `refresh` after that of the lines."""

    def __init__(self, state: State, lines: Lines) -> None:
        self._state = state
        self._lines = lines
        self.below: dict[Part, list[tuple[Key, Part]]] = {}
        self._keys: dict[Part, Key] = {}
        self._read = -1
        self._basis: object = None
        self.shares = Shares(state, 0)

    def refresh(self, now_us: int) -> None:
        """File again the parts whose jobs or usage have changed."""
        state, lines = self._state, self._lines
        charged = state.usage_changes.since(self._read)
        capacity = {test: dict(amounts) for test, amounts in state.capacity.items()}
        basis = period_began_us(state, now_us), capacity, state.config, policy_of(state).reorders
        if charged is None or lines.changed is None or basis != self._basis:
            self.below, self._keys, self.shares = {}, {}, Shares(state, now_us)
            changed = set(lines.by_key)
        else:
            changed = lines.changed
            owners = {(name, owner) for queue, owner in set(charged) for name in lineage(queue)}
            for queue, owner in (each for each in owners if each[0] in state.queues):
                who = owner if state.queues[queue].settings.fair_users else None
                changed.update((QueueKey(queue, test), who) for test in (False, True))
        self._read, self._basis, lines.changed = state.usage_changes.end, basis, set()
        for queue_key in {queue_key for queue_key, _ in changed}:
            self.shares.forget(queue_key)
        for (queue, test), user in changed:
            if user is not None:
                self._file(Part(queue, test, True, user), Part(queue, test, True))
        above = {(name, key.test) for key, _ in changed for name in lineage(key.queue)}
        for name, test in sorted(above, reverse=True):
            parent = name.rpartition(".")[0]
            self._file(Part(name, test, True), Part(name, test))
            self._file(Part(name, test), Part(parent, test) if parent else TOP)

    def line_at(self, part: Part) -> Line | None:
        """Return the line that the part is, or None if it is not a leaf."""
        key = QueueKey(part.queue, part.test), part.user
        return self._lines.by_key.get(key) if part.own else None

    def only_line_in(self, part: Part) -> Line | None:
        """Return the line that the part is, or the queue's own if there is nothing else in it."""
        below = self.below.get(part, ())
        return self.line_at(below[0][1] if len(below) == 1 and not part.own else part)

    def share_of(self, part: Part) -> Share:
        """Return the share of a part that is not a user's."""
        if not part.own:
            return self.shares.of_queue(part.queue, part.test)
        return self.shares.of_own_jobs(part.queue, part.test)

    def _file(self, part: Part, parent: Part) -> None:
        if (key := self._keys.pop(part, None)) is not None:
            siblings = self.below[parent]
            del siblings[bisect_left(siblings, (key, part))]
            if not siblings:
                del self.below[parent]
        line = self.line_at(part)
        if line or part in self.below:
            key = self._keys[part] = self._lowest_key(part, line)
            insort(self.below.setdefault(parent, []), (key, part))

    def _lowest_key(self, part: Part, line: Line | None) -> Key:
        """Return the start of the key that `ordering` gives the part, as far as it is known."""
        state, queue_key = self._state, QueueKey(part.queue, part.test)
        if line and part.user is not None:
            rank = line.first_rank()
            key = rank[0], self.shares.of_user(queue_key, part.user)
            return key if policy_of(state).reorders else (*key, 0, rank)
        if part.own:
            return ()
        if len(self.below[part]) > 1 or not self.below[part][0][1].own:
            return (self.share_of(part),)
        only = self._lines.by_key.get((queue_key, None))
        first = only.first_rank() if only else state.waiting.ranked(queue_key).peekitem(0)[0]
        return self.share_of(part), first

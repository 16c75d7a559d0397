"""Keeps virtual time, and the callbacks that wait for it."""

from collections import deque
from collections.abc import Callable
from functools import partial
from heapq import heappop, heappush
from itertools import count

from rota_events.times import earliest

Callback = Callable[[], None]


class Clock:
    """Runs callbacks by their time.

    Those of one instant run in the order in which they were added.
    """

    def __init__(self, now_us: int = 0) -> None:
        self.now_us = now_us
        self._later: list[tuple[int, int, Callback]] = []
        self._at_once: deque[tuple[int, int, Callback]] = deque()
        """Most callbacks are due when they are added, and need not pass through the heap."""
        self._order = count()

    def at(self, at_us: int, callback: Callback) -> None:
        if at_us > self.now_us:
            heappush(self._later, (at_us, next(self._order), callback))
        else:
            self._at_once.append((self.now_us, next(self._order), callback))

    def after(self, delay_us: int, callback: Callback) -> None:
        self.at(self.now_us + delay_us, callback)

    def next_us(self) -> int | None:
        later_us = self._later[0][0] if self._later else None
        return earliest(later_us, self._at_once[0][0] if self._at_once else None)

    def run_due(self) -> None:
        """Run every callback that is due, including any that those add for the present instant."""
        later, at_once = self._later, self._at_once
        while True:
            if at_once and not (later and later[0] < at_once[0]):
                at_once.popleft()[2]()
            elif later and later[0][0] <= self.now_us:
                heappop(later)[2]()
            else:
                return


class Timer:
    """Runs one callback at the time that was set last. Setting None cancels it."""

    __slots__ = ("_callback", "_clock", "_queued_us", "at_us")

    def __init__(self, clock: Clock, callback: Callback) -> None:
        self._clock = clock
        self._callback = callback
        self.at_us: int | None = None
        self._queued_us: set[int] = set()

    def set(self, at_us: int | None) -> None:
        self.at_us = at_us
        if at_us is not None and at_us not in self._queued_us:
            self._queued_us.add(at_us)
            self._clock.at(at_us, partial(self._fire, at_us))

    def _fire(self, at_us: int) -> None:
        self._queued_us.discard(at_us)
        if self.at_us == at_us:
            self.at_us = None
            self._callback()

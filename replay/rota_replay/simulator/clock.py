"""Time as a heap of things to do. Those due at one instant run in the order they were asked for."""

from collections import deque
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count

Task = Callable[[], None]


class Clock:
    def __init__(self, now_us: int = 0) -> None:
        self.now_us = now_us
        self._tasks: list[tuple[int, int, Task]] = []
        self._at_once: deque[tuple[int, int, Task]] = deque()
        """Most tasks are due when they are asked for, and need not pass through the heap."""
        self._order = count()

    def at(self, at_us: int, task: Task) -> None:
        if at_us > self.now_us:
            heappush(self._tasks, (at_us, next(self._order), task))
        else:
            self._at_once.append((self.now_us, next(self._order), task))

    def after(self, delay_us: int, task: Task) -> None:
        self.at(self.now_us + delay_us, task)

    def next_us(self) -> int | None:
        return min((each[0][0] for each in (self._tasks, self._at_once) if each), default=None)

    def run_due(self) -> None:
        tasks, at_once = self._tasks, self._at_once
        while True:
            if at_once and not (tasks and tasks[0] < at_once[0]):
                at_once.popleft()[2]()
            elif tasks and tasks[0][0] <= self.now_us:
                heappop(tasks)[2]()
            else:
                return


class Alarm:
    """One task that is set again and again. Only the time that was set last rings."""

    __slots__ = ("_clock", "_queued_us", "_task", "at_us")

    def __init__(self, clock: Clock, task: Task) -> None:
        self._clock = clock
        self._task = task
        self.at_us: int | None = None
        self._queued_us: set[int] = set()

    def set(self, at_us: int | None) -> None:
        self.at_us = at_us
        if at_us is not None and at_us not in self._queued_us:
            self._queued_us.add(at_us)
            self._clock.at(at_us, lambda: self._ring(at_us))

    def _ring(self, at_us: int) -> None:
        self._queued_us.discard(at_us)
        if self.at_us == at_us:
            self.at_us = None
            self._task()

"""Time as a heap of things to do. Those due at one instant run in the order they were asked for."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count

Task = Callable[[], None]


class Clock:
    def __init__(self, now_us: int = 0) -> None:
        self.now_us = now_us
        self._tasks: list[tuple[int, int, Task]] = []
        self._order = count()

    def at(self, at_us: int, task: Task) -> None:
        heappush(self._tasks, (max(at_us, self.now_us), next(self._order), task))

    def after(self, delay_us: int, task: Task) -> None:
        self.at(self.now_us + delay_us, task)

    def next_us(self) -> int | None:
        return self._tasks[0][0] if self._tasks else None

    def run_due(self) -> None:
        tasks = self._tasks
        while tasks and tasks[0][0] <= self.now_us:
            heappop(tasks)[2]()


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

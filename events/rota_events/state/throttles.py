"""Indexes the introduced tasks of the arrays that have a `throttle`."""

from sortedcontainers import SortedList

from rota_events.state.entities import Job
from rota_events.state.waiting import Rank, rank_of


class Throttle:
    """One array's tasks that count against its throttle, and those that wait for a place under it.

    A task is `active` while it is locked or ready. So one that is held, backs off or waits for a
    dependency leaves its place to another.
    """

    __slots__ = ("active", "deferred")

    def __init__(self) -> None:
        self.active: dict[str, Job] = {}
        self.deferred: SortedList[Rank] = SortedList()

    def link(self, task: Job, sign: int) -> None:
        """Enter the task (`sign` 1), or take it out (-1)."""
        if task.deferred == "throttle":
            (self.deferred.add if sign > 0 else self.deferred.remove)(rank_of(task))
        elif sign < 0:
            self.active.pop(task.id, None)
        elif task.locked or task.waiting:
            self.active[task.id] = task

"""Keeps the tasks that were sent ahead to a node, until each gets a slot or is given back.

A task gets the slot of a task like it that has exited by itself, and in no other way. So a node
never runs more than the scheduler has charged to it.
"""

from typing import Generic, TypeVar

from msgspec import Struct

from rota_events.inputs import End
from rota_events.protocol.messages import Start

RECALLED = End(how="stopped")
NO_SLOT = End(how="stopped", detail="no slot came free for it in time")

_Task = TypeVar("_Task")


def slot_of(order: Start) -> str:
    """Return a text that is equal for tasks that may take each other's room, or "" for a job.

    They also share what becomes of them on a silent node, so they are given up together.
    """
    if order.index is None:
        return ""
    array = order.job.partition(".")[0]
    return f"{array} {sorted(order.resources.items())} {order.spec.when_disconnected}"


class _Kept(Struct, Generic[_Task]):
    task: _Task
    slot: str
    until_us: int


class TasksAhead(Generic[_Task]):
    """The tasks that wait for slots, by allocation and in order of arrival."""

    __slots__ = ("_kept",)

    def __init__(self) -> None:
        self._kept: dict[str, _Kept[_Task]] = {}

    def __len__(self) -> int:
        return len(self._kept)

    @property
    def next_expiry_us(self) -> int | None:
        return next(iter(self._kept.values())).until_us if self._kept else None

    def add(self, allocation: str, task: _Task, slot: str, until_us: int) -> None:
        self._kept.setdefault(allocation, _Kept(task, slot, until_us))

    def take_for(self, slot: str, now_us: int) -> _Task | None:
        """Remove and return the first task that may start in this slot now."""
        for allocation, kept in self._kept.items():
            if kept.slot == slot and now_us < kept.until_us:
                return self.remove(allocation)
        return None

    def remove(self, allocation: str) -> _Task | None:
        kept = self._kept.pop(allocation, None)
        return kept.task if kept else None

    def take_expired(self, now_us: int) -> list[_Task]:
        """Remove and return the first tasks, as far as their time is over."""
        expired = []
        while (until_us := self.next_expiry_us) is not None and until_us <= now_us:
            expired.append(self._kept.pop(next(iter(self._kept))).task)
        return expired

    def take_all(self) -> list[_Task]:
        kept, self._kept = self._kept, {}
        return [each.task for each in kept.values()]

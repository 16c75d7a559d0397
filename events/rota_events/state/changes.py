"""Lists what has lately changed, so that any number of indexes can follow the state."""

from typing import Generic, TypeVar

MOST_KEPT = 4096
_Item = TypeVar("_Item")


class RecentChanges(Generic[_Item]):
    """The things that changed, in order. A reader remembers the `end` up to which it has read."""

    def __init__(self) -> None:
        self.end = 0
        self._items: list[_Item] = []

    def note(self, item: _Item, size: int) -> None:
        """Add a change. Drop the others once they far outnumber the `size` of what is indexed."""
        if len(self._items) > MOST_KEPT + 4 * size:
            self._items.clear()
        self._items.append(item)
        self.end += 1

    def forget(self) -> None:
        """Make every reader start afresh."""
        self._items.clear()
        self.end += 1

    def since(self, position: int) -> list[_Item] | None:
        """Return what has changed after `position`, or None if that is no longer known."""
        first = len(self._items) - (self.end - position)
        return self._items[first:] if first >= 0 else None

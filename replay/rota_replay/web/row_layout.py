"""Finds each allocation a place in its node's row, so that no two overlap."""

from bisect import insort

Span = tuple[int, int]

_UNBOUNDED = 2**200


class RowLayout:
    """Keeps the free spans of one node's row, lowest first.

    The row has no upper end, so that a log which overfills a node can still be drawn.
    """

    def __init__(self) -> None:
        self._gaps: list[Span] = [(0, _UNBOUNDED)]

    def place(self, amount: int, capacity: int) -> list[Span]:
        """Take spans that add up to `amount`, and return them.

        That is one span if one fits within the capacity, or else the lowest gaps. So a bar rises
        above the capacity only if the node really is overfilled.
        """
        for index, (low, high) in enumerate(self._gaps):
            if low + amount <= min(high, capacity):
                return [self._cut(index, amount)]
        spans = []
        while amount:
            low, high = self._cut(0, amount)
            spans.append((low, high))
            amount -= high - low
        return spans

    def _cut(self, index: int, amount: int) -> Span:
        low, high = self._gaps[index]
        if low + amount < high:
            self._gaps[index] = (low + amount, high)
            return low, low + amount
        return self._gaps.pop(index)

    def free(self, span: Span) -> None:
        """Give a span back, and merge it with the gaps beside it."""
        insort(self._gaps, span)
        merged = self._gaps[:1]
        for low, high in self._gaps[1:]:
            if merged[-1][1] == low:
                merged[-1] = (merged[-1][0], high)
            else:
                merged.append((low, high))
        self._gaps = merged

"""Where each allocation sits in its node's row, so that no two overlap."""

from bisect import insort

Span = tuple[int, int]

_ENDLESS = 2**200


class Shelf:
    """The free spans of one node, from the bottom. Above its capacity the room never ends."""

    def __init__(self) -> None:
        self._gaps: list[Span] = [(0, _ENDLESS)]

    def take(self, amount: int, capacity: int) -> list[Span]:
        """One span if one fits, or else the lowest gaps: only real excess shows above capacity."""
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

    def give_back(self, span: Span) -> None:
        insort(self._gaps, span)
        merged = self._gaps[:1]
        for low, high in self._gaps[1:]:
            if merged[-1][1] == low:
                merged[-1] = (merged[-1][0], high)
            else:
                merged.append((low, high))
        self._gaps = merged

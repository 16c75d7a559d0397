"""Keeps nodes sorted by scarcity and free capacity: grouped by GPUs, then by cores and memory."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import islice

from rota_events.model.resources import CPU, GPU, MEMORY, Resources

Scarcity = tuple[int, ...]
"""Orders nodes from the plainest to those that should be kept for the work that needs them."""
Key = tuple[Scarcity, int, int, int, str]


class NodesByFreeCapacity:
    """Nodes by scarcity, the fewest GPUs, then the fewest cores, or with `most_first` the most."""

    def __init__(self, *, most_first: bool = False) -> None:
        self.most_first = most_first
        self.keys: dict[str, Key] = {}
        self._levels: list[tuple[Scarcity, int]] = []
        self._groups: dict[tuple[Scarcity, int], list[Key]] = {}

    def put(self, name: str, room: Resources, gpu: int, scarcity: Scarcity = ()) -> None:
        """Insert a node that is not indexed yet, on which one job could have up to `gpu`."""
        cpu, memory = max(room.get(CPU, 0), 0), max(room.get(MEMORY, 0), 0)
        if self.most_first:
            cpu, memory = -cpu, -memory
        key = self.keys[name] = (scarcity, gpu, cpu, memory, name)
        if group := self._groups.get(level := key[:2]):
            insort(group, key)
        else:
            self._groups[level] = [key]
            insort(self._levels, level)

    def discard(self, name: str) -> None:
        """Remove the node, if it is indexed."""
        if key := self.keys.pop(name, None):
            group = self._groups[level := key[:2]]
            del group[bisect_left(group, key)]
            if not group:
                del self._groups[level], self._levels[bisect_left(self._levels, level)]

    def most_cores(self) -> int:
        """Return the most cores that are free on any one node."""
        most = 0 if self.most_first else -1
        return max([abs(group[most][2]) for group in self._groups.values()], default=0)

    def with_room_for(self, need: Resources) -> Iterator[str]:
        """Yield, in order, the nodes with enough GPUs, cores and memory.

        Other resources are ignored.
        """
        gpu, memory = need.get(GPU, 0), need.get(MEMORY, 0)
        levels = (level for level in self._levels if level[1] >= gpu)
        for group, enough in self._with_cores(levels, need.get(CPU, 0)):
            for position in enough:
                if abs(group[position][3]) >= memory:
                    yield group[position][4]

    def sample(self, scarcity: Scarcity, gpu: int, cpu: int, groups: int) -> Iterator[str]:
        """Yield the first, middle and last node with enough cores, of so many groups from `gpu`."""
        first, end = (bisect_left(self._levels, (scarcity, each)) for each in (gpu, 2**63))
        for group, enough in islice(self._with_cores(self._levels[first:end], cpu), groups):
            for position in (enough[0], enough[len(enough) // 2], enough[-1]):
                yield group[position][4]

    def _with_cores(
        self, levels: Iterable[tuple[Scarcity, int]], cpu: int
    ) -> Iterator[tuple[list[Key], range]]:
        most = 0 if self.most_first else -1
        for level in levels:
            group = self._groups[level]
            if abs(group[most][2]) < cpu:
                continue
            if self.most_first:
                yield group, range(bisect_left(group, (*level, 1 - cpu)))
            else:
                yield group, range(bisect_left(group, (*level, cpu)), len(group))

    def among(self, names: Iterable[str], need: Resources) -> list[str]:
        """Return those of `names` that have enough GPUs, cores and memory, in the order given."""
        gpu, cpu, memory = need.get(GPU, 0), need.get(CPU, 0), need.get(MEMORY, 0)
        return [
            key[4]
            for key in map(self.keys.get, names)
            if key and key[1] >= gpu and abs(key[2]) >= cpu and abs(key[3]) >= memory
        ]

    def names(self, *, backwards: bool) -> Iterator[str]:
        """Yield every node by its free capacity alone, in order or in reverse."""
        by_scarcity: dict[Scarcity, list[list[Key]]] = {}
        for level in reversed(self._levels) if backwards else self._levels:
            by_scarcity.setdefault(level[0], []).append(self._groups[level])
        runs = [
            (key for group in groups for key in (reversed(group) if backwards else group))
            for groups in by_scarcity.values()
        ]
        return (key[4] for key in merge(*runs, key=lambda key: key[1:], reverse=backwards))

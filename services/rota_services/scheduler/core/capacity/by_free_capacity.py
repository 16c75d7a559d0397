"""Keeps nodes sorted by scarcity and free capacity: grouped by GPUs, then by cores and memory."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator
from heapq import merge

from rota_events.model.resources import CPU, GPU, MEMORY, Resources

Scarcity = tuple[int, ...]
"""Orders nodes from the plainest to those that should be kept for the work that needs them."""
Key = tuple[Scarcity, int, int, int, str]
_Entry = tuple[int, int, str]
"""The end of a key: cores, memory and name."""


class NodesByFreeCapacity:
    """Nodes by scarcity, the fewest GPUs, then the fewest cores, or with `most_first` the most."""

    def __init__(self, *, most_first: bool = False) -> None:
        self.most_first = most_first
        self.keys: dict[str, Key] = {}
        self._levels: list[tuple[Scarcity, int]] = []
        self._groups: dict[tuple[Scarcity, int], list[_Entry]] = {}

    def put(self, name: str, room: Resources, gpu: int, scarcity: Scarcity = ()) -> None:
        """Insert a node that is not indexed yet, on which one job could have up to `gpu`."""
        cpu, memory = max(room.get(CPU, 0), 0), max(room.get(MEMORY, 0), 0)
        if self.most_first:
            cpu, memory = -cpu, -memory
        self.keys[name] = (scarcity, gpu, cpu, memory, name)
        if group := self._groups.get(level := (scarcity, gpu)):
            insort(group, (cpu, memory, name))
        else:
            self._groups[level] = [(cpu, memory, name)]
            insort(self._levels, level)

    def discard(self, name: str) -> None:
        """Remove the node, if it is indexed."""
        if key := self.keys.pop(name, None):
            group = self._groups[level := key[:2]]
            del group[bisect_left(group, key[2:])]
            if not group:
                del self._groups[level], self._levels[bisect_left(self._levels, level)]

    def most_cores(self) -> int:
        """Return the most cores that are free on any one node."""
        most = 0 if self.most_first else -1
        return max([abs(group[most][0]) for group in self._groups.values()], default=0)

    def with_room_for(self, need: Resources) -> Iterator[str]:
        """Yield, in order, the nodes with enough GPUs, cores and memory.

        Other resources are ignored.
        """
        gpu, cpu, memory = need.get(GPU, 0), need.get(CPU, 0), need.get(MEMORY, 0)
        for level in self._levels:
            if level[1] >= gpu:
                group = self._groups[level]
                for position in self._with_cores(group, cpu):
                    if abs(group[position][1]) >= memory:
                        yield group[position][2]

    def sample(self, scarcity: Scarcity, gpu: int, cpu: int, groups: int) -> Iterator[str]:
        """Yield the first, middle and last node with enough cores, of so many groups from `gpu`."""
        first, end = (bisect_left(self._levels, (scarcity, each)) for each in (gpu, 2**63))
        for group in map(self._groups.__getitem__, self._levels[first:end]):
            if enough := self._with_cores(group, cpu):
                for position in (enough[0], enough[len(enough) // 2], enough[-1]):
                    yield group[position][2]
                if not (groups := groups - 1):
                    return

    def _with_cores(self, group: list[_Entry], cpu: int) -> range:
        if self.most_first:
            return range(bisect_left(group, (1 - cpu,)))
        return range(bisect_left(group, (cpu,)), len(group))

    def sizes(self, names: Iterable[str]) -> list[tuple[int, int, int, str]]:
        """Return the GPUs, cores and memory of those of the named nodes that are indexed."""
        keys = filter(None, map(self.keys.get, names))
        return [(gpu, abs(cpu), abs(memory), name) for _, gpu, cpu, memory, name in keys]

    def names(self, *, backwards: bool) -> Iterator[str]:
        """Yield every node by its free capacity alone, in order or in reverse."""
        by_gpu: dict[int, list[list[_Entry]]] = {}
        for level, group in self._groups.items():
            by_gpu.setdefault(level[1], []).append(group)
        for gpu in sorted(by_gpu, reverse=backwards):
            groups = map(reversed, by_gpu[gpu]) if backwards else by_gpu[gpu]
            for entry in merge(*groups, reverse=backwards):
                yield entry[2]

"""Keeps nodes sorted by their free capacity: grouped by GPUs, then by cores and memory."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator

from rota_events.model.resources import CPU, GPU, MEMORY, Resources

Key = tuple[int, int, int, str]


class NodesByFreeCapacity:
    """Nodes by the fewest free GPUs, then the fewest cores, or with `most_first` the most."""

    def __init__(self, *, most_first: bool = False) -> None:
        self.most_first = most_first
        self.keys: dict[str, Key] = {}
        self._gpus: list[int] = []
        self._groups: dict[int, list[Key]] = {}

    def put(self, name: str, room: Resources) -> None:
        """Insert a node that is not indexed yet. No amount may be negative."""
        gpu, cpu, memory = room.get(GPU, 0), room.get(CPU, 0), room.get(MEMORY, 0)
        key = (gpu, -cpu, -memory, name) if self.most_first else (gpu, cpu, memory, name)
        self.keys[name] = key
        if group := self._groups.get(gpu):
            insort(group, key)
        else:
            self._groups[gpu] = [key]
            insort(self._gpus, gpu)

    def discard(self, name: str) -> None:
        """Remove the node, if it is indexed."""
        if key := self.keys.pop(name, None):
            group = self._groups[key[0]]
            del group[bisect_left(group, key)]
            if not group:
                del self._groups[key[0]], self._gpus[bisect_left(self._gpus, key[0])]

    def with_room_for(self, need: Resources) -> Iterator[str]:
        """Yield, in order, the nodes with enough GPUs, cores and memory.

        Other resources are ignored.
        """
        gpu, cpu, memory = need.get(GPU, 0), need.get(CPU, 0), need.get(MEMORY, 0)
        most = 0 if self.most_first else -1
        for level in self._gpus[bisect_left(self._gpus, gpu) :]:
            group = self._groups[level]
            if abs(group[most][1]) < cpu:
                continue
            if self.most_first:
                enough = range(bisect_left(group, (level, 1 - cpu)))
            else:
                enough = range(bisect_left(group, (level, cpu)), len(group))
            for position in enough:
                if abs(group[position][2]) >= memory:
                    yield group[position][3]

    def among(self, names: Iterable[str], need: Resources) -> list[str]:
        """Return those of `names` that have enough GPUs, cores and memory, in the order given."""
        gpu, cpu, memory = need.get(GPU, 0), need.get(CPU, 0), need.get(MEMORY, 0)
        return [
            key[3]
            for key in map(self.keys.get, names)
            if key and key[0] >= gpu and abs(key[1]) >= cpu and abs(key[2]) >= memory
        ]

    def names(self, *, backwards: bool) -> Iterator[str]:
        """Yield every node, in order or in reverse."""
        for level in reversed(self._gpus) if backwards else self._gpus:
            group = self._groups[level]
            yield from (key[3] for key in (reversed(group) if backwards else group))

"""Nodes sorted by their room: a shelf for each amount of GPU, and on it by cores and memory."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator

from rota_events.model.resources import CPU, GPU, MEMORY, Resources

Key = tuple[int, int, int, str]


class NodesByFreeCapacity:
    """The fewest GPUs come first; then the fewest cores, or with `most_first` the most."""

    def __init__(self, *, most_first: bool = False) -> None:
        self.most_first = most_first
        self.keys: dict[str, Key] = {}
        self._gpus: list[int] = []
        self._shelves: dict[int, list[Key]] = {}

    def put(self, name: str, room: Resources) -> None:
        """Of a node that is not here. No amount is negative."""
        gpu, cpu, memory = room.get(GPU, 0), room.get(CPU, 0), room.get(MEMORY, 0)
        key = (gpu, -cpu, -memory, name) if self.most_first else (gpu, cpu, memory, name)
        self.keys[name] = key
        if shelf := self._shelves.get(gpu):
            insort(shelf, key)
        else:
            self._shelves[gpu] = [key]
            insort(self._gpus, gpu)

    def discard(self, name: str) -> None:
        if key := self.keys.pop(name, None):
            shelf = self._shelves[key[0]]
            del shelf[bisect_left(shelf, key)]
            if not shelf:
                del self._shelves[key[0]], self._gpus[bisect_left(self._gpus, key[0])]

    def with_room_for(self, need: Resources) -> Iterator[str]:
        """In order, as far as GPUs, cores and memory go."""
        gpu, cpu, memory = need.get(GPU, 0), need.get(CPU, 0), need.get(MEMORY, 0)
        most = 0 if self.most_first else -1
        for level in self._gpus[bisect_left(self._gpus, gpu) :]:
            shelf = self._shelves[level]
            if abs(shelf[most][1]) < cpu:
                continue
            if self.most_first:
                enough = range(bisect_left(shelf, (level, 1 - cpu)))
            else:
                enough = range(bisect_left(shelf, (level, cpu)), len(shelf))
            for position in enough:
                if abs(shelf[position][2]) >= memory:
                    yield shelf[position][3]

    def among(self, names: Iterable[str], need: Resources) -> list[str]:
        """The same, of these nodes alone and in their order."""
        gpu, cpu, memory = need.get(GPU, 0), need.get(CPU, 0), need.get(MEMORY, 0)
        return [
            key[3]
            for key in map(self.keys.get, names)
            if key and key[0] >= gpu and abs(key[1]) >= cpu and abs(key[2]) >= memory
        ]

    def names(self, *, backwards: bool) -> Iterator[str]:
        for level in reversed(self._gpus) if backwards else self._gpus:
            shelf = self._shelves[level]
            yield from (key[3] for key in (reversed(shelf) if backwards else shelf))

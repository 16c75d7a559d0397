"""Where there is room, found without a pass over the nodes.

Nodes in service are sorted by their free GPUs, cores and memory. Packing takes the first that
fits and spreading the one with most free cores; both use up nodes without free GPUs first.
For a shape that fitted nowhere, only the nodes that have gained room since are looked at again.
All of this is a cache: a new `Rooms` over the same state gives the same answers.
"""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from sortedcontainers import SortedList

from rota_events.entities import Node
from rota_events.resources import CPU, GPU, MEMORY, Resources, copies, fits
from rota_events.state import State
from rota_events.waiting import Shape
from rota_services.scheduler.core.fitness import suits
from rota_services.scheduler.core.limits import room_in, room_later

Key = tuple[int, int, int, str]

_FEW = 32
_IDLE_SHAPES_KEPT = 512
_VAST = 2**70


class _Scarce(NamedTuple):
    """A shape that fits on no nodes but, perhaps, these: each with the room last seen to fit."""

    gpu: int
    cpu: int
    memory: int
    shape: Shape
    need: Resources
    nodes: dict[str, Resources | None]


class Rooms:
    def __init__(self, state: State, on_change: Callable[[str], None]) -> None:
        self._state = state
        self._on_change = on_change
        self._spread = state.config.placement == "spread"
        self.free: dict[str, Resources] = {}
        self.booting: set[str] = set()
        self.ends_us: dict[str, int] = {}
        """Of the nodes that have a lifetime."""
        self._clearing: dict[str, tuple[int, int, Resources]] = {}
        """Where more is stopping than is kept for anybody: the GPUs, cores and all to come."""
        self._keys: dict[str, Key] = {}
        self._sorted: SortedList[Key] = SortedList()
        self._builds: dict[str, object] = {}
        self._scarce: dict[Shape, _Scarce] = {}
        self._capable: dict[Shape, dict[str, int]] = {}

    def catch_up(self) -> None:
        state = self._state
        if self._spread != (state.config.placement == "spread"):
            self._spread = not self._spread
            state.changed_nodes.update(dict.fromkeys(state.nodes))
        if not state.changed_nodes:
            return
        for name in state.changed_nodes:
            self._update(name, state.nodes.get(name))
            self._on_change(name)
        state.changed_nodes.clear()
        for cache in (self._scarce, self._capable):
            if len(cache) > len(state.waiting.shapes) + _IDLE_SHAPES_KEPT:
                for shape in [shape for shape in cache if shape not in state.waiting.shapes]:
                    del cache[shape]

    def fitting(self, shape: Shape, need: Resources) -> Iterator[Node]:
        """The nodes with room for one member now, the most preferred first."""
        if shape.node:
            names = [shape.node] if self._fits(shape, need, shape.node) else []
        elif (few := self.few_fitting(shape)) is not None:
            names = sorted(few, key=self._keys.__getitem__)
        else:
            return self._search(shape, need)
        return map(self._state.nodes.__getitem__, names)

    def few_fitting(self, shape: Shape) -> Collection[str] | None:
        """The same in no order, if they are known to be few. Quick enough to ask of every shape."""
        scarce = self._scarce.get(shape)
        if scarce is None:
            return None
        nodes, free = scarce.nodes, self.free
        for name, seen in list(nodes.items()) if nodes else ():
            if seen is None or seen is not free.get(name):
                if self._fits(shape, scarce.need, name):
                    nodes[name] = free[name]
                else:
                    del nodes[name]
        return nodes

    def clearing(self, need: Resources) -> list[str]:
        """The nodes that will have room once what is stopping there has gone."""
        gpu, cpu = need.get(GPU) or -_VAST, need.get(CPU) or -_VAST
        return sorted(
            name
            for name, (gpus, cpus, later) in self._clearing.items()
            if gpus >= gpu and cpus >= cpu and fits(need, later)
        )

    def capable(self, shape: Shape) -> dict[str, int]:
        """The nodes in service that would hold the shape if empty, and how many times each."""
        found = self._capable.get(shape)
        if found is None:
            found = self._capable[shape] = {}
            for name in self.free:
                self._note_capable(shape, found, name)
        return found

    def emptiest(self) -> Iterator[str]:
        return (key[3] for key in (self._sorted if self._spread else reversed(self._sorted)))

    def _fits(self, shape: Shape, need: Resources, name: str) -> bool:
        free = self.free.get(name)
        return free is not None and fits(need, free) and suits(shape, self._state.nodes[name])

    def _search(self, shape: Shape, need: Resources) -> Iterator[Node]:
        gpu, cpu, memory = need.get(GPU, 0), need.get(CPU, 0), need.get(MEMORY, 0)
        found: dict[str, Resources | None] = {}
        level = gpu
        while (at := self._sorted.bisect_left((level, -_VAST, 0, ""))) < len(self._sorted):
            level = self._sorted[at][0]
            low, high = (-_VAST, -cpu) if self._spread else (cpu, _VAST)
            for key in self._sorted.irange((level, low, -_VAST, ""), (level, high, _VAST, "")):
                if abs(key[2]) >= memory and self._fits(shape, need, key[3]):
                    found[key[3]] = None
                    yield self._state.nodes[key[3]]
            level += 1
        if len(found) < _FEW:
            self._scarce[shape] = _Scarce(gpu, cpu, memory, shape, need, found)

    def _update(self, name: str, node: Node | None) -> None:
        before = self.free.pop(name, None)
        if before is not None:
            self._sorted.remove(self._keys.pop(name))
        self._clearing.pop(name, None)
        if node and node.ends_us is not None:
            self.ends_us[name] = node.ends_us
        else:
            self.ends_us.pop(name, None)
        (self.booting.add if node and not node.joined else self.booting.discard)(name)
        if node is None or not node.in_service:
            if self._builds.pop(name, None):
                for capable in self._capable.values():
                    capable.pop(name, None)
            return

        ledger = self._state.on_node(name)
        free = {each: max(room_in(ledger, most, each), 0) for each, most in node.capacity.items()}
        gpu, cpu, memory = free.get(GPU, 0), free.get(CPU, 0), free.get(MEMORY, 0)
        key = (gpu, -cpu, -memory, name) if self._spread else (gpu, cpu, memory, name)
        self.free[name], self._keys[name] = free, key
        self._sorted.add(key)
        if not fits(ledger.leaving, ledger.kept):
            later = {each: room_later(ledger, most, each) for each, most in node.capacity.items()}
            self._clearing[name] = later.get(GPU, 0), later.get(CPU, 0), later

        build = (node.capacity, node.labels, node.test)
        if self._builds.get(name) != build:
            self._builds[name] = build
            before = None
            for shape, capable in self._capable.items():
                self._note_capable(shape, capable, name)
        if before is None or not fits(free, before):
            self._note_gain(name, gpu, cpu, memory)

    def _note_gain(self, name: str, gpu: int, cpu: int, memory: int) -> None:
        hopeful = [
            each
            for each in self._scarce.values()
            if each.cpu <= cpu and each.gpu <= gpu and each.memory <= memory
        ]
        for each in hopeful:
            each.nodes[name] = None
            if len(each.nodes) > _FEW:
                del self._scarce[each.shape]

    def _note_capable(self, shape: Shape, capable: dict[str, int], name: str) -> None:
        node = self._state.nodes[name]
        if suits(shape, node) and (times := copies(dict(shape.resources), node.capacity, _VAST)):
            capable[name] = times
        else:
            capable.pop(name, None)

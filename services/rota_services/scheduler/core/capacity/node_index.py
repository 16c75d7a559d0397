"""Finds the nodes with room for a job, without walking over all the nodes.

Nodes in service are sorted by scarcity, and then by their free GPUs, cores and memory. Packing
takes the first that fits, and spreading the one with most free cores. For a shape that fitted on
few nodes, only those and the nodes that have changed since are looked at again.
All of this is a cache: a new `NodeIndex` over the same state gives the same answers.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from msgspec import Struct

from rota_events.model.resources import (
    COUNTLESS,
    GPU,
    MILLI,
    Resources,
    copies,
    fits,
    free_gpus,
)
from rota_events.state import State
from rota_events.state.entities import Job, Node
from rota_events.state.waiting import Shape
from rota_services.scheduler.core.capacity.by_free_capacity import NodesByFreeCapacity, Scarcity
from rota_services.scheduler.core.capacity.devices import free_room, settled_room
from rota_services.scheduler.core.capacity.eligibility import members_in_pools, suits, would_outlast
from rota_services.scheduler.core.capacity.limits import Limit
from rota_services.scheduler.core.capacity.lines import Lines
from rota_services.scheduler.core.capacity.node_types import NodeTypes
from rota_services.scheduler.core.capacity.scarcity import scarcity_of
from rota_services.scheduler.core.capacity.share_order import ShareOrder

GROUPS_SAMPLED = 8
_FEW = 32
_CHANGES_KEPT = 4096
_IDLE_SHAPES_KEPT = 512


class _FewNodes(Struct):
    """The nodes on which a shape fitted, when so many changes of nodes had been noted."""

    nodes: list[str]
    changes_seen: int


class _Changes(Struct):
    """The nodes that have changed since some point, and the free sizes of those in service."""

    names: set[str]
    sizes: list[tuple[int, int, int, str]]


class NodeIndex:
    """The free room of each node in service. Call `refresh` after any fact that may change it."""

    def __init__(self, state: State, on_change: Callable[[str], None]) -> None:
        self._state = state
        self._on_change = on_change
        self.free: dict[str, Resources] = {}
        self.booting: set[str] = set()
        self._by_free = NodesByFreeCapacity(most_first=state.config.placement == "spread")
        self._ordered_by = _ordering(state)
        self._later: dict[str, Resources] = {}
        """Where more is stopping than is claimed: the room to come."""
        self._by_later = NodesByFreeCapacity()
        self.types = NodeTypes()
        self.lines = Lines(state, self.types)
        """The waiting jobs by the nodes that they want. Its readers refresh it."""
        self.share_order = ShareOrder(state, self.lines)
        self._builds: dict[str, object] = {}
        self._scarcity: dict[str, Scarcity] = {}
        self._changes: list[str] = []
        self._changes_since: dict[int, _Changes] = {}
        self._last_found = ""
        self._most_cores: int | None = None
        self._few_nodes: dict[Shape, _FewNodes] = {}
        self._capable: dict[Shape, dict[str, int]] = {}

    def refresh(self) -> None:
        """Bring the index up to date with the nodes that have changed."""
        state = self._state
        if self._ordered_by != (ordering := _ordering(state)):
            self._ordered_by = ordering
            self._by_free = NodesByFreeCapacity(most_first=state.config.placement == "spread")
            self._scarcity.clear()
            state.changed_nodes.update(dict.fromkeys(state.nodes))
        if not state.changed_nodes:
            return
        for name in state.changed_nodes:
            self._update(name, state.nodes.get(name))
            self._on_change(name)
        self._changes += state.changed_nodes
        self._most_cores = None
        self._changes_since.clear()
        state.changed_nodes.clear()
        if len(self._changes) > _CHANGES_KEPT:
            self._changes.clear()
            self._few_nodes.clear()
        most = len(state.waiting.by_shape) + _IDLE_SHAPES_KEPT
        for cache in (self._few_nodes, self._capable, self.types.reaches):
            if len(cache) > most:
                for shape in [shape for shape in cache if shape not in state.waiting.by_shape]:
                    del cache[shape]

    def fitting(self, shape: Shape) -> Iterator[Node]:
        """Yield the nodes with room for one member now, the most preferred first."""
        names = self.names_fitting(shape)
        if isinstance(names, list) and len(names) > 1:
            names = sorted(names, key=self._by_free.keys.__getitem__)
        return map(self._state.nodes.__getitem__, names)

    def names_fitting(self, shape: Shape) -> Iterable[str]:
        """Return the nodes with room for one member now, in no particular order."""
        if shape.node:
            return [shape.node] if self._fits(shape, shape.node) else []
        few = self.few_that_fit(shape)
        return self._search(shape) if few is None else few

    def sample(self, shape: Shape, first: Node) -> list[Node]:
        """Return the `first` node with room, and a bounded variety of others that are as scarce."""
        scarcity, (gpu, cpu, _) = self._scarcity[first.name], shape.size
        starts = {gpu, max(gpu, MILLI)}
        found = (self._by_free.sample(scarcity, least, cpu, GROUPS_SAMPLED) for least in starts)
        names = sorted({first.name, *chain(*found)}, key=self._by_free.keys.__getitem__)
        return [self._state.nodes[name] for name in names if self._fits(shape, name)]

    def fits_anywhere(self, shape: Shape) -> bool:
        """Return whether any node has room for one member now."""
        if self._most_cores is not None and shape.size[1] > self._most_cores:
            return False
        if (few := self.few_that_fit(shape)) is not None:
            if not few and self._most_cores is None:  # Other shapes are likely to lack room too.
                self._most_cores = self._by_free.most_cores()
            return bool(few)
        return self._fits(shape, self._last_found) or any(self.names_fitting(shape))

    def few_that_fit(self, shape: Shape) -> list[str] | None:
        """Return the nodes on which the shape fits, if they are known to be few. Otherwise None.

        This is quick enough to ask of every shape.
        """
        known = self._few_nodes.get(shape)
        if known is None:
            return None
        if (seen := known.changes_seen) != len(self._changes):
            known.changes_seen = len(self._changes)
            if (changes := self._changes_since.get(seen)) is None:
                names = set(self._changes[seen:])
                changes = self._changes_since[seen] = _Changes(names, self._by_free.sizes(names))
            if not changes.names.isdisjoint(known.nodes):
                known.nodes = [name for name in known.nodes if name not in changes.names]
            need_gpu, need_cpu, need_memory = shape.size
            for gpu, cpu, memory, name in changes.sizes:
                if (
                    gpu >= need_gpu
                    and cpu >= need_cpu
                    and memory >= need_memory
                    and self._fits(shape, name)
                ):
                    known.nodes = [*known.nodes, name]
                    if len(known.nodes) > _FEW:
                        del self._few_nodes[shape]
                        return None
        return known.nodes

    def clearing(self, need: Resources) -> list[str]:
        """Return the nodes that will have room once what is stopping there has gone."""
        names = self._by_later.with_room_for(need)
        return sorted(name for name in names if fits(need, self._later[name]))

    def capable(self, shape: Shape) -> dict[str, int]:
        """Return the nodes in service that would hold the shape if empty, and how many times."""
        found = self._capable.get(shape)
        if found is None:
            found = self._capable[shape] = {}
            for node, names in self.types.alike_for(shape):
                if members := _members_held(shape, node):
                    found |= dict.fromkeys(names, members)
        return found

    def could_start(self, job: Job, limits: list[Limit], now_us: int) -> bool:
        """Return whether the job could start on idle nodes: those in service, or a pool's."""
        if limits and any(limit.never_admits(job) for limit in limits):
            return False
        state, shape = self._state, self._state.waiting.shape_of(job)
        if job.count == 1:  # The first node that could hold it nearly always answers.
            first = next(iter(self.capable(shape)), None) if self.types.reach(shape) else None
            if first and state.nodes[first].ends_us is None:
                return True
        capable = self.capable(shape).items() if self.types.reach(shape) else ()
        lasting = (n for name, n in capable if not would_outlast(job, state.nodes[name], now_us))
        enough = sum(islice(lasting, job.count)) >= job.count
        return enough or members_in_pools(state, job, shape) >= job.count

    def emptiest(self) -> Iterator[str]:
        """Yield the nodes in service, roughly those with the most room first."""
        return self._by_free.names(backwards=not self._by_free.most_first)

    def _fits(self, shape: Shape, name: str) -> bool:
        free = self.free.get(name)
        if free is None or shape.size[0] > self._by_free.keys[name][1]:
            return False
        return fits(shape.need, free) and suits(shape, self._state.nodes[name])

    def _search(self, shape: Shape) -> Iterator[str]:
        found: list[str] = []
        for name in self._by_free.with_room_for(shape.need):
            if self._fits(shape, name):
                found.append(name)
                self._last_found = name
                yield name
        if len(found) < _FEW:
            self._few_nodes[shape] = _FewNodes(found, len(self._changes))

    def _update(self, name: str, node: Node | None) -> None:
        self.free.pop(name, None)
        self._by_free.discard(name)
        if self._later.pop(name, None) is not None:
            self._by_later.discard(name)
        self.booting.discard(name)
        if node is None or not node.in_service:
            if node and not node.joined:
                self.booting.add(name)
            if self._builds.pop(name, None):
                self.types.discard(name)
                self._scarcity.pop(name, None)
                for capable in self._capable.values():
                    capable.pop(name, None)
            return

        build = (node.capacity, node.labels, node.test, node.version)
        if self._builds.get(name) != build:
            self._builds[name] = build
            self.types.put(node)
            self._scarcity.pop(name, None)
            for shape, capable in self._capable.items():
                if members := _members_held(shape, node):
                    capable[name] = members
                else:
                    capable.pop(name, None)
        if name not in self._scarcity:
            self._scarcity[name] = scarcity_of(self._state, node)

        free = self.free[name] = free_room(self._state, name)
        self._by_free.put(name, free, _largest_gpu_need(free), self._scarcity[name])
        usage = self._state.on_node(name)
        if usage.stopping and (usage.fractions or not fits(usage.stopping, usage.claimed)):
            later = self._later[name] = settled_room(self._state, name)
            self._by_later.put(name, later, _largest_gpu_need(later))


def _members_held(shape: Shape, node: Node) -> int:
    """Return how many members of the shape the node would hold if it were empty."""
    times = copies(shape.need, node.capacity, COUNTLESS) if suits(shape, node) else 0
    return min(times, 1) if shape.one_per_node else times


def _ordering(state: State) -> object:
    """Return the settings on which the order of the nodes depends."""
    pools = state.pools
    prices = [(name, pool.config.price_micro) for name, pool in pools.items()] if pools else None
    return state.snapshot.config.placement, prices


def _largest_gpu_need(room: Resources) -> int:
    """Return the most GPU that one job could have in this room."""
    if GPU not in room:
        return 0
    whole, parts = free_gpus(room)
    return max([whole, *parts]) if whole >= 0 else 0


def index_nodes(state: State) -> NodeIndex:
    """Return a new index of the state's nodes, without disturbing a scheduler's own index."""
    changed, state.changed_nodes = state.changed_nodes, dict.fromkeys(state.nodes)
    node_index = NodeIndex(state, on_change=lambda name: None)
    node_index.refresh()
    state.changed_nodes = changed
    return node_index

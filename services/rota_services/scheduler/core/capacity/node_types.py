"""Says which nodes could hold a shape, as a set that is cheap to compare with another shape's.

A set of nodes is an integer with one bit for each node. Which bit a node has depends on the history
of the index, so a decision may only compare and combine these sets.
"""

from collections.abc import Iterable

from rota_events.model.resources import fits
from rota_events.state.entities import Node
from rota_events.state.waiting import Shape
from rota_services.scheduler.core.capacity.eligibility import suits

NodeSet = int
_Type = tuple[tuple[tuple[str, int], ...], tuple[tuple[str, str], ...], bool, bool]


class NodeTypes:
    """The nodes in service, grouped by all that decides which jobs they could hold."""

    def __init__(self) -> None:
        self._nodes: dict[str, tuple[Node, _Type, NodeSet]] = {}
        self._members: dict[_Type, dict[str, None]] = {}
        self._sets: dict[_Type, NodeSet] = {}
        self._unused_bits: list[NodeSet] = []
        self.reaches: dict[Shape, NodeSet] = {}
        """A cache of `reach`, from which any entry may be dropped."""
        self.version = 0
        """Grows whenever a shape's reach may have changed."""

    def __len__(self) -> int:
        return len(self._sets)

    def put(self, node: Node) -> None:
        """Enter a node that is in service, or note that it has changed."""
        self.discard(node.name)
        self.version += 1
        bit = self._unused_bits.pop() if self._unused_bits else 1 << len(self._nodes)
        capacity, labels = tuple(sorted(node.capacity.items())), tuple(sorted(node.labels.items()))
        type_ = capacity, labels, node.test, node.outdated
        self._nodes[node.name] = node, type_, bit
        self._members.setdefault(type_, {})[node.name] = None
        self._sets[type_] = self._sets.get(type_, 0) | bit
        for shape in self.reaches:
            if _could_hold(node, shape):
                self.reaches[shape] |= bit

    def discard(self, name: str) -> None:
        """Remove the node, if it is here."""
        if name not in self._nodes:
            return
        _, type_, bit = self._nodes.pop(name)
        self.version += 1
        self._unused_bits.append(bit)
        del self._members[type_][name]
        self._sets[type_] &= ~bit
        if not self._sets[type_]:
            del self._sets[type_], self._members[type_]
        for shape in self.reaches:
            self.reaches[shape] &= ~bit

    def reach(self, shape: Shape) -> NodeSet:
        """Return the nodes that would hold one member of this shape if they were empty."""
        found = self.reaches.get(shape)
        if found is None:
            found = self.reaches[shape] = self._find(shape)
        return found

    def set_of(self, names: Iterable[str]) -> NodeSet:
        """Return the set of those of the named nodes that are in service."""
        return sum({self._nodes[name][2] for name in names if name in self._nodes})

    def alike_for(self, shape: Shape) -> list[tuple[Node, Iterable[str]]]:
        """Return one node of each type that the shape might use, with the names of all like it."""
        if shape.node:
            return [(self._nodes[shape.node][0], [shape.node])] if shape.node in self._nodes else []
        return [(self._nodes[next(iter(names))][0], names) for names in self._members.values()]

    def _find(self, shape: Shape) -> NodeSet:
        if shape.node:
            tied = self._nodes.get(shape.node)
            return tied[2] if tied and _could_hold(tied[0], shape) else 0
        return sum(
            self._sets[type_]
            for type_, names in self._members.items()
            if _could_hold(self._nodes[next(iter(names))][0], shape)
        )


def _could_hold(node: Node, shape: Shape) -> bool:
    return fits(shape.need, node.capacity) and suits(shape, node)

"""Finds the node on which one more member costs the least, without trying every node.

It walks over the possible victims in order of preference, and *opens* a node when the victims that
it has passed there would make room. Nodes thus open by the lowest priority that suffices on them,
and then by the youth of the jobs that must go. The open nodes are kept in a heap, each under a
lower bound on its cost, and victims are chosen only on a node that comes to the top.
"""

from collections.abc import Callable, Iterator
from heapq import heappop, heappush

from rota_events.model.resources import Resources
from rota_events.state import State
from rota_events.state.entities import Allocation, Job
from rota_events.state.preemptible import ByPreference, beyond, by_preference, preference
from rota_events.state.waiting import Shape
from rota_services.scheduler.core.capacity.eligibility import nodes_to_avoid, would_outlast
from rota_services.scheduler.core.capacity.limits import room_after_stops
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.preemption.rules import VictimRules
from rota_services.scheduler.core.preemption.victims import Cost, Victim, cost_of, work_done

NODES_COMPARED = 16
"""How many nodes of the best priority are compared, and one more for each further member."""
_SMALL_PART = 4


class CandidateNodes:
    """The nodes to try for a gang's members, or for the jobs of one class in one pass.

    Victims only get fewer during a pass, so what one member learns of a node bounds the cost for
    the next. Without that, reclaiming a thousand nodes would search each a thousand times.
    """

    def __init__(
        self, state: State, now_us: int, node_index: NodeIndex, job: Job, shape: Shape
    ) -> None:
        self._state = state
        self._now_us = now_us
        self._node_index = node_index
        self._job = job
        self._shape = shape
        self._capable = node_index.capable(shape)
        self._avoided = set(nodes_to_avoid(state, job, now_us))
        self._on_few: ByPreference | None = None
        """The only victims worth the walk, if that is known."""
        self._walk_rules: VictimRules | None = None
        self._walk: Iterator[Allocation] = iter(())
        """It serves one plan, since carrying that out changes the victims."""
        self._next: Allocation | None = None
        self._passed: Allocation | None = None
        self._lacking: dict[str, Resources] = {}
        self._positions: dict[str, int] = {}
        """Every node that has been opened, with its place in that order, which breaks ties."""
        self._bounds: dict[str, Cost] = {}
        self._heap: list[tuple[Cost, int, str]] = []
        self._wanted = NODES_COMPARED - 1
        self._running: dict[str, list[Allocation]] = {}

    def roomy(self) -> Iterator[str]:
        """Yield the usable nodes that may need no victim, or the one that the job is tied to."""
        if self._shape.node:
            yield from filter(self._usable, [self._shape.node])
            return
        yield from filter(self._usable, (n.name for n in self._node_index.fitting(self._shape)))
        yield from filter(self._usable, self._node_index.clearing(self._shape.need))

    def opened(self, rules: VictimRules, at_most: int) -> list[str]:
        """Return the first nodes on which room might be made."""
        while len(self._positions) < at_most and self._open_next(rules, None):
            pass
        return list(self._positions)[:at_most]

    def cheapest(
        self,
        rules: VictimRules,
        roomy: Iterator[str],
        victims_for: Callable[[str], list[Victim] | None],
    ) -> tuple[str, list[Victim]] | None:
        """Return the node on which `victims_for` costs the least, with those victims, or None."""
        heap, known = self._heap, dict[str, list[Victim]]()
        self._wanted += 1
        while True:
            while heap and self._bounds.get(heap[0][2]) != heap[0][0]:
                heappop(heap)
            if (not heap or heap[0][0]) and self._open_another(rules, roomy):
                continue
            if not heap:
                return None
            node = heappop(heap)[2]
            del self._bounds[node]
            if node in known:
                self.reopen(node)
                return node, known[node]
            if (victims := victims_for(node)) is None:
                self._wanted += 1
            else:
                known[node] = victims
                self._push(node, cost_of(victims))

    def reopen(self, node: str) -> None:
        """Forget what the node costs, since room has been made there."""
        if self._usable(node):
            self._push(node, ())

    def is_open(self, node: str) -> bool:
        return node in self._bounds

    def close(self, node: str) -> None:
        """Stop offering the node."""
        self._avoided.add(node)
        self._bounds.pop(node, None)

    def running_on(self, node: str, rules: VictimRules) -> list[Allocation]:
        """Return the possible victims on the node, the cheapest last. A caller may pop them."""
        if node not in self._running:
            state, now_us = self._state, self._now_us
            self._running[node] = sorted(
                filter(rules.rule_for, state.on_node(node).allocations.values()),
                key=lambda a: (
                    a.priority,
                    work_done(state, state.jobs[a.job], now_us),
                    -a.made_seq,
                ),
                reverse=True,
            )
        return self._running[node]

    def _usable(self, name: str) -> bool:
        return (
            name in self._capable
            and name not in self._avoided
            and not would_outlast(self._job, self._state.nodes[name], self._now_us)
        )

    def _push(self, node: str, bound: Cost) -> None:
        self._bounds[node] = bound
        heappush(self._heap, (bound, self._positions.setdefault(node, len(self._positions)), node))

    def _open_another(self, rules: VictimRules, roomy: Iterator[str]) -> bool:
        """Open a node that may be cheaper than the best so far. Return False if there is none."""
        if name := next(roomy, ""):
            self._push(name, ())
            return True
        if not self._heap:
            return self._open_next(rules, None)
        best = self._heap[0][0][0][0]
        return self._open_next(rules, best if self._wanted > 0 else best - 1)

    def _open_next(self, rules: VictimRules, highest: int | None) -> bool:
        """Walk on until a node opens, but not past victims of the priority `highest`."""
        if rules is not self._walk_rules:
            self._begin_walk(rules)
        while (each := self._next) and (highest is None or each.priority <= highest):
            self._passed, self._next, name = each, next(self._walk, None), each.node
            if name in self._positions or name not in self._capable or not rules.rule_for(each):
                continue
            if (lacking := self._lacking.get(name)) is None:
                lacking = self._lacking[name] = self._lacking_on(name)
            for resource, amount in each.resources.items():
                if resource in lacking:
                    lacking[resource] -= amount
            if max(lacking.values(), default=0) <= 0 and self._usable(name):
                self._push(name, ((each.priority, 0, 0),))
                self._wanted -= 1
                return True
        return False

    def _begin_walk(self, rules: VictimRules) -> None:
        """Line up the possible victims that no earlier plan has passed, in order of preference."""
        if self._walk_rules is None:
            self._on_few = by_preference() if self._shape.node else self._running_on_few(rules)
        passed, few = preference(self._passed) if self._passed else None, self._on_few
        self._walk = rules.exposed(after=passed) if few is None else beyond(few, passed)
        self._walk_rules, self._next = rules, next(self._walk, None)

    def _running_on_few(self, rules: VictimRules) -> "ByPreference | None":
        """Return what runs on the nodes that could be cleared, if those are a small part of all.

        Few may be large enough. Or a queue that is just above its guarantee may have many possible
        victims and little to spare, so that only nodes with much free room can do.
        """
        state, names = self._state, list(self._capable)
        for resource, need in self._shape.resources:
            if (least := need - rules.most_freed(resource)) > 0:
                rooms = ((n, state.on_node(n), state.nodes[n].capacity[resource]) for n in names)
                names = [
                    n
                    for n, usage, most in rooms
                    if room_after_stops(usage, most, resource) >= least
                ]
        if len(names) * _SMALL_PART > len(state.nodes):
            return None
        running = (each for name in names for each in state.on_node(name).allocations.values())
        return by_preference(filter(rules.rule_for, running))

    def _lacking_on(self, name: str) -> Resources:
        """Return what the node lacks, by its totals, of each resource that it has too little of."""
        usage, capacity = self._state.on_node(name), self._state.nodes[name].capacity
        return {
            resource: lacking
            for resource, need in self._shape.resources
            if (lacking := need - room_after_stops(usage, capacity.get(resource, 0), resource)) > 0
        }

"""Offers the nodes to try for a preemption, in order, with a lower bound on the victims of each."""

from bisect import bisect_left
from collections.abc import Hashable, Iterator
from itertools import accumulate, chain

from rota_events.model.resources import Resources, add
from rota_events.state import State
from rota_events.state.entities import Allocation, Job
from rota_events.state.waiting import Shape
from rota_services.scheduler.core.capacity.eligibility import nodes_to_avoid, would_outlast
from rota_services.scheduler.core.capacity.limits import room_after_stops
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.preemption.rules import VictimRules, preference


class VictimBounds:
    """Bounds on what preempting could free on each node, shared by the job classes of a pass."""

    def __init__(self, state: State, node_index: NodeIndex) -> None:
        self._state = state
        self._node_index = node_index
        self._known: dict[tuple[str, Hashable], tuple[Resources, dict[str, list[int]]]] = {}

    def least_victims(self, node: str, rules: VictimRules, need: Resources) -> int | None:
        """Return a lower bound on the victims that make room there, or None if no number would."""
        free, steps = self._known.get((node, rules.reach), (None, {}))
        if free is not self._node_index.free[node]:
            steps = self._room_by_victims(node, rules)
            self._known[node, rules.reach] = self._node_index.free[node], steps
        least = 0
        for name, amount in need.items():
            room_after = steps.get(name, ())
            if (count := bisect_left(room_after, amount)) == len(room_after):
                return None
            least = max(least, count)
        return least

    def _room_by_victims(self, node: str, rules: VictimRules) -> dict[str, list[int]]:
        """Return, for each resource, the most room there could be after no victim, one, two and so
        on.
        """
        usage = self._state.on_node(node)
        by_job: dict[str, Resources] = {}
        for each in filter(rules.rule_for, usage.allocations.values()):
            add(by_job.setdefault(each.job, {}), each.resources)
        steps = {}
        for name, most in self._state.nodes[node].capacity.items():
            largest_first = sorted([each.get(name, 0) for each in by_job.values()], reverse=True)
            steps[name] = list(
                accumulate(largest_first, initial=room_after_stops(usage, most, name))
            )
        return steps


class CandidateNodes:
    """The nodes to try, shared in one pass by the jobs of a class that have the same victims.

    Victims only get fewer during a pass. So what one job learns of a node holds for the rest: that
    it is `unusable`, or, until the node changes, how many victims it takes. Without that, a queue
    that reclaims a thousand nodes would search the same ones a thousand times.
    """

    def __init__(
        self, decision: DecisionBuilder, node_index: NodeIndex, bounds: VictimBounds, shape: Shape
    ) -> None:
        self._bounds = bounds
        self._decision = decision
        self._node_index = node_index
        self._shape = shape
        self._least: dict[str, tuple[Resources, int]] = {}
        self._met: dict[str, Allocation] = {}
        """The nodes come to so far, each with its most preferred victim."""
        self._met_up_to: tuple[int, int] | None = None
        self.unusable: set[str] = set()

    def nodes(
        self, job: Job, rules: VictimRules, first: list[str]
    ) -> Iterator[tuple[str, int | None]]:
        """Yield the nodes that may need no victim, and then the rest with their lowest priority, by
        that.
        """
        state, node_index = self._decision.state, self._node_index
        capable = node_index.capable(self._shape)
        free = (node.name for node in node_index.fitting(self._shape))
        roomy = ((name, None) for name in chain(first, free, node_index.clearing(job.resources)))
        occupied = ((each.node, each.priority) for each in self._first_victims(rules))
        seen = set(nodes_to_avoid(state, job, self._decision.now_us))
        for name, lowest in chain[tuple[str, int | None]](roomy, occupied):
            if name in capable and name not in seen:
                seen.add(name)
                if not would_outlast(job, state.nodes[name], self._decision.now_us):
                    yield name, lowest

    def learn(self, node: str, least_victims: int) -> None:
        """Remember how many victims the node takes, until it changes."""
        self._least[node] = self._node_index.free[node], least_victims

    def least_victims(self, node: str, rules: VictimRules) -> int | None:
        """Return a lower bound on the victims for one member, or None if no room is to be had."""
        free, least = self._least.get(node, (None, 0))
        if free is self._node_index.free[node]:
            return least
        found = self._bounds.least_victims(node, rules, self._shape.need)
        if found is None:
            self.unusable.add(node)
        else:
            self.learn(node, found)
        return found

    def _first_victims(self, rules: VictimRules) -> Iterator[Allocation]:
        met, unusable, capable = self._met, self.unusable, self._node_index.capable(self._shape)
        for name, first in list(met.items()):
            if name in unusable or not rules.rule_for(first):
                self._meet_again(name, rules)
        yield from sorted(met.values(), key=preference)
        each = None
        for each in rules.exposed(after=self._met_up_to):
            name = each.node
            if name in unusable or name in met or name not in capable:
                continue
            if self.least_victims(name, rules) is not None and rules.rule_for(each):
                met[name], self._met_up_to = each, preference(each)
                yield each
        if each:
            self._met_up_to = preference(each)

    def _meet_again(self, name: str, rules: VictimRules) -> None:
        del self._met[name]
        victims = [] if name in self.unusable else rules.victims_on(name)
        if victims and self._met_up_to and preference(victims[0]) <= self._met_up_to:
            self._met[name] = victims[0]

"""Plans a preemption for one job: the nodes that it will run on, and the victims to stop.

Nobody is stopped unless the whole plan lets the job run, on its nodes and under its limits. The job
then claims the room. Plans count on what is already stopping, and are made afresh from the state,
so a victim that ended or was taken first is simply not in the next one.
"""

from collections import Counter
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import chain, combinations_with_replacement, islice
from math import comb
from typing import NamedTuple

from rota_events.state import State
from rota_events.state.entities import Allocation, Job
from rota_services.scheduler.core.backfill.windows import (
    BackfillWindow,
    delays_under_limit,
    members_allowed,
)
from rota_services.scheduler.core.capacity.limits import SLOT, Limit, room_after_stops
from rota_services.scheduler.core.preemption.candidates import CandidateNodes
from rota_services.scheduler.core.preemption.rules import VictimRules, preference
from rota_services.scheduler.core.preemption.victims import (
    Amounts,
    Budget,
    Victim,
    drop_redundant,
    fewest_victims,
)

PLANS_COMPARED = 16
LAYOUTS_COMPARED = 64
LEAST_VICTIMS_COMPARED = 64


class PreemptionPlan(NamedTuple):
    """A node for each member of the job, and the victims to stop."""

    nodes: list[str]
    victims: list[Victim]


class _Option(NamedTuple):
    """A node for a member. Until its `victims` are worked out, `cost` is the least it could be."""

    cost: tuple[int, int]
    position: int
    node: str
    victims: list[Victim] | None


def _cost(victims: list[Victim]) -> tuple[int, int]:
    return len(victims), max((each.job.priority for each in victims), default=0)


def _less(short: Amounts, victims: list[Victim]) -> Amounts:
    left = {key: n - sum(each.frees.get(key, 0) for each in victims) for key, n in short.items()}
    return {key: amount for key, amount in left.items() if amount > 0}


class PreemptionPlanner:
    """Searches for one job's cheapest plan: the fewest victims, then the lowest priorities."""

    def __init__(
        self,
        state: State,
        candidates: CandidateNodes,
        job: Job,
        rules: VictimRules,
        limits: list[Limit],
        binding: list[BackfillWindow],
    ) -> None:
        self._state = state
        self._candidates = candidates
        self._job = job
        self._rules = rules
        self._limits = limits
        self._binding = binding
        self._victims: dict[str, Victim | None] = {}
        self._full: set[str] = set()
        """The nodes that can take no further member."""

    def plan(self) -> PreemptionPlan | None:
        """Return a plan, or None.

        Each member in turn goes where it costs the fewest further victims.
        """
        under_limits = self._short_under_limits()
        anywhere = self._victims_under_limits(under_limits)
        if anywhere is None:
            return None
        plan: PreemptionPlan | None = PreemptionPlan([], [])
        for _ in range(self._job.count - 1):
            plan = plan and self._add_member(plan, {}, [])
        plan = plan and self._add_member(plan, under_limits, anywhere)
        if self._job.count > 1 and (plan is None or plan.victims):
            plans = chain([plan], self._every_layout(under_limits, anywhere))
            plan = min(filter(None, plans), key=lambda each: _cost(each.victims), default=None)
        if plan is None:
            return None
        short = {**self._short_on_nodes(plan.nodes), **under_limits}
        return PreemptionPlan(plan.nodes, drop_redundant(short, plan.victims))

    def _every_layout(
        self, under_limits: Amounts, anywhere: list[Victim]
    ) -> Iterator[PreemptionPlan]:
        """Yield a plan for each layout of a gang, if they are few: one victim may serve several
        members.
        """
        count = self._job.count
        first = islice(self._candidates.nodes(self._job, self._rules, []), PLANS_COMPARED)
        names = [name for name, _ in first]
        if comb(len(names) + count - 1, count) > LAYOUTS_COMPARED:
            return
        for nodes in map(list, combinations_with_replacement(names, count)):
            there = chain.from_iterable(map(self._rules.victims_on, dict.fromkeys(nodes)))
            victims = filter(None, map(self._victim, sorted(there, key=preference)))
            offered = {each.job.id: each for each in chain(victims, anywhere)}
            short = {**self._short_on_nodes(nodes), **under_limits}
            if (
                found := fewest_victims(short, list(offered.values()), self._rules.budget)
            ) is not None:
                yield PreemptionPlan(nodes, found)

    def _add_member(
        self, plan: PreemptionPlan, under_limits: Amounts, anywhere: list[Victim]
    ) -> PreemptionPlan | None:
        """Extend the plan by one member.

        Victims are chosen only on a node that may yet be the cheapest.
        """
        alone = self._job.count == 1
        unbeatable = alone and not under_limits
        coming = self._options(plan, anywhere)
        options: list[_Option] = []
        enough = (0, 0)
        while True:
            wanted = not options or (len(options) < PLANS_COMPARED and options[0].cost > enough)
            if wanted and (option := next(coming, None)):
                heappush(options, option)
                # Nodes come by their lowest priority, so no later one offers a lower than this.
                enough = (1, option.cost[1]) if unbeatable and option.cost[0] else enough
                continue
            if not options:
                return None
            _, position, node, victims = heappop(options)
            if victims is not None:
                return PreemptionPlan([*plan.nodes, node], plan.victims + victims)
            victims = self._clear(node, plan, under_limits, anywhere)
            if victims is not None:
                heappush(options, _Option(_cost(victims), position, node, victims))
                if unbeatable:
                    self._candidates.learn(node, len(victims))
            elif alone:
                self._candidates.unusable.add(node)
            else:
                self._full.add(node)

    def _options(self, plan: PreemptionPlan, anywhere: list[Victim]) -> Iterator[_Option]:
        candidates, job, rules = self._candidates, self._job, self._rules
        touched = {each.node for v in plan.victims for each in self._state.allocations_of(v.job)}
        touched.update(plan.nodes)
        elsewhere = [each.job.priority for each in anywhere[:1]]
        for position, (node, lowest) in enumerate(candidates.nodes(job, rules, plan.nodes[::-1])):
            if node in self._full:
                continue
            least = 0 if node in touched else candidates.least_victims(node, rules)
            if least and lowest is not None:
                yield _Option((least, min([lowest, *elsewhere])), position, node, None)
            elif least is not None:
                yield _Option((0, 0), position, node, None)

    def _clear(
        self, node: str, plan: PreemptionPlan, under_limits: Amounts, anywhere: list[Victim]
    ) -> list[Victim] | None:
        """Return the further victims that one more member takes on this node."""
        members = [each for each in plan.nodes if each == node] + [node]
        short = _less({**self._short_on_nodes(members), **under_limits}, plan.victims)
        here = filter(None, map(self._victim, self._rules.victims_on(node))) if short else ()
        offered = {victim.job.id: victim for victim in chain(here, anywhere)}
        for victim in plan.victims:
            offered.pop(victim.job.id, None)
        return fewest_victims(short, list(offered.values()), self._budget_after(plan))

    def _budget_after(self, plan: PreemptionPlan) -> Budget:
        budget = dict(self._rules.budget)
        for victim in plan.victims:
            for key, amount in victim.draws.items():
                budget[key] -= amount
        return budget

    def _short_on_nodes(self, nodes: list[str]) -> Amounts:
        """Return what the nodes lack. Free room that is reserved for a job ahead does not count."""
        short: Amounts = {}
        for node, members in Counter(nodes).items():
            usage, capacity = self._state.on_node(node), self._state.nodes[node].capacity
            saved = members_allowed(self._binding, self._job, node, members) < members
            for name, need in self._job.resources.items():
                room = room_after_stops(usage, capacity[name], name)
                if (lacking := need * members - (min(room, 0) if saved else room)) > 0:
                    short[usage, name] = lacking
        return short

    def _short_under_limits(self) -> Amounts:
        short: Amounts = {}
        for limit in self._limits:
            if limit.max_running is not None:
                saved = delays_under_limit(self._binding, self._job, limit._replace(max={}))
                if (lacking := 1 - min(limit.slots_after_stops(), 0 if saved else 1)) > 0:
                    short[limit.usage, SLOT] = lacking
            saved = delays_under_limit(self._binding, self._job, limit._replace(max_running=None))
            for name, need in limit.bounded(self._job).items():
                room = room_after_stops(limit.usage, limit.max[name], name)
                if (lacking := need - (min(room, 0) if saved else room)) > 0:
                    short[limit.usage, name] = lacking
        return short

    def _victims_under_limits(self, short: Amounts) -> list[Victim] | None:
        """Return the preferred victims on any node that free room under the limits, with some to
        spare.
        """
        found: dict[str, Victim] = {}
        freed = dict.fromkeys(short, 0)
        for victim in filter(None, map(self._victim, self._rules.candidates() if short else ())):
            if victim.job.id not in found and not freed.keys().isdisjoint(victim.frees):
                found[victim.job.id] = victim
                for key in freed:
                    freed[key] += victim.frees.get(key, 0)
                plenty = all(freed[key] >= 2 * amount for key, amount in short.items())
                if plenty and len(found) >= LEAST_VICTIMS_COMPARED:
                    break
        enough = all(freed[key] >= amount for key, amount in short.items())
        return list(found.values()) if enough else None

    def _victim(self, allocation: Allocation) -> Victim | None:
        if allocation.job not in self._victims:
            law = self._rules.rule_for(allocation)
            victim = self._weigh(self._state.jobs[allocation.job], law) if law else None
            if victim is None and allocation.stopping:
                return None
            self._victims[allocation.job] = victim
        return self._victims[allocation.job]

    def _weigh(self, job: Job, law: str) -> Victim:
        frees: Amounts = {}
        draws: Budget = {}
        for member in self._state.allocations_of(job):
            if member.stopping:
                continue
            for key, amount in (self._rules.draws(member) or {}).items():
                draws[key] = draws.get(key, 0) + amount
            under = [each.usage for each in self._limits if member.id in each.usage.allocations]
            for usage in under:
                frees[usage, SLOT] = 1
            for usage in (self._state.on_node(member.node), *under):
                for name, amount in member.resources.items():
                    frees[usage, name] = frees.get((usage, name), 0) + amount
        return Victim(job, law, frees, draws)

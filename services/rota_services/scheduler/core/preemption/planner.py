"""Plans a preemption for one job: the nodes that it will run on, and the victims to stop.

Nobody is stopped unless the whole plan lets the job run, on its nodes and under its limits. The job
then claims the room. Plans count on what is already stopping, and are made afresh from the state,
so a victim that ended or was taken first is simply not in the next one.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, combinations_with_replacement, islice
from math import comb
from typing import NamedTuple, cast

from rota_events.model.resources import add
from rota_events.state import State
from rota_events.state.entities import Allocation, Job
from rota_services.scheduler.core.backfill.windows import (
    BackfillWindow,
    delays_under_limit,
    members_allowed,
)
from rota_services.scheduler.core.capacity.devices import settled_room, shortfall
from rota_services.scheduler.core.capacity.limits import SLOT, Limit, room_after_stops
from rota_services.scheduler.core.preemption.borrowers import spare
from rota_services.scheduler.core.preemption.candidates import NODES_COMPARED, CandidateNodes
from rota_services.scheduler.core.preemption.rules import SHORTFALL, VictimRules
from rota_services.scheduler.core.preemption.shared_gpus import freed_by, short_on_devices
from rota_services.scheduler.core.preemption.victims import (
    Amounts,
    Victim,
    cheapest_victims,
    cost_of,
    drop_redundant,
    frees_any,
    work_done,
)

LAYOUTS_COMPARED = 64
LEAST_VICTIMS_COMPARED = 32


class PreemptionPlan(NamedTuple):
    """A node for each member of the job, and the victims to stop, in that order.

    On the nodes `with_surplus`, the victims free more than the job lacks.
    """

    nodes: list[str]
    victims: list[Victim]
    with_surplus: list[str] = []


class PreemptionPlanner:
    """Searches, once, for one job's cheapest plan. `victims` says what a plan costs."""

    def __init__(
        self,
        state: State,
        job: Job,
        rules: VictimRules,
        limits: list[Limit],
        binding: list[BackfillWindow],
    ) -> None:
        self._state = state
        self._job = job
        self._rules = rules
        self._limits = limits
        self._binding = binding
        self._victims: dict[str, Victim] = {}
        self._chosen: dict[str, Victim] = {}
        """The victims for a gang's members so far, which free `_freed` and draw `_drawn`."""
        self._freed: Counter[tuple[object, str]] = Counter()
        self._drawn: Counter[tuple[str, str]] = Counter()
        self.under_limits = self._short_under_limits()

    def plan(self, candidates: CandidateNodes) -> PreemptionPlan | None:
        """Return a plan on the nodes that `candidates` offers, or None."""
        anywhere = self._useful_under_limits()
        if any(
            sum(each.frees.get(key, 0) for each in anywhere) < amount
            for key, amount in self.under_limits.items()
        ):
            return None
        job, reserved = self._job, sum(len(each.nodes) for each in self._binding)
        roomy = islice(candidates.roomy(), job.count + reserved + NODES_COMPARED)
        if job.count == 1:
            found = candidates.cheapest(
                self._rules, roomy, lambda node: self._clear(candidates, {node: 1}, anywhere)
            )
            plan = found and PreemptionPlan([found[0]], found[1])
        else:
            layouts = self._every_layout(candidates, anywhere)
            plans = chain([self._member_by_member(candidates, roomy)], layouts)
            plan = min(filter(None, plans), key=lambda each: cost_of(each.victims), default=None)
        if plan is None:
            return None
        short = {**self._short_on_nodes(Counter(plan.nodes)), **self.under_limits}
        # `guarantee` is judged by all of a queue's resources, so before `shortfall` takes any.
        victims = sorted(drop_redundant(short, plan.victims), key=lambda v: v.law == SHORTFALL)
        return PreemptionPlan(plan.nodes, victims, self._with_surplus(short, victims))

    def _with_surplus(self, short: Amounts, victims: list[Victim]) -> list[str]:
        state, freed = self._state, Counter[tuple[object, str]]()
        for each in victims:
            freed.update(each.frees)
        used_up = {key[0] for key, amount in short.items() if freed[key] <= amount}
        nodes = (each.node for victim in victims for each in state.allocations_of(victim.job))
        return [name for name in dict.fromkeys(nodes) if state.on_node(name) not in used_up]

    def _member_by_member(
        self, candidates: CandidateNodes, roomy: Iterator[str]
    ) -> PreemptionPlan | None:
        """Put each member where it adds the least cost, and then make room under the limits."""
        members: Counter[str] = Counter()
        for _ in range(self._job.count):
            found = candidates.cheapest(
                self._rules, roomy, lambda node: self._clear(candidates, {node: members[node] + 1})
            )
            if found is None:
                return None
            members[found[0]] += 1
            for victim in found[1]:
                self._chosen[victim.job.id] = victim
                self._freed.update(victim.frees)
                self._drawn.update(victim.draws)
                for each in self._state.allocations_of(victim.job):
                    candidates.reopen(each.node)
        more = self._clear(candidates, {}, self._useful_under_limits())
        if more is None:
            return None
        return PreemptionPlan(list(members.elements()), [*self._chosen.values(), *more])

    def _every_layout(
        self, candidates: CandidateNodes, anywhere: list[Victim]
    ) -> Iterator[PreemptionPlan]:
        """Yield a plan for each layout of a gang, if they are few: one victim may serve several
        members.
        """
        count, names = self._job.count, candidates.opened(self._rules, NODES_COMPARED)
        if comb(len(names) + count - 1, count) > LAYOUTS_COMPARED:
            return
        for totals in (self._chosen, self._freed, self._drawn):
            totals.clear()
        for nodes in map(list, combinations_with_replacement(names, count)):
            if (found := self._clear(candidates, Counter(nodes), anywhere)) is not None:
                yield PreemptionPlan(nodes, found)

    def _clear(
        self,
        candidates: CandidateNodes,
        members_on: dict[str, int],
        anywhere: list[Victim] | None = None,
    ) -> list[Victim] | None:
        """Return the further victims that make room for these members, or None.

        Given the victims from `anywhere` that free room under the limits, it makes that room too.
        """
        if max(members_on.values(), default=0) > self._job.most_per_node:
            return None
        under_limits = {} if anywhere is None else self.under_limits
        short = self._unmet({**self._short_on_nodes(members_on), **under_limits})
        if not short:
            return []
        lacking = {name for _, name in under_limits}
        lacking |= self._lacking_on(members_on) if self._rules.short else set()
        first = [
            victim
            for node in members_on
            for victim in self._first_useful(self._running_on(candidates, node), short)
        ]
        found = self._choose(short, lacking, chain(first, anywhere or ()))
        if found is None and len(first) >= LEAST_VICTIMS_COMPARED:
            running = (each for node in members_on for each in self._running_on(candidates, node))
            every = filter(None, map(self._victim, running))
            return self._choose(short, lacking, chain(every, anywhere or ()))
        return found

    def _choose(
        self, short: Amounts, lacking: set[str], victims: Iterable[Victim]
    ) -> list[Victim] | None:
        rules = self._rules
        offered = {
            each.job.id: each
            for each in victims
            if each.law != SHORTFALL or rules.is_short(each.job, lacking)
        }
        drawn_on = dict.fromkeys(key for each in offered.values() for key in each.draws)
        budget = {key: spare(self._state, *key) - self._drawn.get(key, 0) for key in drawn_on}
        return cheapest_victims(short, offered.values(), budget)

    def _running_on(self, candidates: CandidateNodes, node: str) -> Iterator[Allocation]:
        running = candidates.running_on(node, self._rules)
        while running and running[-1].stopping:
            running.pop()
        return (each for each in reversed(running) if each.job not in self._chosen)

    def _useful_under_limits(self) -> list[Victim]:
        short = self._unmet(self.under_limits)
        return self._first_useful(self._rules.candidates(), short) if short else []

    def _first_useful(self, running: Iterable[Allocation], short: Amounts) -> list[Victim]:
        """Return the first victims that free any of the shortfall, with some to spare."""
        found: dict[str, Victim] = {}
        wanted = {key: 2 * amount for key, amount in short.items()}
        for victim in filter(None, map(self._victim, running)):
            if victim.job.id not in found and frees_any(victim, short):
                found[victim.job.id] = victim
                for key in wanted:
                    wanted[key] -= victim.frees.get(key, 0)
                if len(found) >= LEAST_VICTIMS_COMPARED and max(wanted.values()) <= 0:
                    break
        return list(found.values())

    def _unmet(self, short: Amounts) -> Amounts:
        if not (freed := self._freed):
            return short
        return {key: amount - freed[key] for key, amount in short.items() if amount > freed[key]}

    def _lacking_on(self, members_on: dict[str, int]) -> set[str]:
        """Return the resources of which the nodes have too little, reserved or not."""
        state = self._state
        return {
            name
            for node, members in members_on.items()
            for name in shortfall(self._job.resources, members, settled_room(state, node))
        }

    def _short_on_nodes(self, members_on: dict[str, int]) -> Amounts:
        """Return what the nodes lack. Free room that is reserved for a job ahead does not count."""
        short: Amounts = {}
        for node, members in members_on.items():
            usage, capacity = self._state.on_node(node), self._state.nodes[node].capacity
            saved = members_allowed(self._binding, self._job, node, members) < members
            for name, need in self._job.resources.items():
                room = room_after_stops(usage, capacity[name], name)
                if (lacking := need * members - (min(room, 0) if saved else room)) > 0:
                    short[usage, name] = lacking
            on_devices = short_on_devices(
                self._state, node, self._job, members, self._as_victim, reserved=saved
            )
            short.update({(usage, entry): amount for entry, amount in on_devices.items()})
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

    def _victim(self, allocation: Allocation) -> Victim | None:
        """Return the allocation's job as a victim, unless it may not be one or is one already."""
        return None if allocation.job in self._chosen else self._as_victim(allocation)

    def _as_victim(self, allocation: Allocation) -> Victim | None:
        if not (law := self._rules.rule_for(allocation)):
            return None
        if allocation.job not in self._victims:
            self._victims[allocation.job] = self._weigh(self._state.jobs[allocation.job], law)
        return self._victims[allocation.job]

    def _weigh(self, job: Job, law: str) -> Victim:
        state, rules = self._state, self._rules
        members = [each for each in state.allocations_of(job) if not each.stopping]
        frees, draws = _freed_on_node(state, members[0]), rules.draws(members[0], law) or {}
        if self._limits or members[1:]:
            frees, draws = dict(frees), dict(draws)
        for member in members[1:]:
            add(frees, _freed_on_node(state, member))
            add(draws, rules.draws(member, law) or {})
        for limit in self._limits:
            for member in members:
                if member.id in limit.usage.allocations:
                    frees[limit.usage, SLOT] = 1
                    under: Amounts = {(limit.usage, e): n for e, n in member.resources.items()}
                    add(frees, under)
        return Victim(job, law, frees, draws, work_done(state, job, rules.now_us))


def _freed_on_node(state: State, allocation: Allocation) -> Amounts:
    usage = state.on_node(allocation.node)
    if (Victim, allocation.id) not in usage.cache:
        freed = freed_by(state.nodes[allocation.node], allocation)
        usage.cache[Victim, allocation.id] = {
            (usage, name): amount for name, amount in freed.items()
        }
    return cast(Amounts, usage.cache[Victim, allocation.id])

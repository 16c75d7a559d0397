"""Chooses the nodes that a blocked job waits for."""

from collections.abc import Container, Sequence
from itertools import islice
from operator import attrgetter

from rota_events.state.entities import Job
from rota_services.scheduler.core.backfill.windows import (
    BackfillWindow,
    planned_use,
)
from rota_services.scheduler.core.capacity.devices import members_by_node
from rota_services.scheduler.core.capacity.eligibility import nodes_to_avoid, would_outlast
from rota_services.scheduler.core.capacity.forecast import fits_us, node_forecast
from rota_services.scheduler.core.capacity.limits import Limit
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.capacity.node_types import NodeSet
from rota_services.scheduler.core.decision import DecisionBuilder

NODES_COMPARED = 16
_made_us = attrgetter("made_us")


class NodeCandidates:
    """The nodes that one job could wait for."""

    def __init__(self, decision: DecisionBuilder, node_index: NodeIndex, job: Job) -> None:
        self._state, self._now_us = decision.state, decision.now_us
        self._node_index = node_index
        self._job = job
        self._shape = self._state.waiting.shape_of(job)
        self._capable = node_index.capable(self._shape)
        self._avoided = nodes_to_avoid(self._state, job, self._now_us)

    def still_serve(self, nodes: list[str]) -> bool:
        """Return whether these nodes, one for each member, could still hold the job."""
        for name, members in members_by_node(nodes).items():
            if not self._serves(name) or members > self._capable[name]:
                return False
        return len(nodes) == self._job.count

    def soonest(
        self, older: Sequence[BackfillWindow], scarce: NodeSet, blocking: list[Limit], from_us: int
    ) -> list[str]:
        """Return the nodes that will have room soonest, but no sooner than `from_us`.

        A node that is `scarce` to other waiting work counts as later by as long as the job would
        keep it from that work. Among equals, the job takes the node with the fewest reservations.
        Then it takes one where work under its `blocking` limits runs, since that must end first
        anyway, and then one with young work, which is the likeliest to end.
        """
        state, job, now_us = self._state, self._job, self._now_us
        slots, stay_us = [], job.spec.time_limit_us or state.config.patience_us
        holders: dict[str, list[BackfillWindow]] = {}
        for each in older:
            for name in each.spare_on:
                holders.setdefault(name, []).append(each)
        for name in self._worth_comparing(blocking, holders):
            usage = state.on_node(name)
            running, taken = usage.allocations.values(), holders.get(name, ())
            forecast = (
                node_forecast(state, name, now_us, planned_use(taken, usage)) if taken else None
            )
            needed = bool(scarce and scarce & self._node_index.types.set_of([name]))
            ours = sum([a.id in e.usage.allocations for e in blocking for a in running])
            oldest_us = min(map(_made_us, running), default=now_us)
            for members in range(1, min(self._capable[name], job.count) + 1):
                if forecast:
                    at_us = forecast.when(job.resources, members, from_us)
                else:
                    at_us = max(fits_us(state, name, now_us, self._shape, members), from_us)
                at_us += needed * stay_us
                slots.append((at_us, needed, len(taken), -ours, -oldest_us, len(running), name))
        return sorted(slot[-1] for slot in sorted(slots)[: job.count])

    def after(self, nodes: list[str]) -> list[str]:
        """Return the nodes that follow these by name, going round, so that each has its turn."""
        count, last = self._job.count, max(nodes)
        names = sorted(filter(self._serves, self._capable), key=lambda name: (name <= last, name))
        slots = (name for name in names for _ in range(min(self._capable[name], count)))
        return sorted(islice(slots, count))

    def _worth_comparing(self, blocking: list[Limit], reserved: Container[str]) -> list[str]:
        if len(self._capable) <= 4 * NODES_COMPARED:
            return list(filter(self._serves, self._capable))
        emptiest = filter(self._serves, self._node_index.emptiest())
        names = set(islice(emptiest, NODES_COMPARED + self._job.count))
        if all(name in reserved for name in names):
            names.update(islice((name for name in emptiest if name not in reserved), 1))
        ours = {each.node for limit in blocking for each in limit.usage.allocations.values()}
        return list({*names, *islice(filter(self._serves, sorted(ours)), NODES_COMPARED)})

    def _serves(self, name: str) -> bool:
        usable = name in self._capable and name not in self._avoided
        return usable and not would_outlast(self._job, self._state.nodes[name], self._now_us)

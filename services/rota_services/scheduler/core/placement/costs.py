"""Keeps a job off a pool's node that it would keep up at a higher cost than a new one would be."""

from functools import cached_property

from rota_events.model.resources import COUNTLESS, copies
from rota_events.state import State
from rota_events.state.entities import Job, Node
from rota_events.state.waiting import Shape
from rota_services.scheduler.core.backfill.windows import end_of
from rota_services.scheduler.core.capacity.devices import settled_room
from rota_services.scheduler.core.capacity.eligibility import members_on_new_node, suits
from rota_services.scheduler.core.capacity.forecast import NEVER, expected_end
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.capacity.scarcity import price_of
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle.pools import can_grow, nodes_left


def is_stalled(state: State, node: Node) -> bool:
    """Return whether the node is yet to be asked for again from a blocked pool."""
    pool = state.pools.get(node.pool) if node.mode == "requested" else None
    return bool(pool and pool.blocked)


class CostComparison:
    """Compares nodes with the cheapest pool that could take the whole job now."""

    def __init__(
        self, decision: DecisionBuilder, node_index: NodeIndex, job: Job, shape: Shape
    ) -> None:
        self._decision, self._state = decision, decision.state
        self._node_index, self._job, self._shape = node_index, job, shape

    def is_too_costly(self, node: Node) -> bool:
        """Return whether the job should leave the node's free room, and wait for a cheaper node.

        On the node, it costs the time by which it would outlast the work there. If that work has no
        time limit, the node is too costly when the job's part of it has over twice the price.
        """
        price, job, now_us = price_of(self._state, node), self._job, self._decision.now_us
        if not price or self._cheapest is None:
            return False
        config = self._state.pools[self._cheapest].config
        holds = copies(job.resources, config.capacity, COUNTLESS)
        other_price = config.price_micro * -(-job.count // (1 if job.spec.one_per_node else holds))
        if price <= other_price:
            return False
        busy_us, limit_us = self._busy_until_us(node), job.spec.time_limit_us
        if busy_us == NEVER:
            here = copies(job.resources, node.capacity, COUNTLESS)
            return price * holds > 2 * config.price_micro * here
        return limit_us is None or price * (now_us + limit_us - busy_us) > other_price * limit_us

    @cached_property
    def _cheapest(self) -> str | None:
        """The pool whose node the job has claimed, or else the cheapest that has room for it."""
        state, job, shape = self._state, self._job, self._shape
        per_node = {n: members_on_new_node(job, shape, pool) for n, pool in state.pools.items()}
        if job.reservation and job.reservation.kept:
            nodes = [state.nodes[name] for name in job.reservation.nodes]
            coming = [node for node in nodes if not node.joined and per_node.get(node.pool)]
            if not coming or any(is_stalled(state, node) for node in coming):
                return None
            return max(coming, key=lambda node: price_of(state, node)).pool
        if not self._decision.may_claim(job):
            return None
        room = {
            name: per_node[name] * nodes_left(pool, job, self._decision.now_us) * can_grow(pool)
            for name, pool in state.pools.items()
        }
        for name in sorted(room, key=lambda name: (state.pools[name].config.price_micro, name)):
            if per_node[name] and (
                room[name] >= job.count or room[name] + self._room_booting(name) >= job.count
            ):
                return name
        return None

    def _room_booting(self, pool: str) -> int:
        state, job = self._state, self._job
        return sum(
            copies(job.resources, settled_room(state, node.name), job.most_per_node)
            for node in map(state.nodes.__getitem__, self._node_index.booting)
            if node.pool == pool and suits(self._shape, node) and not is_stalled(state, node)
        )

    def _busy_until_us(self, node: Node) -> int:
        state, now_us = self._state, self._decision.now_us
        usage = state.on_node(node.name)
        ends = [
            expected_end(each, now_us) for each in usage.allocations.values() if not each.stopping
        ]
        ends += (
            end_of(other, now_us)
            for other in (state.reserved.values() if usage.claimed else ())
            if other.reservation and other.reservation.kept and node.name in other.reservation.nodes
        )
        return max(ends, default=now_us)

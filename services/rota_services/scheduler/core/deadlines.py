"""Does what is due because time has passed, and says when that will next be.

Every deadline is a function of the state, so a scheduler that restarts has the same ones. Those
that could do harm to work that a scheduler was not there to hear of count from when it began
to lead.

Most deadlines end themselves: firing one emits a fact. A *placement time* only makes it worth
placing again, as when a job has waited long enough to preempt. Placing may then change nothing,
so such a time counts only if it comes after the last placement.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import islice

from sortedcontainers import SortedList

from rota_events import facts
from rota_events.state import State
from rota_events.state.cluster import oldest_first
from rota_events.state.entities import Allocation, Node
from rota_events.times import SECOND, describe_duration, earliest
from rota_services.scheduler.core.backfill.promises import review_times
from rota_services.scheduler.core.capacity.node_index import NodeIndex, index_nodes
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle import attempts, pools
from rota_services.scheduler.core.lifecycle.nodes import leave
from rota_services.scheduler.core.placement.budget import GO_ON_AFTER_US, is_spent
from rota_services.scheduler.core.preemption.enforcement import queues_above_max
from rota_services.scheduler.core.preemption.rules import preemption_times

STOP_MARGIN_US = 5 * SECOND
"""Beyond a job's grace, for a silent node's slow clock and for KILL to take effect."""


def next_deadline_us(state: State, after_us: int) -> int | None:
    """Return when something is next due, if the jobs were last placed at `after_us`."""
    deadlines = Deadlines(state)
    for name in state.nodes:
        deadlines.node_changed(name)
    return earliest(deadlines.next_us(), deadlines.next_placement_us(index_nodes(state), after_us))


class Deadlines:
    """The deadlines of one state, with an index of those that belong to nodes."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._of_node: dict[str, int] = {}
        self._nodes: SortedList[tuple[int, str]] = SortedList()
        self._lifetime_ends_us: dict[str, int] = {}

    def node_changed(self, name: str) -> None:
        """Index the node's deadlines afresh."""
        if name in self._of_node:
            self._nodes.remove((self._of_node.pop(name), name))
        node = self._state.nodes.get(name)
        if node and node.ends_us is not None:
            self._lifetime_ends_us[name] = node.ends_us
        else:
            self._lifetime_ends_us.pop(name, None)
        if node and (node.pool or node.mode != "up" or node.silent_us is not None):
            at_us = min(self._node_deadlines(node), default=None)
            if at_us is not None:
                self._of_node[name] = at_us
                self._nodes.add((at_us, name))

    def next_us(self) -> int | None:
        """Return the next deadline that emits a fact."""
        state = self._state
        times = [each[0][0] for each in (state.backoffs, state.time_limits) if each]
        if self._of_node:
            times += self._next_for_nodes()
        if state.preparing:
            times += map(self._placeholder_deadline, state.preparing.values())
        for pool in state.pools.values():
            if pool.blocked_until_us is not None:
                times.append(pool.blocked_until_us)
        return min(times) if times else None

    def _next_for_nodes(self) -> list[int]:
        """Return the first deadline of a node, but put off the idle ones that placing has left."""
        at_us = self._state.at_us
        if self._nodes[0][0] > at_us or not is_spent(self._state, at_us):
            return [self._nodes[0][0]]
        later = islice(self._nodes.irange((at_us + 1, "")), 1)
        return [at_us + GO_ON_AFTER_US, *(due_us for due_us, _ in later)]

    def next_placement_us(self, node_index: NodeIndex, after_us: int) -> int | None:
        """Return the first placement time after `after_us`."""
        state = self._state
        times = [due_us for _, due_us in queues_above_max(state)] if state.enforcing else []
        if state.waiting.class_of:
            node_index.lines.refresh()
            if state.preempting or node_index.lines.tied:
                times += preemption_times(state, node_index.lines)
            for pool in state.pools.values():
                times.append(pool.capped_until_us)
            times += review_times(state, node_index)
            if is_spent(state, state.at_us):
                times.append(state.at_us + GO_ON_AFTER_US)
            times += self._outlasting_times(after_us) if self._lifetime_ends_us else ()
        return min((time for time in times if time > after_us), default=None) if times else None

    def _outlasting_times(self, after_us: int) -> Iterator[int]:
        """Yield when each waiting job next outlasts some node, and so stops waiting for it."""
        ends_us = sorted(self._lifetime_ends_us.values())
        for classes in self._state.waiting.by_queue.values():
            for job_class in classes:
                limit_us = self._state.jobs[job_class.next_id].spec.time_limit_us or 0
                if (position := bisect_left(ends_us, after_us + limit_us)) < len(ends_us):
                    yield ends_us[position] - limit_us + 1

    def fire_before_placing(self, decision: DecisionBuilder) -> None:
        """Act on the deadlines that free room or make a job ready."""
        state, now_us = self._state, decision.now_us
        while state.time_limits and state.time_limits[0][0] <= now_us:
            job = state.jobs[state.allocations[state.time_limits[0][1]].job]
            limit = describe_duration(job.spec.time_limit_us or 0)
            attempts.stop(decision, job, "timeout", detail=f"time limit of {limit} reached")
        while state.backoffs and state.backoffs[0][0] <= now_us:
            decision.emit(facts.JobReady(job=state.backoffs[0][1]))
        for first in oldest_first(state.preparing.values()) if state.preparing else ():
            if self._placeholder_deadline(first) <= now_us:
                detail = "its nodes did not all prepare in time"
                attempts.stop(decision, state.jobs[first.job], "timeout", detail=detail)
        for _, pool in sorted(state.pools.items()) if state.pools else ():
            if pool.blocked_until_us is not None and pool.blocked_until_us <= now_us:
                pools.unblock(decision, pool)
        for node in self._due_nodes(now_us):
            self._fire_for_node(decision, node)

    def fire_after_placing(self, decision: DecisionBuilder) -> None:
        """Remove the idle nodes of pools. A node is idle only if placing found it no work."""
        due = self._due_nodes(decision.now_us)
        for node in () if due and is_spent(self._state, decision.now_us) else due:
            idle_us = self._idle_deadline(node)
            if idle_us is not None and idle_us <= decision.now_us:
                leave(decision, node, "idle" if node.lost_us is None else "lost")

    def _due_nodes(self, now_us: int) -> Iterable[Node]:
        if not self._of_node or self._nodes[0][0] > now_us:
            return ()
        names = [name for _, name in self._nodes.irange(maximum=(now_us + 1, ""))]
        return filter(None, map(self._state.nodes.get, names))

    def _fire_for_node(self, decision: DecisionBuilder, node: Node) -> None:
        state, now_us = self._state, decision.now_us
        if not node.joined:
            if any(at_us <= now_us for at_us in self._node_deadlines(node)):
                pools.give_up(decision, node, "boot-timeout")
                detail = f"{node.name} did not join in time"
                pools.pause(decision, state.pools[node.pool], "boot-timeout", detail)
            return
        for allocation in state.allocations_on(node.name):
            if allocation.id not in state.allocations:
                continue
            stopped_us = self._surely_stopped(node, allocation)
            if stopped_us is not None and stopped_us <= now_us:
                attempts.release(decision, allocation, "lost")
            elif node.drain_deadline_us is not None and node.drain_deadline_us <= now_us:
                detail = f"node {node.name} reached its drain deadline"
                job = state.jobs[allocation.job]
                attempts.stop(
                    decision, job, "preempted", law="drain", detail=detail, first_on=[node.name]
                )

    def _node_deadlines(self, node: Node) -> Iterator[int]:
        if not node.joined:
            if node.mode == "booting" or not self._state.pools[node.pool].blocked:
                yield self._boot_deadline(node)
            return
        if (idle_us := self._idle_deadline(node)) is not None:
            yield idle_us
        if node.silent_us is None and node.drain_deadline_us is None:
            return
        for allocation in self._state.on_node(node.name).allocations.values():
            if node.drain_deadline_us is not None and not allocation.stopping:
                yield node.drain_deadline_us
            if (stopped_us := self._surely_stopped(node, allocation)) is not None:
                yield stopped_us

    def _since(self, at_us: int) -> int:
        return max(at_us, self._state.snapshot.led_since_us)

    def _placeholder_deadline(self, placeholder: Allocation) -> int:
        return self._since(placeholder.made_us) + self._state.config.start_timeout_us

    def _boot_deadline(self, node: Node) -> int:
        return self._since(node.since_us) + self._state.pools[node.pool].config.boot_timeout_us

    def _idle_deadline(self, node: Node) -> int | None:
        usage = self._state.on_node(node.name)
        if not node.pool or node.mode not in ("up", "draining") or usage.allocations:
            return None
        if node.mode == "draining" or node.silent_us is not None:
            return node.idle_us
        if usage.claimed:
            return None
        return node.idle_us + self._state.pools[node.pool].config.idle_timeout_us

    def _surely_stopped(self, node: Node, allocation: Allocation) -> int | None:
        """Return when a silent node will have stopped, by itself, a job that asks for that."""
        spec = self._state.jobs[allocation.job].spec
        if node.silent_us is None or spec.when_disconnected != "stop":
            return None
        return self._since(max(node.silent_us, node.old_lease_us)) + spec.grace_us + STOP_MARGIN_US

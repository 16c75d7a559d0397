"""One pass over the waiting work.

Jobs with room kept for them go first. Then the queues take turns by share, each offering its
lines in order. A job starts if it can; else it is promised a pool's node; else it preempts; and
else, if it is its queue's head, it holds its place while later jobs backfill around it.
"""

from collections.abc import Hashable
from itertools import islice

from rota_events.state.entities import Job
from rota_events.state.waiting import JobClass, QueueKey
from rota_services.scheduler.core.backfill.windows import BackfillWindows, delays_under_limit
from rota_services.scheduler.core.capacity.eligibility import members_in_pools, would_outlast
from rota_services.scheduler.core.capacity.limits import Limit, limits_of
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.capacity.shares import Shares
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle.dispatch import start
from rota_services.scheduler.core.placement import scale_up
from rota_services.scheduler.core.placement.claims import claimant_can_start, serve_claims
from rota_services.scheduler.core.placement.node_choice import choose_nodes
from rota_services.scheduler.core.placement.ordering import QueueCursor, next_job, next_queue
from rota_services.scheduler.core.preemption.candidates import CandidateNodes, VictimBounds
from rota_services.scheduler.core.preemption.enforcement import enforce_queue_maxes
from rota_services.scheduler.core.preemption.planner import PreemptionPlanner, carry_out
from rota_services.scheduler.core.preemption.rules import (
    VictimRules,
    may_preempt_from,
    may_preempt_now,
)

PREEMPTORS_TRIED = 8
"""Lines of one queue for which a pass looks for victims in vain before it gives up."""


def place(decision: DecisionBuilder, node_index: NodeIndex) -> None:
    enforce_queue_maxes(decision)
    while True:
        node_index.refresh()
        if decision.state.reserved:
            serve_claims(decision, node_index)
        if PlacementPass(decision, node_index).run():
            return


class PlacementPass:
    def __init__(self, decision: DecisionBuilder, node_index: NodeIndex) -> None:
        self._decision = decision
        self._state = decision.state
        self._node_index = node_index
        self._shares = Shares(decision.state)
        self._windows = BackfillWindows(decision, node_index)
        self._hopeful: dict[QueueKey, list[JobClass]] | None = None
        self._candidates: dict[tuple[JobClass, Hashable], CandidateNodes] = {}
        self._bounds = VictimBounds(decision.state, node_index)
        self._preempting: dict[QueueKey, bool] = {}
        self._claimed_free_room = False

    def run(self) -> bool:
        """False if it must be run again, because it changed what it had already gone past."""
        state, decision = self._state, self._decision
        cursors = [
            QueueCursor(state, queue_key, self._shares, decision.now_us)
            for queue_key, classes in state.waiting.by_queue.items()
            if classes
        ]
        unlocks = decision.unlocks
        while cursors := [cursor for cursor in cursors if cursor.next]:
            cursor = next_queue(cursors, self._shares)
            self._consider(cursor)
            if decision.unlocks != unlocks or self._claimed_free_room:
                return False
            while cursor.backfilling and cursor.next and self._surely_waits(cursor, cursor.next[1]):
                cursor.advance(cursor.next[1], served=False)
        return not self._windows.close()

    def _surely_waits(self, cursor: QueueCursor, job_class: JobClass) -> bool:
        """A short cut past lines that considering would leave as they are. Room only shrinks."""
        if self._state.pools or self._tries_preempting(cursor, job_class):
            return False
        few = self._node_index.few_that_may_fit(job_class.shape)
        return few is not None and (
            not few or self._windows.shut_out(next_job(self._state, job_class), few)
        )

    def _consider(self, cursor: QueueCursor) -> None:
        if cursor.next is None:
            return
        job_class = cursor.next[1]
        job = next_job(self._state, job_class)
        limits = limits_of(self._state, job)
        blocking = [limit for limit in limits if limit.blocks(job)]
        may_start = not blocking and not job_class.claimants
        if (may_start and self._start(job, job_class, limits)) or self._preempt(
            cursor, job, job_class, limits
        ):
            self._node_index.refresh()
            self._shares.forget(job_class.queue_key)
            self._preempting.clear()
            cursor.advance(job_class, served=True)
        elif cursor.backfilling or self._is_hopeless(job, job_class, blocking):
            cursor.advance(job_class, served=False)
        elif blocking and blocking[0].user is not None:
            if not blocking[0].full_of_jobs:
                self._windows.add(job, blocking[:1], with_nodes=False)
            cursor.advance(job_class, served=False)
        elif any(limit.full_of_jobs for limit in blocking):
            cursor.next = None
        elif self._windows.yields_to_elder(job):
            cursor.advance(job_class, served=False)
        else:
            self._windows.add(job, limits, with_nodes=not blocking)
            cursor.backfill(job_class, self._might_be_served)

    def _start(self, job: Job, job_class: JobClass, limits: list[Limit]) -> bool:
        decision, node_index, shape = self._decision, self._node_index, job_class.shape
        in_pools = bool(self._state.pools) and members_in_pools(self._state, job, shape) > 0
        if not in_pools and not node_index.fits_anywhere(shape):
            return False
        binding = self._windows.binding(job)
        if binding and any(delays_under_limit(binding, job, limit) for limit in limits):
            return False
        nodes = choose_nodes(decision, node_index, job, shape, binding)
        if len(nodes) == job.count:
            start(decision, job, nodes)
        elif not (in_pools and scale_up.promise(decision, node_index, job, shape, nodes)):
            return False
        self._windows.served(job, nodes, binding, limits)
        return True

    def _preempt(
        self, cursor: QueueCursor, job: Job, job_class: JobClass, limits: list[Limit]
    ) -> bool:
        state, decision = self._state, self._decision
        if not self._tries_preempting(cursor, job_class):
            return False
        if any(limit.never_admits(job) for limit in limits):
            return False
        if not self._node_index.capable(job_class.shape):
            return False
        cursor.plans_failed += 1
        rules = VictimRules(state, job)
        if not any(rules.candidates()):
            return False
        if may_preempt_from(state, job) > decision.now_us:
            return False
        binding = self._windows.binding(job)
        if (key := (job_class, rules.reach)) not in self._candidates:
            self._candidates[key] = CandidateNodes(
                decision, self._node_index, self._bounds, job_class.shape
            )
        plan = PreemptionPlanner(state, self._candidates[key], job, rules, limits, binding).plan()
        if plan is None:
            return False
        cursor.plans_failed -= 1
        claimant = carry_out(decision, job, plan)
        self._node_index.refresh()
        self._windows.served(job, [], [], [])
        self._claimed_free_room = not plan.victims and claimant_can_start(
            state, self._node_index, claimant
        )
        return True

    def _tries_preempting(self, cursor: QueueCursor, job_class: JobClass) -> bool:
        return bool(job_class.shape.node) or (
            cursor.plans_failed < PREEMPTORS_TRIED and self._may_preempt(job_class.queue_key)
        )

    def _may_preempt(self, queue_key: QueueKey) -> bool:
        if queue_key not in self._preempting:
            self._preempting[queue_key] = may_preempt_now(self._state, queue_key)
        return self._preempting[queue_key]

    def _is_hopeless(self, job: Job, job_class: JobClass, blocking: list[Limit]) -> bool:
        """A job that could not start even on an idle cluster blocks nobody."""
        if any(limit.never_admits(job) for limit in blocking):
            return True
        capable = self._node_index.capable(job_class.shape)
        nodes, now_us = self._state.nodes, self._decision.now_us
        lasting = (n for name, n in capable.items() if not would_outlast(job, nodes[name], now_us))
        room = sum(islice(lasting, job.count))
        return room < job.count and members_in_pools(self._state, job, job_class.shape) < job.count

    def _might_be_served(self, queue_key: QueueKey) -> set[JobClass]:
        """The lines behind a blocked head that are worth a look."""
        state, node_index = self._state, self._node_index
        if self._hopeful is None:
            self._hopeful = {}
            for shape, classes in state.waiting.by_shape.items():
                if shape.node or state.pools or node_index.fits_anywhere(shape):
                    for job_class in classes:
                        self._hopeful.setdefault(job_class.queue_key, []).append(job_class)
        found = set(self._hopeful.get(queue_key, ()))
        if self._may_preempt(queue_key):
            found.update(islice(state.waiting.by_queue[queue_key].values(), PREEMPTORS_TRIED))
        return found

"""Decides which blocked jobs of a placement pass try to preempt, and carries their plans out."""

from collections import defaultdict
from collections.abc import Callable, Hashable

from rota_events import facts
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.waiting import JobClass, QueueKey, Shape
from rota_services.scheduler.core.backfill.precedence import is_overdue
from rota_services.scheduler.core.backfill.reservations import Reservations
from rota_services.scheduler.core.backfill.windows import (
    BackfillWindow,
    delays_any,
    members_allowed,
)
from rota_services.scheduler.core.capacity.limits import Limit
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle import attempts
from rota_services.scheduler.core.lifecycle.arrays import next_to_run
from rota_services.scheduler.core.preemption.borrowers import Borrowers
from rota_services.scheduler.core.preemption.candidates import CandidateNodes
from rota_services.scheduler.core.preemption.clearable import ClearableRoom
from rota_services.scheduler.core.preemption.planner import PreemptionPlan, PreemptionPlanner
from rota_services.scheduler.core.preemption.rules import (
    lowest_priority_on,
    may_preempt_from,
    may_preempt_now,
    rules_to_try,
)

PREEMPTORS_TRIED = 8
"""How many job classes of one queue may look for victims in vain in one pass."""
FAILURES_IN_A_ROW = 32
"""After so many searches in vain, it pays to work out what could be cleared at all."""
SURPLUSES_COMPARED = 4
"""How many of the nodes last cleared a job looks at again, for room that another has left over."""


class PlanFinder:
    """Finds plans at one instant, and lets jobs that are alike share what is learnt of nodes."""

    def __init__(
        self, state: State, now_us: int, node_index: NodeIndex, borrowers: Borrowers
    ) -> None:
        self._state = state
        self._borrowers = borrowers
        self._now_us = now_us
        self._node_index = node_index
        self._shared: dict[Hashable, tuple[CandidateNodes, int]] = {}
        """Each with how many of `_cleared` it has been told of."""
        self._cleared: list[str] = []
        """The nodes on which victims have freed more than their preemptor takes."""

    def plan(
        self,
        job: Job,
        shape: Shape,
        limits: list[Limit],
        binding_of: Callable[[Job], list[BackfillWindow]],
    ) -> PreemptionPlan | None:
        """Return the cheapest plan under the first rules that allow one, or None."""
        state = self._state
        for rules in rules_to_try(state, self._borrowers, job, self._now_us):
            if not any(rules.candidates()):
                continue
            binding = binding_of(job)
            planner = PreemptionPlanner(state, job, rules, limits, binding)
            candidates = CandidateNodes(state, self._now_us, self._node_index, job, shape)
            if job.count == 1 and not planner.under_limits and not job.failed_on:
                key = shape, job.spec.time_limit_us, job.class_, rules.reach
                candidates, told = self._shared.get(key, (candidates, len(self._cleared)))
                for node in filter(candidates.is_open, self._cleared[told:][-SURPLUSES_COMPARED:]):
                    candidates.reopen(node)
                self._shared[key] = candidates, len(self._cleared)
            # Swapping one overtaker for another could keep an overdue job waiting for ever.
            overdue = [each for each in binding if is_overdue(state, each)]
            for window in overdue:
                for name in window.nodes:
                    if not members_allowed([window], job, name, 1):
                        candidates.close(name)
            plan = planner.plan(candidates)
            if plan and not delays_any(overdue, job, plan.nodes, limits):
                self._cleared += plan.with_surplus
                return plan
        return None


class Preemptor:
    """The preemptions of one pass, with what the pass has learnt of nodes and queues."""

    def __init__(
        self, decision: DecisionBuilder, node_index: NodeIndex, reservations: Reservations
    ) -> None:
        self._decision = decision
        self._node_index = node_index
        self._reservations = reservations
        self._borrowers = Borrowers(decision.state)
        self._finder = PlanFinder(decision.state, decision.now_us, node_index, self._borrowers)
        self._has_victims: dict[QueueKey, bool] = {}
        self._failures: dict[QueueKey, int] = defaultdict(int)
        self._failures_in_a_row = 0
        self._clearable: ClearableRoom | None = None

    def forget(self) -> None:
        """Drop what is known of the queues. Call it after anything is charged."""
        self._has_victims.clear()
        self._borrowers.forget()
        self._failures_in_a_row, self._clearable = 0, None

    def has_victims(self, queue_key: QueueKey) -> bool:
        """Return False if no untied job of the queue has anybody to take from."""
        if queue_key not in self._has_victims:
            self._has_victims[queue_key] = may_preempt_now(
                self._decision.state, self._borrowers, queue_key
            )
        return self._has_victims[queue_key]

    def would_try(self, job_class: JobClass) -> bool:
        """Return whether `plan` would look for victims for a job of this class."""
        queue_key, node = job_class.queue_key, job_class.shape.node
        if not node:
            return self.has_victims(queue_key) and self._failures[queue_key] < PREEMPTORS_TRIED
        lowest = lowest_priority_on(self._decision.state, node)
        priority = -job_class.rank[0] if job_class.rank else 0
        return (lowest is not None and lowest < priority) or self.has_victims(queue_key)

    def plan(self, job: Job, job_class: JobClass, limits: list[Limit]) -> PreemptionPlan | None:
        """Return a plan that the job may carry out now, or None."""
        decision, state, shape = self._decision, self._decision.state, job_class.shape
        if not self.would_try(job_class) or any(limit.never_admits(job) for limit in limits):
            return None
        if not decision.may_claim(job) or not self._node_index.capable(shape):
            return None
        plan = None
        if may_preempt_from(state, job) <= decision.now_us and not job.spec.notice_of:
            plan = self._search(job, shape, limits)
        self._failures[job_class.queue_key] += plan is None
        return plan

    def _search(self, job: Job, shape: Shape, limits: list[Limit]) -> PreemptionPlan | None:
        if self._failures_in_a_row == FAILURES_IN_A_ROW:
            self._clearable = ClearableRoom(self._decision.state, self._node_index, self._borrowers)
        self._failures_in_a_row += 1  # A plan is carried out, and then `forget` begins anew.
        if self._clearable and not shape.node and not self._clearable.could_hold(shape):
            return None
        return self._finder.plan(job, shape, limits, self._reservations.binding)

    def carry_out(self, waiting: Job, plan: PreemptionPlan) -> Job:
        """Claim the plan's room and stop its victims. Return the claimant, perhaps a new task."""
        decision = self._decision
        self._reservations.log_heads_ahead(waiting)
        job = next_to_run(decision, waiting)
        decision.emit(facts.JobReserved(job=job.id, nodes=plan.nodes, kept=True))
        nodes = set(plan.nodes)
        for victim in plan.victims:
            attempts.stop(
                decision, victim.job, "preempted", for_=job.id, law=victim.law, first_on=nodes
            )
        return job

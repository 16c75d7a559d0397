"""Walks over the waiting jobs, gives each a verdict, and acts on it.

Claimants go first. Then the queue with the lowest share offers its next job class, again and
again. A job starts if it fits, if need be on nodes that a pool will add. Otherwise it preempts if
it may. Otherwise it waits, and `Reservations` keeps the jobs behind it from delaying it.
"""

from collections.abc import Iterator
from itertools import islice

from rota_events.policies import policy_of
from rota_events.state.entities import Job
from rota_events.state.waiting import JobClass, QueueKey, shape_of
from rota_services.scheduler.core.backfill.reservations import Reservations
from rota_services.scheduler.core.backfill.windows import delays_any
from rota_services.scheduler.core.capacity.limits import Limit, limits_of
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.capacity.node_types import NodeSet
from rota_services.scheduler.core.capacity.shares import Shares
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle.dispatch import start
from rota_services.scheduler.core.placement.claims import (
    claimant_can_start,
    claimed_nodes,
    serve_claims,
)
from rota_services.scheduler.core.placement.node_choice import choose_nodes
from rota_services.scheduler.core.placement.ordering import Cursor, walk
from rota_services.scheduler.core.placement.scale_up import lock_to_new_nodes
from rota_services.scheduler.core.placement.verdicts import Reason, Verdict, judge
from rota_services.scheduler.core.preemption.enforcement import enforce_queue_maxes
from rota_services.scheduler.core.preemption.preemptor import PREEMPTORS_TRIED, Preemptor

MOST_IDLE_PASSES = 8
"""A bound on passes in a row that only move reservations. They settle within two or three."""


def place(decision: DecisionBuilder, node_index: NodeIndex) -> None:
    """Start, preempt and reserve for the waiting jobs, until another pass would change nothing."""
    enforce_queue_maxes(decision)
    idle_passes = 0
    while idle_passes < MOST_IDLE_PASSES:
        node_index.refresh()
        if decision.state.reserved:
            serve_claims(decision, node_index)
        current = PlacementPass(decision, node_index)
        if current.run():
            return
        idle_passes = 0 if current.served_any else idle_passes + 1


class PlacementPass:
    """One walk over the queues. `run` acts on its verdicts, and `preview` only gives them."""

    def __init__(self, decision: DecisionBuilder, node_index: NodeIndex) -> None:
        self._decision = decision
        self._state = state = decision.state
        self._node_index = node_index
        self._policy = policy_of(state)
        self._shares = Shares(state, decision.now_us)
        self.reservations = Reservations(decision, node_index)
        self._preemptor = Preemptor(decision, node_index, self.reservations)
        self._with_room: dict[QueueKey, set[JobClass]] | None = None
        self._claimed_free_room = False
        self.served_any = False

    def run(self) -> bool:
        """Act on each verdict. Return False if that may have changed an earlier job's verdict."""
        state, decision = self._state, self._decision
        unlocks, settled = decision.unlocks, True
        claims = any(map(claimed_nodes, state.reserved.values()))
        for cursor, job_class in walk(state, self._shares, decision.now_us):
            verdict, emitted = self.verdict_of(state.jobs[job_class.next_id]), len(decision.facts)
            others = claims or self.reservations.involves_others_than(verdict.job)
            if self._serve(verdict, job_class):
                cursor.advance(job_class, served=True)
                claims |= verdict.reason is not Reason.FITS or verdict.scale_up is not None
            else:
                self._leave_waiting(verdict, cursor, job_class)
            if decision.unlocks != unlocks or self._claimed_free_room:
                return False
            settled &= not others or len(decision.facts) == emitted
            while cursor.backfilling and cursor.next and self._surely_waits(cursor.next[1]):
                cursor.advance(cursor.next[1], served=False)
        return settled

    def preview(self) -> Iterator[Verdict]:
        """Yield a verdict for every class in order, serving nobody.

        While a verdict is being read, the pass stands just before its job.
        """
        for cursor, job_class in walk(self._state, self._shares, self._decision.now_us):
            yield (verdict := self.verdict_of(self._state.jobs[job_class.next_id]))
            self._leave_waiting(verdict, cursor, job_class, skip_none=True)

    def verdict_of(self, job: Job) -> Verdict:
        """Return the verdict that the job would get if it were considered next."""
        verdict = judge(self._decision, self._node_index, job, self.reservations.binding)
        has_room = verdict.reason in (Reason.FITS, Reason.RESERVED)
        if has_room and not self._policy.backfills and self.reservations.head_before(job):
            return verdict._replace(reason=Reason.BEHIND_HEAD)
        return verdict

    def _serve(self, verdict: Verdict, job_class: JobClass) -> bool:
        """Start the job, lock it to new nodes, or preempt for it. Return False if none can be."""
        decision, job, nodes = self._decision, verdict.job, verdict.nodes
        if not self._policy.backfills and self.reservations.head_before(job):
            return False
        made = []
        if verdict.reason is Reason.FITS:
            overdue = self.reservations.overdue_by(job)
            if verdict.scale_up:
                lock_to_new_nodes(decision, job, nodes, verdict.scale_up, overdue=overdue)
            else:
                verdict = self._sparing_reservations(verdict)
                nodes, spare = verdict.nodes, [window.spare_on for window in verdict.windows]
                made = start(decision, job, nodes, spare, overdue=overdue)
            self._node_index.refresh()
        elif plan := self._preemptor.plan(job, job_class, verdict.limits):
            claimant, nodes = self._preemptor.carry_out(job, plan), plan.nodes
            self._node_index.refresh()
            self._claimed_free_room = not plan.victims and claimant_can_start(
                self._state, self._node_index, claimant
            )
        else:
            return False
        self.reservations.served(job, nodes, verdict.limits, made)
        self._shares.forget(job_class.queue_key)
        self._preemptor.forget()
        self.served_any = True
        return True

    def _sparing_reservations(self, verdict: Verdict) -> Verdict:
        """Move a job that may delay a reservation to other nodes, if there it would delay none."""
        job = verdict.job
        windows = self.reservations.outlasted_by(job)
        if not delays_any(windows, job, verdict.nodes, []):
            return verdict
        windows += verdict.windows
        nodes = choose_nodes(self._decision, self._node_index, job, shape_of(job), windows)
        if len(nodes) < job.count:
            return verdict
        return verdict._replace(nodes=nodes, windows=windows)

    def _leave_waiting(
        self, verdict: Verdict, cursor: Cursor, job_class: JobClass, *, skip_none: bool = False
    ) -> None:
        """Move past a job that waits. Behind a line's first head, go on to what may backfill."""
        cursor.advance(job_class, served=False)
        job, blocking = verdict.job, verdict.blocking
        if verdict.reason is Reason.IMPOSSIBLE:
            return
        held_by = verdict.windows if verdict.reason is Reason.RESERVED else []
        if self._policy.backfills or not self.reservations.head_before(job):
            self.reservations.add_head(job, verdict.limits, held_by)
        if cursor.backfilling or not cursor.next or (blocking and blocking[0].user is not None):
            return
        if any(limit.full_of_jobs for limit in blocking) and not skip_none:
            cursor.backfill(())
            return
        class_of = self._state.waiting.class_of
        holders = {class_of[each.id] for each in self.reservations.holders(cursor.queue_key)}
        firsts, wanted = holders, set(cursor.rest()) if skip_none else set()
        if self._policy.backfills:
            unheaded = self._without_a_head(cursor, job_class, blocking)
            firsts.update(cursor.firsts(unheaded, self._reach))
            worth_trying = self._worth_trying(cursor.queue_key)
            wanted = {*wanted, *unheaded, *worth_trying} if wanted or unheaded else worth_trying
        cursor.backfill(wanted, firsts)

    def _reach(self, job_class: JobClass) -> NodeSet:
        return self._node_index.types.reach(job_class.shape)

    def _without_a_head(
        self, cursor: Cursor, head: JobClass, blocking: list[Limit]
    ) -> list[JobClass]:
        """Return the classes behind a line's first head that might be heads too."""
        if blocking:
            return list(cursor.rest())
        if len(self._node_index.types) < 2 and not self._state.waiting.tied:
            return []
        headed = (0, self._reach(head))
        return [each for each in cursor.rest() if self._reach(each) not in headed]

    def _worth_trying(self, queue_key: QueueKey) -> set[JobClass]:
        """Return the classes of the queue that might have room, or find victims."""
        state = self._state
        if self._with_room is None:
            self._with_room = {}
            for shape, classes in state.waiting.by_shape.items():
                if shape.node or state.pools or self._node_index.fits_anywhere(shape):
                    for job_class in classes:
                        self._with_room.setdefault(job_class.queue_key, set()).add(job_class)
        found = self._with_room.setdefault(queue_key, set())
        if self._preemptor.has_victims(queue_key):
            found.update(islice(state.waiting.by_queue[queue_key].values(), PREEMPTORS_TRIED))
        return found

    def _surely_waits(self, job_class: JobClass) -> bool:
        """Return True if it is quick to see that the class waits, and is no head.

        Room only shrinks during a pass.
        """
        state = self._state
        if state.pools or self._preemptor.would_try(job_class):
            return False
        few, job = self._node_index.few_that_may_fit(job_class.shape), state.jobs[job_class.next_id]
        if few is None or not self.reservations.has_head(job, self._reach(job_class)):
            return False
        if any(limit.blocks(job) for limit in limits_of(state, job)):
            return False
        return not few or self.reservations.shut_out(job, few)

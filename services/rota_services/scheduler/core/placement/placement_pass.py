"""Walks over the waiting jobs, gives each a verdict, and acts on it.

Claimants go first. Then the queue with the lowest share offers its next job class, again and
again. A job starts if it fits, if need be on nodes that a pool will add. Otherwise it preempts if
it may. Otherwise it waits, and `Reservations` keeps the jobs behind it from delaying it.
"""

from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from rota_events.facts import AllocationMade
from rota_events.policies import policy_of
from rota_events.state.entities import Job
from rota_events.state.waiting import JobClass, QueueKey, shape_of
from rota_services.scheduler.core.backfill.heads import Want
from rota_services.scheduler.core.backfill.reservations import Reservations
from rota_services.scheduler.core.backfill.windows import delays_any
from rota_services.scheduler.core.capacity.limits import limits_of
from rota_services.scheduler.core.capacity.lines import Group
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle.dispatch import start
from rota_services.scheduler.core.placement.backfill_candidates import (
    BackfillCandidates,
    admits_any,
)
from rota_services.scheduler.core.placement.budget import (
    STARTS_FOR_A_CLAIM,
    starts_left,
    starts_on,
)
from rota_services.scheduler.core.placement.claims import (
    claimant_can_start,
    has_claimants,
    serve_claims,
)
from rota_services.scheduler.core.placement.cursor import Cursor
from rota_services.scheduler.core.placement.node_choice import choose_nodes
from rota_services.scheduler.core.placement.ordering import walk
from rota_services.scheduler.core.placement.scale_up import lock_to_new_nodes
from rota_services.scheduler.core.placement.streak import start_streak
from rota_services.scheduler.core.placement.verdicts import Reason, Verdict, judge
from rota_services.scheduler.core.preemption.enforcement import enforce_queue_maxes
from rota_services.scheduler.core.preemption.preemptor import Preemptor

MOST_IDLE_PASSES = 8
"""A bound on passes in a row that only move reservations. They settle within two or three."""
MOST_BLOCKED_LINES = 16
"""After so many, a pass goes on only if some job may yet start, preempt or be a first head."""


def place(decision: DecisionBuilder, node_index: NodeIndex) -> None:
    """Start, preempt and reserve for the waiting jobs, until another pass would change nothing."""
    enforce_queue_maxes(decision)
    if not (decision.state.waiting.class_of or decision.state.reserved):
        return
    idle_passes = 0
    while idle_passes < MOST_IDLE_PASSES:
        node_index.refresh()
        if has_claimants(decision.state):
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
        self.reservations = Reservations(decision, node_index)
        self._preemptor = Preemptor(decision, node_index, self.reservations)
        self._candidates = BackfillCandidates(state, node_index, self.reservations, self._preemptor)
        self._blocked_lines = 0
        self._claimed_free_room = False
        self._claimed_without_victims = False
        self.served_any = False

    def run(self) -> bool:
        """Act on each verdict. Return False if that may have changed an earlier job's verdict."""
        state, decision = self._state, self._decision
        unlocks, settled, passed_by = decision.unlocks, True, False
        claims = has_claimants(state)
        next_look, left = MOST_BLOCKED_LINES, starts_left(state, decision.now_us)
        turns = walk(state, self._node_index, decision.now_us, hopeless=bool(state.pools))
        started, unserved = start_streak(decision, self._node_index, turns, left)
        left, self.served_any = left - started, bool(started)
        for cursor, job_class in chain(unserved, turns):
            if left <= 0:
                self._keep_promises()
                return not self.served_any  # Another pass renews the promises, and counts afresh.
            job, emitted = state.jobs[job_class.next_id], len(decision.facts)
            verdict = self.verdict_of(job)
            others = claims or self.reservations.involves_others_than(job)
            disturbances = self.reservations.disturbances
            if self._serve(verdict, job_class):
                cursor.advance(served=True)
                claimed = verdict.reason is not Reason.FITS or verdict.scale_up is not None
                made = (e for e in decision.facts[emitted:] if type(e) is AllocationMade)
                starts = sum(starts_on(state, each.node) for each in made)
                left -= STARTS_FOR_A_CLAIM if claimed else starts
                claims |= claimed
            else:
                self._leave_waiting(verdict, cursor, job_class)
            if decision.unlocks != unlocks or self._claimed_free_room:
                return False
            if settled and others and len(decision.facts) != emitted:
                undisturbed = not claims and disturbances == self.reservations.disturbances
                settled, passed_by = undisturbed and self._only_takes_room(verdict), True
            while cursor.backfilling and cursor.next and self._surely_waits(cursor):
                self._pass_over(cursor, has_head=True)
            if self._blocked_lines >= next_look:
                if self._nothing_is_left():
                    break
                next_look += MOST_BLOCKED_LINES
        if self._claimed_without_victims:
            return False
        # Without a reservation, a head's window may move, and other shares may give it one.
        return settled and (not passed_by or self.reservations.are_complete())

    def _keep_promises(self) -> None:
        """Start the jobs that fit and were reserved before now, which the budget must not delay.

        Newer ones wait, since past `patience` each start gives the next job a reservation.
        """
        for job in self.reservations.holders():
            if not (job.reservation and job.reservation.since_us < self._decision.now_us):
                continue
            if (verdict := self.verdict_of(job)).reason is Reason.FITS and not verdict.scale_up:
                self._serve(verdict, self._state.waiting.class_of[job.id])

    def _only_takes_room(self, verdict: Verdict) -> bool:
        """Return True if acting on the verdict has only left less room to the jobs before it.

        Usage also bears on limits, guarantees, victims, the cost of a pool's node and a policy's
        order.
        """
        state = self._state
        bears_on_more = verdict.limits or state.preempting or state.pools or self._policy.reorders
        return not (bears_on_more or self._node_index.lines.tied)

    def preview(self) -> Iterator[Verdict]:
        """Yield a verdict for every class in order, serving nobody.

        While a verdict is being read, the pass stands just before its job.
        """
        for cursor, job_class in walk(
            self._state, self._node_index, self._decision.now_us, hopeless=True
        ):
            yield (verdict := self.verdict_of(self._state.jobs[job_class.next_id]))
            self._leave_waiting(verdict, cursor, job_class, skip_none=True)

    def verdict_of(self, job: Job) -> Verdict:
        """Return the verdict that the job would get if it were considered next."""
        verdict = judge(self._decision, self._node_index, job, self.reservations.binding_now)
        if self._policy.backfills or verdict.reason not in (Reason.FITS, Reason.RESERVED):
            return verdict
        if self.reservations.head_before(job):
            return replace(verdict, reason=Reason.BEHIND_HEAD)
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
            if not plan.victims:
                # Its verdict has just ruled out other room, so the end of the pass is soon enough
                # to look for that again. Beginning anew would go over every claim for each one.
                self._claimed_free_room = claimant_can_start(self._state, claimant)
                self._claimed_without_victims = True
        else:
            return False
        self.reservations.served(job, nodes, verdict.limits, made)
        self._node_index.share_order.shares.forget(job_class.queue_key)
        self._preemptor.forget()
        self._candidates.forget()
        self.served_any = True
        return True

    def _sparing_reservations(self, verdict: Verdict) -> Verdict:
        """Move a job that may delay a reservation to other nodes, if there it would delay none."""
        job = verdict.job
        windows = self.reservations.outlasted_by(job)
        if not windows or not delays_any(windows, job, verdict.nodes, []):
            return verdict
        windows += verdict.windows
        nodes = choose_nodes(self._decision, self._node_index, job, shape_of(job), windows)
        if len(nodes) < job.count:
            return verdict
        return replace(verdict, nodes=nodes, windows=windows)

    def _leave_waiting(
        self, verdict: Verdict, cursor: Cursor, job_class: JobClass, *, skip_none: bool = False
    ) -> None:
        """Move past a job that waits. Behind a line's first head, go on to what may backfill."""
        job, blocking, line = verdict.job, verdict.blocking, cursor.line
        if verdict.reason is Reason.IMPOSSIBLE:
            cursor.advance(served=False)
            return
        held_by = verdict.windows if verdict.reason is Reason.RESERVED else []
        if self._policy.backfills or not self.reservations.head_before(job):
            self.reservations.add_head(job, verdict.limits, held_by)
        reach = self._node_index.types.reach(job_class.shape)
        want = reach, blocking[0].usage if blocking else None
        if blocking and blocking[0].user is not None:  # It holds up no other user.
            if not skip_none and cursor.group and self._blocks_its_user(verdict, cursor.group):
                cursor.leave_out(cursor.group, job.user)
            cursor.advance(served=False)
        elif cursor.backfilling:
            self._pass_over(cursor, self.reservations.heads.has(line.key, want) and not skip_none)
        else:
            self._blocked_lines += 1
            if blocking and line.user is not None and self._blocked_lines >= MOST_BLOCKED_LINES:
                cursor.ends_its_queue = not (skip_none or self._candidates.any_under(blocking[0]))
            self._begin_backfilling(cursor, verdict, want, skip_none)

    def _blocks_its_user(self, verdict: Verdict, group: Group) -> bool:
        """Return True if all of the user's jobs in the group would get this verdict, and wait."""
        cap, job = verdict.limits[0], verdict.job
        if cap is not verdict.blocking[0] or group.node:
            return False
        return not (
            self._preemptor.has_victims(QueueKey(job.queue, job.test))
            or admits_any(cap, group.by_size)
        )

    def _pass_over(self, cursor: Cursor, has_head: bool) -> None:
        """Move past a class that waits. Its group is done if it has a head, and is listed."""
        listed = cursor.group not in self._candidates.unlisted
        cursor.advance(served=False, group_done=has_head and listed)

    def _begin_backfilling(
        self, cursor: Cursor, head: Verdict, want: Want, skip_none: bool
    ) -> None:
        """Have the cursor offer only what might start, preempt, or be a head for other nodes."""
        line, class_of = cursor.line, self._state.waiting.class_of
        holders = {class_of[each.id] for each in self.reservations.holders(line.key)}
        wanted, groups = [], self._policy.backfills
        if skip_none:
            wanted = [each for group in line.groups.values() for _, each in group.by_rank]
        elif head.blocking and any(limit.full_of_jobs for limit in head.blocking):
            holders, groups = set(), False
        elif groups:
            wanted = self._candidates.behind(head.job, line, head.blocking)
        self._pass_over(cursor, self.reservations.heads.has(line.key, want))
        cursor.backfill(wanted, holders, groups=groups)

    def _surely_waits(self, cursor: Cursor) -> bool:
        """Return True if it is quick to see that the cursor's next class waits, and is no head.

        Room only shrinks during a pass.
        """
        state, node_index = self._state, self._node_index
        if state.pools or not cursor.next or self._preemptor.would_try(job_class := cursor.next[1]):
            return False
        want = node_index.types.reach(job_class.shape), None
        if not self.reservations.heads.has(cursor.line.key, want):
            return False
        few, job = node_index.few_that_fit(job_class.shape), state.jobs[job_class.next_id]
        if few is None:
            return False
        limits = limits_of(state, job)
        if limits and any(limit.blocks(job) for limit in limits):
            return False
        if cursor.group and not node_index.could_start(job, limits, self._decision.now_us):
            return False  # Passing over it would end its group's turn, which its verdict does not.
        reservations = self.reservations
        return not few or (
            reservations.shut_out(job, few) and not reservations.has_unplanned_heads_ahead(job)
        )

    def _nothing_is_left(self) -> bool:
        """Return whether all the wanted nodes have a head, and no job has room or a victim."""
        reaches = self._node_index.lines.all_reaches
        return self.reservations.heads.cover(reaches) and not self._candidates.any_left()

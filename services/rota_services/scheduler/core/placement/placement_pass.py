"""Walks over the waiting jobs, gives each a verdict, and acts on it.

Claimants go first. Then the queue with the lowest share offers its next job class, again and
again. A job starts if it fits, if need be on nodes that a pool will add. Otherwise it preempts if
it may. Otherwise, if it heads its queue, it gets a backfill window for later jobs to fit around.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from rota_events.policies import POLICIES
from rota_events.state.entities import Job
from rota_events.state.waiting import JobClass, QueueKey
from rota_services.scheduler.core.backfill.windows import BackfillWindows
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.capacity.shares import Shares
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle.dispatch import start
from rota_services.scheduler.core.placement.claims import claimant_can_start, serve_claims
from rota_services.scheduler.core.placement.ordering import QueueCursor, next_queue
from rota_services.scheduler.core.placement.scale_up import lock_to_new_nodes
from rota_services.scheduler.core.placement.verdicts import Reason, Verdict, judge
from rota_services.scheduler.core.preemption.enforcement import enforce_queue_maxes
from rota_services.scheduler.core.preemption.preemptor import PREEMPTORS_TRIED, Preemptor


def place(decision: DecisionBuilder, node_index: NodeIndex) -> None:
    """Start, preempt and reserve for the waiting jobs."""
    enforce_queue_maxes(decision)
    while True:
        node_index.refresh()
        if decision.state.reserved:
            serve_claims(decision, node_index)
        if PlacementPass(decision, node_index).run():
            return


class PlacementPass:
    """One walk over the queues. `run` acts on its verdicts, and `preview` only gives them."""

    def __init__(self, decision: DecisionBuilder, node_index: NodeIndex) -> None:
        self._decision = decision
        self._state = state = decision.state
        self._node_index = node_index
        self._policy = POLICIES[state.config.policy]
        self._shares = Shares(state)
        self.windows = BackfillWindows(decision, node_index)
        self.heads: dict[QueueKey, Job] = {}
        """The blocked job that heads each queue, as far as the pass has come."""
        self._preemptor = Preemptor(decision, node_index, self.windows)
        self._with_room: dict[QueueKey, list[JobClass]] | None = None
        self._claimed_free_room = False

    def run(self) -> bool:
        """Act on each verdict. Return False if the pass changed what it had already gone past."""
        unlocks = self._decision.unlocks
        for cursor, job_class in self._classes():
            verdict = self.verdict_of(self._state.jobs[job_class.next_id])
            if self._serve(verdict, job_class):
                cursor.advance(job_class, served=True)
            elif self._leave_waiting(verdict, cursor, job_class):
                cursor.backfill(job_class, self._worth_trying(job_class.queue_key))
            if self._decision.unlocks != unlocks or self._claimed_free_room:
                return False
            while cursor.backfilling and cursor.next and self._surely_waits(cursor.next[1]):
                cursor.advance(cursor.next[1], served=False)
        return not self.windows.close()

    def preview(self, wanted: Collection[JobClass]) -> Iterator[Verdict]:
        """Yield the verdicts in order, serving nobody. Behind a head, only those `wanted` come.

        While a verdict is being read, the pass stands just before its job.
        """
        by_queue: dict[QueueKey, list[JobClass]] = {}
        for job_class in wanted:
            by_queue.setdefault(job_class.queue_key, []).append(job_class)
        for cursor, job_class in self._classes():
            yield (verdict := self.verdict_of(self._state.jobs[job_class.next_id]))
            if self._leave_waiting(verdict, cursor, job_class):
                cursor.backfill(job_class, by_queue.get(job_class.queue_key, ()))

    def verdict_of(self, job: Job) -> Verdict:
        """Return the verdict that the job would get if it were considered next."""
        verdict = judge(self._decision, self._node_index, job, self.windows.binding)
        stopped = not self._policy.backfills and QueueKey(job.queue, job.test) in self.heads
        if stopped and verdict.reason in (Reason.FITS, Reason.RESERVED):
            return verdict._replace(reason=Reason.BEHIND_HEAD)
        return verdict

    def _classes(self) -> Iterator[tuple[QueueCursor, JobClass]]:
        """Yield the next class to consider. The caller must move its cursor on."""
        cursors = [
            QueueCursor(self._state, queue_key, self._shares, self._decision.now_us)
            for queue_key, classes in self._state.waiting.by_queue.items()
            if classes
        ]
        while cursors := [cursor for cursor in cursors if cursor.next]:
            cursor = next_queue(cursors, self._shares)
            if cursor.next:
                yield cursor, cursor.next[1]

    def _serve(self, verdict: Verdict, job_class: JobClass) -> bool:
        """Start the job, lock it to new nodes, or preempt for it. Return False if none can be."""
        decision, job = self._decision, verdict.job
        if verdict.reason is Reason.FITS:
            if verdict.scale_up:
                lock_to_new_nodes(decision, job, verdict.nodes, verdict.scale_up)
            else:
                start(decision, job, verdict.nodes)
            self._node_index.refresh()
            self.windows.served(job, verdict.nodes, verdict.windows, verdict.limits)
        elif plan := self._preemptor.plan(job, job_class, verdict.limits):
            claimant = self._preemptor.carry_out(job, plan)
            self._node_index.refresh()
            self.windows.served(job, [], [], [])
            self._claimed_free_room = not plan.victims and claimant_can_start(
                self._state, self._node_index, claimant
            )
        else:
            return False
        self._shares.forget(job_class.queue_key)
        self._preemptor.forget()
        return True

    def _leave_waiting(self, verdict: Verdict, cursor: QueueCursor, job_class: JobClass) -> bool:
        """Move the cursor past a job that waits, or return True if the job heads its queue."""
        job, blocking = verdict.job, verdict.blocking
        if cursor.backfilling or verdict.reason is Reason.IMPOSSIBLE:
            cursor.advance(job_class, served=False)
        elif blocking and blocking[0].user is not None:
            if not blocking[0].full_of_jobs:
                self.windows.add(job, blocking[:1], with_nodes=False)
            cursor.advance(job_class, served=False)
        elif any(limit.full_of_jobs for limit in blocking):
            cursor.next = None
        elif self.windows.yields_to_elder(job):
            cursor.advance(job_class, served=False)
        else:
            self.windows.add(job, verdict.limits, with_nodes=not blocking)
            self.heads[job_class.queue_key] = job
            return True
        return False

    def _worth_trying(self, queue_key: QueueKey) -> Iterable[JobClass]:
        """Return the classes that might be served behind the queue's blocked head."""
        state = self._state
        if not self._policy.backfills:
            return ()
        if self._with_room is None:
            self._with_room = {}
            for shape, classes in state.waiting.by_shape.items():
                if shape.node or state.pools or self._node_index.fits_anywhere(shape):
                    for job_class in classes:
                        self._with_room.setdefault(job_class.queue_key, []).append(job_class)
        found = set(self._with_room.get(queue_key, ()))
        if self._preemptor.has_victims(queue_key):
            found.update(islice(state.waiting.by_queue[queue_key].values(), PREEMPTORS_TRIED))
        return found

    def _surely_waits(self, job_class: JobClass) -> bool:
        """Return True if it is quick to see that the class waits. Room only shrinks in a pass."""
        if self._state.pools or self._preemptor.would_try(job_class):
            return False
        few = self._node_index.few_that_may_fit(job_class.shape)
        return few is not None and (
            not few or self.windows.shut_out(self._state.jobs[job_class.next_id], few)
        )

"""Decides which blocked jobs get room set aside, and which jobs must fit around them.

The first of the `heads` that want the same thing, in the order of all the queues, gets a
*reservation*, which is logged, lasts until the job starts, and binds every other job but for the
exceptions in `precedence`. So shares decide who gets the next reservation, and never take one away.
A job with a reservation is bound by older reservations only, so two jobs never wait for each other.
"""

from collections.abc import Iterable, Sequence

from rota_events import facts
from rota_events.model.config import lineage
from rota_events.model.resources import fits, is_share, scaled
from rota_events.policies import policy_of
from rota_events.state.cluster import Usage
from rota_events.state.entities import Allocation, Job
from rota_services.scheduler.core.backfill.heads import BlockedJob, Heads
from rota_services.scheduler.core.backfill.patience import longest_waiting
from rota_services.scheduler.core.backfill.planning import WindowPlanner
from rota_services.scheduler.core.backfill.precedence import (
    Precedence,
    is_overdue,
    may_borrow,
)
from rota_services.scheduler.core.backfill.promises import log_promise
from rota_services.scheduler.core.backfill.reserved_nodes import NodeCandidates
from rota_services.scheduler.core.backfill.windows import (
    BackfillWindow,
    delays_any,
    end_of,
)
from rota_services.scheduler.core.capacity.forecast import NEVER
from rota_services.scheduler.core.capacity.limits import Limit, limits_of
from rota_services.scheduler.core.capacity.lines import LineKey, line_of
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.capacity.node_types import NodeSet
from rota_services.scheduler.core.decision import DecisionBuilder

MOST_RESERVATIONS = 64
"""Beyond these, only jobs that have waited for `patience` get one."""


class Reservations:
    """The heads and reservations of one placement pass. It begins by renewing those in the log."""

    def __init__(self, decision: DecisionBuilder, node_index: NodeIndex) -> None:
        self._decision = decision
        self._state = state = decision.state
        self._node_index = node_index
        self._types = node_index.types
        self._backfills = policy_of(state).backfills
        self._precedence = Precedence(state, decision.now_us)
        self._overdue: dict[BackfillWindow, bool] = {}
        self.disturbances = 0
        """How often a reservation has ended, or may have been delayed."""
        self._reserved: dict[str, tuple[BlockedJob, BackfillWindow]] = {}
        """The oldest first."""
        self._by_node: dict[str, dict[BackfillWindow, BlockedJob]] = {}
        self.heads = Heads(state, self._precedence)
        self._unlogged: list[BackfillWindow] = []
        node_index.lines.refresh()
        self._impatient = longest_waiting(state, node_index, decision.now_us)
        self._planner = WindowPlanner(decision, node_index, self._impatient)
        self._firm: set[str] = set()
        """Those jobs, and the older reservations that they wait behind."""
        if state.promised or self._impatient:
            self._renew_all()

    def _renew_all(self) -> None:
        for job in sorted(self._state.promised.values(), key=_seniority):
            self._renew(job)
        for job in self._impatient:
            if job.id not in self._reserved:
                self._log(head := self._head(job), self._plan(head))
            self._firm.add(job.id)
        for _, window in reversed(self._reserved.values()) if self._firm else ():
            if window.rivals and window.job.id in self._firm:
                self._firm.update(each.job.id for each in window.rivals)

    def holders(self, line: LineKey | None = None) -> list[Job]:
        """Return the jobs that have a reservation, or those of one line, the oldest first."""
        return [head.job for head, _ in self._reserved.values() if line in (None, head.line)]

    def involves_others_than(self, job: Job) -> bool:
        """Return whether any other job is a head or has a reservation."""
        others_reserved = len(self._reserved) > (job.id in self._reserved)
        return others_reserved or self.heads.include_others_than(job)

    def are_complete(self) -> bool:
        """Return whether every head has a reservation, and so has every job past `patience`."""
        if self.heads.needless or any(each.job.id not in self._reserved for each in self.heads):
            return False
        self._node_index.lines.refresh()
        impatient = longest_waiting(self._state, self._node_index, self._decision.now_us)
        return all(job.id in self._firm for job in impatient)

    def head_before(self, job: Job) -> Job | None:
        """Return the first head that the job must not overtake under a policy with no backfill."""
        heads = () if job.id in self._reserved else self.heads.ahead_of(job)
        return next((h.job for h in heads if not h.blocking or h.blocking[0].user is None), None)

    def add_head(self, job: Job, limits: list[Limit], held_by: list[BackfillWindow]) -> None:
        """Note a blocked job, and reserve for it if it is the first head for what it wants.

        A job that has room, but is `held_by` the window of a job ahead of it, is no head. Nor are
        those behind it that want the same.
        """
        state, head = self._state, self._head(job, limits)
        queue_key, _ = line = head.line
        if self.heads.has(line, head.want):
            return
        if held_by and any(self._precedence.is_ahead(each.job, job) for each in held_by):
            self.heads.needless.add((line, head.want))
            return
        self.heads.add(head)
        for holder, window in self._older_than(job):
            # Past a policy's `depth`, a job may come up after one that it is ahead of.
            if self._takes_over(head, holder, window) and not self.heads.include(holder.job):
                self._end(window.job, f"{job.id} is ahead of it")
        contested = (
            len(state.queues) > 1
            or line[1] is not None
            or len(state.waiting.by_queue[queue_key]) > 1
        )
        if self.heads.first[head.want] is head and contested and job.id not in self._reserved:
            self._reserve(head)

    def binding(self, job: Job) -> list[BackfillWindow]:
        """Return the windows that the job must fit around, but for those that it ends within."""
        return self._binding_among(job, self._older_than(job))

    def binding_now(self, job: Job) -> list[BackfillWindow]:
        """Return `binding`, less windows that cannot keep the job from starting now.

        Those are other queues' windows that have neither a limit of the job's nor a node on which
        it has room. They are left out only if that is quick, and no verdict depends on them.
        """
        state, older = self._state, self._older_than(job)
        few = self._node_index.few_that_fit(state.waiting.shape_of(job)) if older[1:] else None
        if few is not None:
            places = [*map(state.on_node, few), *(each.usage for each in limits_of(state, job))]
            older = [
                (head, window)
                for head, window in older
                if head.job.queue == job.queue or not window.needs.keys().isdisjoint(places)
            ]
        return self._binding_among(job, older)

    def _binding_among(
        self, job: Job, older: list[tuple[BlockedJob, BackfillWindow]]
    ) -> list[BackfillWindow]:
        if not (older or self.heads.by_queue):
            return []
        end_us = self._end_of(job)
        windows = [
            window
            for head, window in older
            if end_us > window.not_before_us and self._binds(head, window, job)
        ]
        for head in self._unreserved_heads_ahead(job):
            if head.window is None:
                head.window = self._plan(head, with_nodes=not head.blocking)
                self._unlogged.append(head.window)
            if end_us > head.window.not_before_us:
                windows.append(head.window)
        return windows

    def outlasted_by(self, job: Job) -> list[BackfillWindow]:
        """Return the other jobs' reservations that the job would outlast, binding or not."""
        if not self._reserved:
            return []
        end_us = end_of(job, self._decision.now_us)
        return [
            w for _, w in self._reserved.values() if w.job is not job and end_us > w.not_before_us
        ]

    def shut_out(self, job: Job, nodes: Iterable[str]) -> bool:
        """Return True if it is quick to see that the job may use none of the nodes.

        Only the reservations are looked at, and not the windows of other heads.
        """
        if job.id in self._reserved:
            return False
        end_us = self._end_of(job)
        for name in nodes:
            if name not in self._by_node:
                return False
            for window, head in self._by_node[name].items():
                if (
                    end_us > window.not_before_us
                    and not fits(job.resources, window.spare_on[name])
                    and self._binds(head, window, job)
                ):
                    break
            else:
                return False
        return True

    def binding_all_behind(self, head: Job, shortest: Job) -> list[BackfillWindow]:
        """Return reservations that bind all the jobs behind a head, given the `shortest`."""
        state, now_us, end_us = self._state, self._decision.now_us, self._end_of(shortest)
        guaranteed = any(state.queues[name].settings.guaranteed for name in lineage(head.queue))
        return [
            window
            for _, window in self._reserved.values()
            if end_us > window.not_before_us
            and not may_borrow(window, shortest, now_us)
            and not self._precedence.is_ahead(head, window.job)
            and (window.job.queue == head.queue or not guaranteed)
        ]

    def has_unplanned_heads_ahead(self, job: Job) -> bool:
        """Return whether `binding` would work out a window. When that happens may not vary."""
        return any(head.window is None for head in self._unreserved_heads_ahead(job))

    def log_heads_ahead(self, job: Job) -> None:
        """Reserve for the heads ahead of a job that preempts, so that they still bind its claim."""
        for head in self._unreserved_heads_ahead(job):
            if head.window:
                self._log(head, self._plan(head))

    def overdue_by(self, job: Job) -> str:
        """Return what a job that is starting has waited out, if it goes first only for that."""
        if job.id not in self._reserved:
            return ""
        _, window = self._reserved[job.id]
        passed = [head.job for head in self.heads if self._compete(head, window)]
        if passed and job in self._impatient:
            return "patience"
        return "guarantee" if any(self._precedence.is_owed_more(e, job) for e in passed) else ""

    def served(
        self, job: Job, nodes: list[str], limits: list[Limit], made: Sequence[Allocation]
    ) -> None:
        """Take what the job was given out of the spare room of the windows that it outlasts."""
        self._precedence.forget()
        if not (self._reserved or self._unlogged):
            return
        self._drop(job)
        self._overdue.clear()
        end_us = end_of(job, self._decision.now_us)
        for window in [window for _, window in self._reserved.values()] + self._unlogged:
            if end_us > window.not_before_us and (
                limits or not window.spare_on.keys().isdisjoint(nodes)
            ):
                delays = delays_any([window], job, nodes, limits)
                if delays:
                    self._decision.overtakers[window.job.id] = job.id
                self.disturbances += delays or is_share(job.resources)
                window.charge(job, nodes, limits, made)

    def _end_of(self, job: Job) -> int:
        """Return when the job would end, as far as the policy lets a window count on that."""
        return end_of(job, self._decision.now_us) if self._backfills else NEVER

    def _head(self, job: Job, limits: list[Limit] | None = None) -> BlockedJob:
        limits = limits_of(self._state, job) if limits is None else limits
        return BlockedJob(job, line_of(self._state, job), self._reach(job), limits)

    def _reach(self, job: Job) -> NodeSet:
        return self._types.reach(self._state.waiting.shape_of(job))

    def _older_than(self, job: Job) -> list[tuple[BlockedJob, BackfillWindow]]:
        older = []
        for each in self._reserved.values():
            if each[0].job is job:
                break
            if each[0].job.test == job.test:
                older.append(each)
        return older

    def _leading_heads(self) -> list[BlockedJob]:
        """Return the heads that have a reservation, and those that are first for what they want."""
        return [head for head, _ in self._reserved.values()] + list(self.heads.first.values())

    def _unreserved_heads_ahead(self, job: Job) -> list[BlockedJob]:
        return [] if job.id in self._reserved else self.heads.ahead_of(job, but=self._reserved)

    def _binds(self, holder: BlockedJob, window: BackfillWindow, job: Job) -> bool:
        if window.until_us == NEVER and may_borrow(window, job, self._decision.now_us):
            return False
        if job.queue != holder.job.queue:
            return not self._precedence.is_owed_more(job, holder.job) or self._is_overdue(window)
        if self._may_go_first(job, self._reach(job), holder):
            return holder.job.id in self._firm and self._is_overdue(window)
        return True

    def _is_overdue(self, window: BackfillWindow) -> bool:
        if window not in self._overdue:
            self._overdue[window] = is_overdue(self._state, window)
        return self._overdue[window]

    def _may_go_first(self, job: Job, reach: NodeSet, holder: BlockedJob) -> bool:
        """Return whether the job is ahead, by priority or else with nowhere else to run."""
        return (
            job.priority > holder.job.priority or not reach & ~holder.reach
        ) and self._precedence.is_ahead(job, holder.job)

    def _takes_over(self, head: BlockedJob, holder: BlockedJob, window: BackfillWindow) -> bool:
        """Return whether a head keeps the window's job, which is behind it, from a reservation."""
        return (
            head.job.queue == window.job.queue
            and self._may_go_first(head.job, head.reach, holder)
            and window.job not in self._impatient
            and self._compete(head, window)
        )

    def _compete(self, head: BlockedJob, window: BackfillWindow) -> bool:
        if any(limit.usage in window.needs for limit in head.blocking):
            return any(
                limit.full_of_jobs
                or limit.lacks(head.job).keys() & window.needs[limit.usage].keys()
                for limit in head.blocking
                if limit.usage in window.needs
            )
        return not head.blocking and bool(head.reach & self._types.set_of(window.nodes))

    def _reserve(self, head: BlockedJob) -> None:
        """Log a reservation for a first head, unless it needs none or may have none."""
        if len(self._reserved) >= MOST_RESERVATIONS:
            return
        others = self._leading_heads()
        alone = not any(e.reach & head.reach and e.reach != head.reach for e in others)
        if (
            alone
            and head.blocking
            and all(_any_end_will_do(head.job, e.usage) for e in head.blocking)
        ):
            return
        window = self._plan(head)
        usages = [self._state.on_node(name) for name in window.nodes]
        needless = not head.blocking and all(_any_end_will_do(head.job, each) for each in usages)
        if not window.needs or (alone and needless and not window.rivals):
            return
        for earlier in list(self.heads.first.values()):
            if earlier is not head and earlier.job.id not in self._reserved:
                shared = any(limit.usage in window.needs for limit in earlier.limits)
                if (
                    not earlier.blocking
                    and earlier.reach
                    and (shared or earlier.reach & head.reach)
                ):
                    self._log_unless_taken_over(earlier, self._plan(earlier))
                    window = self._plan(head)
        self._log_unless_taken_over(head, window)

    def _log_unless_taken_over(self, head: BlockedJob, window: BackfillWindow) -> None:
        ahead = self._unreserved_heads_ahead(head.job)
        if not any(self._takes_over(each, head, window) for each in ahead):
            self._log(head, window)

    def _renew(self, job: Job) -> None:
        """Keep the job's nodes while they serve, so that its start only comes nearer.

        Where nobody can say when they will clear, a job that never ends might sit on them. So then
        the reservation moves on at each review.
        """
        job_class, had = self._state.waiting.class_of.get(job.id), job.reservation
        if had is None or job_class is None:
            return self._end(job, "it is not ready")
        if job_class.next_id != job.id:
            return self._end(job, f"{job_class.next_id} is ahead of it")
        head = self._head(job)
        if window := self._planner.kept(head, had, self._older_windows(head, had.nodes)):
            return self._log(head, window)
        if not self._node_index.could_start(job, head.limits, self._decision.now_us):
            return self._end(job, "it could not start even on an idle cluster")
        candidates = NodeCandidates(self._decision, self._node_index, job)
        reviewed = (had.review_us or 0) <= self._decision.now_us
        if not candidates.still_serve(had.nodes) or self._planner.needs_no_node(head):
            window = self._plan(head)  # Choosing nodes afresh serves as the review, if one is due.
            return self._log(head, window, reviewed=reviewed and bool(window.nodes))
        window = self._plan(head, had.nodes)
        if reviewed and (soonest := self._plan(head)).until_us < window.until_us:
            window = soonest
        elif reviewed and window.until_us == NEVER:
            window = self._plan(head, candidates.after(had.nodes))
        self._log(head, window, reviewed=reviewed)
        return self._planner.keep(head, window)

    def _older_windows(self, head: BlockedJob, nodes: list[str] | None) -> list[BackfillWindow]:
        """Return the older reservations, or at least those that the job would meet on `nodes`."""
        if nodes and len(nodes) == 1 and not (head.limits or head.job.id in self._reserved):
            return list(self._by_node.get(nodes[0], ()))
        return [window for _, window in self._older_than(head.job)]

    def _plan(
        self, head: BlockedJob, nodes: list[str] | None = None, *, with_nodes: bool = True
    ) -> BackfillWindow:
        """Return the head's window behind the older reservations, on `nodes` or the best ones."""
        older = self._older_windows(head, nodes)
        if nodes is None and with_nodes:
            nodes = self._planner.soonest_nodes(head, older, self._leading_heads())
        return self._planner.window(head, nodes, older)

    def _log(self, head: BlockedJob, window: BackfillWindow, *, reviewed: bool = False) -> None:
        log_promise(self._decision, window, reviewed=reviewed)
        self._reserved[head.job.id] = head, window
        for name in window.spare_on:
            self._by_node.setdefault(name, {})[window] = head
        self._overdue.clear()

    def _end(self, job: Job, reason: str) -> None:
        self._decision.emit(facts.JobUnreserved(job=job.id, reason=reason))
        self._drop(job)

    def _drop(self, job: Job) -> None:
        if dropped := self._reserved.pop(job.id, None):
            for name in dropped[1].spare_on:
                del self._by_node[name][dropped[1]]
            self.disturbances += 1


def _seniority(job: Job) -> tuple[int, int, int]:
    had = job.reservation
    return (had.since_us, had.since_seq, job.seen) if had else (NEVER, 0, job.seen)


def _any_end_will_do(job: Job, usage: Usage) -> bool:
    """Return whether the end of any one allocation there makes room, so that none need be saved."""
    running = usage.allocations
    return (job.count == 1 and bool(running) and not usage.claimed) and (
        usage.used == scaled(job.resources, len(running))
        or all(fits(job.resources, each.resources) for each in running.values())
    )

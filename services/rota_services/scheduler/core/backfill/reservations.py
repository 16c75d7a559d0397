"""Decides which blocked jobs get room set aside, and which jobs must fit around them.

A *head* is the first blocked job of its line among those that want the same nodes, or wait for the
same limit. No job behind a head in its queue may delay it. The first such head in the order of all
the queues also gets a *reservation*, which is logged, lasts until the job starts, and binds every
other job but for the exceptions in `precedence`. So shares decide who gets the next reservation,
and never take one away. A job with a reservation is bound by older reservations only, so two jobs
never wait for each other.
"""

from collections.abc import Collection, Container, Iterable, Sequence

from rota_events import facts
from rota_events.model.config import lineage
from rota_events.model.resources import add, fits, is_share, scaled
from rota_events.policies import policy_of
from rota_events.state.cluster import Usage
from rota_events.state.entities import Allocation, Job, Reservation
from rota_events.state.waiting import QueueKey, shape_of
from rota_services.scheduler.core.backfill.patience import longest_waiting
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
    rivals_among,
)
from rota_services.scheduler.core.capacity.devices import charge_of
from rota_services.scheduler.core.capacity.forecast import NEVER, moves_with_time
from rota_services.scheduler.core.capacity.limits import Limit, limits_of
from rota_services.scheduler.core.capacity.lines import LineKey, line_of
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.capacity.node_types import NodeSet
from rota_services.scheduler.core.decision import DecisionBuilder

MOST_RESERVATIONS = 64
"""Beyond these, only jobs that have waited for `patience` get one."""

Want = tuple[NodeSet, Usage | None]
"""The nodes that could hold a job, and the first limit that blocks it."""


class Head:
    """A blocked job that others must not delay. Its `window` is worked out when first needed."""

    __slots__ = ("blocking", "job", "limits", "line", "reach", "want", "window")

    def __init__(self, job: Job, line: LineKey, reach: NodeSet, limits: list[Limit]) -> None:
        self.job = job
        self.line = line
        self.reach = reach
        self.limits = limits
        self.blocking = [limit for limit in limits if limit.blocks(job)] if limits else limits
        self.want: Want = reach, self.blocking[0].usage if self.blocking else None
        self.window: BackfillWindow | None = None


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
        self._reserved: dict[str, tuple[Head, BackfillWindow]] = {}
        """The oldest first."""
        self._by_node: dict[str, list[tuple[Head, BackfillWindow]]] | None = None
        self._heads: dict[QueueKey, list[Head]] = {}
        self._lines: dict[LineKey, dict[Want, Head]] = {}
        self._held: set[tuple[LineKey, Want]] = set()
        """Where the first job to want something waits only for a job ahead of it."""
        self._first_heads: dict[Want, Head] = {}
        self._unlogged: list[BackfillWindow] = []
        node_index.lines.refresh()
        self._impatient = longest_waiting(state, node_index, decision.now_us)
        self._firm: set[str] = set()
        """Those jobs, and the older reservations that they wait behind."""
        if state.reserved or self._impatient:
            self._renew_all()

    def _renew_all(self) -> None:
        for job in sorted(self._state.reserved.values(), key=_seniority):
            if job.reservation and not job.reservation.kept:
                self._renew(job)
        for job in self._impatient:
            if job.id not in self._reserved:
                self._log(head := self._head(job), self._plan(head))
            self._firm.add(job.id)
        for _, window in reversed(self._reserved.values()) if self._firm else ():
            if window.rivals and window.job.id in self._firm:
                self._firm.update(each.job.id for each in window.rivals)

    def holders(self, line: LineKey) -> list[Job]:
        """Return the jobs of the line that have a reservation."""
        return [head.job for head, _ in self._reserved.values() if head.line == line]

    def involves_others_than(self, job: Job) -> bool:
        """Return whether any other job is a head or has a reservation."""
        if len(self._reserved) > (job.id in self._reserved) or len(self._heads) > 1:
            return True
        heads = next(iter(self._heads.values()), [])
        return len(heads) > (bool(heads) and heads[0].job is job)

    def all_heads_are_logged(self) -> bool:
        """Return whether every head so far has a reservation, and none has been found needless."""
        heads = (head for heads in self._heads.values() for head in heads)
        return not self._held and all(head.job.id in self._reserved for head in heads)

    def has_head(self, line: LineKey, want: Want) -> bool:
        """Return whether the line has a head that wants this, or has been found to need none."""
        return want in self._lines.get(line, ()) or (line, want) in self._held

    def has_heads_for(self, reaches: Collection[NodeSet]) -> bool:
        """Return whether some head waits for room on each of these sets of nodes."""
        return all((reach, None) in self._first_heads for reach in reaches)

    def head_before(self, job: Job) -> Job | None:
        """Return the first head that the job must not overtake under a policy with no backfill."""
        heads = self._heads_ahead(job)
        return next((h.job for h in heads if not h.blocking or h.blocking[0].user is None), None)

    def add_head(self, job: Job, limits: list[Limit], held_by: list[BackfillWindow]) -> None:
        """Note a blocked job, and reserve for it if it is the first head for what it wants.

        A job that has room, but is `held_by` the window of a job ahead of it, is no head. Nor are
        those behind it that want the same.
        """
        state, head = self._state, self._head(job, limits)
        queue_key, _ = line = head.line
        if self.has_head(line, head.want):
            return
        if held_by and any(self._precedence.is_ahead(each.job, job) for each in held_by):
            self._held.add((line, head.want))
            return
        self._lines.setdefault(line, {})[head.want] = head
        self._heads.setdefault(queue_key, []).append(head)
        is_first = self._first_heads.setdefault(head.want, head) is head
        for _, window in self._older_than(job):
            # Past a policy's `depth`, a job may come up after one that it is ahead of.
            if self._takes_over(head, window) and not self._is_head(window.job):
                self._end(window.job, f"{job.id} is ahead of it")
        contested = (
            len(state.queues) > 1
            or line[1] is not None
            or len(state.waiting.by_queue[queue_key]) > 1
        )
        if is_first and contested and job.id not in self._reserved:
            self._reserve(head)

    def binding(self, job: Job) -> list[BackfillWindow]:
        """Return the windows that the job must fit around, but for those that it ends within."""
        if not (self._reserved or self._heads):
            return []
        end_us = self._end_of(job)
        windows = [
            window
            for head, window in self._older_than(job)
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
        end_us, on_node = self._end_of(job), self._reserved_nodes()
        for name in nodes:
            for head, window in on_node.get(name, ()):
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

    def _reserved_nodes(self) -> dict[str, list[tuple[Head, BackfillWindow]]]:
        if self._by_node is None:
            self._by_node = {}
            for head, window in self._reserved.values():
                for name in window.spare_on:
                    self._by_node.setdefault(name, []).append((head, window))
        return self._by_node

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
        heads = (head for heads in self._heads.values() for head in heads)
        passed = [head.job for head in heads if self._compete(head, window)]
        if passed and job in self._impatient:
            return "patience"
        return "guarantee" if any(self._precedence.is_owed_more(e, job) for e in passed) else ""

    def served(
        self, job: Job, nodes: list[str], limits: list[Limit], made: Sequence[Allocation]
    ) -> None:
        """Take what the job was given out of the spare room of the windows that it outlasts."""
        if not (self._reserved or self._unlogged):
            return
        self._drop(job)
        self._precedence.forget()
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

    def _is_head(self, job: Job) -> bool:
        return any(head.job is job for head in self._heads.get(QueueKey(job.queue, job.test), ()))

    def _end_of(self, job: Job) -> int:
        """Return when the job would end, as far as the policy lets a window count on that."""
        return end_of(job, self._decision.now_us) if self._backfills else NEVER

    def _head(self, job: Job, limits: list[Limit] | None = None) -> Head:
        limits = limits_of(self._state, job) if limits is None else limits
        return Head(job, line_of(self._state, job), self._reach(job), limits)

    def _reach(self, job: Job) -> NodeSet:
        return self._types.reach(self._state.waiting.shape_of(job))

    def _older_than(self, job: Job) -> list[tuple[Head, BackfillWindow]]:
        older = []
        for each in self._reserved.values():
            if each[0].job is job:
                break
            if each[0].job.test == job.test:
                older.append(each)
        return older

    def _leading_heads(self) -> list[Head]:
        """Return the heads that have a reservation, and those that are first for what they want."""
        return [head for head, _ in self._reserved.values()] + list(self._first_heads.values())

    def _heads_ahead(self, job: Job, *, but: Container[str] = ()) -> list[Head]:
        """Return the heads of higher priority in the job's queue, and the others of its line."""
        if not self._heads or job.id in self._reserved:
            return []
        queue_key, _ = line = line_of(self._state, job)
        ahead = []
        for head in self._heads.get(queue_key, ()):
            if head.job.priority <= job.priority:
                break
            if head.job.id not in but:
                ahead.append(head)
        for head in self._lines.get(line, {}).values():
            other = head.job
            if (
                other.id not in but
                and other.priority == job.priority
                and self._precedence.is_ahead(other, job)
            ):
                ahead.append(head)
        return ahead

    def _unreserved_heads_ahead(self, job: Job) -> list[Head]:
        return self._heads_ahead(job, but=self._reserved)

    def _binds(self, holder: Head, window: BackfillWindow, job: Job) -> bool:
        if window.until_us == NEVER and may_borrow(window, job, self._decision.now_us):
            return False
        if job.queue != holder.job.queue:
            return not self._precedence.is_owed_more(job, holder.job) or self._is_overdue(window)
        if self._may_go_first(job, holder.job):
            return holder.job.id in self._firm and self._is_overdue(window)
        return True

    def _is_overdue(self, window: BackfillWindow) -> bool:
        if window not in self._overdue:
            self._overdue[window] = is_overdue(self._state, window)
        return self._overdue[window]

    def _may_go_first(self, job: Job, holder: Job) -> bool:
        """Return whether the job is ahead, by priority or else with nowhere else to run."""
        return self._precedence.is_ahead(job, holder) and (
            job.priority > holder.priority or not self._reach(job) & ~self._reach(holder)
        )

    def _takes_over(self, head: Head, window: BackfillWindow) -> bool:
        """Return whether a head keeps the window's job, which is behind it, from a reservation."""
        return (
            head.job.queue == window.job.queue
            and self._may_go_first(head.job, window.job)
            and window.job not in self._impatient
            and self._compete(head, window)
        )

    def _compete(self, head: Head, window: BackfillWindow) -> bool:
        if any(limit.usage in window.needs for limit in head.blocking):
            return any(
                limit.full_of_jobs
                or limit.lacks(head.job).keys() & window.needs[limit.usage].keys()
                for limit in head.blocking
                if limit.usage in window.needs
            )
        return not head.blocking and bool(head.reach & self._types.set_of(window.nodes))

    def _reserve(self, head: Head) -> None:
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
        for earlier in list(self._first_heads.values()):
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

    def _log_unless_taken_over(self, head: Head, window: BackfillWindow) -> None:
        ahead = self._unreserved_heads_ahead(head.job)
        if not any(self._takes_over(each, window) for each in ahead):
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
        if window := self._unchanged_window(head, had):
            return self._log(head, window)
        if not self._node_index.could_start(job, head.limits, self._decision.now_us):
            return self._end(job, "it could not start even on an idle cluster")
        candidates = NodeCandidates(self._decision, self._node_index, job)
        if not candidates.still_serve(had.nodes) or self._needs_no_node(head):
            return self._log(head, self._plan(head))
        window = self._plan(head, had.nodes)
        reviewed = (had.review_us or 0) <= self._decision.now_us
        if reviewed and (soonest := self._plan(head)).until_us < window.until_us:
            window = soonest
        elif reviewed and window.until_us == NEVER:
            window = self._plan(head, candidates.after(had.nodes))
        self._log(head, window, reviewed=reviewed)
        return self._keep_window(head, window)

    def _keep_window(self, head: Head, window: BackfillWindow) -> None:
        """Keep a window for later passes, if it follows from one node and from its rivals alone."""
        state, job, now_us = self._state, head.job, self._decision.now_us
        if job.count == len(window.nodes) == 1 and not (head.limits or job.failed_on):
            name = window.nodes[0]
            stale = moves_with_time(state, name, now_us) or state.nodes[name].ends_us is not None
            holds_us = now_us if stale else window.room_from_us
            state.on_node(name).cache[job.id] = window, job.reservation, self._backfills, holds_us

    def _unchanged_window(self, head: Head, had: Reservation) -> BackfillWindow | None:
        now_us = self._decision.now_us
        kept = self._state.on_node(had.nodes[0]).cache.get(head.job.id) if had.nodes else None
        if kept is None or head.limits or (had.review_us or 0) <= now_us:
            return None
        window: BackfillWindow = kept[0]
        same = kept[1] is had and kept[2] == self._backfills and now_us <= kept[3]
        return (
            window
            if same and window.rivals == rivals_among(self._older_windows(head.job), window.needs)
            else None
        )

    def _older_windows(self, job: Job) -> list[BackfillWindow]:
        return [window for _, window in self._older_than(job)] if self._reserved else []

    def _plan(
        self, head: Head, nodes: list[str] | None = None, *, with_nodes: bool = True
    ) -> BackfillWindow:
        """Return the head's window behind the older reservations, on `nodes` or the best ones."""
        state, now_us, job = self._state, self._decision.now_us, head.job
        older = self._older_windows(job)
        if nodes is None and with_nodes and not self._needs_no_node(head):
            scarce = 0
            for other in self._leading_heads():
                scarce |= other.reach if head.reach & ~other.reach else 0
            from_us = self._limits_free_us(head)
            nodes = NodeCandidates(self._decision, self._node_index, job).soonest(
                older, scarce, head.blocking, now_us if from_us == NEVER else from_us
            )
        # A user who is at their own cap holds up nobody else, unless the time to start is known.
        own_cap = not nodes and head.blocking and head.blocking[0].user is not None
        limits = [each for each in head.limits if each.user is not None] if own_cap else head.limits
        window = BackfillWindow(state, now_us, job, nodes, limits, older)
        if own_cap and self._limits_free_us(head) == NEVER:
            window.until_us = NEVER  # A limit that the window leaves out still holds the job.
        if head.blocking and window.until_us == NEVER:
            # The job starts only once work under its limit has ended, and it gets that work's room.
            for name, spare in window.spare_on.items():
                for each in state.on_node(name).allocations.values():
                    if not each.stopping and each.id in head.blocking[0].usage.allocations:
                        add(spare, charge_of(state.nodes[name], each))
        return window

    def _limits_free_us(self, head: Head) -> int:
        now_us = self._decision.now_us
        if not head.blocking:
            return now_us
        return BackfillWindow(self._state, now_us, head.job, None, head.blocking, []).until_us

    def _needs_no_node(self, head: Head) -> bool:
        """Return whether a limit would make the job keep free nodes idle for an unknown time."""
        if not head.blocking or self._limits_free_us(head) != NEVER:
            return False
        own_cap = head.blocking[0].user is not None and head.job not in self._impatient
        return own_cap or self._node_index.fits_anywhere(shape_of(head.job))

    def _log(self, head: Head, window: BackfillWindow, *, reviewed: bool = False) -> None:
        log_promise(self._decision, window, reviewed=reviewed)
        self._reserved[head.job.id], self._by_node = (head, window), None
        self._overdue.clear()

    def _end(self, job: Job, reason: str) -> None:
        self._decision.emit(facts.JobUnreserved(job=job.id, reason=reason))
        self._drop(job)

    def _drop(self, job: Job) -> None:
        if self._reserved.pop(job.id, None):
            self._by_node = None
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

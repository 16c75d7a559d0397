"""Plans the window of a blocked job, and keeps it for later passes while nothing changes it."""

from collections.abc import Sequence

from msgspec import Struct

from rota_events.model.resources import add
from rota_events.policies import policy_of
from rota_events.state.entities import Job, Reservation
from rota_events.state.waiting import shape_of
from rota_services.scheduler.core.backfill.heads import BlockedJob
from rota_services.scheduler.core.backfill.reserved_nodes import NodeCandidates
from rota_services.scheduler.core.backfill.windows import BackfillWindow, rivals_among
from rota_services.scheduler.core.capacity.devices import charge_of
from rota_services.scheduler.core.capacity.forecast import NEVER, moves_with_time
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.decision import DecisionBuilder


class _KeptWindow(Struct):
    """A window in its node's cache, with all else that it rests on."""

    window: BackfillWindow
    reservation: Reservation | None
    backfills: bool
    holds_until_us: int


class WindowPlanner:
    """Plans windows at one instant. The `impatient` jobs have waited for `patience`."""

    def __init__(
        self, decision: DecisionBuilder, node_index: NodeIndex, impatient: list[Job]
    ) -> None:
        self._decision = decision
        self._state, self._now_us = decision.state, decision.now_us
        self._node_index = node_index
        self._impatient = impatient

    def soonest_nodes(
        self, head: BlockedJob, older: Sequence[BackfillWindow], others: list[BlockedJob]
    ) -> list[str] | None:
        """Return the nodes to wait for, sparing those that the `others` need, or None for none."""
        if self.needs_no_node(head):
            return None
        scarce = 0
        for other in others:
            scarce |= other.reach if head.reach & ~other.reach else 0
        from_us = self._limits_free_us(head)
        return NodeCandidates(self._decision, self._node_index, head.job).soonest(
            older, scarce, head.blocking, self._now_us if from_us == NEVER else from_us
        )

    def needs_no_node(self, head: BlockedJob) -> bool:
        """Return whether a limit would make the job keep free nodes idle for an unknown time."""
        if not head.blocking or self._limits_free_us(head) != NEVER:
            return False
        own_cap = head.blocking[0].user is not None and head.job not in self._impatient
        return own_cap or self._node_index.fits_anywhere(shape_of(head.job))

    def window(
        self, head: BlockedJob, nodes: list[str] | None, older: Sequence[BackfillWindow]
    ) -> BackfillWindow:
        """Return the job's window on these nodes, behind the `older` ones."""
        state = self._state
        # A user who is at their own cap holds up nobody else, unless the time to start is known.
        own_cap = not nodes and head.blocking and head.blocking[0].user is not None
        limits = [each for each in head.limits if each.user is not None] if own_cap else head.limits
        window = BackfillWindow(state, self._now_us, head.job, nodes, limits, older)
        if own_cap and self._limits_free_us(head) == NEVER:
            window.until_us = NEVER  # A limit that the window leaves out still holds the job.
        if head.blocking and window.until_us == NEVER:
            # The job starts only once work under its limit has ended, and it gets that work's room.
            for name, spare in window.spare_on.items():
                for each in state.on_node(name).allocations.values():
                    if not each.stopping and each.id in head.blocking[0].usage.allocations:
                        add(spare, charge_of(state.nodes[name], each))
        return window

    def keep(self, head: BlockedJob, window: BackfillWindow) -> None:
        """Keep a logged window, if it follows from one node and from its rivals alone."""
        state, job, now_us = self._state, head.job, self._now_us
        if job.count == len(window.nodes) == 1 and not (head.limits or job.failed_on):
            name = window.nodes[0]
            moves = moves_with_time(state, name, now_us) or state.nodes[name].ends_us is not None
            holds_until_us = now_us if moves else window.room_from_us
            kept = _KeptWindow(window, job.reservation, policy_of(state).backfills, holds_until_us)
            state.on_node(name).cache[_KeptWindow, job.id] = kept

    def kept(
        self, head: BlockedJob, had: Reservation, older: Sequence[BackfillWindow]
    ) -> BackfillWindow | None:
        """Return the window that was kept for this reservation, if planning would give it again."""
        if head.limits or not had.nodes or (had.review_us or 0) <= self._now_us:
            return None
        cache = self._state.on_node(had.nodes[0]).cache
        kept: _KeptWindow | None = cache.get((_KeptWindow, head.job.id))
        if kept is None or kept.reservation is not had or kept.holds_until_us < self._now_us:
            return None
        same_rivals = kept.window.rivals == rivals_among(older, kept.window.needs)
        return (
            kept.window
            if same_rivals and kept.backfills == policy_of(self._state).backfills
            else None
        )

    def _limits_free_us(self, head: BlockedJob) -> int:
        if not head.blocking:
            return self._now_us
        return BackfillWindow(self._state, self._now_us, head.job, None, head.blocking, []).until_us

"""Says whether one job can start now, and if not, why not.

The placement pass acts on these verdicts, and every explanation of a wait reads them.
"""

from collections.abc import Callable
from enum import Enum, auto

from msgspec import Struct

from rota_events.model.resources import Resources
from rota_events.state.entities import Job
from rota_events.state.waiting import Shape
from rota_services.scheduler.core.backfill.windows import (
    BackfillWindow,
    delays_under_limit,
    members_now,
)
from rota_services.scheduler.core.capacity.eligibility import members_in_pools
from rota_services.scheduler.core.capacity.limits import Limit, limits_of
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.placement.node_choice import choose_nodes, rooms_for
from rota_services.scheduler.core.placement.scale_up import ScaleUp, plan_scale_up


class Reason(Enum):
    """What was concluded about a job. Of several obstacles, the first in this order is named."""

    FITS = auto()
    """It can start on nodes that exist, or be locked to nodes that a pool will add."""
    IMPOSSIBLE = auto()
    """It could not start even if the nodes in service were idle, so it blocks nobody."""
    LIMIT = auto()
    """A cap of its queue or its user is reached."""
    NO_ROOM = auto()
    """The nodes have too little free room, and no pool can add enough."""
    BEHIND_CLAIMANT = auto()
    """There is room, but a job of its class has a claim and goes first."""
    BEHIND_HEAD = auto()
    """There is room, but the policy lets nothing pass the blocked head of its queue."""
    RESERVED = auto()
    """There is room, but taking it would delay a job that has a reservation."""


class Verdict(Struct, frozen=True):
    """The conclusion about one job, with what it was drawn from.

    `blocking` are the `limits` that are reached, and `windows` those that the job was fitted
    around or is held back by. A job that fits gets `nodes`, and
    through `scale_up` any that it still lacks.
    """

    job: Job
    reason: Reason
    limits: list[Limit]
    blocking: list[Limit] = []
    windows: list[BackfillWindow] = []
    nodes: list[str] = []
    scale_up: ScaleUp | None = None


def no_windows(job: Job) -> list[BackfillWindow]:
    return []


def judge(
    decision: DecisionBuilder,
    node_index: NodeIndex,
    job: Job,
    windows_over: Callable[[Job], list[BackfillWindow]] = no_windows,
) -> Verdict:
    """Return the job's verdict. `windows_over` is called only if the job may have room.

    The windows decide between `FITS` and `RESERVED`, and change no other reason.
    """
    state = decision.state
    job_class = state.waiting.class_of.get(job.id)
    shape = state.waiting.shape_of(job)
    limits = limits_of(state, job)
    blocking = [limit for limit in limits if limit.blocks(job)] if limits else limits
    in_pools = bool(state.pools and members_in_pools(state, job, shape))
    if not blocking and (in_pools or node_index.fits_anywhere(shape)):
        search = _RoomSearch(decision, node_index, job, shape, limits, in_pools)
        if job_class and job_class.claimants:
            if search.fit_around([]):
                return Verdict(job, Reason.BEHIND_CLAIMANT, limits)
        elif verdict := search.verdict_under(windows_over(job)):
            return verdict
    if not node_index.could_start(job, limits, decision.now_us):
        return Verdict(job, Reason.IMPOSSIBLE, limits, blocking)
    return Verdict(job, Reason.LIMIT if blocking else Reason.NO_ROOM, limits, blocking)


class _RoomSearch(Struct):
    """Looks for room for a job that no limit blocks. `in_pools` says that a pool could hold it."""

    decision: DecisionBuilder
    node_index: NodeIndex
    job: Job
    shape: Shape
    limits: list[Limit]
    in_pools: bool
    rooms: dict[str, Resources] | None = None
    """The free room of enough nodes to tell whether it fits. Pools leave that open."""

    def verdict_under(self, windows: list[BackfillWindow]) -> Verdict | None:
        """Return a verdict of `FITS` or `RESERVED`, or None if there is no room at all."""
        if not windows:
            return self.fit_around(windows)
        if not self.decision.state.pools:
            self.rooms = rooms_for(self.decision, self.node_index, self.job, self.shape, windows)
        if (self.rooms is None or self._has_room(windows)) and (fit := self.fit_around(windows)):
            return fit
        if not self._has_room([]):
            return None
        held_by = (
            [e for e in windows if self._is_near(e) and not self._has_room([e])]
            if windows[1:]
            else []
        )
        return Verdict(self.job, Reason.RESERVED, self.limits, [], held_by or windows)

    def fit_around(self, windows: list[BackfillWindow]) -> Verdict | None:
        """Return a verdict of `FITS` if the job fits around the windows, and otherwise None."""
        decision, node_index, job, shape = self.decision, self.node_index, self.job, self.shape
        if windows and self.limits and self._delays_under_limits(windows):
            return None
        nodes = choose_nodes(decision, node_index, job, shape, windows)
        if len(nodes) == job.count:
            return Verdict(job, Reason.FITS, self.limits, [], windows, nodes)
        plan = plan_scale_up(decision, node_index, job, shape, nodes) if self.in_pools else None
        return plan and Verdict(job, Reason.FITS, self.limits, [], windows, nodes, plan)

    def _is_near(self, window: BackfillWindow) -> bool:
        """Return False if the window alone cannot take all the room that the job has."""
        if self.rooms is None or self.limits:
            return True
        return len(self.rooms.keys() - window.spare_on.keys()) < self.job.count

    def _has_room(self, windows: list[BackfillWindow]) -> bool:
        if self.rooms is None:
            return bool(self.fit_around(windows))
        if self.limits and self._delays_under_limits(windows):
            return False
        lacking = self.job.count
        for name, free in self.rooms.items():
            if (lacking := lacking - members_now(windows, self.job, name, free)) <= 0:
                return True
        return False

    def _delays_under_limits(self, windows: list[BackfillWindow]) -> bool:
        return any(delays_under_limit(windows, self.job, limit) for limit in self.limits)

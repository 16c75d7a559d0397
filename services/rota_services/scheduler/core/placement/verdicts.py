"""Says whether one job can start now, and if not, why not.

The placement pass acts on these verdicts, and every explanation of a wait reads them.
"""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from rota_events.model.resources import Resources
from rota_events.state.entities import Job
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


class Verdict(NamedTuple):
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


def _has_room(
    job: Job, limits: list[Limit], rooms: dict[str, Resources], windows: list[BackfillWindow]
) -> bool:
    """Return whether the job fits in these rooms of nodes, around the windows."""
    if limits and any(delays_under_limit(windows, job, limit) for limit in limits):
        return False
    lacking = job.count
    for name, free in rooms.items():
        if (lacking := lacking - members_now(windows, job, name, free)) <= 0:
            return True
    return False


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
    blocking = [limit for limit in limits if limit.blocks(job)]
    in_pools = members_in_pools(state, job, shape) if state.pools else 0

    def fit_around(windows: list[BackfillWindow]) -> Verdict | None:
        if windows and limits and any(delays_under_limit(windows, job, limit) for limit in limits):
            return None
        nodes = choose_nodes(decision, node_index, job, shape, windows)
        if len(nodes) == job.count:
            return Verdict(job, Reason.FITS, limits, [], windows, nodes)
        plan = plan_scale_up(decision, node_index, job, shape, nodes) if in_pools else None
        return plan and Verdict(job, Reason.FITS, limits, [], windows, nodes, plan)

    if not blocking and (in_pools or node_index.fits_anywhere(shape)):
        if job_class and job_class.claimants:
            if fit_around([]):
                return Verdict(job, Reason.BEHIND_CLAIMANT, limits)
        else:
            windows = windows_over(job)
            has_room: Callable[[list[BackfillWindow]], object] = fit_around
            if windows and not state.pools:
                rooms = rooms_for(decision, node_index, job, shape, windows)
                has_room = partial(_has_room, job, limits, rooms)
            if (has_room is fit_around or has_room(windows)) and (verdict := fit_around(windows)):
                return verdict
            if windows and has_room([]):
                held_by = [each for each in windows if not has_room([each])] if windows[1:] else []
                return Verdict(job, Reason.RESERVED, limits, [], held_by or windows)

    if not node_index.could_start(job, limits, decision.now_us):
        return Verdict(job, Reason.IMPOSSIBLE, limits, blocking)
    return Verdict(job, Reason.LIMIT if blocking else Reason.NO_ROOM, limits, blocking)

"""Logs a reservation with its promised start, and names the cause whenever that moves later."""

from collections.abc import Iterator

from rota_events import facts
from rota_events.state import State
from rota_events.state.entities import Allocation, Reservation
from rota_events.times import DAY, HOUR
from rota_services.scheduler.core.backfill.windows import BackfillWindow
from rota_services.scheduler.core.capacity.forecast import NEVER, expected_end
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.decision import DecisionBuilder

FIRST_REVIEW_US = HOUR
LAST_REVIEW_US = 365 * DAY


def log_promise(decision: DecisionBuilder, window: BackfillWindow, *, reviewed: bool) -> None:
    """Log the window as its job's reservation, unless the log's promise still stands.

    After each review, a job keeps its nodes for as long as it has already waited. So the stays
    double, and any job that ends at all is outlasted.
    """
    now_us, had = decision.now_us, window.job.reservation
    promised_us = NEVER if had is None or had.start_by_us is None else had.start_by_us
    if had and not reviewed and window.nodes == had.nodes:
        first_known = promised_us == NEVER and now_us < window.until_us < NEVER
        if not first_known and window.until_us <= max(promised_us, now_us):
            return
    review_us = now_us + max(FIRST_REVIEW_US, now_us - had.since_us if had else 0)
    delay, cause, detail = "", "", ""
    late = window.until_us > promised_us
    if late and had and (gone := [name for name in had.nodes if name not in window.nodes]):
        delay, detail = "node", f"it can no longer wait for {gone[0]}"
    elif late:
        delay, cause = _cause_of_delay(decision, window, promised_us)
    decision.emit(
        facts.JobReserved(
            job=window.job.id,
            nodes=window.nodes,
            review_us=had.review_us if had and not reviewed else review_us,
            start_by_us=None if window.until_us == NEVER else window.until_us,
            delay=delay,
            cause=cause,
            detail=detail,
        )
    )


def stood_at_last_review(had: Reservation, now_us: int) -> int:
    """Return how old the reservation was at its last review, or 0 before the first."""
    if had.review_us is None or had.review_us <= now_us:
        return now_us - had.since_us
    age_at_next_us = had.review_us - had.since_us
    return age_at_next_us // 2 if age_at_next_us > FIRST_REVIEW_US else 0


def _cause_of_delay(
    decision: DecisionBuilder, window: BackfillWindow, promised_us: int
) -> tuple[str, str]:
    """Return the kind of delay, and the job that caused it."""
    state, now_us = decision.state, decision.now_us
    claimants = [job for job in state.reserved.values() if job.reservation and job.reservation.kept]
    overtaker = decision.overtakers.get(window.job.id)
    if overtaker and not any(overtaker in (job.id, job.array) for job in claimants):
        return "overtaken", overtaker
    for job in sorted(claimants, key=lambda job: job.seen):
        nodes = job.reservation.nodes if job.reservation else []
        places = [*map(state.on_node, nodes), *state.charged_to(job.queue, job.user)]
        if not window.needs.keys().isdisjoint(places):
            return "claim", job.id
    charged = {each.id: each for usage in window.needs for each in usage.allocations.values()}
    youngest_first = sorted(charged.values(), key=lambda each: -each.made_seq)
    late = [each for each in youngest_first if expected_end(each, now_us) > promised_us]
    for each in late:
        stopping = each.stopping and window.until_us == now_us
        # A gang's member takes over its placeholder's room, so it overtakes nobody.
        slow_to_prepare = each.replaces and each.made_us == now_us
        if (
            stopping
            or slow_to_prepare
            or each.sent_ahead
            or _planned_end(state, each) <= promised_us
        ):
            return "overrun", each.job
    moved = {each.job for each in decision.facts if type(each) is facts.JobReserved}
    for rival in window.rivals:
        if rival.job.id in moved:
            return "reservation", rival.job.id
    for each in late:
        if each.made_us == now_us and not each.stopping:
            return "overtaken", each.job
    if window.rivals:
        return "reservation", window.rivals[-1].job.id
    for each in late:
        if each.ends_us is not None and expected_end(each, now_us) > _planned_end(state, each):
            return "overrun", each.job
    return "capacity", ""


def _planned_end(state: State, allocation: Allocation) -> int:
    """Return when the allocation would reach its time limit, had it started as it was made."""
    job = state.jobs.get(allocation.job)  # `rota why` also reads faulty logs, which may lack it.
    limit_us = job.spec.time_limit_us if job else None
    return NEVER if limit_us is None else allocation.made_us + limit_us


def review_times(state: State, node_index: NodeIndex) -> Iterator[int]:
    """Yield when to review each reservation that may keep room from others for an unknown time."""
    for job in state.promised.values():
        had, own = job.reservation, state.waiting.class_of.get(job.id)
        if not (had and own and had.review_us) or had.start_by_us is not None:
            continue
        types = node_index.types
        may_move = types.reach(own.shape) & ~types.set_of(had.nodes)
        running = (a for name in had.nodes for a in state.on_node(name).allocations.values())
        overtaken = any(each.made_seq > had.chosen_seq for each in running)
        if had.review_us - had.since_us < LAST_REVIEW_US and any(
            may_move or overtaken or state.jobs[each.next_id].spec.time_limit_us
            for each in node_index.lines.by_size.that_fit(node_index.fits_anywhere)
        ):
            yield had.review_us

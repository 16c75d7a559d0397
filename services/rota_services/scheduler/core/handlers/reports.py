"""Handles what nodes report of their allocations, and what a look at a node did not find."""

from rota_events import facts
from rota_events.inputs import End, Observe, Progress, Report
from rota_events.state import State
from rota_events.state.entities import Allocation, Job
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.handlers.membership import notice_for
from rota_services.scheduler.core.lifecycle import ahead, attempts, gangs

FAILED_STARTS_TO_HOLD_A_NODE = 3


def progress(decision: DecisionBuilder, news: Progress) -> None:
    """Log a node's reports, and acknowledge them. Reports on what it no longer has are refused.

    If a task's report has overtaken that of its predecessor's exit, the batch is not acknowledged,
    so the node repeats it.
    """
    state = decision.state
    notice = notice_for(state, news)
    if notice.standing != "member":
        decision.notices[news.node] = notice
        return
    stale, complete = [], True
    for report in news.reports:
        allocation = state.allocations.get(report.allocation)
        if allocation and allocation.node == news.node and allocation.token == report.token:
            _take(decision, allocation, report)
        elif task := _sent_ahead(state, news.node, report.allocation):
            complete &= _take_of_sent(decision, task, report)
        else:
            stale.append(f"{report.allocation} (token {report.token})")
            continue
        if report.end:
            decision.reported_ended.add(report.allocation)
    if complete:
        decision.receipts.setdefault(news.node, []).append(news.batch)
    if stale:
        reason = f"{news.node} reported on what it no longer holds: {', '.join(stale[:20])}"
        decision.emit(facts.InputRefused(input=news.type, reason=reason))


def _sent_ahead(state: State, node: str, allocation: str) -> Job | None:
    return state.sent_ahead.get(node, {}).get(allocation)


def _take_of_sent(decision: DecisionBuilder, task: Job, report: Report) -> bool:
    """Log a report on a task that has no allocation yet, or return False if it must wait."""
    state, sent, end = decision.state, task.ahead, report.end
    assert sent
    if end and end.how == "stopped" and not (report.predecessor or report.started):
        ahead.take_back(decision, task, sent, "returned", end.detail)
    elif report.predecessor in state.expected_on(sent.node):
        return False
    else:  # Its predecessor was released without the node's word.
        _take(decision, ahead.allocate(decision, task, sent), report)
    return True


def _take(decision: DecisionBuilder, allocation: Allocation, report: Report) -> None:
    """Log what is new in the report, in the order in which it must have happened."""
    state = decision.state
    job, name = state.jobs[allocation.job], allocation.id
    if allocation.placeholder:
        if report.prepared and not report.end and not allocation.prepared:
            decision.emit(facts.AllocationPrepared(allocation=name))
            gangs.start_if_prepared(decision, job)
    elif allocation.started_us is None:
        if report.dispatched and not allocation.dispatched:
            decision.emit(facts.AllocationDispatched(allocation=name, external=report.dispatched))
        if report.started:
            suspects = job.failed_on
            decision.emit(facts.AllocationStarted(allocation=name))
            for node in suspects:
                _hold_if_broken(decision, node)
        elif report.waiting and report.waiting != allocation.waiting:
            decision.emit(facts.AllocationWaiting(allocation=name, reason=report.waiting))
    if (
        report.warned
        and job.spec.signal
        and allocation.started_us is not None
        and not allocation.warned
    ):
        decision.emit(facts.AllocationWarned(allocation=name, signal=job.spec.signal.name))
    for signal in report.signals:
        if signal not in allocation.signals:
            decision.emit(facts.AllocationSignalled(allocation=name, signal=signal))
    if report.end:
        attempts.release(
            decision, allocation, _reason(decision, allocation, report.end), report.end
        )
        successor = report.successor and _sent_ahead(state, allocation.node, report.successor)
        if successor and successor.ahead:
            ahead.allocate(decision, successor, successor.ahead, predecessor=name)
        _hold_if_broken(decision, allocation.node)


def _reason(decision: DecisionBuilder, allocation: Allocation, end: End) -> str:
    """Return the reason for the release that follows from how the allocation ended."""
    if end.how == "start-timeout" and not allocation.stopping:
        detail = "it did not start in time"
        decision.emit(
            facts.AllocationStopping(allocation=allocation.id, reason="timeout", detail=detail)
        )
    if end.how in ("stopped", "start-timeout"):
        # Unasked, a node stops a job only when it has lost touch with the scheduler.
        return allocation.stopping or "lost"
    if end.how == "evicted":
        # It has one fate: if Rota was stopping it already, that was the first.
        return allocation.stopping or "evicted"
    return end.how


def _hold_if_broken(decision: DecisionBuilder, name: str) -> None:
    """Take the node out of service if several jobs in a row have failed to start there."""
    node = decision.state.nodes.get(name)
    if node and node.mode == "up" and len(node.failed_to_start) >= FAILED_STARTS_TO_HOLD_A_NODE:
        count = len(node.failed_to_start)
        reason = f"{count} jobs in a row failed to start here; the last: {node.start_failure}"
        # Held, a pool's node would be paid for and count towards `max_nodes` for ever.
        decision.emit(
            (facts.NodeDraining if node.pool else facts.NodeHeld)(node=name, reason=reason)
        )
        gangs.requeue_unfit(decision)


def observe(decision: DecisionBuilder, look: Observe) -> None:
    """Release the allocations that a look at their node did not find.

    Absence counts only if the look worked, and began after the node was known to have the
    allocation.
    """
    state = decision.state
    held = state.on_node(look.node).allocations if look.node in state.nodes else {}
    absent = [held[name] for name in dict.fromkeys(look.absent) if name in held]
    if not absent:
        return
    names = [allocation.id for allocation in absent]
    decision.emit(facts.NodeObserved(node=look.node, ok=look.ok, as_of=look.as_of, absent=names))
    for allocation in absent:
        if look.ok and began_after(look.as_of, allocation):
            attempts.release(decision, allocation, "missing")


def began_after(as_of: int, allocation: Allocation) -> bool:
    """Return whether a look that began at `as_of` should have found the allocation."""
    return allocation.seen_seq is not None and as_of >= allocation.seen_seq

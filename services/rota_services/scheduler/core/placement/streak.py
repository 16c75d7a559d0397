"""Starts jobs one after another for as long as each fits and nothing else bears on it.

Under `pack`, a node that has taken a job stays the first choice for the next like it until it is
full. So the nodes are searched once for the whole streak, and indexed again only when it ends. Each
job gets the node that its verdict would have named.
"""

from collections.abc import Iterator
from itertools import repeat

from rota_events.model.resources import GPU, copies
from rota_events.policies import policy_of
from rota_events.state.entities import Job
from rota_events.state.waiting import JobClass, Shape
from rota_services.scheduler.core.capacity.eligibility import would_outlast
from rota_services.scheduler.core.capacity.limits import limits_of
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle.dispatch import start
from rota_services.scheduler.core.placement.cursor import Cursor

Turn = tuple[Cursor, JobClass]


def start_streak(
    decision: DecisionBuilder, node_index: NodeIndex, turns: Iterator[Turn], at_most: int
) -> tuple[int, list[Turn]]:
    """Start the first jobs of a pass. Return how many, and the turn at which that ended, if any."""
    state = decision.state
    if state.reserved or state.pools or state.config.placement != "pack" or policy_of(state).scores:
        return 0, []
    started, ended_at = 0, []
    unlimited: set[JobClass] = set()
    slots: Iterator[str] = iter(())
    slots_are_for: object = None
    for cursor, job_class in turns:
        job, node = state.jobs[job_class.next_id], ""
        if job_class not in unlimited and job.count == 1 and not limits_of(state, job):
            unlimited.add(job_class)
        if job_class in unlimited and started < at_most and not (job.failed_on or job.tried_on):
            if slots_are_for != (wanted := (job_class.shape, job.spec.time_limit_us)):
                node_index.refresh()
                slots_are_for, slots = (
                    wanted,
                    _slots(decision, node_index, job, job_class.shape, at_most),
                )
            node = next(slots, "")
        if not node:
            ended_at.append((cursor, job_class))
            break
        start(decision, job, [node])
        node_index.share_order.shares.forget(job_class.queue_key)
        cursor.advance(served=True)
        started += 1
    node_index.refresh()
    return started, ended_at


def _slots(
    decision: DecisionBuilder, node_index: NodeIndex, job: Job, shape: Shape, at_most: int
) -> Iterator[str]:
    """Yield each node once for each such job that it has room for, up to the first with GPUs."""
    for node in node_index.fitting(shape):
        if node.capacity.get(GPU):
            return
        if not would_outlast(job, node, decision.now_us):
            yield from repeat(node.name, copies(shape.need, node_index.free[node.name], at_most))

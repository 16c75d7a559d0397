"""Finds the jobs that get a reservation for no other reason than how long they have waited."""

from collections.abc import Iterator
from heapq import merge
from itertools import takewhile

from sortedcontainers import SortedDict

from rota_events.model.config import lineage
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.waiting import JobClass, QueueKey, Rank, rank_of
from rota_services.scheduler.core.capacity.limits import limits_of
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.capacity.node_types import NodeSet


def longest_waiting(state: State, node_index: NodeIndex, now_us: int) -> list[Job]:
    """Return the jobs that have waited for `patience` and could ever start.

    Of a queue's jobs that want the same nodes, only the oldest counts. A user at their own cap
    counts apart, since they hold up nobody else.
    """
    oldest = node_index.lines.oldest()
    if oldest is None or now_us - oldest.submitted_us < state.config.patience_us:
        return []
    queues = sorted(key for key, classes in state.waiting.by_queue.items() if classes)
    return [job for key in queues for job in _oldest_for_each_want(state, node_index, now_us, key)]


def _oldest_for_each_want(
    state: State, node_index: NodeIndex, now_us: int, queue_key: QueueKey
) -> Iterator[Job]:
    caps = (state.queues[name].settings for name in lineage(queue_key.queue))
    by_user = any(each.user_max or each.user_max_running is not None for each in caps)
    most = None if by_user or state.pools else len(node_index.lines.reaches[queue_key])
    wanted: set[tuple[NodeSet, str | None]] = set()
    for job in _past_patience(state, now_us, queue_key):
        own = [each for each in limits_of(state, job) if each.user is not None] if by_user else []
        capped = any(each.blocks(job) for each in own)
        want = node_index.types.reach(state.waiting.shape_of(job)), job.user if capped else None
        if want not in wanted and node_index.could_start(job, limits_of(state, job), now_us):
            wanted.add(want)
            yield job
        if len(wanted) == most:
            return


def _past_patience(state: State, now_us: int, queue_key: QueueKey) -> Iterator[Job]:
    """Yield the first jobs of the queue's classes that have waited for `patience`, oldest first.

    For that long after one such job has been started out of order, only those are yielded that
    were as old by then, and had a reservation. So an old backlog of low priority gets one start in
    each `patience`, and neither takes the queue over nor ends the wait of a job for other nodes.
    """
    since_us = now_us - state.config.patience_us
    last_us = state.queues[queue_key.queue].overdue_us
    if last_us is not None and last_us > since_us:
        holders = (
            job
            for job in state.reserved.values()
            if (job.queue, job.test) == queue_key
            and (job.reservation and job.reservation.since_us <= last_us)
            and not job.reservation.kept
            and job.ready_us <= last_us - state.config.patience_us
            and (job_class := state.waiting.class_of.get(job.id))
            and job_class.next_id == job.id
        )
        yield from sorted(holders, key=lambda job: rank_of(job)[1:])
        return
    classes = state.waiting.by_queue[queue_key]
    ranks = merge(*_by_priority(classes), key=lambda rank: rank[1:])
    jobs = (state.jobs[rank[3]] for rank in ranks)
    for job in takewhile(lambda job: job.submitted_us <= since_us, jobs):
        if job.ready_us <= since_us:
            yield job


def _by_priority(classes: "SortedDict[Rank, JobClass]") -> Iterator[Iterator[Rank]]:
    start = 0
    while start < len(classes):
        end = classes.bisect_left((classes.peekitem(start)[0][0] + 1, -1, 0, ""))
        yield classes.islice(start, end)
        start = end

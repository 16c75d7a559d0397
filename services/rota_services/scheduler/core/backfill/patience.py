"""Finds the jobs that get a reservation for no other reason than how long they have waited."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from rota_events.model.config import lineage
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.waiting import QueueKey, arrival_of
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
    found: list[Job] = []
    for queue_key in sorted(key for key, some in node_index.lines.by_reach.items() if some):
        caps = (state.queues[name].settings for name in lineage(queue_key.queue))
        by_user = any(each.user_max or each.user_max_running is not None for each in caps)
        firsts = (
            job
            for jobs in _past_patience(state, node_index, now_us, queue_key)
            for job in _oldest_for_each_want(state, node_index, now_us, jobs, by_user=by_user)
        )
        found += sorted(firsts, key=arrival_of)
    return found


def _oldest_for_each_want(
    state: State, node_index: NodeIndex, now_us: int, jobs: Iterable[Job], *, by_user: bool
) -> Iterator[Job]:
    """Of jobs for the same nodes, yield the first, and the first of each user at their cap."""
    wanted: set[str | None] = set()
    for job in jobs:
        limits = limits_of(state, job)
        capped = any(each.user is not None and each.blocks(job) for each in limits)
        want = job.user if capped else None
        if want not in wanted and node_index.could_start(job, limits, now_us):
            wanted.add(want)
            yield job
            if not by_user:
                return


def _past_patience(
    state: State, node_index: NodeIndex, now_us: int, queue_key: QueueKey
) -> Iterator[Iterable[Job]]:
    """Yield, for each set of nodes, the classes' first jobs that have waited for `patience`.

    For that long after one such job has been started out of order, only those are yielded that
    were as old by then, and had a reservation. So an old backlog of low priority gets one start in
    each `patience`, and neither takes the queue over nor ends the wait of a job for other nodes.
    """
    since_us = now_us - state.config.patience_us
    last_us = state.queues[queue_key.queue].overdue_us
    if last_us is not None and last_us > since_us:
        holders: dict[NodeSet, list[Job]] = {}
        for job in sorted(state.promised.values(), key=arrival_of):
            if (
                (job.queue, job.test) == queue_key
                and (job.reservation and job.reservation.since_us <= last_us)
                and job.ready_us <= last_us - state.config.patience_us
                and (job_class := state.waiting.class_of.get(job.id))
                and job_class.next_id == job.id
            ):
                holders.setdefault(node_index.types.reach(job_class.shape), []).append(job)
        yield from holders.values()
        return
    for reach, arrivals in node_index.lines.by_reach[queue_key].items():
        if reach or state.pools:
            jobs = (state.jobs[arrival[2]] for arrival in arrivals)
            submitted = takewhile(lambda job: job.submitted_us <= since_us, jobs)
            yield (job for job in submitted if job.ready_us <= since_us)

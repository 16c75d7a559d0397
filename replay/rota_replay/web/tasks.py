"""Lists the tasks of an array that the log has not introduced, so that the page can show them."""

from itertools import chain, islice

from rota_events.state.entities import Job

MOST_IMPLIED = 1_000


def implied_tasks(array: Job) -> list[Job]:
    """Return the first of the tasks that still wait, or that were cancelled before they started."""
    spans = array.tasks.pending + array.tasks.dropped if array.tasks else []
    indexes = chain.from_iterable(range(first, last + 1, step) for first, last, step in spans)
    return list(filter(None, map(array.implied_task, islice(indexes, MOST_IMPLIED))))


def is_waiting(job: Job) -> bool:
    """Return whether a job has yet to start, or an array has tasks that are not introduced."""
    if job.outcome:
        return False
    return bool(job.tasks.pending) if job.tasks else job.started_us is None

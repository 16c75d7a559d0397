"""Keeps the waiting jobs of each job class in first-seen order.

Each class has a heap. A job that stops waiting is left in the heap until it comes to the top, so
the top is always a job that waits, and a class with no waiting job has no heap.
"""

from heapq import heappop, heappush

from rota_replay.check.books import Books, JobAccount


def update(books: Books, job: JobAccount) -> None:
    """Add the job to its class's heap, or remove it, according to whether it is ready.

    A job that still has allocations is not ready, since locking it would break a rule.
    """
    waits = (
        job.token is None
        and job.pending != 0
        and not (job.held or job.deferred or job.cancelling or job.allocations)
    )
    if job.waits_as is not None and not (waits and job.waits_as == job.kind):
        remove(books, job)
    if waits and job.waits_as is None:
        job.waits_as = job.kind
        heappush(books.waiting.setdefault(job.kind, []), (job.seen, job.id, job))


def remove(books: Books, job: JobAccount) -> None:
    """Mark the job as not waiting, and drop such jobs from the top of its heap."""
    kind = job.waits_as
    if kind is None:
        return
    job.waits_as = None
    job_class = books.waiting[kind]
    while job_class[0][2].waits_as != kind:
        heappop(job_class)
        if not job_class:
            del books.waiting[kind]
            return

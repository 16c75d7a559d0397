"""Who waits, by kind, in first-seen order.

Each kind has a heap. A job that stops waiting is left in it until it comes to the top, so the
top is always a job that waits, and a kind with nobody waiting has no heap.
"""

from heapq import heappop, heappush

from rota_replay.check.books import Books, JobAccount


def update(books: Books, job: JobAccount) -> None:
    """Put the job in line or out of it. One with allocations left could not lawfully be locked."""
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

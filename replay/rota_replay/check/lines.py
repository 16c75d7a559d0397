"""Who waits, by kind, in first-seen order.

Each kind has a heap. A job that stops waiting is left in it until it comes to the top, so the
top is always a job that waits, and a kind with nobody waiting has no heap.
"""

from heapq import heappop, heappush

from rota_replay.check.books import Books, Job


def review(books: Books, job: Job) -> None:
    """Put the job in line or out of it. One with allocations left could not lawfully be locked."""
    waits = (
        job.token is None
        and job.pending != 0
        and not (job.held or job.deferred or job.cancelling or job.allocations)
    )
    if job.waits_as is not None and not (waits and job.waits_as == job.kind):
        leave(books, job)
    if waits and job.waits_as is None:
        job.waits_as = job.kind
        heappush(books.lines.setdefault(job.kind, []), (job.seen, job.id, job))


def leave(books: Books, job: Job) -> None:
    kind = job.waits_as
    if kind is None:
        return
    job.waits_as = None
    line = books.lines[kind]
    while line[0][2].waits_as != kind:
        heappop(line)
        if not line:
            del books.lines[kind]
            return

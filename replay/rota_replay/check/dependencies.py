"""Checks that no job is locked before its dependencies have succeeded, and what they inherit."""

from rota_events import facts
from rota_replay.check.books import Books, JobAccount


def group_formed(books: Books, fact: facts.GroupFormed) -> None:
    books.groups[fact.group] = _unmet(books, fact.jobs)


def deferred(books: Books, job: JobAccount, fact: facts.JobDeferred) -> None:
    """Enter what the job waits for. Those that wait for one group share its account."""
    unmet = [books.groups[group] for group in fact.after_groups if group in books.groups]
    if fact.after:
        unmet.append(_unmet(books, fact.after))
    if unmet:
        job.unmet, job.deferred_seq = unmet, books.seq


def _unmet(books: Books, jobs: list[str]) -> set[str]:
    """Return the unfinished ones of these jobs, as a set that each leaves when it succeeds."""
    unmet = {job for job in jobs if job in books.jobs}
    for job in unmet:
        books.awaited.setdefault(job, []).append(unmet)
    return unmet


def finished(books: Books, fact: facts.Finished) -> None:
    for unmet in books.awaited.pop(fact.job, ()):
        if fact.outcome == "succeeded":
            unmet.discard(fact.job)


def locked(books: Books, job: JobAccount) -> None:
    if unmet := next(filter(None, job.unmet or ()), None):
        parent = min(unmet)
        message = f"Job {job.id} is locked, though its dependency {parent} has not succeeded."
        books.report("dependencies-first", message, job.deferred_seq, books.finished.get(parent, 0))
    job.unmet = None


def inherited(books: Books, job: JobAccount, lender: str) -> None:
    """Check that the job may have its new priority, which is above its own, for the lender."""
    if not job.queues:  # A partial log has not introduced it.
        return
    books.met.add("an inherited priority")
    waiter, queue = books.jobs.get(lender), job.queues[-1]
    if fault := _inheritance_fault(job, waiter):
        books.report(
            "inherit-from-dependant",
            f"Job {job.id} inherits priority {job.kind.priority}, but {fault}.",
            *(job.submitted_seq, queue.configured_seq),
            *((waiter.submitted_seq, waiter.priority_seq) if waiter else ()),
        )


def _inheritance_fault(job: JobAccount, waiter: JobAccount | None) -> str:
    queue = job.queues[-1]
    ceiling = queue.settings.max_priority if queue.settings else None
    if ceiling is not None and job.kind.priority > ceiling:
        return f"queue {queue.name} allows only {ceiling}"
    if waiter is None or not any(
        job.id in each or job.array in each for each in waiter.unmet or ()
    ):
        return "no job is named that waits for it"
    if waiter.user != job.user:
        return f"{waiter.id} belongs to another user"
    if waiter.held or waiter.cancelling:
        return f"{waiter.id} is held or is being cancelled"
    if waiter.kind.priority < job.kind.priority:
        return f"{waiter.id} has only {waiter.kind.priority}"
    return ""

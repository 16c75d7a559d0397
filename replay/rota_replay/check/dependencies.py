"""Checks that no job is locked before its dependencies have succeeded."""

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

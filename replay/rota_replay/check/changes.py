"""Checks the updates of jobs, and their retries."""

from msgspec.structs import replace

from rota_events import facts
from rota_events.model.references import retry_key
from rota_events.model.resources import describe
from rota_replay.check import waiting
from rota_replay.check.books import Books, JobAccount, first_few


def updated(books: Books, fact: facts.JobUpdated) -> None:
    """Check that the job waits and has no room set aside, and enter its new class."""
    books.changed_seq = books.seq
    job = books.jobs.get(fact.job)
    if job is None and fact.job not in books.finished:
        books.report_unknown(f"job {fact.job}")
    elif job is None:
        message = f"Job {fact.job} is updated after it finished."
        books.report("update-while-waiting", message, books.finished[fact.job])
    else:
        _update(books, job, fact)


def _update(books: Books, job: JobAccount, fact: facts.JobUpdated) -> None:
    resources = frozenset((name, amount) for name, amount in fact.resources.items() if amount)
    new_limit = job.spec is not None and job.spec.time_limit_us != fact.time_limit_us
    asks_otherwise = new_limit or (job.submitted_seq and resources != job.kind.resources)
    if job.token is not None or job.allocations:
        message = f"Job {job.id} is updated while an attempt is under way."
        cited = job.locked_seq, *first_few(job.allocations.values())
        books.report("update-while-waiting", message, *cited)
    elif asks_otherwise and (job.promised_us is not None or job.id in books.claimants):
        message = f"Job {job.id} is updated, and keeps the room that was set aside for it before."
        books.report("update-while-waiting", message, job.promised_seq)
    job.kind = job.kind._replace(resources=resources, class_=fact.class_)
    job.updated_seq = books.seq
    if job.spec:
        job.spec = replace(job.spec, time_limit_us=fact.time_limit_us, retries=fact.retries)
    waiting.update(books, job)


def allocated(books: Books, job: JobAccount, fact: facts.AllocationMade) -> None:
    """Check an allocation of a job that has been updated."""
    if frozenset(each for each in fact.resources.items() if each[1]) != job.kind.resources:
        books.report(
            "update-takes-effect",
            f"Job {job.id} is allocated {describe(fact.resources)}, but was updated to "
            f"{describe(dict(job.kind.resources))}.",
            job.updated_seq,
        )


def retried(books: Books, fact: facts.Submitted, old: str) -> None:
    """Check a job that says it is the retry of `old`. Only its key shows that Rota made it so."""
    if fact.key != retry_key(old):
        return
    books.met.add("a job that `rota retry` submitted")
    if live := books.jobs.get(old):
        message = f"Job {fact.job} is a retry of {old}, which has not finished."
        books.report("retry-once", message, live.submitted_seq)
    elif earlier := books.retries.get((fact.user, old)):
        books.report("retry-once", f"Job {fact.job} is a second retry of {old}.", earlier)
    books.retries[fact.user, old] = books.seq

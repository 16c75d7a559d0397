"""Checks that no job is locked before its dependencies allow it, and what they inherit."""

from typing import cast

from rota_events import facts
from rota_events.model.ranges import holds
from rota_events.model.references import task_id
from rota_replay.check.books import Books, JobAccount


class Unmet(set[str]):
    """Unfinished jobs, each of which leaves the set when it ends as the `condition` says."""

    __slots__ = ("condition",)

    condition: str


def group_formed(books: Books, fact: facts.GroupFormed) -> None:
    books.groups[fact.group] = _unmet(books, fact.jobs, "succeeded")


def deferred(books: Books, job: JobAccount, fact: facts.JobDeferred) -> None:
    """Enter what the job waits for. Those that wait for one group share its account."""
    unmet = [books.groups[group] for group in fact.after_groups if group in books.groups]
    if fact.after:
        unmet.append(_unmet(books, fact.after, "succeeded"))
    for condition, targets in (("ended", fact.after_any), ("failed", fact.after_failed)):
        for group in filter(None, map(books.groups.get, targets)):
            cast(Unmet, group).condition = condition
            unmet.append(group)
        if targets:
            books.met.add("`job.deferred` with `after_any` or `after_failed`")
            unmet.append(_unmet(books, targets, condition))
    if unmet:
        job.unmet, job.deferred_seq = unmet, books.seq
    if fact.after_each:
        books.met.add("`job.deferred` with `after_each`")
        job.follows, job.deferred_seq = fact.after_each, books.seq


def _unmet(books: Books, jobs: list[str], condition: str) -> set[str]:
    unmet = Unmet(job for job in jobs if job in books.jobs)
    unmet.condition = condition
    for job in unmet:
        books.awaited.setdefault(job, []).append(unmet)
    return unmet


def _condition(unmet: set[str]) -> str:
    return cast(Unmet, unmet).condition


def finished(books: Books, fact: facts.Finished) -> None:
    met = ("ended", "succeeded" if fact.outcome == "succeeded" else "failed")
    for unmet in books.awaited.pop(fact.job, ()):
        if _condition(unmet) in met:
            unmet.discard(fact.job)


def locked(books: Books, job: JobAccount) -> None:
    # Each rule is reported once, for the first set that breaks it.
    for condition, unmet in {_condition(e): e for e in reversed(job.unmet or ()) if e}.items():
        parent = min(unmet)
        books.report(
            "dependencies-first" if condition == "succeeded" else "dependency-condition",
            f"Job {job.id} is locked, though its dependency {parent} has not {condition}.",
            *(job.deferred_seq, books.finished.get(parent, 0)),
        )
    job.unmet = None


def check_counterparts(books: Books, task: JobAccount, array: JobAccount) -> None:
    """Check that a task is locked only after the same task of each array that its own follows."""
    for followed in array.follows or ():
        other = task_id(followed, task.index)
        succeeded = other in books.finished and other not in books.unsuccessful
        if not succeeded and holds(books.indexes.get(followed, []), task.index):
            message = f"Task {task.id} is locked, though its counterpart {other} has not succeeded."
            books.report(
                "counterpart-first", message, array.deferred_seq, books.finished.get(other, 0)
            )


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
        job.id in each or job.array in each
        for each in (*(waiter.unmet or ()), waiter.follows or ())
    ):
        return "no job is named that waits for it"
    if waiter.user != job.user:
        return f"{waiter.id} belongs to another user"
    if waiter.held or waiter.cancelling:
        return f"{waiter.id} is held or is being cancelled"
    if waiter.kind.priority < job.kind.priority:
        return f"{waiter.id} has only {waiter.kind.priority}"
    return ""

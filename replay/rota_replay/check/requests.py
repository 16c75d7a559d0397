"""Checks that a job gets what its spec asks for: its begin, throttle, nodes, signal and notice."""

from contextlib import suppress

from rota_events import facts
from rota_events.errors import BadInput
from rota_events.files.begin import begin_us
from rota_events.model.spec import JobSpec
from rota_events.times import describe_duration
from rota_replay.check.books import AllocationAccount, Books, JobAccount, first_few


def submitted(books: Books, job: JobAccount, spec: JobSpec) -> None:
    """Note when a new job may begin, and check a notice."""
    if spec.begin:
        with suppress(BadInput):  # Another program's log may hold any text.
            job.begin_us = begin_us(spec.begin, books.at_us)
    if spec.notice_of and not spec.retry_of:
        books.met.add("a notice")
        ended = spec.notice_of.job
        if books.notices_due.pop(ended, None) is None:
            message = f"Job {job.id} is a notice of {ended}, which has no notice due."
            books.report("notice-once", message, books.finished.get(ended, 0))


def locked(books: Books, job: JobAccount, spec: JobSpec) -> None:
    """Check a lock against the job's `begin` and its array's `throttle`."""
    array = books.jobs.get(job.array)
    if (at_us := (array or job).begin_us) is not None:
        books.met.add("a job with `begin`")
        early_us = at_us - books.at_us - books.steady.stepped_us * spec.begins_on_a_date
        if early_us > 0 and job.highest_token is None:
            message = f"Job {job.id} is locked {describe_duration(early_us)} before its begin."
            books.report("not-before-begin", message, (array or job).submitted_seq)
    if array and spec.throttle:
        books.met.add("an array with `throttle`")
        others = array.locked_tasks = array.locked_tasks or {}
        others.pop(job.id, None)
        if len(others) >= spec.throttle:
            message = f"Task {job.id} is locked, though its array's throttle is {spec.throttle}."
            books.report(
                "array-throttle", message, array.submitted_seq, *first_few(others.values())
            )
        others[job.id] = books.seq


def lock_ended(books: Books, task: JobAccount) -> None:
    """Give back a task's place under its array's throttle."""
    if (array := books.jobs.get(task.array)) and array.locked_tasks:
        array.locked_tasks.pop(task.id, None)


def check_requeue(books: Books, job: JobAccount, fact: facts.JobUnlocked | facts.Finished) -> None:
    """Check that an attempt is requeued when it asked for that and may be, and only then."""
    requeued = isinstance(fact, facts.JobUnlocked) and fact.reason == "requeued"
    if job.spec is None or not (requeued or job.spec.requeue_on):
        return
    books.met.add("a job with `requeue_on`")
    may = job.requeues < job.spec.max_requeues
    if isinstance(fact, facts.JobUnlocked):
        costly = fact.spends == "retry"
    else:
        costly = fact.outcome == "failed"
    fault = ""
    if requeued and not job.requeue_seq:
        fault = "is requeued, though it did not exit with its `requeue_on`"
    elif requeued and not may:
        fault = f"is requeued more than the {job.spec.max_requeues} times that it may be"
    elif costly and (requeued or (may and job.requeue_seq and job.kind.members == 1)):
        fault = "asked to be queued again, and that is counted as a failure"
    if fault:
        books.report(
            "requeue-as-asked", f"Job {job.id} {fault}.", job.submitted_seq, job.requeue_seq
        )
    job.requeues += requeued
    job.requeue_seq = 0


def released(books: Books, job: JobAccount, fact: facts.AllocationReleased) -> None:
    """Note an exit that asks for the job to be queued again."""
    if job.spec and fact.exit_code == job.spec.requeue_on and fact.reason in ("exited", "timeout"):
        job.requeue_seq = books.seq


def check_one_per_node(books: Books, allocation: AllocationAccount, job: JobAccount) -> None:
    """Check that no other member of the gang is on a new allocation's node."""
    books.met.add("a gang with `one_per_node`")
    node = allocation.node
    for name, seq in node.allocations.items() if node else ():
        if node and name != allocation.id and name in job.allocations:
            message = f"Allocation {allocation.id} of {job.id} shares node {node.name} with {name}."
            books.report("one-per-node", message, job.submitted_seq, seq)
            return


def warned(books: Books, allocation: AllocationAccount, fact: facts.AllocationWarned) -> None:
    """Check that an allocation gets the signal that its job asked for, and gets it once."""
    job = allocation.job
    if job is None or job.spec is None:
        return
    if allocation.warned_seq or not job.spec.signal or job.spec.signal.name != fact.signal:
        fault = "a second time" if allocation.warned_seq else "though its job did not ask for that"
        message = f"Allocation {allocation.id} is warned with {fact.signal} {fault}."
        books.report("signal-as-asked", message, job.submitted_seq, allocation.warned_seq)
    allocation.warned_seq = books.seq

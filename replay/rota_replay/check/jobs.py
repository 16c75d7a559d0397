"""Checks the facts about jobs and arrays: their order, their locks and their ends."""

import msgspec

from rota_events import facts
from rota_events.model.ranges import size_of
from rota_replay.check import ahead, changes, dependencies, preemption, requests, waiting
from rota_replay.check.books import Books, JobAccount, Kind, first_few, name_allocations

MOST_IDLE_UNLOCKS = 3
"""A healthy dispatcher at its quota may lock and unlock a job a few times before it runs."""

_new = tuple.__new__  # a named tuple's own constructor is three times slower


def submitted(books: Books, fact: facts.JobSubmitted) -> None:
    job = _introduce(books, fact)
    if job is None:
        return
    if fact.array and (array := books.jobs.get(fact.array)):
        job.spec, job.array, job.index = job.spec or array.spec, array.id, fact.index or 0
        if array.updated_seq:
            job.kind = job.kind._replace(resources=array.kind.resources)
            job.updated_seq = array.updated_seq
        if fact.seen is None:
            job.seen = array.seen
        if array.pending:
            array.pending -= 1
            if not array.pending:
                waiting.remove(books, array)
    waiting.update(books, job)


def array_submitted(books: Books, fact: facts.ArraySubmitted) -> None:
    if array := _introduce(books, fact):
        array.pending, books.indexes[array.id] = size_of(fact.tasks.ranges), fact.tasks.ranges
        waiting.update(books, array)


def _introduce(books: Books, fact: facts.Submitted) -> JobAccount | None:
    name = fact.job
    seq = books.changed_seq = books.seq
    if name in books.jobs or name in books.finished:
        earlier = books.jobs[name].submitted_seq if name in books.jobs else books.finished[name]
        books.report("unique-ids", f"Job {name} is submitted a second time.", earlier)
        return None
    resources, class_ = fact.resources, fact.class_
    if 0 in resources.values():
        resources = {resource: amount for resource, amount in resources.items() if amount}
    if class_ is not None and type(class_) is not str:
        class_ = msgspec.json.encode(class_, order="sorted")
    if fact.test:
        books.met.add("a test node or job")
    shape = frozenset(resources.items())
    kind = _new(Kind, (fact.queue, fact.priority, shape, fact.count, class_, fact.test))
    seen = seq if fact.seen is None else fact.seen
    job = books.jobs[name] = JobAccount(name, seq, seen, kind, books.path(fact.queue), fact.spec)
    job.user = fact.user
    if fact.spec and fact.spec.retry_of:
        changes.retried(books, fact, fact.spec.retry_of)
    if (spec := fact.spec) and (spec.begin or spec.notice_of):
        requests.submitted(books, job, spec)
    return job


def _live(books: Books, name: str) -> JobAccount | None:
    job = books.jobs.get(name)
    if job is None and name not in books.finished:
        books.report_unknown(f"job {name}")
    return job


def report_not_live(books: Books, name: str, what: str) -> None:
    """Report a fact about a job that has finished, or that was never introduced."""
    if name in books.finished:
        message = f"Job {name} is {what} after it finished."
        books.report("final-is-final", message, books.finished[name])
    else:
        books.report_unknown(f"job {name}")


def changed(books: Books, fact: facts.JobFact) -> None:
    """Enter a change of a job's priority or readiness."""
    books.changed_seq = books.seq
    job = _live(books, fact.job)
    if job is None:
        return
    match fact:
        case facts.JobReprioritized() | facts.ArrayReprioritized():
            job.kind, job.priority_seq = job.kind._replace(priority=fact.priority), books.seq
            if fact.own is not None and fact.priority > fact.own:
                dependencies.inherited(books, job, fact.for_)
        case facts.JobHeld() | facts.JobResumed():
            job.held, job.held_seq = isinstance(fact, facts.JobHeld), books.seq
        case facts.JobDeferred() | facts.JobReady():
            job.deferred = isinstance(fact, facts.JobDeferred)
            if isinstance(fact, facts.JobDeferred):
                dependencies.deferred(books, job, fact)
        case facts.ArrayTrimmed() if job.pending:
            job.pending = max(job.pending - size_of(fact.indexes), 0)
        case facts.JobCancelling():
            job.cancelling = True
    if job.sent and (job.held or job.cancelling):
        ahead.note_cause(books, job.sent, "it was held" if job.held else "it was cancelled")
    waiting.update(books, job)


def reservation_changed(books: Books, fact: facts.JobReserved | facts.JobUnreserved) -> None:
    job = _live(books, fact.job)
    if job:
        _note_promise(books, job, fact)
    if job and isinstance(fact, facts.JobReserved) and fact.kept:
        books.claimants[job.id] = job
        preemption.note_claim(books, job)
    else:
        books.claimants.pop(fact.job, None)


def _note_promise(
    books: Books, job: JobAccount, fact: facts.JobReserved | facts.JobUnreserved
) -> None:
    was_us, job.promised_us = job.promised_us, None
    if isinstance(fact, facts.JobUnreserved) or fact.kept:
        return
    if fact.start_by_us is not None:
        books.met.add("`job.reserved` with `start_by_us`")
    later = was_us is not None and (fact.start_by_us is None or fact.start_by_us > was_us)
    if later and not fact.delay:
        message = f"The promised start of job {job.id} moves later, and no cause is named."
        books.report("promise-is-kept", message, job.promised_seq)
    job.promised_us, job.promised_seq = fact.start_by_us, books.seq


def locked(books: Books, fact: facts.JobLocked) -> None:
    job = books.jobs.get(fact.job)
    if job is None:
        report_not_live(books, fact.job, "locked")
        return
    job.promised_us = None
    if job.unmet:
        dependencies.locked(books, job)
    if job.terminal_seq:
        message = f"Job {job.id} is locked again after it started with a terminal."
        books.report("terminal-runs-once", message, job.submitted_seq, job.terminal_seq)
    if job.held:
        books.report("not-while-held", f"Job {job.id} is locked while it is held.", job.held_seq)
    if job.array and (array := books.jobs.get(job.array)) and array.follows:
        dependencies.check_counterparts(books, job, array)
    if (spec := job.spec) and (spec.begin or spec.throttle):
        requests.locked(books, job, spec)
    if job.highest_token is not None or job.allocations:
        _check_next_attempt(books, job, fact.token)
    if job.highest_token is None or fact.token > job.highest_token:
        job.highest_token = fact.token
    job.token, job.locked_seq, job.awaits_boot = fact.token, books.seq, bool(fact.nodes)
    waiting.remove(books, job)
    job_class = books.waiting.get(job.kind)
    if job_class and job_class[0][0] < job.seen:
        _report_passed_over(books, job, job_class[0][2])
    if books.claimants or books.unclaimed_preemptions:
        books.claimants.pop(job.id, None)
        preemption.note_claim(books, job)


def _check_next_attempt(books: Books, job: JobAccount, token: int) -> None:
    fault = ""
    if job.token is not None and not job.lock_in_doubt:
        fault = f"while it holds the lock with token {job.token}"
    elif job.allocations:
        fault = f"with {name_allocations(job.allocations)} not released"
    elif job.highest_token is not None and token <= job.highest_token:
        fault = f"with token {token}, which does not rise above {job.highest_token}"
    if fault:
        cited = job.locked_seq, *first_few(job.allocations.values())
        books.report("one-live-attempt", f"Job {job.id} is locked {fault}.", *cited)
    job.members_made = job.preempted_seq = 0
    job.lock_in_doubt = job.ended_by_itself = False


def _report_passed_over(books: Books, job: JobAccount, earlier: JobAccount) -> None:
    books.report(
        "first-seen-order",
        f"Job {job.id} is locked while its equal {earlier.id}, seen earlier, is ready and waits.",
        *(job.submitted_seq, job.priority_seq),
        *(earlier.submitted_seq, earlier.priority_seq, earlier.unlocked_seq),
    )


def report_wrong_token(books: Books, job: JobAccount, token: int, what: str) -> None:
    actual = "it is not locked" if job.token is None else f"its lock has token {job.token}"
    books.report(
        "one-live-attempt",
        f"Job {job.id} is {what} with token {token}, but {actual}.",
        job.locked_seq or job.submitted_seq,
        job.unlocked_seq if job.token is None else 0,
    )


def unlocked(books: Books, fact: facts.JobUnlocked) -> None:
    books.check_word("job.unlocked", "reason", fact.reason)
    job = books.jobs.get(fact.job)
    if job is None:
        report_not_live(books, fact.job, "unlocked")
        return
    if job.sent:
        ahead.close(books, job, job.sent)
    if fact.token == job.token:
        job.token, job.unlocked_seq = None, books.seq
        waiting.update(books, job)
    else:
        report_wrong_token(books, job, fact.token, "unlocked")
        job.lock_in_doubt = True
    flaps = fact.reason == "displaced" and job.displaced_seq > books.changed_seq
    if flaps:
        message = f"Job {job.id} is displaced again, though nothing has changed since."
        books.report("no-lock-flapping", message, job.displaced_seq, job.locked_seq)
    elif not job.members_made and not _has_cause_to_unlock(books, job, fact):
        _count_idle_unlock(books, job)
    if fact.reason == "displaced":
        books.met.add("`job.unlocked` as `displaced`")
        job.displaced_seq = books.seq
    preemption.check_unlock(books, job, fact)
    requests.check_requeue(books, job, fact)
    requests.lock_ended(books, job)


def _has_cause_to_unlock(books: Books, job: JobAccount, fact: facts.JobUnlocked) -> bool:
    """Return whether the log shows why a lock came to nothing. The `reason` alone does not."""
    if winner := books.jobs.get(fact.for_):
        return winner.kind.priority > job.kind.priority or not winner.submitted_seq
    return (
        job.held
        or not job.locked_seq
        or bool(fact.for_ and books.partial)
        or (job.awaits_boot and fact.reason != "displaced")
    )


def _count_idle_unlock(books: Books, job: JobAccount) -> None:
    job.idle_unlocks = unlocks = job.idle_unlocks or []
    if len(unlocks) == MOST_IDLE_UNLOCKS:
        books.report(
            "no-lock-churn",
            f"Job {job.id} is locked and unlocked {len(unlocks) + 1} times in a row, with no "
            "allocation and no cause in the log.",
            *unlocks,
            job.locked_seq,
        )
    if len(unlocks) <= MOST_IDLE_UNLOCKS:
        unlocks.append(books.seq)


def finished(books: Books, fact: facts.Finished) -> None:
    if fact.outcome != "succeeded":
        books.check_word(fact.type, "outcome", fact.outcome)
    books.changed_seq = books.seq
    job = books.jobs.pop(fact.job, None)
    if job is None:
        report_not_live(books, fact.job, "finished again")
        return
    if job.allocations:
        books.report(
            "final-is-final",
            f"Job {job.id} finishes with {name_allocations(job.allocations)} not released.",
            *first_few(job.allocations.values()),
        )
    if job.sent:
        ahead.finished(books, job, job.sent)
    books.finished[job.id] = books.seq
    if job.array:
        requests.lock_ended(books, job)
        if fact.outcome != "succeeded":
            books.unsuccessful.add(job.id)
    elif job.spec and job.spec.notify:
        books.notices_due[job.id] = books.seq
    if job.requeue_seq:
        requests.check_requeue(books, job, fact)
    if books.awaited:
        dependencies.finished(books, fact)
    job.pending = 0  # so that a late release cannot make it wait again
    if job.waits_as is not None:
        waiting.remove(books, job)
    if books.claimants:
        books.claimants.pop(job.id, None)

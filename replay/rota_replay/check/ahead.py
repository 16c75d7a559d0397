"""Checks the tasks that are sent ahead: where they go, whose room they take, and their recall."""

from rota_events import facts
from rota_replay.check.books import AllocationAccount, Books, JobAccount, SentAccount
from rota_replay.check.needs import SENT_AHEAD


def sent(books: Books, fact: facts.JobSent) -> None:
    """Check that the task is locked and has nothing else, and that its node takes work."""
    books.met.add(SENT_AHEAD)
    job, node = books.jobs.get(fact.job), books.nodes.get(fact.node)
    if job is None or node is None:
        books.report_unknown(f"node {fact.node}" if job else f"job {fact.job}")
        return
    if (job.token is None and job.submitted_seq) or job.allocations or job.sent:
        fault, cited = "is not locked, or is under way already", job.locked_seq
    elif node.closed or node.lost_seq:
        fault, cited = f"that node is {node.closed or 'lost'}", node.closed_seq or node.lost_seq
    else:
        fault, cited = "", 0
    if fault:
        message = f"Job {job.id} is sent ahead to {node.name}, but {fault}."
        books.report("ahead-takes-over", message, cited)
    job.sent = node.sent[job.id] = SentAccount(books.seq, fact.node, fact.allocation)


def recalled(books: Books, fact: facts.JobRecalled) -> None:
    books.check_word("job.recalled", "reason", fact.reason)
    job = books.jobs.get(fact.job)
    if job is None and fact.job not in books.finished:
        books.report_unknown(f"job {fact.job}")
    elif job and job.sent:
        job.sent.recalled = True


def allocated(
    books: Books, allocation: AllocationAccount, job: JobAccount, fact: facts.AllocationMade
) -> None:
    """Check the allocation of a task that was sent ahead, or that names a predecessor."""
    books.met.add(SENT_AHEAD)
    sent = job.sent
    if fault := _fault_in_taking_over(books, job, sent, fact):
        message = f"Allocation {allocation.id} of job {job.id} {fault}."
        cited = books.released.get(fact.predecessor, 0)
        books.report("ahead-takes-over", message, sent.seq if sent else 0, cited)
    books.vacated = None
    if sent:
        close(books, job, sent)


def _fault_in_taking_over(
    books: Books, job: JobAccount, sent: SentAccount | None, fact: facts.AllocationMade
) -> str:
    if sent is None:
        return "has a predecessor, but was not sent ahead" if job.submitted_seq else ""
    if (sent.node, sent.allocation) != (fact.node, fact.allocation):
        return f"is made on {fact.node}, but was sent to {sent.node} as {sent.allocation}"
    if not fact.predecessor:
        return "" if fact.adopted else "was sent ahead, and takes over from no other"
    vacated = books.vacated
    if vacated is None or vacated.id != fact.predecessor:
        return f"takes over from {fact.predecessor}, which has not just exited"
    if vacated.node and (vacated.node.name, vacated.resources) != (fact.node, fact.resources):
        return f"takes over from {fact.predecessor}, which had other room"
    return ""


def note_cause(books: Books, sent: SentAccount, cause: str) -> None:
    """Note that the fact being checked calls for the task's recall."""
    if not sent.cause:
        sent.cause, sent.cause_seq, sent.cause_us = cause, books.seq, books.at_us


def close(books: Books, job: JobAccount, sent: SentAccount) -> None:
    """End the task's time ahead, and report it if a recall had been due at some earlier time.

    A recall comes at the end of its record, so the node's answer may be logged before it is due.
    """
    job.sent = None
    books.nodes[sent.node].sent.pop(job.id, None)
    if sent.cause and not sent.recalled and sent.cause_us < books.at_us:
        message = f"Job {job.id} was left on {sent.node} to be started, although {sent.cause}."
        books.report("ahead-is-recalled", message, sent.seq, sent.cause_seq)


def finished(books: Books, job: JobAccount, sent: SentAccount) -> None:
    """Report a task that finishes while its node may still start it."""
    message = f"Job {job.id} finishes while it is sent ahead to {sent.node}."
    books.report("ahead-is-recalled", message, sent.seq)
    books.nodes[sent.node].sent.pop(job.id, None)

"""Checks the signals that stop a process: TERM comes first, and KILL only after the grace."""

from signal import Signals

from rota_events import facts
from rota_events.times import describe_duration
from rota_replay.check import requests
from rota_replay.check.allocations import mentioned
from rota_replay.check.books import AllocationAccount, Books

_NAMES = {
    spelling: each.name.removeprefix("SIG")
    for each in Signals
    for spelling in (each.name, each.name.removeprefix("SIG"), str(each.value))
}
SLOWEST_CLOCK_PERCENT = 80
"""A node times the grace by its own clock, so in the scheduler's log it may seem this short."""


def signalled(books: Books, fact: facts.AllocationSignalled) -> None:
    name, signal = fact.allocation, _NAMES.get(str(fact.signal).strip().lstrip("-").upper())
    if signal is None:
        books.note_unknown_word(fact.type, "signal", str(fact.signal))
    if not mentioned(books, fact):
        return
    live = books.allocations.get(name)
    if signal == "TERM":
        books.sent_term.add(name)
        if live and not live.term_seq:
            live.term_seq, live.term_us = books.seq, books.at_us
    elif signal == "KILL":
        books.met.add("a KILL")
        if name not in books.sent_term:
            cited = (live.made_seq, live.stopping_seq) if live else (books.released[name],)
            message = f"Allocation {name} gets KILL with no earlier TERM."
            books.report("term-before-kill", message, *cited)
        elif live and live.term_seq:
            _check_grace(books, live)


def warned(books: Books, fact: facts.AllocationWarned) -> None:
    if mentioned(books, fact) and (live := books.allocations.get(fact.allocation)):
        requests.warned(books, live, fact)


def _check_grace(books: Books, allocation: AllocationAccount) -> None:
    job = allocation.job
    # An order to stop that the log has forgotten may have begun the grace.
    if job is None or job.spec is None or allocation.made_seq < books.rewound_seq:
        return
    since_us, least_us = allocation.term_us, job.spec.grace_us
    if books.written_by_rota:
        # Rota logs a signal when it hears of it, which may be late. So the grace counts from the
        # order to stop, unless a lease or an outside queue could have sent TERM before that.
        unasked = job.spec.when_disconnected == "stop" or allocation.dispatched
        if unasked or not allocation.stopping_seq or allocation.term_seq < allocation.stopping_seq:
            return
        if books.stepped_seq > allocation.stopping_seq:
            return  # A scheduler whose clock was set while it was down cannot tell for how long.
        since_us, least_us = allocation.stopping_us, least_us * SLOWEST_CLOCK_PERCENT // 100
    books.met.add("a KILL after TERM, of a job with a `spec`")
    if books.at_us - since_us < least_us:
        books.report(
            "grace-before-kill",
            f"Allocation {allocation.id} gets KILL "
            f"{describe_duration(max(books.at_us - allocation.term_us, 0))} after TERM, "
            f"though its grace is {describe_duration(job.spec.grace_us)}.",
            *(job.submitted_seq, allocation.stopping_seq, allocation.term_seq),
        )

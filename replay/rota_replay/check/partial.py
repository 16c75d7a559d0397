"""Opens accounts for what a log that begins mid-stream mentions without having introduced it.

Such an account cites no fact, and assumes whatever breaks no rule about the time before the log.
What happens to the thing from then on is checked as usual.
"""

from typing import Any

from rota_events import facts
from rota_replay.check.books import (
    AllocationAccount,
    Books,
    JobAccount,
    Kind,
    NodeAccount,
    PlaceholderAccount,
)

NEED_THE_WHOLE_LOG = frozenset(
    {
        "known-references",
        "test-work-apart",
        "guarantee-law",
        "shortfall-law",
        "node-law",
        "max-law",
        "drain-law",
        "dependencies-first",
        "dependency-condition",
        "counterpart-first",
        "notice-once",
        "inherit-from-dependant",
    }
)
"""These rules go by totals or by introductions, which a part of a log does not have."""


_NAMES_A_NODE = facts.NodeFact | facts.AllocationMade | facts.JobSent


class _AnyCapacity(dict[str, int]):
    def get(self, resource: str, default: Any = None, /) -> int:
        return 2**63


def assume_earlier_facts(books: Books, fact: facts.Fact) -> None:
    """Open an account for each job, node and allocation that the fact takes for granted."""
    if isinstance(fact, facts.Submitted | facts.NodeJoined | facts.NodeRequested):
        return
    if isinstance(fact, _NAMES_A_NODE) and fact.node not in books.nodes:
        books.nodes[fact.node] = NodeAccount(fact.node, _AnyCapacity(), 0)
    if isinstance(fact, facts.JobFact | facts.AllocationMade):
        _assume_job(books, fact)
    if isinstance(fact, facts.AllocationMade):
        if fact.replaces and not _is_known(books, fact.replaces):
            books.placeholders[fact.replaces] = PlaceholderAccount(0)
    elif isinstance(fact, facts.AllocationFact) and not _is_known(books, fact.allocation):
        name = fact.allocation
        books.allocations[name] = AllocationAccount(name, 0, None, None, {}, [])
        books.placeholders[name] = PlaceholderAccount(0)
        books.sent_term.add(name)


def _is_known(books: Books, name: str) -> bool:
    return name in books.allocations or name in books.released or name in books.placeholders


def _assume_job(books: Books, fact: facts.JobFact | facts.AllocationMade) -> None:
    name = fact.job
    if name not in books.jobs and name not in books.finished:
        kind = Kind("", 0, frozenset(), 1, name, False)  # a class of its own, so it has no order
        books.jobs[name] = JobAccount(name, 0, 0, kind, [], None)
    job = books.jobs.get(name)
    needs_a_lock = isinstance(fact, facts.AllocationMade | facts.JobUnlocked)
    if job and needs_a_lock and not job.submitted_seq and job.highest_token is None:
        job.token = job.highest_token = getattr(fact, "token", None)

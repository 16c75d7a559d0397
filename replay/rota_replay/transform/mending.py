"""Parting two rules that one fact breaks, where no cut can.

An allocation on a removed node may be too large for it as well. A mend changes the setting of a
small log's last fact, so that it has one fault less. Unlike a cut, it writes what never happened.
"""

from collections.abc import Callable, Iterator
from itertools import combinations

from msgspec.structs import replace

from rota_events import facts
from rota_events.facts import Entry, Fact
from rota_events.model.resources import Resources, add
from rota_replay.check import Checker
from rota_replay.check.books import Books

Mend = Callable[[list[Entry]], list[Entry]]

ADDED = 0
"""The `seq` of a fact that a mend adds."""


def mended(entries: list[Entry]) -> Iterator[list[Entry]]:
    """Versions of the log, the least changed first."""
    for size in range(1, len(_MENDS) + 1):
        for mends in combinations(_MENDS, size):
            version = entries
            for mend in mends:
                version = mend(version)
            yield version


def _books_before_the_last(entries: list[Entry]) -> Books:
    checker = Checker()
    checker.feed_all(entries[:-1])
    return checker.books


def _ending_in(entries: list[Entry], *ending: Fact) -> list[Entry]:
    last = entries[-1]
    added = [Entry(ADDED, last.at_us, fact) for fact in ending[:-1]]
    return [*entries[:-1], *added, last._replace(fact=ending[-1])]


def _introduce(entries: list[Entry]) -> list[Entry]:
    made, books = entries[-1].fact, _books_before_the_last(entries)
    if not isinstance(made, facts.AllocationMade):
        return entries
    job, node = books.jobs.get(made.job), books.nodes.get(made.node)
    test = job.kind.test if job else bool(node and node.test)
    missing: list[Fact] = []
    if node is None:
        missing.append(facts.NodeJoined(node=made.node, capacity=made.resources, test=test))
    if job is None and made.job not in books.finished:
        asked = made.resources
        missing.append(
            facts.JobSubmitted(
                job=made.job, queue="default", priority=0, resources=asked, test=test
            )
        )
    return _ending_in(entries, *missing, made)


def _unfinish(entries: list[Entry]) -> list[Entry]:
    job = getattr(entries[-1].fact, "job", None)
    earlier = (
        each
        for each in entries[:-1]
        if not (isinstance(each.fact, facts.Finished) and each.fact.job == job)
    )
    return [*earlier, entries[-1]]


def _lock(entries: list[Entry]) -> list[Entry]:
    fact = entries[-1].fact
    if not isinstance(fact, facts.AllocationMade | facts.JobUnlocked):
        return entries
    job = _books_before_the_last(entries).jobs.get(fact.job)
    if job is None:
        return entries
    if job.token is not None:
        return _ending_in(entries, replace(fact, token=job.token))
    token = max(fact.token, (job.highest_token or 0) + 1)
    return _ending_in(entries, facts.JobLocked(job=job.id, token=token), replace(fact, token=token))


def _enlarge_nodes(entries: list[Entry]) -> list[Entry]:
    needed: Resources = {}
    for each in entries:
        if isinstance(each.fact, facts.AllocationMade):
            add(needed, each.fact.resources)

    def enlarged(fact: Fact) -> Fact:
        if not isinstance(fact, facts.NodeJoined | facts.NodeResized | facts.NodeRequested):
            return fact
        more = {name: n for name, n in needed.items() if n > fact.capacity.get(name, 0)}
        return replace(fact, capacity=fact.capacity | more)

    return [each._replace(fact=enlarged(each.fact)) for each in entries]


def _name_no_gpus(entries: list[Entry]) -> list[Entry]:
    fact = entries[-1].fact
    is_made = isinstance(fact, facts.AllocationMade)
    return _ending_in(entries, replace(fact, gpus=[])) if is_made else entries


_MENDS: tuple[Mend, ...] = (_unfinish, _introduce, _lock, _enlarge_nodes, _name_no_gpus)

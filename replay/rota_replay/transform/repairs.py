"""Alters a shrunken log whose last fact breaks two rules, so that it breaks only one.

An allocation on a removed node may also be too large for that node, and no cut can separate the two
violations. A repair changes what surrounds the last fact so that it has one fault fewer. Unlike a
cut, a repair writes something that never happened.
"""

from collections.abc import Callable, Iterator
from itertools import combinations

from msgspec.structs import replace

from rota_events import facts
from rota_events.facts import Entry, Fact
from rota_events.model.resources import Resources, add
from rota_replay.check import Checker
from rota_replay.check.books import Books

Repair = Callable[[list[Entry]], list[Entry]]

ADDED = 0
"""The `seq` of a fact that a repair adds."""


def repaired_versions(entries: list[Entry]) -> Iterator[list[Entry]]:
    """Yield the log with each combination of repairs applied, starting with the fewest."""
    for size in range(1, len(_REPAIRS) + 1):
        for repairs in combinations(_REPAIRS, size):
            version = entries
            for repair in repairs:
                version = repair(version)
            yield version


def _books_before_the_last(entries: list[Entry]) -> Books:
    checker = Checker()
    checker.feed_all(entries[:-1])
    return checker.books


def _ending_in(entries: list[Entry], *ending: Fact) -> list[Entry]:
    """Return the log with its last fact replaced by these facts."""
    last = entries[-1]
    added = [Entry(ADDED, last.at_us, fact) for fact in ending[:-1]]
    return [*entries[:-1], *added, last._replace(fact=ending[-1])]


def _add_missing_job_and_node(entries: list[Entry]) -> list[Entry]:
    """Introduce the job and the node of a final allocation, where the log has not."""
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


def _drop_finish(entries: list[Entry]) -> list[Entry]:
    """Drop any earlier finish of the last fact's job."""
    job = getattr(entries[-1].fact, "job", None)
    earlier = (
        each
        for each in entries[:-1]
        if not (isinstance(each.fact, facts.Finished) and each.fact.job == job)
    )
    return [*earlier, entries[-1]]


def _add_lock(entries: list[Entry]) -> list[Entry]:
    """Make the last fact use its job's current token, and lock the job first if it has none."""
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
    """Give every node room for all of the log's allocations at once."""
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


def _drop_gpu_names(entries: list[Entry]) -> list[Entry]:
    """Remove the GPU names from a final allocation."""
    fact = entries[-1].fact
    is_made = isinstance(fact, facts.AllocationMade)
    return _ending_in(entries, replace(fact, gpus=[])) if is_made else entries


_REPAIRS: tuple[Repair, ...] = (
    _drop_finish,
    _add_missing_job_and_node,
    _add_lock,
    _enlarge_nodes,
    _drop_gpu_names,
)

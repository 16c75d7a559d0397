"""Finds the facts about one id, in any stream of facts or through a SQLite log's index."""

from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush
from itertools import takewhile

from rota_events.facts import AllocationFact, AllocationMade, Entry
from rota_events.log.sqlite.derived import mentioned
from rota_events.log.sqlite.reader import LogReader


def facts_about(
    name: str, entries: Iterable[Entry], on_allocation: Callable[[str], None] = lambda _: None
) -> Iterator[Entry]:
    """Yield the facts that name this id and, for a job or a node, those of its allocations."""
    allocations: set[str] = set()
    for entry in entries:
        fact = entry.fact
        if isinstance(fact, AllocationMade) and name in (fact.job, fact.node):
            allocations.add(fact.allocation)
            on_allocation(fact.allocation)
        if (name and name in mentioned(fact)) or (
            isinstance(fact, AllocationFact) and fact.allocation in allocations
        ):
            yield entry


def indexed_facts_about(
    log: LogReader,
    name: str,
    is_wanted: Callable[[Entry], bool] = lambda _: True,
    most_records: int = 0,
) -> Iterator[Entry]:
    """Return what `facts_about` does, up to the first fact that is not wanted.

    With `most_records`, it begins that many from the last of the indexed records that name the id.
    """
    unread: list[str] = []
    entries = _entries_naming(log, name, unread, most_records)
    return facts_about(name, takewhile(is_wanted, entries), unread.append)


def _entries_naming(log: LogReader, name: str, unread: list[str], most: int) -> Iterator[Entry]:
    """Yield the facts of the records that name the id, then those that are not yet indexed.

    The caller may add more ids to `unread` as it goes.
    """
    indexed, done = log.mentions_upto, 0
    numbers = sorted(log.mentioning(name))[-most:]
    while True:
        while unread:
            for number in log.mentioning(unread.pop()):
                heappush(numbers, number)
        if not numbers:
            break
        if done < (number := heappop(numbers)) <= indexed:
            done = number
            yield from log.link(number).record.entries()
    for record in log.records(indexed + 1):
        yield from record.entries()

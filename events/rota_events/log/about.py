"""Finds the facts about one id, or of a few types, without reading a SQLite log's other facts."""

import json
from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush
from itertools import takewhile

from rota_events.facts import AllocationFact, AllocationMade, ClockStepped, Entry, Fact
from rota_events.log.sqlite.derived import CLOCK, mentioned
from rota_events.log.sqlite.reader import LogReader

MOST_IDS_SEARCHED = 16
"""With more ids than this, decoding a record is quicker than searching its bytes for each."""


def facts_about(name: str, entries: Iterable[Entry]) -> Iterator[Entry]:
    """Yield the facts that name this id and, for a job or a node, those of its allocations."""
    allocations: set[str] = set()
    for entry in entries:
        fact = entry.fact
        if isinstance(fact, AllocationMade) and name in (fact.job, fact.node):
            allocations.add(fact.allocation)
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
    return facts_about(name, takewhile(is_wanted, _entries_naming(log, name, most_records)))


def _entries_naming(log: LogReader, name: str, most: int) -> Iterator[Entry]:
    """Yield the facts that name the id or one of its allocations, as far as those are known."""
    ids, indexed, done = {name}, log.mentions_upto, 0
    numbers = sorted(log.mentioning(name))[-most:]
    while numbers and numbers[0] <= indexed:
        if done < (number := heappop(numbers)):
            done = number
            entries, allocations = _entries_in(log, number, name, ids)
            yield from entries
            for later in (each for made in allocations for each in log.mentioning(made)):
                heappush(numbers, later)

    for number, stored in log.undecoded(indexed + 1):
        if len(ids) > MOST_IDS_SEARCHED or any(_as_stored(each) in stored for each in ids):
            yield from _entries_in(log, number, name, ids)[0]


def _entries_in(
    log: LogReader, number: int, name: str, ids: set[str]
) -> tuple[list[Entry], list[str]]:
    """Return a record's facts that name any of the ids, and add and return its new allocations."""
    record, places = log.facts_by_id(number)
    own = (record.facts[place] for place in places.get(name, ()))
    made = [
        fact.allocation
        for fact in own
        if isinstance(fact, AllocationMade) and name in (fact.job, fact.node)
    ]
    ids.update(made)
    wanted = sorted({place for each in places.keys() & ids for place in places[each]})
    return [Entry(record.seq + each, record.at_us, record.facts[each]) for each in wanted], made


def facts_of_types(
    log: LogReader, types: tuple[type[Fact], ...], after: int, upto: int
) -> Iterator[Entry]:
    """Yield the facts of these types whose `seq` is above `after`, and at most `upto`."""
    tags = list(map(_tag_of, types))
    first, last = max(1, log.number_at(after + 1)), log.number_at(upto)
    for number, stored in log.undecoded(first, last):
        entries = log.link(number).record.entries() if any(tag in stored for tag in tags) else ()
        yield from (e for e in entries if after < e.seq <= upto and isinstance(e.fact, types))


def _tag_of(kind: type[Fact]) -> bytes:
    return _as_stored(str(kind.__struct_config__.tag))


def _as_stored(name: str) -> bytes:
    """Return bytes that are in every record which names the id."""
    if name == CLOCK:
        return _tag_of(ClockStepped)
    return json.dumps(name, ensure_ascii=False).encode(errors="replace")

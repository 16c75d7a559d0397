"""Finds the first fact of a log that matches a pattern."""

from collections.abc import Iterable

from rota_events.facts import AllocationMade, Entry, Submitted
from rota_replay.scenario.model import Pattern
from rota_replay.scenario.patterns import FactExpander


def first_match(entries: Iterable[Entry], pattern: Pattern, after: int = 0) -> Entry | None:
    """Return the first matching fact whose `seq` is above `after`, or None.

    The entries must begin at the log's start, since a pattern may name a job that came earlier.
    """
    expander = FactExpander()
    for entry in entries:
        if entry.seq > after and entry.fact.type == pattern["type"]:
            if expander.expand(entry).matches(pattern):
                return entry
        elif isinstance(entry.fact, Submitted | AllocationMade):
            expander.expand(entry)
    return None

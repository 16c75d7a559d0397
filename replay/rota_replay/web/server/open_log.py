"""Gives any log the snapshots and indexes that make each question cheap."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from rota_events.errors import BadInput
from rota_events.facts import Entry
from rota_events.log.chain import Link
from rota_events.log.formats import FactsOnly
from rota_events.log.maintenance.copying import links_of_facts, rebuild
from rota_events.log.source import Source


@contextmanager
def indexed(source: Source) -> Iterator[Source]:
    """Yield the source if it has indexes, or else a temporary copy that has them.

    A log that no SQLite log could hold, such as one with gaps, is kept in memory instead.
    """
    if source.log and source.log.indexes_jobs:
        yield source
        return
    with TemporaryDirectory(prefix="rota-") as scratch:
        copy = Path(scratch, "log.db")
        try:
            rebuild(_links_of(source), copy)
        except BadInput:
            yield source if source.log else cast(Source, _FactsInMemory(source))
            return
        with Source(copy, source.warn, name=source.name) as opened:
            yield opened


def _links_of(source: Source) -> Iterator[Link]:
    try:
        yield from source.links()
    except FactsOnly:
        yield from links_of_facts(source)


class _FactsInMemory:
    """Stands in for a text log's `Source`, which only one thread at a time could read."""

    log = None

    def __init__(self, source: Source) -> None:
        self.name, self.warn = source.name, source.warn
        self._entries = list(source.entries())

    def entries(self) -> Iterator[Entry]:
        return iter(self._entries)

    def links(self) -> Iterator[Link]:
        raise FactsOnly(self.name)

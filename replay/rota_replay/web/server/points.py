"""Finds the point of the log that a query names, and cuts answers into pages."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from rota_events.clocks import wall_us
from rota_events.facts import Entry
from rota_events.log.sqlite.reader import END, MissingArchive
from rota_replay.inspect.time_travel import LATEST, LogReplayer
from rota_replay.web.server.queries import Paged

T = TypeVar("T")


class Point(NamedTuple):
    """The last fact at a position, or 0, and the time to which waits are counted, or 0."""

    seq: int
    now_us: int


class Points:
    """Finds points without folding anything. The end of a `live` log is the present.

    `earliest` is the first `seq` at which there is a state, which is 0 unless an archive is away.
    """

    def __init__(self, replayer: LogReplayer, live: bool) -> None:
        self._replayer, self._live = replayer, live
        self._last = replayer.last()
        try:
            self.first, self.earliest = next(replayer.entries()), 0
        except MissingArchive:
            if not (log := replayer.source.log):
                raise
            self.earliest = log.link(log.archived + 1).head.seq  # Archiving left a snapshot here.
            self.first = self.entry(self.earliest)

    def last(self) -> Entry:
        log = self._replayer.source.log
        if log and log.head.seq != self._last.seq:
            self._last = self._replayer.last()
        return self._last

    def find(self, text: str | None) -> Point:
        """Return the point that the text names, as it would for `--at`."""
        position = self._replayer.position(text)
        if position == LATEST:
            return Point(self.last().seq, wall_us() if self._live else 0)
        if position.at_us == END:
            return Point(min(position.seq, self.last().seq), 0)
        return Point(self._replayer.seq_at(position), position.at_us)

    def time_of(self, text: str | None) -> int | None:
        if text is None:
            return None
        point = self.find(text)
        return point.now_us or self.entry(point.seq).at_us

    def entry(self, seq: int) -> Entry:
        """Return the fact with this `seq`, or the first after it."""
        return next(self._replayer.entries(max(seq - 1, 0)), self._last)


def page_of(query: Paged, items: Sequence[T]) -> list[T]:
    return list(items[query.offset : query.offset + query.limit])


def paged(query: Paged, seq: int, total: int, items: list[Any]) -> dict[str, Any]:
    """Return the fields that every list's answer has."""
    return {"seq": seq, "total": total, "offset": query.offset, "items": items}

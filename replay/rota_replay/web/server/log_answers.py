"""Answers the questions that read a stretch of the log. Any thread may ask them."""

from collections.abc import Callable
from threading import Lock
from typing import Any

from rota_events.facts import Entry
from rota_events.garbage import collector_paused
from rota_replay.check import Violation
from rota_replay.inspect.explain.explanation import Explanation, Standing, explain_standing
from rota_replay.inspect.history import fields_of, history_of
from rota_replay.inspect.time_travel import LogReplayer, Position
from rota_replay.web.lines import FactLine, LineWriter
from rota_replay.web.server import queries
from rota_replay.web.server.marks import MarkFinder
from rota_replay.web.server.points import Points, page_of, paged
from rota_replay.web.timeline import Timeline
from rota_replay.web.timeline_builder import TimelineBuilder

FACTS_IN_A_TIMELINE = 20_000

Cite = Callable[[list[Violation]], dict[int, str]]
"""Returns, by `seq`, the lines of another scheduler's log on which these violations rest."""


class LogAnswers:
    """Each method answers the route of its name."""

    def __init__(
        self,
        replayer: LogReplayer,
        points: Points,
        marks: MarkFinder,
        cite: Cite,
        standing: Callable[[queries.JobQuery], Standing],
    ) -> None:
        self._replayer, self._points, self._marks = replayer, points, marks
        self._cite, self._citing, self._standing = cite, Lock(), standing

    def why(self, query: queries.JobQuery) -> Explanation:
        return explain_standing(self._replayer, self._standing(query))

    def history(self, query: queries.HistoryQuery) -> dict[str, Any]:
        seq = self._points.find(query.at).seq
        story = history_of(self._replayer, query.job, Position(seq=seq))
        shown = page_of(query, story.entries)
        items = [fields_of(entry, story.origins.get(entry.seq)) for entry in shown]
        lines = self._lines(shown, earlier=story.entries[: query.offset])
        return paged(query, seq, len(story.entries), items) | {"lines": lines}

    def violations(self, query: queries.Paged) -> dict[str, Any]:
        seq = self._points.find(query.at).seq
        found = self._marks.violations_within(0, seq)
        shown = page_of(query, found)
        seqs = sorted({each for one in shown for each in (*one.related, one.seq)})
        lines = self._lines(list(map(self._points.entry, seqs)), earlier=[])
        with self._citing:  # Only one thread at a time can read a text log.
            sources = self._cite(shown)
        return paged(query, seq, len(found), shown) | {"lines": lines, "sources": sources}

    def _lines(self, entries: list[Entry], earlier: list[Entry]) -> list[FactLine]:
        writer = LineWriter(self._replayer)
        for entry in earlier:
            writer.follow(entry.fact)
        return self._marks.with_violations(list(map(writer.write, entries)))

    def timeline(self, query: queries.At) -> Timeline:
        """Return the timeline of a stretch that has the point well inside it."""
        seq, half = self._points.find(query.at).seq, FACTS_IN_A_TIMELINE // 2
        last = min((round(seq / half) + 1) * half, self._points.last().seq)
        after = max(last - FACTS_IN_A_TIMELINE, self._points.first.seq - 1, self._points.earliest)
        last = max(last, after + FACTS_IN_A_TIMELINE)
        with collector_paused():
            builder = TimelineBuilder("", self._replayer.state_at(Position(seq=after)))
            for entry in self._replayer.entries(after, Position(seq=last)):
                builder.add(entry)
        timeline = builder.finish()
        timeline.violations = self._marks.violations_within(after + 1, last)
        return timeline

    def marks(self, query: queries.Parameters) -> dict[str, Any]:
        marks = self._marks
        return {"notable": marks.notable.thinned(), "violations": marks.broken.thinned()}

    def next_mark(self, query: queries.MarkQuery) -> dict[str, int | None]:
        seq, forward = self._points.find(query.at).seq, query.direction == "next"
        lists = [self._marks.broken, *([self._marks.notable] if query.kind == "any" else [])]
        found = [mark for each in lists if (mark := each.beside(seq, forward)) is not None]
        return {"seq": min(found, default=None) if forward else max(found, default=None)}

"""Ends the reading of a log for a question whose answer nobody awaits any more.

A page abandons a job's explanation at each step of the cursor. On a large cluster, those would
otherwise take every thread for seconds.
"""

from collections.abc import Iterator
from contextvars import ContextVar
from threading import Event

from rota_events.facts import Entry
from rota_replay.inspect.time_travel import LATEST, LogReplayer, Position

abandoned: ContextVar[Event] = ContextVar("abandoned")
"""Set once the question that this thread is answering has been abandoned."""


class Abandoned(Exception):
    """Nobody awaits the answer."""


class AbandonableReplayer(LogReplayer):
    """Raises `Abandoned` in place of the next fact, once the question has been abandoned."""

    def entries(self, after: int = 0, upto: Position = LATEST) -> Iterator[Entry]:
        is_abandoned = abandoned.get(Event()).is_set
        for entry in super().entries(after, upto):
            if is_abandoned():
                raise Abandoned
            yield entry

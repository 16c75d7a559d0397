"""Selects a stretch of a log: the state before it, and its facts, with times that never go back."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from rota_events.clock_steps import SteadyTimes
from rota_events.errors import BadInput
from rota_events.facts import Entry
from rota_events.state import State
from rota_events.times import SECOND
from rota_replay.inspect.time_travel import LATEST, LogReplayer, Position


class Stretch(NamedTuple):
    """The facts of a log after the `seq` in `after`, up to a position.

    A `timeless` log has no times, so each of its facts is given one second.
    """

    timeline: LogReplayer
    after: int
    upto: Position
    timeless: bool

    def state(self) -> State:
        """Return the state just before the stretch."""
        return self.timeline.state_at(Position(seq=self.after)) if self.after else State()

    def entries(self) -> Iterator[Entry]:
        latest_us, entries = None, self.timeline.entries(self.after, self.upto)
        for seq, at_us, fact in map(SteadyTimes().convert, entries):
            at_us = seq * SECOND if self.timeless else at_us
            latest_us = at_us if latest_us is None else max(latest_us, at_us)
            yield Entry(seq, latest_us, fact)


def stretch_of(timeline: LogReplayer, start: Position = LATEST, upto: Position = LATEST) -> Stretch:
    """Return the stretch between two positions.

    Without `start`, it begins where the log does. It always begins with a whole instant.
    """
    first = next(timeline.entries())
    timeless = all(each.at_us == 0 for each in chain([first], timeline.entries()))
    timeless = timeless and first.fact.type != "leader.elected"
    after = 0
    if start != LATEST and timeless:
        after = max(min(start.seq, timeline.last().seq + 1) - 1, 0)
    elif start != LATEST:
        at_us = start.at_us
        if start.at_us == LATEST.at_us:
            named = next(islice(timeline.entries(max(start.seq - 1, 0)), 1), None)
            at_us = named.at_us if named else at_us
        before = timeline.at_time(at_us - 1, start.seq)
        after = timeline.state_at(before).seq
    stretch = Stretch(timeline, after, upto, timeless)
    if next(stretch.entries(), None) is None:
        raise BadInput(f"{timeline.source.name} has no facts between those two positions")
    return stretch

"""Keeps the last states that were asked for, since the next question is usually about one of them.

A live page asks about a state a few facts on from the last, which costs only those facts.
"""

from collections import deque
from itertools import islice

from rota_events.state.entities import Job
from rota_events.state.fold import apply
from rota_replay.inspect.time_travel import LogReplayer, Position
from rota_replay.web.lines import Line, LineWriter

MOMENTS_KEPT = 2
NEARBY_FACTS = 12
FACTS_WORTH_FOLDING = 5_000
"""Beyond this many facts, and one more for each job, it is quicker to begin at a snapshot."""


class Moment:
    """The state at one fact, with the lines of the facts just before it. It can move forward."""

    def __init__(self, replayer: LogReplayer, seq: int) -> None:
        self._replayer = replayer
        self.state = replayer.state_at(Position(seq=max(seq - NEARBY_FACTS - 1, 0)))
        self._lines: deque[Line] = deque(maxlen=NEARBY_FACTS + 1)
        self._finished: deque[Job] = deque(maxlen=0)
        self.advance(seq)

    def can_reach(self, seq: int) -> bool:
        return 0 <= seq - self.state.seq <= FACTS_WORTH_FOLDING + len(self.state.jobs)

    def advance(self, seq: int) -> None:
        if seq == self.state.seq:
            return
        writer = LineWriter(self._replayer, self.state)
        for entry in self._replayer.entries(self.state.seq, Position(seq=seq)):
            if entry.seq >= seq - NEARBY_FACTS:
                self._lines.append(writer.write(entry))
            if job := apply(self.state, *entry):
                self._finished.append(job)

    def nearby_lines(self) -> list[Line]:
        """Return the lines of the moment's fact, and of a few on each side of it."""
        ahead = islice(self._replayer.entries(self.state.seq), NEARBY_FACTS)
        return [*self._lines, *map(LineWriter(self._replayer, self.state).write, ahead)]

    def last_finished(self, count: int) -> list[Job]:
        """Return the last jobs to have finished, in the order in which they did."""
        if count > (self._finished.maxlen or 0):
            log, seq = self._replayer.source.log, self.state.seq
            if log and log.indexes_jobs:
                found = log.last_finished(count, upto=seq)
            else:
                found = self._replayer.state_and_finished(Position(seq=seq), last=count).finished
            self._finished = deque(found, maxlen=count)
        return list(self._finished)[-count:] if count else []


class Moments:
    """The moments that were last used. Only one thread may use it, and what it returns."""

    def __init__(self, replayer: LogReplayer) -> None:
        self._replayer = replayer
        self._kept: list[Moment] = []

    def at(self, seq: int) -> Moment:
        near = [each for each in self._kept if each.can_reach(seq)]
        if near:
            moment = max(near, key=lambda each: each.state.seq)
            self._kept.remove(moment)  # If the log is damaged, a half-moved state is not kept.
            moment.advance(seq)
        else:
            del self._kept[: 1 - MOMENTS_KEPT]
            moment = Moment(self._replayer, seq)
        self._kept.append(moment)
        return moment

"""Keeps the last states that were asked for, since the next question is usually about one of them.

A live page asks about a state a few facts on from the last, which costs only those facts. A
step back starts from a checkpoint in memory, since the log's last snapshot may be far behind.
"""

from collections import deque
from itertools import islice

from rota_events.state.checkpoint import Checkpoint
from rota_events.state.entities import Job
from rota_events.state.fold import apply
from rota_replay.inspect.time_travel import LogReplayer, Position
from rota_replay.web.lines import FactLine, LineWriter

MOMENTS_KEPT = 2
NEARBY_FACTS = 12
FACTS_WORTH_FOLDING = 5_000
"""Beyond this many facts, and one more for each job, it is quicker to begin at a snapshot."""
FACTS_BETWEEN_CHECKPOINTS = 500
JOBS_FOR_ANOTHER_FACT = 100
"""A larger state takes longer to copy, so its checkpoints are further apart."""


class Moment:
    """The state at one fact, with the lines of the facts just before it.

    It never goes back beyond `earliest`, since the states before that are in a missing archive.
    """

    def __init__(self, replayer: LogReplayer, seq: int, earliest: int) -> None:
        self._replayer, self._earliest = replayer, earliest
        start = min(seq, max(seq - FACTS_BETWEEN_CHECKPOINTS, earliest))
        self.state = replayer.state_at(Position(seq=start))
        self._checkpoints = deque([Checkpoint(self.state)], maxlen=2)
        self._lines: deque[FactLine] = deque(maxlen=NEARBY_FACTS + 1)
        self._finished: deque[Job] = deque(maxlen=0)
        self.move_to(seq)

    def start_for(self, seq: int) -> int | None:
        """Return the `seq` from which it would fold to reach this one, or None if that is far."""
        start = self.state if seq >= self.state.seq else self._checkpoint_for(seq)
        is_near = start and seq - start.seq <= FACTS_WORTH_FOLDING + len(self.state.jobs)
        return start.seq if start and is_near else None

    def _checkpoint_for(self, seq: int) -> Checkpoint | None:
        # The nearby facts are folded again too, since that is when their lines are written.
        latest = min(seq, max(seq - NEARBY_FACTS - 1, self._earliest))
        return next((each for each in reversed(self._checkpoints) if each.seq <= latest), None)

    def move_to(self, seq: int) -> None:
        """Move to a fact for which it has a start."""
        if seq == self.state.seq:
            return
        if seq < self.state.seq and (checkpoint := self._checkpoint_for(seq)):
            checkpoint.restore(self.state)
            self._lines.clear()
            self._finished = deque(maxlen=0)
        writer = LineWriter(self._replayer, self.state)
        spacing = FACTS_BETWEEN_CHECKPOINTS + len(self.state.jobs) // JOBS_FOR_ANOTHER_FACT
        for entry in self._replayer.entries(self.state.seq, Position(seq=seq)):
            if self.state.seq >= max(self._checkpoints[-1].seq + spacing, seq - spacing):
                self._checkpoints.append(Checkpoint(self.state))
            if entry.seq >= seq - NEARBY_FACTS:
                self._lines.append(writer.write(entry))
            if job := apply(self.state, *entry):
                self._finished.append(job)

    def nearby_lines(self) -> list[FactLine]:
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

    def __init__(self, replayer: LogReplayer, earliest: int) -> None:
        self._replayer, self._earliest = replayer, earliest
        self._kept: list[Moment] = []

    def at(self, seq: int) -> Moment:
        near = {each: start for each in self._kept if (start := each.start_for(seq)) is not None}
        if near:
            moment = max(near, key=near.__getitem__)
            self._kept.remove(moment)  # If the log is damaged, a half-moved state is not kept.
            moment.move_to(seq)
        else:
            del self._kept[: 1 - MOMENTS_KEPT]
            moment = Moment(self._replayer, seq, self._earliest)
        self._kept.append(moment)
        return moment

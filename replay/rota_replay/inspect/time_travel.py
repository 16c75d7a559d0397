"""Reads any log at any position: the state then, the facts about an id, and the origin of a fact.

Snapshots and indexes only choose which records are read. Whatever is read goes through the same
fold and the same filter as a text log that is read from its first line, so the answers cannot
differ.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from datetime import time
from functools import partial
from itertools import accumulate, takewhile
from typing import NamedTuple

from rota_events.clock_steps import step_of
from rota_events.errors import BadInput
from rota_events.facts import Entry, Fact
from rota_events.files.units import parse_duration
from rota_events.garbage import collector_paused
from rota_events.inputs import AnyInput
from rota_events.log.about import facts_about, facts_of_types, indexed_facts_about
from rota_events.log.chain import DamagedLog
from rota_events.log.formats import FactsOnly
from rota_events.log.formats.timestamps import parse_timestamp
from rota_events.log.record import Record, RecordStart
from rota_events.log.source import Source
from rota_events.log.sqlite.derived import CLOCK
from rota_events.log.sqlite.reader import END
from rota_events.model.references import Match, parse_task, resolve, suggest
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.finished import MemoryHistory
from rota_events.state.fold import apply
from rota_events.times import DAY

_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:?\d\d)?")
_DURATION = re.compile(r"([\d.]+ ?[a-z]+ ?)+")


class Position(NamedTuple):
    """The point in a log just after the last fact within both bounds.

    The default is the log's end. The bound of time applies from the fact `clock_set` on, since
    the facts before it had their times from a clock that has since been set back.
    """

    seq: int = END
    at_us: int = END
    clock_set: int = 0

    def reaches(self, entry: Entry | RecordStart) -> bool:
        """Return whether the fact comes at or before this position."""
        return entry.seq <= self.seq and (entry.at_us <= self.at_us or entry.seq < self.clock_set)


LATEST = Position()


class PastState(NamedTuple):
    """The state at a position, and the jobs that had finished by then, in that order."""

    state: State
    finished: list[Job]


class Origin(NamedTuple):
    """The record that holds a fact, and the input that the fact answered.

    `input` is None for a fact that came from a deadline, or from the placement pass that follows
    the record's inputs.
    """

    record: Record
    input: AnyInput | None


class LogReplayer:
    """Answers questions about a log by folding its facts.

    Each question reads the source anew, so a pipe must be opened with `again`.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        log = source.log
        self._log = log if log and log.head.number else None
        self._index = log if self._log and log and log.indexes_jobs else None

    def position(self, text: str | None) -> Position:
        """Parse a position as a user writes it. None means the log's end.

        The text is a `seq`, a date and time, a time of day, or a duration from the log's start
        (`+5m`) or from its end (`-5m`).
        """
        if text is None:
            return LATEST
        text = text.strip()
        if text.isdecimal() and len(text) < 30:
            return Position(seq=min(int(text), END - 1))
        try:
            return self.at_time(self._time(text))
        except ValueError:
            raise BadInput(
                f"{text!r} is no position: give a seq (120), a time (2026-03-01T03:00:00Z or "
                "03:00), or a distance from the log's start (+5m) or end (-5m)"
            ) from None

    def at_time(self, at_us: int, seq: int = END) -> Position:
        """Return the position of the last fact, up to `seq`, whose time is at or before `at_us`."""
        steps = self.about(CLOCK, Position(seq))
        back = (each.seq for each in steps if step_of(each.fact) < 0 and each.at_us <= at_us)
        return Position(seq, at_us, max(back, default=0))

    def _time(self, text: str) -> int:
        if text.startswith("+"):
            return parse_duration(text[1:]) + next(self.entries()).at_us
        if text.startswith("-"):
            return -parse_duration(text[1:]) + self.last().at_us
        if _CLOCK.fullmatch(text):
            clock = time.fromisoformat(text if text[2] == ":" else f"0{text}")
            end_us = self.last().at_us
            return end_us - (end_us - parse_timestamp(f"1970-01-01T{clock}")) % DAY
        return parse_duration(text) if _DURATION.fullmatch(text) else parse_timestamp(text)

    def last(self) -> Entry:
        """Return the log's last fact."""
        after = self._log.head.seq - 1 if self._log else 0
        return deque(self.entries(after), maxlen=1)[0]

    def entries(self, after: int = 0, upto: Position = LATEST) -> Iterator[Entry]:
        """Return the facts whose `seq` is above `after`, up to the position."""
        entries = self._log.entries(after) if self._log else self.source.entries()
        if after and not self._log:
            entries = (entry for entry in entries if entry.seq > after)
        return entries if upto == LATEST else takewhile(upto.reaches, entries)

    def entries_of(self, types: tuple[type[Fact], ...], after: int, upto: int) -> Iterator[Entry]:
        """Return the facts of these types whose `seq` is above `after`, and at most `upto`."""
        if self._log:
            return facts_of_types(self._log, types, after, upto)
        return (e for e in self.entries(after, Position(seq=upto)) if isinstance(e.fact, types))

    def seq_at(self, position: Position) -> int:
        """Return the `seq` of the last fact at the position, or 0, without folding anything."""
        if not self._log:
            return next((each.seq for each in deque(self.entries(0, position), maxlen=1)), 0)
        number = self._log.last_number_where(position.reaches)
        return min(self._log.link(number).head.seq, position.seq) if number else 0

    def state_at(self, position: Position = LATEST) -> State:
        """Return the state at the position, folded from the nearest snapshot if the log has one."""
        state = self._log.snapshot_before(*position[:2])[0] if self._log else State()
        return self._fold(state, position, lambda seq, job: None)

    def _fold(self, state: State, upto: Position, keep: Callable[[int, Job], None]) -> State:
        """Fold facts into the state up to the position, passing each finished job to `keep`."""
        with collector_paused():
            for seq, at_us, fact in self.entries(state.seq, upto):
                if (job := apply(state, seq, at_us, fact)) is not None:
                    keep(seq, job)
        return state

    def state_and_finished(
        self, position: Position = LATEST, after: int = 0, last: int | None = None
    ) -> PastState:
        """Return the state at the position, with the jobs that finished at a `seq` above `after`.

        With `last`, only that many of the latest are returned.
        """
        if self._index or last == 0:
            state = self.state_at(position)
            if not self._index:
                return PastState(state, [])
            if last is None:
                return PastState(state, list(self._index.finished_jobs(after, state.seq)))
            return PastState(state, self._index.last_finished(last, after, state.seq))
        finished: deque[Job] = deque(maxlen=last)

        def keep(seq: int, job: Job) -> None:
            if seq > after or not after:
                finished.append(job)

        return PastState(self._fold(State(), position, keep), list(finished))

    def find_job(
        self, ref: str, position: Position = LATEST, user: str = ""
    ) -> tuple[State, Match[Job]]:
        """Return the state at the position, and the job that the reference meant to the user then.

        Raises UnknownId if it matched no job.
        """
        if index := self._index:
            state = self.state_at(position)
            match = resolve(state, partial(index.finished, upto=state.seq), ref, user)
        else:
            task = parse_task(ref)
            wanted, history = {ref, task.array if task else ref}, MemoryHistory()

            def keep(seq: int, job: Job) -> None:
                if job.id in wanted or job.name in wanted:
                    history.add([], [job])

            state = self._fold(State(), position, keep)
            match = resolve(state, history.finished, ref, user)
        if match is None:
            when = "" if position == LATEST else f" as of seq {state.seq}"
            hint = suggest(ref, state.named)
            raise UnknownId(f"{self.source.name} has no job {ref!r}{when}{hint}")
        return state, match

    def job(self, ref: str, position: Position = LATEST, user: str = "") -> tuple[State, Job]:
        """Return what `find_job` does, with the job in place of the match."""
        state, match = self.find_job(ref, position, user)
        return state, match.job

    def about(self, name: str, upto: Position = LATEST) -> Iterator[Entry]:
        """Return the facts that name this id and, for a job or a node, those of its allocations."""
        if self._index:
            return indexed_facts_about(self._index, name, upto.reaches)
        return facts_about(name, takewhile(upto.reaches, self.entries()))

    def origins(self, seqs: Iterable[int]) -> dict[int, Origin]:
        """Return the origin of each of these facts, by `seq`.

        A log of facts alone has no origins.
        """
        wanted = deque(sorted(set(seqs)))
        found: dict[int, Origin] = {}
        for record in self._records_holding(wanted):
            ends = list(accumulate(record.caused, initial=record.seq))[1:]
            while wanted and wanted[0] <= record.last_seq:
                seq = wanted.popleft()
                inputs = (each for each, end in zip(record.inputs, ends, strict=False) if seq < end)
                if record.inputs and seq >= record.seq:
                    found[seq] = Origin(record, next(inputs, None))
        return found

    def origin(self, seq: int) -> Origin | None:
        """Return the origin of one fact, or None if the log does not record it."""
        return self.origins([seq]).get(seq)

    def _records_holding(self, wanted: deque[int]) -> Iterator[Record]:
        """Yield the records that hold the wanted facts.

        The caller removes each `seq` that it has found.
        """
        while self._log and wanted and wanted[0] <= self._log.head.seq:
            yield self._log.link(max(1, self._log.number_at(wanted[0]))).record
        if self._log or not wanted:
            return
        try:
            for link in self.source.links():
                yield link.record
                if not wanted:
                    return
        except FactsOnly:
            return
        except DamagedLog as damage:  # Its facts still count, as those of any text do.
            self.source.warn(f"no causes are known from record {damage.number} on: {damage.cause}")


class UnknownId(BadInput):
    """The log has nothing with the id or name that was asked for."""

"""Reads the whole log once, a little at a time, for what the page marks on its axis.

No view waits for this. Marks appear as they are found, and it goes on as the log grows.
"""

from array import array
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from itertools import islice
from operator import attrgetter

from msgspec import Struct

from rota_events import facts
from rota_events.errors import BadInput
from rota_events.facts import Entry
from rota_replay.check import Checker, Violation
from rota_replay.inspect.time_travel import LogReplayer
from rota_replay.web.lines import FactLine, LineWriter, is_notable, is_preemption

FACTS_AT_A_TIME = 1_000
MOST_MARKS_SHOWN = 500
NODE_FACTS_SHOWN = 200

_seq_of = attrgetter("seq")


class Mark(Struct):
    seq: int
    at_us: int


class MarkList:
    """The places of one kind of mark, in order. There may be millions."""

    def __init__(self) -> None:
        self._seqs, self._times = array("q"), array("q")

    def __len__(self) -> int:
        return len(self._seqs)

    def add(self, seq: int, at_us: int) -> None:
        place = bisect_right(self._seqs, seq)
        self._times.insert(place, at_us)
        self._seqs.insert(place, seq)

    def beside(self, seq: int, forward: bool) -> int | None:
        """Return the `seq` of the first mark after this one, or of the last before it."""
        place = bisect_right(self._seqs, seq) if forward else bisect_left(self._seqs, seq) - 1
        return self._seqs[place] if 0 <= place < len(self) else None

    def thinned(self) -> list[Mark]:
        """Return the marks, or if there are many, one for each stretch of time that has any."""
        size, times = len(self), self._times
        places = list(range(0, size, size // MOST_MARKS_SHOWN + 1))
        if size > MOST_MARKS_SHOWN and (span := times[size - 1] - times[0]) > 0:
            starts = (times[0] + span * n // MOST_MARKS_SHOWN for n in range(MOST_MARKS_SHOWN + 1))
            places = sorted({min(bisect_left(times, each), size - 1) for each in starts})
        return [Mark(self._seqs[place], times[place]) for place in places]


class MarkFinder:
    """What has been found in the facts up to `checked`. `problem` says why it cannot go on.

    `preempted` has the first preemption of each job.
    """

    def __init__(self, replayer: LogReplayer, checker: Checker) -> None:
        self.checked = 0
        self.problem = ""
        self.violations: list[Violation] = []
        self.broken, self.notable = MarkList(), MarkList()
        self.preempted: dict[str, int] = {}
        self._node_facts: dict[str, list[Entry]] = {}
        self._replayer, self._checker = replayer, checker
        self._unread: Iterator[Entry] | None = replayer.entries()

    def read_some(self) -> bool:
        """Read the next facts, and return whether there may be more at once."""
        log = self._replayer.source.log
        try:
            if self._unread is None and log and not self.problem and log.head.seq > self.checked:
                self._unread = self._replayer.entries(self.checked)
            entries = list(islice(self._unread or (), FACTS_AT_A_TIME))
            for entry in entries:
                self._read(entry)
        except BadInput as error:
            self.problem, entries = str(error), []
        if len(entries) < FACTS_AT_A_TIME:
            self._unread = None
        return self._unread is not None

    def _read(self, entry: Entry) -> None:
        seq, at_us, fact = entry
        for violation in self._checker.feed(entry):
            insort(self.violations, violation, key=_seq_of)
            self.broken.add(violation.seq, at_us)
        if is_notable(entry):
            self.notable.add(seq, at_us)
        if isinstance(fact, facts.AllocationStopping) and is_preemption(fact):
            allocation = self._checker.books.allocations.get(fact.allocation)
            if allocation and allocation.job:
                self.preempted.setdefault(allocation.job.id, seq)
        elif isinstance(fact, facts.NodeFact):
            self._node_facts.setdefault(fact.node, []).append(entry)
        self.checked = seq

    def violations_within(self, first: int, last: int) -> list[Violation]:
        start = bisect_left(self.violations, first, key=_seq_of)
        return self.violations[start : bisect_right(self.violations, last, key=_seq_of)]

    def with_violations(self, lines: list[FactLine]) -> list[FactLine]:
        """Say in each line which rules its fact breaks, and return `lines`."""
        for line in lines:
            line.broken = [each.rule for each in self.violations_within(line.seq, line.seq)]
        return lines

    def lines_of_node(self, node: str) -> list[FactLine]:
        """Return the lines of the last facts about the node itself."""
        writer = LineWriter(self._replayer)
        entries = self._node_facts.get(node, [])[-NODE_FACTS_SHOWN:]
        return self.with_violations(list(map(writer.write, entries)))

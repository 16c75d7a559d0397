"""Keeps the simulated log in memory."""

from collections.abc import Callable

import msgspec

from rota_events.log.chain import Head, Link, extend
from rota_events.log.record import Record
from rota_events.state import Snapshot, State
from rota_events.state.entities import Job
from rota_events.state.finished import MemoryHistory
from rota_events.state.fold import apply
from rota_replay.simulator.clock import Callback

RECORDS_PER_SNAPSHOT = 8

RecordListener = Callable[[Link, list[Job]], None]
"""Is called with each record as it is committed, with the jobs that it finished."""


class Store:
    """Commits each record that fits the hash chain, and shows it to the `followers`.

    Without `keep`, records are not stored, and no scheduler can restart.
    """

    def __init__(self, keep: bool = True) -> None:
        self.head = Head()
        self.records: list[Record] = []
        self.history = MemoryHistory()
        self.followers: list[RecordListener] = []
        self._keep = keep
        self._saved = (0, msgspec.json.encode(Snapshot()))

    def append(self, link: Link, finished: list[Job], done: Callback) -> None:
        """Commit a record and call `done`. The scheduler decides nothing more until then."""
        self.commit(link, finished)
        done()

    def commit(self, link: Link, finished: list[Job]) -> None:
        self.head = extend("the simulated log", self.head, link)
        if self._keep:
            self.records.append(link.record)
        self.history.add(link.record.facts, finished)
        for follower in self.followers:
            follower(link, finished)

    def copy(self) -> "Store":
        """Return a store with the same records and no followers. It knows no finished job."""
        copy = Store()
        copy.head, copy.records, copy._saved = self.head, list(self.records), self._saved
        return copy

    def restore(self) -> State:
        """Return the state as a real log would, from a stored snapshot and the later records."""
        due = len(self.records) - len(self.records) % RECORDS_PER_SNAPSHOT
        if due > self._saved[0]:
            self._saved = (due, msgspec.json.encode(self._state_after(due).snapshot))
        return self._state_after(len(self.records))

    def _state_after(self, records: int) -> State:
        saved, snapshot = self._saved
        state = State(msgspec.json.decode(snapshot, type=Snapshot))
        for record in self.records[saved:records]:
            for seq, at_us, fact in record.entries():
                apply(state, seq, at_us, fact)
        return state

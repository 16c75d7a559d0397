"""The simulated commit point. Override `append` to make it slow, or to leave its outcome open."""

from collections.abc import Callable

from rota_events.entities import Job
from rota_events.fold import apply
from rota_events.history import MemoryHistory
from rota_events.log.chain import Head, Link, extend
from rota_events.record import Record
from rota_events.state import State
from rota_replay.simulator.clock import Task

Follower = Callable[[Link, list[Job]], None]
"""Is given each record as it is committed, with the jobs that it finished."""


class Store:
    def __init__(self, keep: bool = True) -> None:
        """Without `keep`, records only pass by the followers, and no scheduler can restart."""
        self.head = Head()
        self.records: list[Record] = []
        self.history = MemoryHistory()
        self.followers: list[Follower] = []
        self._keep = keep

    def append(self, link: Link, finished: list[Job], done: Task) -> None:
        """The scheduler decides nothing more until `done` is called."""
        self.commit(link, finished)
        done()

    def commit(self, link: Link, finished: list[Job]) -> None:
        self.head = extend("the simulated log", self.head, link)
        if self._keep:
            self.records.append(link.record)
        self.history.add(link.record.facts, finished)
        for follower in self.followers:
            follower(link, finished)

    def restore(self) -> State:
        state = State()
        for record in self.records:
            for seq, at_us, fact in record.entries():
                apply(state, seq, at_us, fact)
        return state

"""A scheduler that is driven input by input, with its facts held to the rules and life cycles."""

import msgspec

from rota_events import inputs
from rota_events.facts import Entry
from rota_events.state import Snapshot, State
from rota_events.state.finished import MemoryHistory
from rota_events.state.fold import apply
from rota_replay.check import Checker
from rota_replay.explore.judges.transitions import TransitionJudge
from rota_services.scheduler.core import Scheduler, attach_past


class Bench:
    def __init__(self):
        self.scheduler = Scheduler()
        self.state = self.scheduler.state
        self.history = MemoryHistory()
        self.entries = []
        self.now_us = 0
        self._checker = Checker()
        self._transitions = TransitionJudge()
        self.decide(inputs.Lead(cluster="c", allow_test_events=True))

    def decide(self, *batch, twins=()):
        batch = [attach_past(self.state, each, self.history) for each in batch]
        decision = self.scheduler.decide(batch, self.now_us)
        for twin in twins:
            theirs = Scheduler(twin).decide(batch, self.now_us)
            assert theirs.facts == decision.facts
            assert (theirs.orders, theirs.replies) == (decision.orders, decision.replies)
        self.history.add(decision.facts, decision.finished)
        for seq, fact in enumerate(decision.facts, decision.seq):
            self.entries.append(Entry(seq, decision.at_us, fact))
            violations = self._checker.feed(self.entries[-1])
            assert not violations, violations
            self._transitions.feed(self.entries[-1])
        return decision

    def refolded(self):
        state = State()
        for entry in self.entries:
            apply(state, *entry)
        return state

    def restored(self):
        return State(msgspec.json.decode(msgspec.json.encode(self.state.snapshot), type=Snapshot))

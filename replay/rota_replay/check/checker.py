"""Makes one pass over the facts.

Each type of fact has one handler, which checks the fact and then enters it in the books.
"""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from rota_events import facts
from rota_events.clock_steps import SteadyTimes
from rota_events.facts import ClockStepped, Entry, Fact
from rota_replay.check import allocations, dependencies, jobs, nodes, preemption
from rota_replay.check.books import Books, Violation
from rota_replay.check.custom import Rule

Handler = Callable[[Books, Any], object]

HANDLERS: dict[type[Fact], Handler] = {
    facts.ClockStepped: nodes.note_change,
    facts.ConfigApplied: nodes.note_change,
    facts.QueueConfigured: nodes.queue_configured,
    facts.QueueDropped: nodes.note_change,
    facts.PoolBlocked: nodes.note_change,
    facts.PoolUnblocked: nodes.note_change,
    facts.NodeCreated: nodes.changed,
    facts.NodeAbandoned: nodes.changed,
    facts.NodeDestroyed: nodes.changed,
    facts.NodeResized: nodes.changed,
    facts.NodeRestarted: nodes.changed,
    facts.NodeHeld: nodes.changed,
    facts.NodeDraining: nodes.changed,
    facts.NodeResumed: nodes.changed,
    facts.NodeLost: nodes.changed,
    facts.NodeReturned: nodes.changed,
    facts.NodeLeaving: nodes.changed,
    facts.NodeRemoved: nodes.changed,
    facts.NodeRequested: nodes.requested,
    facts.NodeJoined: nodes.joined,
    facts.NodeObserved: nodes.observed,
    facts.JobReprioritized: jobs.changed,
    facts.ArrayReprioritized: jobs.changed,
    facts.JobHeld: jobs.changed,
    facts.JobResumed: jobs.changed,
    facts.GroupFormed: dependencies.group_formed,
    facts.JobDeferred: jobs.changed,
    facts.JobReady: jobs.changed,
    facts.JobCancelling: jobs.changed,
    facts.JobSubmitted: jobs.submitted,
    facts.ArraySubmitted: jobs.array_submitted,
    facts.JobReserved: jobs.reservation_changed,
    facts.JobUnreserved: jobs.reservation_changed,
    facts.JobLocked: jobs.locked,
    facts.JobUnlocked: jobs.unlocked,
    facts.JobFinished: jobs.finished,
    facts.ArrayFinished: jobs.finished,
    facts.AllocationPrepared: allocations.mentioned,
    facts.AllocationWaiting: allocations.mentioned,
    facts.AllocationMade: allocations.made,
    facts.AllocationDispatched: allocations.dispatched,
    facts.AllocationStarted: allocations.started,
    facts.AllocationStopping: allocations.stopping,
    facts.AllocationSignalled: allocations.signalled,
    facts.AllocationReleased: allocations.released,
}


class Findings(Struct):
    """The result of a check: how many facts were read, and the violations in order of `seq`."""

    events: int
    violations: list[Violation]


class Checker:
    """Checks facts as they come, against the built-in rules and the user's own `rules`."""

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self.books = Books()
        self.events = 0
        self._steady = SteadyTimes()
        self._handlers = dict(HANDLERS)
        for rule in rules:
            for each in rule.types:
                self._handlers[each] = _with_rule_first(rule, self._handlers.get(each))

    def feed(self, entry: Entry) -> list[Violation]:
        """Check one fact, and return the violations that it brings to light."""
        return self.feed_all((entry,))

    def feed_all(self, entries: Iterable[Entry]) -> list[Violation]:
        """Check several facts in order, and return the violations that they bring to light."""
        books, handler_of, unclaimed_preemptions = (
            self.books,
            self._handlers.get,
            self.books.unclaimed_preemptions,
        )
        events = 0
        steady = self._steady
        for entry in entries:
            stepped = steady.stepped_us or type(entry[2]) is ClockStepped
            books.seq, books.at_us, fact = steady.convert(entry) if stepped else entry
            events += 1
            if unclaimed_preemptions:
                preemption.report_unclaimed_preemptions(books)
            if handler := handler_of(type(fact)):
                handler(books, fact)
        self.events += events
        found, books.found = books.found, []
        return found


def _with_rule_first(rule: Rule, handler: Handler | None) -> Handler:
    def both(books: Books, fact: Fact) -> None:
        rule.apply(books, fact)
        if handler:
            handler(books, fact)

    return both


def check(entries: Iterable[Entry], rules: Iterable[Rule] = ()) -> Findings:
    """Check a whole log against the built-in rules and the user's own `rules`."""
    checker = Checker(rules)
    violations = sorted(checker.feed_all(entries), key=lambda violation: violation.seq)
    return Findings(checker.events, violations)

"""Makes one pass over the facts.

Each type of fact has one handler, which checks the fact and then enters it in the books.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from msgspec import Struct

from rota_events import facts
from rota_events.errors import BadInput, did_you_mean
from rota_events.facts import FACT_TYPES, ClockStepped, Entry, Fact
from rota_events.vocabulary import KNOWN_VALUES
from rota_replay.check import (
    ahead,
    allocations,
    changes,
    dependencies,
    jobs,
    nodes,
    preemption,
    signals,
)
from rota_replay.check.books import Books, Violation
from rota_replay.check.custom import Rule, started_afresh
from rota_replay.check.needs import NEEDS
from rota_replay.check.partial import NEED_THE_WHOLE_LOG, assume_earlier_facts
from rota_replay.check.rules import RULES

Handler = Callable[[Books, Any], object]

HANDLERS: dict[type[Fact], Handler] = {
    facts.LeaderElected: nodes.leader_elected,
    facts.LogRewound: nodes.rewound,
    facts.ClockStepped: nodes.clock_stepped,
    facts.ConfigApplied: nodes.note_change,
    facts.QueueConfigured: nodes.queue_configured,
    facts.QueueDropped: nodes.note_change,
    facts.PoolBlocked: nodes.note_change,
    facts.PoolCapped: nodes.note_change,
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
    facts.JobUpdated: changes.updated,
    facts.JobHeld: jobs.changed,
    facts.JobResumed: jobs.changed,
    facts.GroupFormed: dependencies.group_formed,
    facts.JobDeferred: jobs.changed,
    facts.JobReady: jobs.changed,
    facts.ArrayTrimmed: jobs.changed,
    facts.JobCancelling: jobs.changed,
    facts.JobSubmitted: jobs.submitted,
    facts.ArraySubmitted: jobs.array_submitted,
    facts.JobReserved: jobs.reservation_changed,
    facts.JobUnreserved: jobs.reservation_changed,
    facts.JobLocked: jobs.locked,
    facts.JobSent: ahead.sent,
    facts.JobRecalled: ahead.recalled,
    facts.JobUnlocked: jobs.unlocked,
    facts.JobFinished: jobs.finished,
    facts.ArrayFinished: jobs.finished,
    facts.AllocationPrepared: allocations.mentioned,
    facts.AllocationWaiting: allocations.mentioned,
    facts.AllocationMade: allocations.made,
    facts.AllocationDispatched: allocations.dispatched,
    facts.AllocationStarted: allocations.started,
    facts.AllocationStopping: allocations.stopping,
    facts.AllocationWarned: signals.warned,
    facts.AllocationSignalled: signals.signalled,
    facts.AllocationReleased: allocations.released,
}


class Findings(Struct):
    """The result of a check: how many facts were read, and the violations in order of `seq`.

    `warnings` name the words that the checker does not know. `unexercised` are the rules that the
    log's facts could not have broken.
    """

    events: int
    violations: list[Violation]
    warnings: list[str] = []
    unexercised: list[str] = []


class Checker:
    """Checks facts as they come, against the built-in rules and the user's own `rules`.

    It reports `only` the rules named, if any are, and never those to `ignore`. With `partial`, the
    log may begin mid-stream.
    """

    def __init__(
        self,
        rules: Iterable[Rule] = (),
        *,
        only: Collection[str] = (),
        ignore: Collection[str] = (),
        partial: bool = False,
    ) -> None:
        self.books = Books()
        self.books.partial = partial
        self.events = 0
        self._handlers = dict(HANDLERS)
        self._types_met: set[type[Fact]] = set()
        self._own = started_afresh(rules)
        self._chosen = _choose([*RULES, *(each.name for each in self._own)], only, ignore)
        self._impossible = NEED_THE_WHOLE_LOG if partial else frozenset[str]()
        for rule in self._own:
            for each in rule.types if rule.name in self._chosen else ():
                self._handlers[each] = _one_after_another(rule.apply, self._handlers.get(each))
        for each in FACT_TYPES.values() if partial else ():
            self._handlers[each] = _one_after_another(
                assume_earlier_facts, self._handlers.get(each)
            )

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
        steady, meet = books.steady, self._types_met.add
        for entry in entries:
            stepped = steady.stepped_us or type(entry[2]) is ClockStepped
            books.seq, books.at_us, fact = steady.convert(entry) if stepped else entry
            events += 1
            meet(type(fact))
            if unclaimed_preemptions:
                preemption.report_unclaimed_preemptions(books)
            if handler := handler_of(type(fact)):
                handler(books, fact)
        self.events += events
        if not books.found:
            return []
        found, books.found = books.found, []
        return [e for e in found if e.rule in self._chosen and e.rule not in self._impossible]

    def run(self, entries: Iterable[Entry]) -> Findings:
        """Check a whole log."""
        violations = sorted(self.feed_all(entries), key=lambda violation: violation.seq)
        return Findings(self.events, violations, self.warnings(), self.unexercised())

    def warnings(self) -> list[str]:
        """Return a sentence for each unknown word so far, since a rule may have missed it."""
        return [
            f"seq {seq}: the checker does not know the {field} {word[:80]!r} in {type_}"
            f"{did_you_mean(word.lower(), KNOWN_VALUES[type_, field])}, "
            "so rules that depend on it cannot apply there"
            for (type_, field, word), seq in self.books.unknown_words.items()
        ]

    def unexercised(self, also: Collection[str] = ()) -> list[str]:
        """Return the chosen rules that the facts so far could not have broken, and `also`."""
        met = self.books.met | {
            name for name, each in FACT_TYPES.items() if each in self._types_met
        }
        idle = {name for name, needs in NEEDS.items() if not met.issuperset(needs)} | set(also)
        idle |= {each.name for each in self._own} - {
            each.name for each in self._own if not self._types_met.isdisjoint(each.types)
        }
        return [name for name in self._chosen if name in idle or name in self._impossible]


def _choose(known: list[str], only: Collection[str], ignore: Collection[str]) -> dict[str, None]:
    for name in (*only, *ignore):
        if name not in known:
            raise BadInput(f"there is no rule {name!r}{did_you_mean(name, known)}")
    chosen = dict.fromkeys(each for each in only or known if each not in ignore)
    if not chosen:
        raise BadInput("every rule is ignored, so there is nothing to check")
    return chosen


def _one_after_another(first: Handler, second: Handler | None) -> Handler:
    def both(books: Books, fact: Fact) -> None:
        first(books, fact)
        if second:
            second(books, fact)

    return both


def check(entries: Iterable[Entry], rules: Iterable[Rule] = ()) -> Findings:
    """Check a whole log against the built-in rules and the user's own `rules`."""
    return Checker(rules).run(entries)

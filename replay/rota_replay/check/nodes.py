"""Checks the facts about nodes, queues and pools."""

from rota_events import facts
from rota_replay.check import ahead
from rota_replay.check.allocations import count_as_stopping
from rota_replay.check.books import Books, NodeAccount, first_few, name_allocations

_CLOSED_FOR_GOOD = ("leaving", "removed", "abandoned")
_PAUSED = ("held", "draining")


def note_change(books: Books, _fact: facts.Fact) -> None:
    """Note a fact that may give the scheduler cause to decide differently."""
    books.changed_seq = books.seq


def clock_stepped(books: Books, _fact: facts.ClockStepped) -> None:
    books.changed_seq = books.stepped_seq = books.seq


def leader_elected(books: Books, fact: facts.LeaderElected) -> None:
    books.decisions = fact.decisions
    books.written_by_rota = True
    if fact.allocations_skipped:
        rewound(books, fact)


def rewound(books: Books, fact: facts.Fact) -> None:
    """Note that the log may have forgotten what was done to the allocations so far."""
    books.rewound_seq = books.seq


def queue_configured(books: Books, fact: facts.QueueConfigured) -> None:
    queue = books.path(fact.queue)[-1]
    queue.max = fact.max or {}
    if queue.max:
        books.met.add("`queue.configured` with a `max`")
    queue.guaranteed = fact.guaranteed or {}
    queue.settings = fact.settings
    queue.configured_seq = books.changed_seq = books.seq


def requested(books: Books, fact: facts.NodeRequested) -> None:
    _close(books, _introduce(books, fact), "still booting")


def joined(books: Books, fact: facts.NodeJoined) -> None:
    node = _introduce(books, fact)
    node.lost_seq = 0
    _note_whether_sized(books, node, fact)
    if node.closed not in _PAUSED:
        _open(node)


def _note_whether_sized(
    books: Books, node: NodeAccount, fact: facts.NodeJoined | facts.NodeResized
) -> None:
    node.capacity_unknown = fact.capacity_unknown
    if not fact.capacity_unknown:
        books.met.add("`node.joined` with a known capacity")


def _introduce(books: Books, fact: facts.NodeRequested | facts.NodeJoined) -> NodeAccount:
    """Return the node's account.

    A node that comes back under an old name is still charged with whatever was never released.
    """
    node = books.nodes.setdefault(fact.node, NodeAccount(fact.node, fact.capacity, books.seq))
    node.capacity, node.test = fact.capacity, fact.test
    if node.test:
        books.met.add("a test node or job")
    node.capacity_seq = books.changed_seq = books.seq
    return node


def changed(books: Books, fact: facts.NodeFact) -> None:
    books.changed_seq = books.seq
    node = books.nodes.get(fact.node)
    if node is None:
        books.report_unknown(f"node {fact.node}")
        return
    match fact:
        case facts.NodeResized():
            node.capacity, node.capacity_seq = fact.capacity, books.seq
            _note_whether_sized(books, node, fact)
        case facts.NodeHeld() if node.closed not in _CLOSED_FOR_GOOD:
            _close(books, node, "held")
        case facts.NodeDraining() if node.closed not in _CLOSED_FOR_GOOD:
            _close(books, node, "draining")
            if fact.deadline_us is not None:
                node.drain_deadline_us = fact.deadline_us
        case facts.NodeResumed() if node.closed in _PAUSED:
            _open(node)
        case facts.NodeLost():
            books.met.add("a node that is out of service")
            node.lost_seq = books.seq
        case facts.NodeReturned():
            node.lost_seq = 0
        case facts.NodeAbandoned():
            _close(books, node, "abandoned")
        case facts.NodeLeaving():
            _close(books, node, "leaving")
            for name in node.allocations:
                count_as_stopping(books.allocations[name])
        case facts.NodeRemoved():
            _remove(books, node)
    for sent in node.sent.values() if node.closed or node.lost_seq else ():
        ahead.note_cause(books, sent, f"that node was {node.closed or 'lost'}")


def _remove(books: Books, node: NodeAccount) -> None:
    if node.allocations:
        books.report(
            "drain-before-remove",
            f"Node {node.name} is removed with {name_allocations(node.allocations)} not released.",
            node.closed_seq,
            *first_few(node.allocations.values()),
        )
    _close(books, node, "removed")


def _close(books: Books, node: NodeAccount, why: str) -> None:
    books.met.add("a node that is out of service")
    node.closed, node.closed_seq = why, books.seq


def _open(node: NodeAccount) -> None:
    node.closed, node.closed_seq, node.drain_deadline_us = "", 0, None


def observed(books: Books, fact: facts.NodeObserved) -> None:
    """Enter a look at a node.

    Each allocation remembers the freshest successful look that missed it, or else the last look
    that listed it as absent.
    """
    node = books.nodes.get(fact.node)
    if node is None:
        books.report_unknown(f"node {fact.node}")
        return
    for name in fact.absent:
        allocation = books.allocations.get(name)
        if allocation is None:
            continue
        best = allocation.absent_as_of
        if fact.ok and allocation.node is node and (best is None or fact.as_of > best):
            allocation.look_seq, allocation.absent_as_of = books.seq, fact.as_of
        elif best is None:
            allocation.look_seq = books.seq

"""Tells, from what a node has heard and holds, that the log is an older copy of itself.

Such a log gives out job ids and allocation ids a second time. So a node that knows of the forgotten
part is not believed until it has joined again, and `membership` has set its work apart.
"""

from collections.abc import Iterable

from rota_events.model.node_memory import LogPosition
from rota_events.state import State
from rota_events.state.cluster import TERMS_REMEMBERED
from rota_events.state.entities import Term


def is_forgotten(state: State, heard: LogPosition | None, holds: Iterable[str] = ()) -> bool:
    """Return whether the log lacks the position that a node has heard, or an allocation it `holds`.

    A node saves each new leader before it obeys, but its `seq` only as it stops. After a crash its
    allocations are therefore the better evidence.
    """
    if heard is None:
        return False
    snapshot = state.snapshot
    if heard.leader == snapshot.leader and heard.seq <= snapshot.seq and not holds:
        return False
    term = term_at(state, heard)
    if term is None:
        return len(snapshot.terms) < TERMS_REMEMBERED
    return (
        term.leader != heard.leader
        or term.seq < heard.seq
        or term.allocations_numbered < highest_number(holds)
    )


def term_at(state: State, heard: LogPosition) -> Term | None:
    """Return the term of the leader whom a node has heard, or else the log's last before it."""
    if heard.leader == state.snapshot.leader:
        return state.snapshot.term_so_far()
    for term in reversed(state.snapshot.terms):
        is_earlier = term.leader < heard.leader and term.epoch < heard.epoch
        if is_earlier or term.leader == heard.leader:
            return term
    return None


def highest_number(allocations: Iterable[str]) -> int:
    """Return the highest number among these allocation ids, or 0."""
    numbers = (each[1:] for each in allocations)
    return max((int(each) for each in numbers if each.isdecimal() and len(each) < 19), default=0)

"""Judges that a gang does not have machines made and destroyed again and again."""

from collections.abc import Iterable

from rota_events import facts
from rota_events.facts import Entry
from rota_events.times import HOUR
from rota_replay.explore.judges.names import Rejected

MOST_WASTED_TRIES_IN_AN_HOUR = 6


def judge_waste(entries: Iterable[Entry]) -> None:
    """Raise Rejected if too many of one gang's locks bought machines that nothing ever used."""
    pool_of: dict[str, str] = {}
    first_wanted: dict[str, tuple[str, int]] = {}
    unused: set[str] = set()
    wasted_tries: dict[tuple[str, str], set[int]] = {}
    for _, at_us, fact in entries:
        match fact:
            case facts.NodeRequested():
                pool_of[fact.node] = fact.pool
            case facts.JobLocked() if len(set(fact.nodes)) > 1:
                for node in pool_of.keys() & fact.nodes:
                    first_wanted.setdefault(node, (fact.job, at_us))
            case facts.NodeCreated():
                unused.add(fact.node)
            case facts.AllocationMade():
                unused.discard(fact.node)
            case facts.NodeDestroyed() if fact.node in unused and fact.node in first_wanted:
                (gang, tried_us), pool = first_wanted[fact.node], pool_of[fact.node]
                tries = wasted_tries.setdefault((gang, pool), set())
                tries.add(tried_us)
                recent = sum(tried_us - HOUR < each <= tried_us for each in tries)
                if recent > MOST_WASTED_TRIES_IN_AN_HOUR:
                    message = f"{gang} has wasted machines of pool {pool} in {recent} tries"
                    raise Rejected("machines-wasted", f"{message} within an hour")

"""The fold: how each fact changes the state. Nothing else changes it.

It never decides and never refuses. A fact about something unknown is passed over, and one that
breaks a rule is applied as well as it can be: judging is the checker's job.
"""

from rota_events.facts import Fact
from rota_events.state.cluster import State
from rota_events.state.entities import Job
from rota_events.state.fold import allocations, cluster, jobs, nodes  # noqa: F401 - they fill the table
from rota_events.state.fold.table import STEPS


def apply(state: State, seq: int, at_us: int, fact: Fact) -> Job | None:
    """Returns the job that the fact finished, which has left the state."""
    snapshot = state.snapshot
    snapshot.seq = seq
    snapshot.at_us = at_us
    step = STEPS.get(type(fact))
    return None if step is None else step(state, fact)

"""Scheduling policies, which order the jobs within a queue.

They live here, below the scheduler, because a configuration is checked against their names. To add
one, subclass `Policy` (in `base`) in a new file, and give it a line in `POLICIES`.
"""

from rota_events.policies import classic, responsive
from rota_events.policies.base import Policy

POLICIES: dict[str, Policy] = {
    "fifo": classic.Fifo(),
    "easy": classic.Easy(),
    "shortest-backfill": classic.ShortestBackfill(),
    "responsive": responsive.Responsive(),
}

__all__ = ["POLICIES", "Policy"]

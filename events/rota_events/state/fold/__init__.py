"""The fold, which applies facts to the state. Nothing else changes the state.

It never decides and never refuses. It passes over a fact about something unknown, and applies one
that breaks a rule as well as it can, since judging is the checker's job.

- `table` holds `apply`, and the table of steps in which it looks each fact up.
- `cluster`, `nodes`, `jobs` and `allocations` hold the steps.
"""

from rota_events.state.fold import allocations, cluster, jobs, nodes  # noqa: F401 - they fill the table
from rota_events.state.fold.table import apply

__all__ = ["apply"]

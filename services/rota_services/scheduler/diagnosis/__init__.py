"""Explains why a job is not running, by putting the placement pass's verdicts into words.

Nothing here changes the state or decides anything. `preview` gets the verdicts, and `summary` names
the main cause in each. `all_causes` gives every cause of one job's wait, the main one first, from
`job_causes`, `limit_causes`, `node_causes` and `preemption_causes`. `expected_start` says when the
wait should end, and `cause` defines a cause.
"""

from rota_services.scheduler.core.capacity.node_index import index_nodes
from rota_services.scheduler.diagnosis.all_causes import causes_of
from rota_services.scheduler.diagnosis.cause import Cause, called, counted
from rota_services.scheduler.diagnosis.summary import main_cause, waiting_by_cause

__all__ = [
    "Cause",
    "called",
    "causes_of",
    "counted",
    "index_nodes",
    "main_cause",
    "waiting_by_cause",
]

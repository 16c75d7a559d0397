"""Defines the messages by which a node-manager shares the queue-watcher's one `squeue` poll.

The node sends a request, and is answered only by a poll that began after the request arrived. So a
result is known to be newer than all that the node did before asking, with no clocks to compare.
"""

from rota_events.model.spec import Value
from rota_services.slurm.listing import SqueueListing

NAME_PREFIX = "rota-"
LONGEST_PERIOD_S = 60


class PollRequest(Value, frozen=True, kw_only=True):
    """Asks for the next poll.

    `number` rises within a `session`. `view` says which user's jobs, in which Slurm, are meant.
    """

    session: str
    number: int
    view: str


class PollResult(Value, frozen=True, kw_only=True):
    """Answers a request. Without a `listing` the poll failed, which says nothing about any job."""

    session: str
    number: int
    listing: SqueueListing | None = None
    error: str = ""

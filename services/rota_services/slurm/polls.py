"""How a node-manager gets its share of the queue-watcher's one `squeue` poll.

The node asks, and is answered only by a poll that began after the question arrived. So an answer
is known to be younger than all that the node did before asking, with no clock to compare.
"""

from rota_events.model.spec import Value
from rota_services.slurm.listing import SqueueListing

NAME_PREFIX = "rota-"
LONGEST_PERIOD_S = 60


class PollRequest(Value, frozen=True, kw_only=True):
    """`number` rises within a `session`. `view` says whose jobs, in which Slurm, are meant."""

    session: str
    number: int
    view: str


class PollResult(Value, frozen=True, kw_only=True):
    """Without a `listing` it failed, which says nothing about any job."""

    session: str
    number: int
    listing: SqueueListing | None = None
    error: str = ""

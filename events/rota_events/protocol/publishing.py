"""What `rota publish` sends to a cluster that was started with `--allow-test-events`."""

from rota_events.inputs import AnyRequest, Join, Observe, Progress, Provided
from rota_events.model.spec import Name, Value
from rota_events.times import SECOND

TURN_US = 10 * SECOND
"""How long a run keeps its turn after its last message."""
NOT_YOUR_TURN = "another `rota publish` is running on this cluster"
NOT_ALLOWED = "this cluster takes no test events; start it with --allow-test-events"

PublishedInput = AnyRequest | Join | Progress | Observe | Provided


class Published(Value, frozen=True, kw_only=True):
    """Inputs that share one record, in this order. The answer is a `Reply` for each.

    Runs take turns, since they would share nodes, names and the configuration. With no inputs
    this only takes or keeps the turn, and with `last` it gives the turn up. Such a message, and
    one that is refused as a whole, gets a single `Reply`; the refusal has `seq` 0.
    """

    run: Name
    inputs: list[PublishedInput] = []
    last: bool = False

"""Defines what `rota publish` sends to a cluster that was started with `--allow-test-events`."""

from rota_events.inputs import AnyRequest, Join, Observe, Progress, Provided
from rota_events.model.spec import Name, Value
from rota_events.times import SECOND

TEST_EVENT_LEASE_US = 10 * SECOND
"""How long a run keeps the lease after its last message."""
LEASE_TAKEN = "another `rota publish` is running on this cluster"
"""`rota publish` recognises this refusal by its text, which must therefore not change."""
NOT_ALLOWED = "this cluster takes no test events; start it with --allow-test-events"
RUN_PREFIX = "publish-"
"""Starts the key of every published job and the home of every published node, in any run."""
KEEPER_PREFIX = f"{RUN_PREFIX}kept-"
"""Starts the name of a run that has the lease until its fakes are cleared."""

PublishedInput = AnyRequest | Join | Progress | Observe | Provided


class Published(Value, frozen=True, kw_only=True):
    """Carries inputs that share one record, in this order. The answer is a `Reply` for each.

    Only the run that has the test-event lease may send, since runs would share nodes, names and the
    configuration. With no inputs the message only takes or renews the lease, and with `last` it
    releases it. Such a message gets a single `Reply`. So does one that is refused as a whole, and
    that reply has `seq` 0.

    While the fakes of `rota publish --keep` have the lease, the refusal has a note that says whose
    they are. A message with `clear` takes the lease from them.
    """

    run: Name
    inputs: list[PublishedInput] = []
    last: bool = False
    clear: bool = False

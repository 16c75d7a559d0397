"""Defines the commands that the core gives to a back end.

A back end answers with `Report`s, each of which holds all that has happened to one allocation. It
keeps an allocation until it is told to `Forget` it. It owns every timer that must fire while the
node-manager is dead: the grace, the lease and the limit on starting. A command does nothing if it
repeats an earlier one, or names an unknown allocation. Times are on the node's clock, `uptime_us`.

The tags are sent to the supervisor and kept in its journal, so they must not change.
"""

from rota_events.inputs import End
from rota_events.model.resources import Resources
from rota_events.model.spec import Value
from rota_events.protocol.messages import Recall, Renice, Start

TOO_SLOW = End(how="start-timeout", detail="it did not start in time")
"""The end of a launch that has not started by its `start_by_us`."""


class Launch(Value, frozen=True):
    """Run the allocation, or prepare for it if it is a placeholder.

    One that is not started, prepared or dispatched by `start_by_us` ends as `start-timeout`. One
    with a lease is stopped when the lease runs out, and is not started after that. `terminal`
    is the device of the terminal that the shell has made for it, if it asks for one.

    Only a back end that `takes_ahead` is given an order that is `ahead`, or a `Recall`. It keeps
    such a task as `ahead.py` says, and gives it back at `start_by_us` or when its manager goes.
    """

    cluster: str
    order: Start
    start_by_us: int
    lease_until_us: int | None = None
    terminal: str = ""


class Terminate(Value, frozen=True, tag="Terminate"):
    """Send TERM now and KILL after the grace, or never start the work. It ends as `stopped`."""

    allocation: str


class Forget(Value, frozen=True, tag="Forget"):
    """Drop an allocation that has ended, or a placeholder."""

    allocation: str


class Renew(Value, frozen=True, tag="Renew"):
    """Extend every lease that has not run out."""

    lease_until_us: int


class Offer(Value, frozen=True, kw_only=True):
    """What a node offers now, from a back end on which that changes. The fields are `Join`'s."""

    capacity: Resources
    labels: dict[str, str] = {}
    gpus: list[str] = []
    address: str = ""
    closed: str = ""
    leaving: bool = False


Command = Launch | Terminate | Forget | Renew | Renice | Recall

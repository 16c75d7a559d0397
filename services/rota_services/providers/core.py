"""Decides what to do about an order for a pool's machine, for real and simulated providers.

Whoever is about to ask for a machine first records a request under its name, and only a clear
refusal frees the name again. So a request whose outcome is unknown is never repeated. Its machine
is looked for until the request can no longer be under way. After that the request has failed, and a
machine that turns up is an orphan.
"""

from typing import Literal

from rota_events.model.spec import Value
from rota_events.protocol.messages import PoolOrder

Step = Literal["create", "destroy", "wait", "created", "gone", "error"]
"""An action (`create`, `destroy` or `wait`), or else the outcome to report."""


class MachineRequest(Value, frozen=True, kw_only=True):
    """How the request for one machine stands.

    It may be under way until `until_us`. `site` names the queue-watcher that made it.
    """

    stage: Literal["free", "asked", "made", "spent"] = "free"
    until_us: int = 0
    site: str = ""


def next_step(order: PoolOrder, request: MachineRequest, listed: bool, began_us: int) -> Step:
    """Return what to do about the order.

    `listed` comes from a successful listing that began at `began_us`, after `request` was read.
    """
    under_way = began_us < request.until_us
    if order.action == "destroy" or request.stage == "spent":
        return "destroy" if listed else "wait" if under_way else "gone"
    if listed or request.stage == "made":
        return "created"
    if request.stage == "asked":
        return "wait" if under_way else "error"
    return "create"


def has_vanished(request: MachineRequest, listed: bool, began_us: int) -> bool:
    """Return whether a machine has gone that was booting or joined when the listing began."""
    return not listed and began_us >= request.until_us


class EpochFence:
    """Tells the current leader's messages from those of a leader that has been replaced."""

    def __init__(self) -> None:
        self._highest: dict[str, int] = {}

    def is_current(self, cluster: str, epoch: int) -> bool:
        self._highest[cluster] = max(epoch, self._highest.get(cluster, 0))
        return epoch == self._highest[cluster]

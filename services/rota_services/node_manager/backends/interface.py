"""Defines what a back end is: its settings, its module's functions, and its `Backend` class.

To add a back end, write a module that has the functions of `BackendModule`, and give it a line in
`registry`. `commands` says what a `Backend` must do about each command.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from rota_events.inputs import Report
from rota_events.model.capabilities import Capabilities
from rota_events.model.resources import Resources
from rota_events.model.spec import Value
from rota_services.node_manager.backends.commands import Command, Offer

if TYPE_CHECKING:  # The supervisor imports this module, and has no use for a bus.
    from rota_events.bus import Bus

Deliver = Callable[[list[Report]], None]

Serve = Callable[["Bus"], Awaitable[None]]
"""Runs a back end's node on a bus until it is cancelled."""


class NodeSettings(Value, frozen=True, kw_only=True):
    """What the user asked of a node-manager."""

    name: str
    folder: Path
    """The node's own folder."""

    backend: str = "process"
    capacity: Resources = {}
    """Amounts to offer in place of those that the back end finds."""

    labels: dict[str, str] = {}
    address: str = ""
    lifetime_us: int | None = None
    containers: str = "auto"
    max_output_bytes: int = 0
    cgroup: str = ""
    authenticated: bool = False
    """Whether the cluster proves its users' names."""

    backend_flags: dict[str, list[str]] = {}
    """The values of the flags that belong to one back end, by flag."""


class KeptAllocation(Value, frozen=True):
    """An allocation that outlived a node-manager, and the path of its output."""

    report: Report
    output: str = ""


class Backend(ABC):
    """Runs the allocations of one node, as the node-manager's shell commands."""

    capabilities = Capabilities()

    test = False
    """Whether it runs test jobs, and no others."""

    takes_terminals = False
    """Whether it can run a job on a terminal of the node-manager's machine."""

    takes_ahead = False
    """Whether it can keep tasks that are sent ahead. This is read after `open`."""

    member_of = ""
    """The cluster that has accepted the node, or "". The shell keeps it up to date."""

    announce: Callable[[Offer], None]
    """Tells the node's core of a change in what it offers. The shell sets it before `open`."""

    @abstractmethod
    async def open(self, deliver: Deliver) -> list[KeptAllocation]:
        """Return the allocations that it has already, and pass each later report to `deliver`."""

    @abstractmethod
    def carry_out(self, commands: list[Command]) -> None:
        """Carry out the commands in order, without blocking. Their times are `uptime_us`'s."""

    def orphans(self) -> list[str] | None:
        """Return all allocations that have a process on the node, or None if it cannot tell.

        This is asked of a node that is refused, whose folder may have been deleted. It may block.
        """
        return None

    @abstractmethod
    async def close(self) -> None:
        """Stop reporting, and leave the work running."""


class BackendModule(Protocol):
    """The functions of a module that the registry names."""

    def prepare(self, settings: NodeSettings) -> Serve:
        """Return what runs the node, or raise BadInput for a setting that cannot be obeyed.

        This is called before the bus is connected. `shell.serve_this_machine` gives the result for
        a back end whose node is the machine that it runs on.
        """

    def check_no_jobs(self, node_folder: Path) -> None:
        """Raise BadInput if it still has jobs. Only a back end with a `state_folder` is asked."""

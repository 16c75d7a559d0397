"""Gathers this process's health and metrics in `MONITOR`, which any shell may write to.

Shells mostly register functions, which are called only when somebody asks. So monitoring adds
nothing to the cost of a job, and an answer is never stale.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Literal, Protocol

from msgspec import Struct

from rota_events.bus import Bus
from rota_events.clocks import uptime_us
from rota_events.times import SECOND
from rota_services.monitoring.metrics import counter, gauge

if TYPE_CHECKING:
    import asyncio

    from prometheus_client import Metric

    from rota_events.bus.nats import NatsBus

NOT_CONNECTED = "not connected to NATS"

HealthStatus = Literal["starting", "ok", "standby", "failing"]


class Health(Struct, kw_only=True):
    """A worker's answer at /healthz. `problems` maps each failing part to what is wrong with it."""

    worker: str
    status: HealthStatus
    problems: dict[str, str] = {}

    @property
    def well(self) -> bool:
        return self.status in ("ok", "standby")


class WorkerMonitor:
    """The sources of one worker's health and metrics, each under the name of the part it covers.

    A problem is a sentence that a part states in `problems`, or that its probe returns. An empty
    one means that all is well. `status` is reported as long as there is no problem.
    """

    def __init__(self) -> None:
        self.status: HealthStatus = "starting"
        self.served = False
        """Whether anybody can ask. If not, nothing need be measured."""
        self.problems: dict[str, str] = {}
        self.probes: dict[str, Callable[[], str]] = {}
        self.collectors: dict[str, Callable[[], Iterable[Metric]]] = {}
        self.locks: dict[str, asyncio.Lock] = {}
        """Each is held while a thread changes what the collectors read."""

    def find_problems(self) -> dict[str, str]:
        """Return what is wrong now, by part."""
        found = self.problems | {part: probe() for part, probe in self.probes.items()}
        return {part: problem for part, problem in found.items() if problem}

    def health(self, worker: str) -> Health:
        problems = self.find_problems()
        status = "failing" if problems else self.status
        return Health(worker=worker, status=status, problems=problems)

    def metrics(self, worker: str) -> Iterator["Metric"]:
        health = self.health(worker)
        yield gauge("healthy", "1 when /healthz answers 200.", health.well)
        yield gauge("standby", "1 for a scheduler that waits to lead.", self.status == "standby")
        parts = {(part,): 1 for part in health.problems}
        yield gauge("problem", "1 for each part that /healthz names.", parts, ["part"])
        for collect in self.collectors.values():
            yield from collect()


MONITOR = WorkerMonitor()


class NodeStanding(Protocol):
    """What the monitor reads of a node-manager's core."""

    @property
    def standing(self) -> str: ...

    @property
    def complaint(self) -> str: ...

    @property
    def lease_until_us(self) -> int: ...


def watch_bus(bus: "NatsBus") -> None:
    """Register the probe and the metrics of a worker's connection."""

    def problem() -> str:
        if not bus.connected:
            return NOT_CONNECTED
        return "it cannot send, since NATS takes no more" if bus.outbox.stalled else ""

    MONITOR.probes["bus"] = problem
    MONITOR.collectors["bus"] = lambda: [
        gauge("bus_waiting_bytes", "What waits to be sent to NATS.", bus.outbox.waiting_bytes),
        counter("bus_dropped", "Messages given up while connected.", bus.outbox.dropped),
        counter("bus_reconnections", "Connections after the first.", bus.connections - 1),
    ]


def watch_queue(bus: Bus, pending: Callable[[], int]) -> None:
    """Register a queue-watcher's probe and metrics."""

    def problem() -> str:
        found = bus.connected and bus.queue_problem
        return f"the work queue cannot be read: {found}" if found else ""

    MONITOR.status = "ok"
    MONITOR.probes["work-queue"] = problem
    meaning = "Submissions taken from the work queue and not yet committed."
    MONITOR.collectors["queue-watcher"] = lambda: [gauge("submissions_in_hand", meaning, pending())]


def watch_node(node: NodeStanding, running: Callable[[], int]) -> None:
    """Register a node-manager's probe and metrics."""

    def problem() -> str:
        return "" if node.standing == "member" else node.complaint or "no scheduler has let it join"

    def silence() -> str:
        lapsed_us = uptime_us() - node.lease_until_us
        if node.standing != "member" or not node.lease_until_us or lapsed_us < 0:
            return ""
        return f"no scheduler answers its heartbeats: its lease lapsed {lapsed_us // SECOND} s ago"

    MONITOR.status = "ok"
    MONITOR.probes["membership"] = problem
    MONITOR.probes["heartbeats"] = silence
    MONITOR.collectors["node"] = lambda: [
        gauge("node_allocations", "Allocations on this node that have not ended.", running())
    ]


def watch_memory_limits(enforced: bool) -> None:
    """Register the metric that says whether the node enforces jobs' memory limits."""
    meaning = "1 if jobs without an image are limited to the memory that they asked for."
    MONITOR.collectors["memory"] = lambda: [gauge("node_memory_enforced", meaning, enforced)]

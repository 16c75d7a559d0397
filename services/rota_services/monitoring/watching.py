"""The health and metrics of a queue-watcher, and of a node-manager."""

from collections.abc import Callable
from typing import Protocol

from rota_events.bus import Bus
from rota_services.monitoring.metrics import gauge
from rota_services.monitoring.vitals import VITALS


class Member(Protocol):
    standing: str

    @property
    def complaint(self) -> str: ...


def watch_queue(bus: Bus, in_hand: Callable[[], int]) -> None:
    def problem() -> str:
        found = bus.connected and bus.queue_problem
        return f"the work queue cannot be read: {found}" if found else ""

    VITALS.status = "ok"
    VITALS.probes["work-queue"] = problem
    VITALS.meters["queue-watcher"] = lambda: [
        gauge("submissions_in_hand", "Taken from the work queue and not committed.", in_hand())
    ]


def watch_node(node: Member, running: Callable[[], int]) -> None:
    def problem() -> str:
        return "" if node.standing == "member" else node.complaint or "no scheduler has let it join"

    VITALS.status = "ok"
    VITALS.probes["membership"] = problem
    VITALS.meters["node"] = lambda: [
        gauge("node_allocations", "Allocations here that have not ended.", running())
    ]


def watch_memory_limits(enforced: bool) -> None:
    VITALS.meters["memory"] = lambda: [
        gauge("node_memory_enforced", "1 if plain jobs are held to their memory.", enforced)
    ]

"""Implements the `simulated` provider, a pure core that answers orders and boots fake nodes.

Orders are repeated until they are answered, so each is safe to handle twice.
"""

from rota_events.inputs import Provided
from rota_events.protocol.messages import PoolOrder
from rota_replay.scenario.model import ProviderFails
from rota_services.providers.core import MachineRequest, next_step


class SimulatedProvider:
    def __init__(self) -> None:
        self.quota: int | None = None
        self.machines: dict[str, PoolOrder] = {}
        self.faults_hit: set[str] = set()
        self._boots_us: dict[str, int] = {}
        self._destroyed: set[str] = set()
        self._failures: list[tuple[ProviderFails, int]] = []

    def clear_faults(self) -> None:
        self.quota = None
        self._failures.clear()

    def fail(self, failure: ProviderFails) -> None:
        self._failures.append((failure, failure.times))

    def unused_faults(self) -> list[ProviderFails]:
        return [failure for failure, left in self._failures if left == failure.times]

    def handle(self, order: PoolOrder, now_us: int) -> Provided:
        request = MachineRequest(stage="spent" if order.node in self._destroyed else "free")
        step = next_step(order, request, order.node in self.machines, now_us)
        if step in ("destroy", "gone"):
            self.machines.pop(order.node, None)
            self._boots_us.pop(order.node, None)
            self._destroyed.add(order.node)
            return Provided(node=order.node, outcome="gone")
        if step == "created":
            return Provided(node=order.node, outcome="created")
        return self._create(order, now_us)

    def next_boot_us(self) -> int | None:
        return min(self._boots_us.values(), default=None)

    def booted(self, now_us: int) -> list[PoolOrder]:
        """Return the orders of the machines that have finished booting. Each is returned once."""
        ready = [node for node, boot_us in self._boots_us.items() if boot_us <= now_us]
        for node in ready:
            del self._boots_us[node]
        return [self.machines[node] for node in ready]

    def _create(self, order: PoolOrder, now_us: int) -> Provided:
        failure = self._next_failure(order.pool)
        if failure and failure.error != "never-boots" and failure.error != "error-yet-made":
            return Provided(
                node=order.node,
                outcome=failure.error,
                detail="simulated",
                retry_after_us=failure.retry_after_us,
            )
        if self.quota is not None and len(self.machines) >= self.quota:
            return Provided(node=order.node, outcome="quota", detail=f"at most {self.quota} nodes")
        self.machines[order.node] = order
        if failure is None or failure.error == "error-yet-made":
            self._boots_us[order.node] = now_us + order.config.boot_time_us
        if failure and failure.error == "error-yet-made":
            return Provided(node=order.node, outcome="error", detail="simulated")
        return Provided(node=order.node, outcome="created")

    def _next_failure(self, pool: str) -> ProviderFails | None:
        for position, (failure, left) in enumerate(self._failures):
            if failure.pool in ("", pool):
                self._failures[position : position + 1] = [(failure, left - 1)] if left > 1 else []
                self.faults_hit.add(f"provider {failure.error}")
                return failure
        return None

"""Inflicts a plan's faults on a simulated cluster. Each ends by itself."""

import signal
from collections.abc import Sequence
from typing import Any, TypeVar, cast

from rota_events.inputs import AnyInput, Configure, Lead, StepClock, Submit
from rota_events.state import State
from rota_events.state.finished import History
from rota_replay.explore.full.cluster import FullCluster, Service
from rota_replay.explore.full.history import TrueLog
from rota_replay.explore.full.kernel import EventLoop, Host
from rota_replay.explore.full.plan import PlannedFault
from rota_replay.explore.full.system import StandIns
from rota_replay.explore.full.users import POISON, Users
from rota_services.scheduler import core
from rota_services.scheduler.core import attach_past
from rota_services.scheduler.replication.streams import LOG_STREAM

T = TypeVar("T")


class FaultInjector:
    """`struck` has the faults that found a target, and `troubled` the hosts that they hit."""

    def __init__(self, cluster: FullCluster, users: Users, history: TrueLog) -> None:
        self.struck: set[str] = set()
        self.troubled: set[Host] = set()
        self._cluster, self._kernel = cluster, cluster.kernel
        self._users = users
        self._history = history
        self._short_of_memory: set[Host] = set()

    def stand_ins(self) -> StandIns:
        """Return what makes a decision run out of memory, once or at each poisonous submission."""

        def attach(loop: EventLoop, state: State, each: AnyInput, past: History) -> AnyInput:
            poisonous = isinstance(each, Submit) and each.key.startswith(POISON)
            opening = isinstance(each, Lead | Configure | StepClock)  # it would rightly exit
            if poisonous or (loop.host in self._short_of_memory and not opening):
                self._short_of_memory.discard(loop.host)
                self._cluster.system.provoked.append(error := MemoryError())
                raise error
            return attach_past(state, each, past)

        return {(core, "attach_past"): attach}

    def inflict(self, fault: PlannedFault) -> None:
        until_us = self._kernel.now_us + fault.for_us
        match fault.part:
            case "scheduler" | "queue-watcher" | "node":
                if not (service := self._service(fault)):
                    return
                self.troubled.add(service.host)
                self._on_service(fault, service, until_us)
            case "disk":
                disk = self._cluster.disks[self._scheduler(fault).host]
                disk.trouble, disk.until_us = cast(Any, fault.kind), until_us
            case "nats":
                self._on_nats(fault, until_us)
            case "jetstream":
                streams = self._cluster.server.jetstream
                streams.trouble, streams.trouble_until_us = cast(Any, fault.kind), until_us
                streams.trouble_percent = fault.amount
                streams.troubled_stream = "" if fault.which else LOG_STREAM
            case "provider" if fault.kind == "reclaim":
                cloud = self._cluster.cloud
                if not (name := _one_of(list(cloud.hosts), fault)):
                    return
                self.troubled.add(cloud.hosts[name])
                cloud.take_back(name)
            case "provider":
                cloud = self._cluster.cloud
                cloud.trouble, cloud.trouble_until_us = cast(Any, fault.kind), until_us
            case _:
                self._on_users(fault)
        self.struck.add(f"{fault.part} {fault.kind}")
        self._kernel.note("fault", repr(fault))

    def _scheduler(self, fault: PlannedFault) -> Service:
        leader = self._history.leader
        ranked = sorted(self._cluster.schedulers, key=lambda each: each.host.name != leader)
        return ranked[fault.which % len(ranked)]

    def _service(self, fault: PlannedFault) -> Service | None:
        if fault.part == "scheduler":
            return self._scheduler(fault)
        cluster = self._cluster
        return _one_of(
            [*cluster.nodes.values()] if fault.part == "node" else cluster.watchers, fault
        )

    def _on_service(self, fault: PlannedFault, service: Service, until_us: int) -> None:
        host, process, kind = service.host, service.process, fault.kind
        self._kernel.note(host.name, kind)
        if kind in ("crash", "stop", "reboot"):
            service.down_until_us = max(service.down_until_us, until_us)
        if kind in ("partition", "mute", "reboot"):  # a host without power closes no connection
            host.mute_until_us = max(host.mute_until_us, until_us)
        if kind in ("partition", "deaf"):
            host.deaf_until_us = max(host.deaf_until_us, until_us)
        match kind:
            case "crash":
                process.kill()
            case "stop":
                process.send_signal(signal.SIGTERM)
            case "reboot":
                host.power_off()
            case "freeze" | "stall":
                process.freeze(fault.for_us, main_thread_only=kind == "stall")
            case "slow":
                host.slow_until_us = until_us
            case "reset":
                self._cluster.network.reset(host)
            case "clone":
                self._clone(service, fault.for_us)
            case "clock":
                _set_clock(host, fault.amount)
                self._kernel.after(fault.for_us, _set_clock, host, -fault.amount)
            case "out-of-memory":
                self._short_of_memory.add(host)
                self._kernel.after(fault.for_us, self._short_of_memory.discard, host)

    def _clone(self, service: Service, for_us: int) -> None:
        cluster = self._cluster
        name = next(name for name, each in cluster.nodes.items() if each is service)

        def end(clone: Service) -> None:
            node = self._history.state.nodes.get(name)
            cluster.end_clone(name, clone, node.location if node else None)

        if clone := cluster.clone_node(name):
            self.troubled.add(clone.host)
            self._kernel.after(for_us, end, clone)

    def _on_nats(self, fault: PlannedFault, until_us: int) -> None:
        network, server = self._cluster.network, self._cluster.server
        match fault.kind:
            case "restart":
                network.restart_server(fault.for_us)
            case "freeze":
                network.frozen_until_us = max(network.frozen_until_us, until_us)
            case "storm":
                server.storm_until_us, server.storm_percent = until_us, min(fault.amount, 60)

    def _on_users(self, fault: PlannedFault) -> None:
        match fault.kind:
            case "flood":
                self._users.flood(fault.for_us)
            case "poison":
                self._users.poison()
            case "garbage":
                self._users.send_garbage()
            case "reset":
                self._cluster.network.reset(self._users.host)


def _one_of(choices: Sequence[T], fault: PlannedFault) -> T | None:
    return choices[fault.which % len(choices)] if choices else None


def _set_clock(host: Host, by_us: int) -> None:
    host.wall_ahead_us += by_us

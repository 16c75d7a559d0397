"""Starts the real workers on simulated hosts, as their commands do on real ones."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import msgspec
import structlog
from msgspec.structs import replace

from rota_events import clocks
from rota_events.bus.connection import Connection
from rota_events.bus.nats import NatsBus
from rota_events.files import submitter
from rota_events.folder import LOG_FILE
from rota_events.log.sqlite.writer import LogWriter
from rota_events.model.node_memory import Location
from rota_events.model.resources import CPU, GPU, MEMORY, MILLI, Resources
from rota_events.times import SECOND
from rota_replay.explore.full import clouds
from rota_replay.explore.full.disk import Disk, Disks
from rota_replay.explore.full.kernel import EventLoop, Host, Kernel, Process, Program, running_loop
from rota_replay.explore.full.machine import Machine
from rota_replay.explore.full.nats_server import SimulatedNats
from rota_replay.explore.full.network import TcpNetwork
from rota_replay.explore.full.plan import GPUS, RunPlan
from rota_replay.explore.full.system import Invocation, StandIns, System
from rota_replay.scenario.model import NodeJoins, NodeResizes
from rota_replay.simulator.machine import MachineObserver
from rota_services.monitoring.monitor import watch_bus
from rota_services.node_manager import discovery
from rota_services.node_manager import folder as node_manager_folder
from rota_services.node_manager.discovery import NodeDescription
from rota_services.node_manager.folder import IDENTITY_FILE, NodeIdentity, node_folder
from rota_services.node_manager.supervisor import client as supervisor
from rota_services.providers import allocation, controller  # noqa: F401 - loaded before the run
from rota_services.providers.host import ProviderHost
from rota_services.queue_watcher.shell import run_queue_watcher
from rota_services.scheduler.replication.replicated import ReplicationSettings
from rota_services.scheduler.worker import run_scheduler_worker

log = structlog.get_logger()

URL = "nats://nats.invalid:4222"

Work = Callable[[NatsBus], Awaitable[None]]


async def run_connected(work: Work, user: str = "rota") -> None:
    """Connect, and run `work` until TERM cancels it."""
    loop = running_loop()
    assert loop
    loop.process.on_term = loop.process.main.cancel
    bus = await NatsBus.connect(Connection(url=URL, user=user), wait=True, note=log.warning)
    watch_bus(bus)
    try:
        await work(bus)
    finally:
        await bus.close()


class Service:
    """A worker that is started again whenever it ends, though not before `down_until_us`."""

    def __init__(self, host: Host, work: Work) -> None:
        self.host = host
        self.down_until_us = 0
        self.retired = False
        self._work = work
        self._start()

    def _start(self) -> None:
        self.process = Process(self.host, self.host.name, run_connected(self._work))
        self.process.on_exit.append(lambda: self.host.kernel.after(0, self._restart))

    def _restart(self) -> None:
        if (left_us := self.down_until_us - self.host.kernel.now_us) > 0:
            self.host.kernel.after(left_us, self._restart)
        elif not self.retired:
            self._start()


class FullCluster:
    """Holds the hosts and workers of a plan. Nothing runs until `start`."""

    def __init__(
        self,
        kernel: Kernel,
        plan: RunPlan,
        observer: MachineObserver,
        on_written: Callable[[LogWriter], None],
    ) -> None:
        self.kernel = kernel
        self.server = SimulatedNats(kernel, plan.max_payload)
        self.network = TcpNetwork(kernel, self.server, plan.latency_us)
        self.system = System(self.network, plan.seed, self._find_program)
        self.cloud = clouds.Cloud(kernel, self.system.execute)
        self.disks = Disks(plan.snapshot_every_bytes, on_written)
        self.schedulers: list[Service] = []
        self.watchers: list[Service] = []
        self.nodes: dict[str, Service] = {}
        """The node-managers that belong to no pool."""
        self.machines: dict[tuple[Host, str], Machine] = {}
        self._plan = plan
        self._observer = observer

    def stand_ins(self) -> StandIns:
        """Return the stand-ins for the disk, and for what Rota asks of its own machine."""
        return {
            **self.disks.stand_ins(),
            (clocks, "boot_id"): lambda loop: f"{loop.host.name}-{loop.host.boots}",
            (node_manager_folder, "locate"): lambda loop, folder, lock: _location(
                loop.host, folder
            ),
            (discovery, "known_gpus"): lambda loop: GPUS,
            (submitter, "as_submitted"): lambda loop, specs, *_, **__: list(specs),
            (supervisor, "stop_all_jobs"): self._stop_all_jobs,
        }

    def start(self) -> None:
        for number in range(1, self._plan.schedulers + 1):
            host = Host(self.kernel, f"scheduler-{number}")
            self.disks[host] = Disk(host, self._plan.write_us)
            self.schedulers.append(Service(host, partial(self._schedule, host)))
        for number in range(1, self._plan.watchers + 1):
            host = Host(self.kernel, f"queue-watcher-{number}")
            self.watchers.append(Service(host, partial(self._watch, host)))

    async def _schedule(self, host: Host, bus: NatsBus) -> None:
        plan = self._plan
        replication = ReplicationSettings(copies=plan.replicas, max_bytes=plan.stream_bytes)
        path = host.folder / LOG_FILE
        await run_scheduler_worker(
            bus, path, plan.config, replication=replication if plan.replicas else None
        )

    async def _watch(self, host: Host, bus: NatsBus) -> None:
        await ProviderHost(bus, host.folder).beside(run_queue_watcher(bus))

    def change_node(self, change: NodeJoins | NodeResizes) -> None:
        """Start a node-manager, or start it again with its new description."""
        name, gpus = change.node, GPUS[: change.capacity.get(GPU, 0) // MILLI]
        if service := self.nodes.get(name):
            machine = self.machines[service.host, name]
            machine.node = replace(machine.node, capacity=change.capacity, gpus=gpus)
            service.process.send_signal(15)
        elif isinstance(change, NodeJoins):
            node = NodeDescription(
                name=name,
                capacity=change.capacity,
                labels=change.labels,
                gpus=gpus,
                lifetime_us=change.lifetime_us,
            )
            host = Host(self.kernel, name)
            self.nodes[name] = Service(host, self.machine(host, host.folder, node).serve)

    def clone_node(self, name: str) -> Service | None:
        """Start a second node-manager on a new host, from a copy of the node's identity."""
        original = self.machines[self.nodes[name].host, name]
        if not (original.folder / IDENTITY_FILE).exists():
            return None
        data = (original.folder / IDENTITY_FILE).read_bytes()
        host = Host(self.kernel, f"{name}-clone-{next(self.kernel.numbers)}")
        clone = self.machine(host, host.folder, original.node)
        clone.folder.mkdir(parents=True)
        # On a machine of its own, the path would name the copy.
        identity = replace(msgspec.json.decode(data, type=NodeIdentity), path=b"")
        (clone.folder / IDENTITY_FILE).write_bytes(msgspec.json.encode(identity))
        return Service(host, clone.serve)

    def end_clone(self, name: str, clone: Service, member: Location | None) -> None:
        """Switch off the clone, or the original if the clone is the cluster's `member`."""
        if member and member.machine.startswith(f"{clone.host.name}:"):
            clone, self.nodes[name] = self.nodes[name], clone
        clone.retired = True
        clone.host.power_off()
        self.network.reset(clone.host)
        del self.machines[clone.host, name]

    def machine(self, host: Host, folder: Path, node: NodeDescription) -> Machine:
        if (host, node.name) not in self.machines:
            own = node_folder(folder, node.name)
            self.machines[host, node.name] = Machine(host, own, node, self._observer)
        return self.machines[host, node.name]

    def _find_program(self, invocation: Invocation) -> Program:
        host, args, env, *_ = invocation
        if Path(args[0]).name in clouds.PROGRAMS:
            return self.cloud.call(invocation)
        if allocation.__name__ in args:
            return allocation.main(Path(args[-1]))
        if "node-manager" not in args:
            raise NotImplementedError(f"the simulation lacks the program {args}")
        given = (each.removeprefix("--dir=") for each in args if each.startswith("--dir="))
        folder = Path(next(given, env.get("ROTA_DIR", host.folder)))
        return run_connected(self.machine(host, folder, _described(invocation)).serve)

    async def _stop_all_jobs(self, loop: EventLoop, folder: Path) -> None:
        for machine in list(self.machines.values()):
            if machine.host is loop.host and machine.folder == folder:
                machine.stop_all()
                while machine.busy:
                    await asyncio.sleep(supervisor.LOOK_AGAIN_S)


def _location(host: Host, folder: Path) -> Location:
    return Location(
        machine=f"{host.name}:{folder.name}", mount=f"{host.name}-{host.boots}", inode=1
    )


def _described(invocation: Invocation) -> NodeDescription:
    """Return the node that a provider's variables describe."""
    env = invocation.env
    amounts: Resources = {
        resource: int(env.get(f"ROTA_NODE_{name}", "0").removesuffix("m"))
        for resource, name in ((CPU, "CPU"), (MEMORY, "MEMORY"), (GPU, "GPU"))
    }
    lifetime_s = env.get("ROTA_NODE_LIFETIME")
    return NodeDescription(
        name=env["ROTA_NODE_NAME"],
        capacity={resource: amount for resource, amount in amounts.items() if amount},
        labels=dict(each.split("=") for each in env.get("ROTA_NODE_LABEL", "").split()),
        gpus=GPUS[: amounts[GPU] // MILLI],
        lifetime_us=int(lifetime_s) * SECOND if lifetime_s else None,
    )

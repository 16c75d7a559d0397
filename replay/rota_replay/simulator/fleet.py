"""Holds the fake nodes and the provider, and connects them to a cluster through the network.

The cluster is a simulated scheduler or a live one. The fleet cannot tell which, and that is why a
scenario means the same under `simulate` and `publish`.
"""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from msgspec.structs import replace

from rota_events.errors import BadInput, did_you_mean
from rota_events.inputs import End, Join, Observe, Progress, Provided, RemoveNode
from rota_events.model.capabilities import PODS_LABEL, SLURM_LABEL
from rota_events.model.node_memory import Location
from rota_events.model.resources import GPU, MILLI
from rota_events.protocol.messages import Orders, PoolOrder
from rota_events.times import SECOND
from rota_replay.scenario import model
from rota_replay.simulator.clock import Timer
from rota_replay.simulator.kubernetes import KubernetesMachine
from rota_replay.simulator.machine import FromMachine, MachineObserver, SimulatedMachine
from rota_replay.simulator.network import Network
from rota_replay.simulator.provider import SimulatedProvider
from rota_replay.simulator.remote_machine import RemoteMachine
from rota_replay.simulator.slurm import SlurmMachine
from rota_services.node_manager.core import Resize

FromFleet = FromMachine | Observe | Provided
MAX_NAMED_GPUS = 1024
LIFETIME_MARGIN_US = SECOND
"""Lets a job whose time limit ends with the node's lifetime be reported first."""
CLONE_AHEAD = 1_000
"""Between the incarnations of a node and its clone, so that no restart makes them equal."""
REMOTE_MACHINES = {SLURM_LABEL: SlurmMachine, PODS_LABEL: KubernetesMachine}


class ClusterEndpoint(Protocol):
    """Is what the fleet needs of a scheduler, whether simulated or live."""

    @property
    def seq(self) -> int:
        """The `seq` of the last fact that was committed."""

    def receive(self, message: FromFleet, /) -> None: ...

    def allocations_on(self, node: str) -> list[str]:
        """Return the ids of the node's allocations that the log has not released."""


class Fleet:
    """Delivers orders to the fakes, and applies a scenario's events to them."""

    def __init__(
        self, cluster: ClusterEndpoint, network: Network, home: str, heartbeats: bool
    ) -> None:
        self.machines: dict[str, SimulatedMachine] = {}
        self.clones: dict[str, SimulatedMachine] = {}
        self.locates = False
        """Whether nodes give their location. Only a scenario that moves folders logs any."""
        self.provider = SimulatedProvider()
        self.network = network
        self.observer = MachineObserver()
        self.on_lifetime_end: Callable[[RemoveNode], None] | None = None
        """Is given the request with which an admin would remove a node that is about to end."""
        self._cluster = cluster
        self._clock = network.clock
        self._home = home
        self._heartbeats = heartbeats
        self._active: dict[str, SimulatedMachine] = {}
        self._switched_off: set[str] = set()
        self._past_lifetime: set[str] = set()
        self._lives: dict[str, object] = {}
        self._fault_steps: list[model.Step] = []
        self._boot_timer = Timer(self._clock, self._boot)

    @property
    def busy(self) -> bool:
        """Whether any fake job has a next step of its own."""
        return any(machine.busy for machine in self.machines.values())

    def clear_faults(self) -> None:
        """End every fault that is going on, and disarm those that are waiting."""
        self.network.clear_faults()
        self.provider.clear_faults()
        for machine in self.machines.values():
            machine.clear_faults()

    def set_timers(self) -> None:
        """Set the timers of the machines that have run in this instant.

        Call it just before time moves on, since most timers would be cancelled within their own
        instant.
        """
        for node, machine in self._active.items():
            machine.set_timer(cut_off=node in self.network.silent)
        self._active.clear()
        for clone in self.clones.values():
            clone.set_timer(cut_off=False)

    def order(self, node: str, orders: Orders) -> None:
        if machine := self.machines.get(node):
            message: model.Message = "order" if orders.orders else "receipt"
            self.network.send(message, node, partial(self._deliver, machine, orders))

    def _deliver(self, machine: SimulatedMachine, orders: Orders) -> None:
        machine.run(orders)
        if clone := self.clones.get(machine.join.node):
            clone.run(orders)

    def clone(self, node: str) -> None:
        """Start a second machine with the node's identity, and none of its work."""
        original = self._machine(node)
        if (
            node in self.clones
            or node in self.provider.machines
            or not REMOTE_MACHINES.keys().isdisjoint(original.join.labels)
        ):
            raise BadInput(f"{node} has a clone already, or is a pool's, Slurm's or Kubernetes's")
        incarnation = original.join.incarnation + CLONE_AHEAD
        where = Location(machine=f"{node}-{incarnation}", mount=f"{node}-{incarnation}", inode=1)
        join = replace(original.join, incarnation=incarnation, location=where)
        self.clones[node] = SimulatedMachine(
            join, self._clock, self.send, {}, self._heartbeats, self.observer
        )
        self.clones[node].start()

    def end_clone(self, node: str, member: Location | None) -> None:
        """Switch off the node's clone, or the original if the clone is at the `member`'s place."""
        loser = self.clones.pop(node)
        if member and loser.join.location and member.machine == loser.join.location.machine:
            loser, self.machines[node] = self.machines[node], loser
            self.machines[node].report_to(self._active)
        loser.power_off()
        if loser.join.location:
            self._switched_off.add(loser.join.location.machine)

    def _arrive(self, message: FromMachine) -> None:
        """Deliver a message, unless it is a late join from a machine that is gone for good.

        That would leave a node that is rightly lost for ever, and a run that never comes to rest.
        """
        if isinstance(message, Join):
            if message.location and message.location.machine in self._switched_off:
                return
            if message.lifetime_us is not None and message.node in self._past_lifetime:
                return
        self._cluster.receive(message)

    def order_from_pool(self, order: PoolOrder) -> None:
        self.network.send("pool-order", order.node, partial(self._provide, order))

    def send(self, message: FromMachine) -> None:
        kind: model.Message = (
            "report"
            if isinstance(message, Progress)
            else "join"
            if isinstance(message, Join)
            else "heartbeat"
        )
        self.network.send(kind, message.node, partial(self._arrive, message))

    def attempt(self, step: model.Step) -> str:
        """Apply the step's event and return "", or return why it cannot be applied."""
        try:
            self._act(step.action)
        except BadInput as error:
            return model.refusal(step, str(error))
        if isinstance(step.action, model.MessageFault | model.ProviderFails):
            self._fault_steps.append(step)
        return ""

    def unused_faults(self) -> list[str]:
        """Return a note for each fault that never met a message or request.

        Call it after the run.
        """
        armed = {*map(id, self.network.unused_faults()), *map(id, self.provider.unused_faults())}
        return [
            f"{step.place}: {step.action.type} had no effect: nothing that it matches was sent"
            for step in self._fault_steps
            if id(step.action) in armed
        ]

    def reclaim(self, order: PoolOrder) -> None:
        """Have the provider destroy, unasked, the machine that it made for this order."""
        self._provide(replace(order, action="destroy"))

    def shut_down(self) -> None:
        """Power every node off, and reset the provider and the network."""
        for machine in self.machines.values():
            machine.power_off()
        self.machines.clear()
        self.provider = SimulatedProvider()
        self.network.clear_faults()

    def _act(self, event: model.Action) -> None:
        match event:
            case model.NodeJoins():
                self._join(event)
            case model.NodeEvent():
                self._on_machine(event, self._machine(event.node))
            case model.MessageFault():
                self.network.arm(event)
            case model.Storm():
                self.network.start_storm(event)
            case model.JobExits():
                self._end_job(event.name, End(how="exited", exit_code=event.exit_code))
            case model.JobIsEvicted():
                self._end_job(event.name, End(how="evicted"))
            case model.JobVanishes():
                self._end_job(event.name, End(how="vanished"))
            case model.ProviderFails():
                self.provider.fail(event)
            case model.ProviderQuota():
                self.provider.quota = event.nodes

    def _machine(self, node: str) -> SimulatedMachine:
        if node not in self.machines:
            raise BadInput(f"no node {node!r} has joined{did_you_mean(node, self.machines)}")
        return self.machines[node]

    def _join(self, event: model.NodeJoins) -> None:
        gpus = min(event.capacity.get(GPU, 0) // MILLI, MAX_NAMED_GPUS)
        join = Join(
            node=event.node,
            incarnation=0,
            home=self._home,
            capacity=event.capacity,
            labels=event.labels,
            gpus=[str(number) for number in range(gpus)],
            lifetime_us=event.lifetime_us,
            test=True,
            location=Location(machine=event.node, mount="", inode=1) if self.locates else None,
        )
        machine = self.machines.get(event.node)
        if machine is None:
            remote = [kind for label, kind in REMOTE_MACHINES.items() if label in event.labels]
            machine = (remote[0] if remote and self._heartbeats else SimulatedMachine)(
                join, self._clock, self.send, self._active, self._heartbeats, self.observer
            )
            self.machines[event.node] = machine
        machine.stop()
        machine.join = replace(
            machine.join,
            capacity=join.capacity,
            labels=join.labels,
            gpus=join.gpus,
            lifetime_us=join.lifetime_us,
            takes_ahead=event.takes_ahead and not isinstance(machine, RemoteMachine),
        )
        self.network.silent.discard(event.node)
        self._past_lifetime.discard(event.node)
        machine.start()
        self._lives[event.node] = life = object()
        if event.lifetime_us is not None:
            ends = partial(self._end_lifetime, machine, life)
            self._clock.after(event.lifetime_us + LIFETIME_MARGIN_US, ends)

    def _end_lifetime(self, machine: SimulatedMachine, life: object) -> None:
        """Power the node off and have it removed, unless it has gone or joined afresh since."""
        node = machine.join.node
        if self.machines.get(node) is machine and self._lives[node] is life:
            if self.on_lifetime_end:
                self.on_lifetime_end(
                    RemoveNode(node=node, force=True, reason="its lifetime is over")
                )
            self.machines.pop(node).power_off()
            self._past_lifetime.add(node)

    def _on_machine(self, event: model.NodeEvent, machine: SimulatedMachine) -> None:
        match event:
            case model.NodeResizes():
                labels = machine.join.labels if event.labels is None else event.labels
                machine.join = replace(machine.join, capacity=event.capacity, labels=labels)
                machine.run(Resize(event.capacity, event.labels))
            case model.NodeFallsSilent():
                self.network.silent.add(event.node)
            case model.NodeReturns():
                self.network.silent.discard(event.node)
                machine.run()
            case model.NodeRestarts() | model.NodeReboots():
                if getattr(event, "wiped", False) and isinstance(machine, RemoteMachine):
                    raise BadInput("a Slurm or Kubernetes node's folder cannot be wiped")
                machine.stop()
                if isinstance(event, model.NodeReboots):
                    machine.reboot(event.wiped)
                self._clock.after(event.down_for_us, partial(self._start_if_there, machine))
            case model.NodePauses():
                machine.pause(event.for_us)
            case model.NodeDrifts():
                machine.drift(event.speed)
            case model.SlurmFalters():
                if not isinstance(machine, SlurmMachine):
                    raise BadInput(f"it needs `heartbeats`, and a node labelled {SLURM_LABEL}")
                machine.start_trouble(event)
            case _ if isinstance(event, model.KubernetesEvent):
                if not isinstance(machine, KubernetesMachine):
                    raise BadInput(f"it needs `heartbeats`, and a node labelled {PODS_LABEL}")
                machine.apply(event)
            case model.StartsFail():
                machine.backend.starts_to_fail += event.times
            case model.NodeIsPolled():
                clone = self.clones.get(event.node, machine)  # It may have the node by now.
                found = {*machine.work, *clone.work} if event.ok else set()
                report = partial(self._report_look, event, self._cluster.seq, found)
                self._clock.after(event.takes_us, report)

    def _start_if_there(self, machine: SimulatedMachine) -> None:
        if self.machines.get(machine.join.node) is machine and machine.core is None:
            machine.start()

    def _report_look(self, poll: model.NodeIsPolled, as_of: int, found: set[str]) -> None:
        """Report a poll as a naive poller would, by comparing an old look with the present log."""
        absent = [each for each in self._cluster.allocations_on(poll.node) if each not in found]
        self._cluster.receive(Observe(node=poll.node, ok=poll.ok, as_of=as_of, absent=absent))

    def _end_job(self, name: str, end: End) -> None:
        hosts = [machine for machine in self.machines.values() if machine.end_job(name, end)]
        if not hosts:
            raise BadInput(f"no node is running {name!r}")

    def _provide(self, order: PoolOrder) -> None:
        answer = self.provider.handle(order, self._clock.now_us)
        if answer.outcome == "gone" and (machine := self.machines.pop(order.node, None)):
            machine.power_off()
        self.network.send("pool-report", order.node, partial(self._cluster.receive, answer))
        self._boot_timer.set(self.provider.next_boot_us())

    def _boot(self) -> None:
        for order in self.provider.booted(self._clock.now_us):
            pool = order.config
            self._join(
                model.NodeJoins(
                    node=order.node,
                    capacity=pool.capacity,
                    labels=pool.labels,
                    lifetime_us=pool.lifetime_us,
                )
            )
        self._boot_timer.set(self.provider.next_boot_us())

"""Everything fake: the nodes, the provider, and the network between them and a cluster.

The cluster is a simulated scheduler or a live one. The fleet cannot tell which, and that is why
a scenario means the same under `simulate` and `publish`.
"""

from functools import partial
from typing import Protocol

from msgspec.structs import replace

from rota_events.errors import BadInput, did_you_mean
from rota_events.inputs import End, Join, Observe, Progress, Provided
from rota_events.model.capabilities import SLURM_LABEL
from rota_events.model.resources import GPU, MILLI
from rota_events.protocol.messages import Orders, PoolOrder
from rota_replay.scenario import model
from rota_replay.simulator.clock import Alarm
from rota_replay.simulator.machine import FromMachine, Machine, Witness
from rota_replay.simulator.network import Network
from rota_replay.simulator.provider import SimulatedProvider
from rota_replay.simulator.slurm import SlurmMachine
from rota_services.node_manager.core import Resize

FromFleet = FromMachine | Observe | Provided
MAX_NAMED_GPUS = 1024


class Cluster(Protocol):
    @property
    def seq(self) -> int:
        """Of the last fact committed."""

    def receive(self, message: FromFleet, /) -> None: ...

    def allocations_on(self, node: str) -> list[str]:
        """Those that the log has not released."""


class Fleet:
    def __init__(self, cluster: Cluster, network: Network, home: str, heartbeats: bool) -> None:
        self.machines: dict[str, Machine] = {}
        self.provider = SimulatedProvider()
        self.network = network
        self.witness = Witness()
        self._cluster = cluster
        self._clock = network.clock
        self._home = home
        self._heartbeats = heartbeats
        self._stirred: dict[str, Machine] = {}
        self._arming: list[model.Step] = []
        self._boot_alarm = Alarm(self._clock, self._boot)

    @property
    def busy(self) -> bool:
        """Whether any fake job has a next step of its own."""
        return any(machine.busy for machine in self.machines.values())

    def mend(self) -> None:
        """No fault goes on, and none is left armed."""
        self.network.mend()
        self.provider.mend()
        for machine in self.machines.values():
            machine.mend()

    def rest(self) -> None:
        """Call before time moves on. Most alarms would be cancelled within their own instant."""
        for node, machine in self._stirred.items():
            machine.set_alarm(cut_off=node in self.network.silent)
        self._stirred.clear()

    def order(self, node: str, orders: Orders) -> None:
        if machine := self.machines.get(node):
            message: model.Message = "order" if orders.orders else "receipt"
            self.network.send(message, node, partial(machine.run, orders))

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
        self.network.send(kind, message.node, partial(self._cluster.receive, message))

    def attempt(self, step: model.Step) -> str:
        """Let the step's event happen, or say why it has nothing to happen to."""
        try:
            self._act(step.action)
        except BadInput as error:
            return model.refusal(step, str(error))
        if isinstance(step.action, model.MessageFault | model.ProviderFails):
            self._arming.append(step)
        return ""

    def unspent(self) -> list[str]:
        """Once the run is over: the faults that met nothing, so their race was never run."""
        armed = {*map(id, self.network.unspent()), *map(id, self.provider.unspent())}
        return [
            f"{step.place}: {step.action.type} had no effect: nothing came for it to strike"
            for step in self._arming
            if id(step.action) in armed
        ]

    def reclaim(self, order: PoolOrder) -> None:
        """The provider destroys, unasked, what it made for this order."""
        self._provide(replace(order, action="destroy"))

    def shut_down(self) -> None:
        """Every node dies, and the provider is left with no fault."""
        for machine in self.machines.values():
            machine.power_off()
        self.machines.clear()
        self.provider = SimulatedProvider()
        self.network.mend()

    def _act(self, event: model.Action) -> None:
        match event:
            case model.NodeJoins():
                self._join(event)
            case model.NodeEvent():
                self._on_machine(event, self._machine(event.node))
            case model.MessageFault():
                self.network.arm(event)
            case model.Storm():
                self.network.brew(event)
            case model.JobExits():
                self._end_job(event.name, End(how="exited", exit_code=event.exit_code))
            case model.JobVanishes():
                self._end_job(event.name, End(how="vanished"))
            case model.ProviderFails():
                self.provider.fail(event)
            case model.ProviderQuota():
                self.provider.quota = event.nodes

    def _machine(self, node: str) -> Machine:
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
        )
        machine = self.machines.get(event.node)
        if machine is None:
            through_slurm = self._heartbeats and SLURM_LABEL in event.labels
            machine = (SlurmMachine if through_slurm else Machine)(
                join, self._clock, self.send, self._stirred, self._heartbeats, self.witness
            )
            self.machines[event.node] = machine
        machine.join = replace(join, incarnation=machine.join.incarnation)
        self.network.silent.discard(event.node)
        machine.start()

    def _on_machine(self, event: model.NodeEvent, machine: Machine) -> None:
        match event:
            case model.NodeResizes():
                machine.join = replace(machine.join, capacity=event.capacity)
                machine.run(Resize(event.capacity))
            case model.NodeFallsSilent():
                self.network.silent.add(event.node)
            case model.NodeReturns():
                self.network.silent.discard(event.node)
                machine.run()
            case model.NodeRestarts() | model.NodeReboots():
                (machine.power_off if isinstance(event, model.NodeReboots) else machine.stop)()
                self._clock.after(event.down_for_us, partial(self._start_if_there, machine))
            case model.NodePauses():
                machine.pause(event.for_us)
            case model.NodeDrifts():
                machine.drift(event.speed)
            case model.SlurmFalters():
                if not isinstance(machine, SlurmMachine):
                    raise BadInput(f"it needs `heartbeats`, and a node labelled {SLURM_LABEL}")
                machine.falter(event)
            case model.StartsFail():
                machine.backend.starts_to_fail += event.times
            case model.NodeIsPolled():
                found = set(machine.work) if event.ok else set()
                report = partial(self._report_look, event, self._cluster.seq, found)
                self._clock.after(event.takes_us, report)

    def _start_if_there(self, machine: Machine) -> None:
        if self.machines.get(machine.join.node) is machine and machine.core is None:
            machine.start()

    def _report_look(self, poll: model.NodeIsPolled, as_of: int, found: set[str]) -> None:
        """As a naive poller would: it holds an old look against what the log says now."""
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
        self._boot_alarm.set(self.provider.next_boot_us())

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
        self._boot_alarm.set(self.provider.next_boot_us())

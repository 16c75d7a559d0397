"""Stands in for a node's supervisor and its jobs, under the real node-manager.

A job's command says what the job does, as the JSON of a `Fake`. The jobs are real ones to the
scheduler, since only those make it ask a real provider for machines.
"""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from rota_events.bus import Bus
from rota_events.inputs import Join, Report
from rota_events.model.spec import Fake, JobSpec
from rota_events.protocol.messages import Start
from rota_replay.explore.full.kernel import Host, Process, ScheduledCall, running_loop
from rota_replay.simulator.machine import MachineObserver
from rota_services.node_manager.backends.commands import Command, Forget, Launch, Terminate
from rota_services.node_manager.backends.fake import FakeBackend
from rota_services.node_manager.backends.interface import Backend, Deliver, KeptAllocation
from rota_services.node_manager.discovery import NodeDescription
from rota_services.node_manager.shell import NodeShell

_FAKE = msgspec.json.Decoder(Fake)


def as_real(spec: JobSpec) -> JobSpec:
    """Return a real job that does on a `Machine` what this test job would do."""
    command, notice = (
        msgspec.json.encode(each).decode() for each in (spec.fake, Fake(duration_us=0))
    )
    return replace(spec, fake=None, terminal=None, command=[command], notify=spec.notify and notice)


class Machine(Backend):
    """The jobs of one node's folder, which outlive its node-manager but not its host.

    `work` has the order behind each allocation that it really has, whatever the log says.
    """

    takes_ahead = True

    def __init__(
        self, host: Host, folder: Path, node: NodeDescription, observer: MachineObserver
    ) -> None:
        self.host, self.folder, self.node = host, folder, node
        self.backend = FakeBackend()
        self.work: dict[str, Start] = {}
        self.manager: Process | None = None
        self._observer = observer
        self._deliver: Deliver | None = None
        self._timer: ScheduledCall | None = None
        host.on_power_off.append(self._power_off)

    @property
    def join(self) -> Join:
        return Join(node=self.node.name, incarnation=0, home="", capacity=self.node.capacity)

    @property
    def _now_us(self) -> int:
        return self.host.kernel.now_us + self.host.uptime_ahead_us

    @property
    def busy(self) -> bool:
        return any(not report.end for report in self.backend.reports())

    @property
    def standing(self) -> str:
        """How the node-manager stands with the cluster, by its own health report."""
        if not self.manager or not self.manager.alive:
            return "down"
        complaint = self.manager.health().problems.get("membership", "")
        return "member" if self.member_of else complaint.partition(" from the")[0] or "starting"

    async def serve(self, bus: Bus) -> None:
        """Run the node-manager's shell in the current process."""
        loop = running_loop()
        assert loop
        self.manager, self.member_of = loop.process, ""
        await NodeShell(bus, self.folder, self.node, self).run()

    async def open(self, deliver: Deliver) -> list[KeptAllocation]:
        loop = running_loop()
        assert loop

        def deliver_soon(reports: list[Report]) -> None:
            loop.call_soon(deliver, reports)

        self._deliver = None
        self.backend.lose_manager(self._now_us)
        self.carry_out([])
        self._deliver = deliver_soon
        return [KeptAllocation(report) for report in self.backend.reports()]

    async def close(self) -> None:
        self._deliver = None

    def carry_out(self, commands: list[Command]) -> None:
        kernel, now_us = self.host.kernel, self._now_us
        with kernel.judging():
            reports = self.backend.handle([self._noted(each) for each in commands], now_us)
            for report in reports:
                self._observer.changed(self, report)
            if reports and self._deliver:
                self._deliver(reports)
        if self._timer:
            self._timer.cancel()
        if (deadline_us := self.backend.next_deadline_us()) is not None:
            self._timer = kernel.after(deadline_us - now_us, self.carry_out, [])

    def stop_all(self) -> None:
        self.carry_out([Terminate(allocation) for allocation in self.work])

    def _noted(self, command: Command) -> Command:
        if isinstance(command, Forget):
            self.work.pop(command.allocation, None)
        if not isinstance(command, Launch):
            return command
        order = command.order
        if order.allocation not in self.work:
            self.work[order.allocation] = order
            self._observer.launched(self, order)
        spec = replace(order.spec, fake=_FAKE.decode("".join(order.spec.command)))
        return replace(command, order=replace(order, spec=spec))

    def _power_off(self) -> None:
        self.backend, self.work = FakeBackend(), {}
        self._observer.powered_off(self)

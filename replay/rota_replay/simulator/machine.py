"""One fake node: the real node-manager's core over the fake back end, which outlives it."""

from collections.abc import Callable

from msgspec.structs import replace

from rota_events.inputs import End, Join, Progress
from rota_events.messages import Heartbeat, Start
from rota_replay.simulator.clock import Alarm, Clock
from rota_services.node_manager.commands import Command, Forget, Launch, Terminate
from rota_services.node_manager.core import Event, NodeManager
from rota_services.node_manager.fake import FakeBackend

FromMachine = Join | Progress | Heartbeat


class Machine:
    """`work` is the order behind each allocation that the back end holds: the world's own truth."""

    def __init__(
        self,
        join: Join,
        clock: Clock,
        send: Callable[[FromMachine], None],
        stirred: "dict[str, Machine]",
        heartbeats: bool,
    ) -> None:
        self.join = join
        self.core: NodeManager | None = None
        self.backend = FakeBackend()
        self.work: dict[str, Start] = {}
        self.skew_us = 0
        """How far the node's own clock is ahead."""
        self._clock = clock
        self._send = send
        self._stirred = stirred
        self._heartbeats = heartbeats
        self._alarm = Alarm(clock, self.run)

    @property
    def now_us(self) -> int:
        return self._clock.now_us + self.skew_us

    def start(self) -> None:
        """A new node-manager process, which takes back what the back end holds."""
        self.stop()
        self.run()
        self.join = replace(self.join, incarnation=self.join.incarnation + 1)
        self.core = NodeManager(self.join, self.backend.reports(), heartbeats=self._heartbeats)
        self.run()

    def stop(self) -> None:
        if self.core:
            self.join = replace(self.join, cluster=self.core.cluster)
        self.core = None

    def power_off(self) -> None:
        self.stop()
        self.backend = FakeBackend()
        self.work.clear()
        self._alarm.set(None)

    def run(self, *events: Event) -> None:
        """Let the back end and the core answer each other until both are done."""
        now_us = self.now_us
        self._stirred[self.join.node] = self
        pending = [*self.backend.handle((), now_us), *events]
        while self.core:
            out = self.core.handle(pending, now_us)
            for message in out.send:
                self._send(message)
            pending = self._command(out.commands, now_us) if out.commands else []
            if not pending:
                break

    def set_alarm(self, cut_off: bool) -> None:
        """Without heartbeats, a core that nobody will answer rests, so that the run can end."""
        deadline_us = self.backend.next_deadline_us()
        core = self.core
        if core and (self._heartbeats or not (cut_off or core.standing == "refused")):
            core_us = core.next_deadline_us()
            if deadline_us is None or (core_us is not None and core_us < deadline_us):
                deadline_us = core_us
        self._alarm.set(None if deadline_us is None else deadline_us - self.skew_us)

    def end_job(self, name: str, end: End) -> bool:
        """Says whether the job was here."""
        found = [order.allocation for order in self.work.values() if name in _names(order)]
        for allocation in found:
            self.backend.end(allocation, end, self.now_us)
        if found:
            self.run()
        return bool(found)

    def expire_leases(self) -> None:
        """What a whole `node_timeout` without an answer would do, had there been heartbeats."""
        leased = [
            Terminate(allocation)
            for allocation, order in self.work.items()
            if order.spec.when_disconnected == "stop" and not order.placeholder
        ]
        self.run(*self.backend.handle(leased, self.now_us))

    def _command(self, commands: list[Command], now_us: int) -> list[Event]:
        for command in commands:
            if isinstance(command, Launch):
                self.work[command.order.allocation] = command.order
            elif isinstance(command, Forget):
                self.work.pop(command.allocation, None)
        return [*self.backend.handle(commands, now_us)]


def _names(order: Start) -> tuple[str, ...]:
    return order.job, order.spec.name, f"{order.spec.name}[{order.index}]"

"""Simulates one node: the real node-manager's core over the fake back end, which outlives it."""

from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from rota_events.inputs import End, Join, Progress, Report
from rota_events.model.references import task_name
from rota_events.model.resources import Resources
from rota_events.protocol.messages import Heartbeat, Start
from rota_events.times import earliest
from rota_replay.simulator.clock import Clock, Timer
from rota_services.node_manager.backends.commands import Command, Forget, Launch, Terminate
from rota_services.node_manager.backends.fake import FakeBackend
from rota_services.node_manager.core import NodeInput, NodeManager

FromMachine = Join | Progress | Heartbeat


class JudgedMachine(Protocol):
    """What the judges read of a node's machine, in either kind of simulation."""

    backend: FakeBackend
    work: dict[str, Start]

    @property
    def join(self) -> Join: ...

    @property
    def standing(self) -> str:
        """How its node-manager stands with the cluster, or `down`."""


class MachineObserver:
    """Is told what really happens on the nodes, whatever the scheduler hears of it."""

    def ordered(self, machine: JudgedMachine, order: Start) -> None:
        """Take note that the core has passed this very order on to the back end."""

    def launched(self, machine: JudgedMachine, order: Start) -> None:
        """Take note that the back end has accepted an allocation."""

    def changed(self, machine: JudgedMachine, report: Report) -> None:
        """Take note that something has happened to an allocation."""

    def exit_forgotten(self, allocation: str) -> None:
        """Take note that the only record of an exit is gone, before its node could hear of it."""

    def offered(self, node: str, capacity: Resources, least: Resources, most: Resources) -> None:
        """Take note of a node's new offer, and of the bounds on the room that it has really had."""

    def powered_off(self, machine: JudgedMachine) -> None:
        """Take note that all of the machine's work is gone."""


class SimulatedMachine:
    """Runs one node's core and back end, on a clock of its own that may drift.

    `work` has the order behind each allocation that the back end really has, whatever the log says.
    """

    def __init__(
        self,
        join: Join,
        clock: Clock,
        send: Callable[[FromMachine], None],
        active: "dict[str, SimulatedMachine]",
        heartbeats: bool,
        observer: MachineObserver,
    ) -> None:
        self.join = join
        self.core: NodeManager | None = None
        self.backend = FakeBackend()
        self.work: dict[str, Start] = {}
        self._observer = observer
        self._speed = 100
        self._set_us = (0, 0)
        """The true time and the node's own, when its clock last changed speed."""
        self._paused_until_us = 0
        self._unread: list[NodeInput] = []
        self._clock = clock
        self._send = send
        self._active = active
        self._heartbeats = heartbeats
        self._timer = Timer(clock, self.run)

    @property
    def now_us(self) -> int:
        """The time by the node's own clock."""
        true_us, own_us = self._set_us
        return own_us + (self._clock.now_us - true_us) * self._speed // 100

    @property
    def busy(self) -> bool:
        return self.backend.busy

    @property
    def standing(self) -> str:
        return self.core.standing if self.core else "down"

    @property
    def _paused(self) -> bool:
        return self._clock.now_us < self._paused_until_us

    def report_to(self, active: "dict[str, SimulatedMachine]") -> None:
        """Enter this list of machines whenever it has run, so that its timer is set."""
        self._active = active
        self.run()

    def clear_faults(self) -> None:
        self.backend.starts_to_fail = 0
        self.run()

    def drift(self, speed: int) -> None:
        self._set_us, self._speed = (self._clock.now_us, self.now_us), speed
        self.run()

    def pause(self, for_us: int) -> None:
        self._paused_until_us = max(self._paused_until_us, self._clock.now_us + for_us)
        self._clock.at(self._paused_until_us, self.run)

    def start(self) -> None:
        """Start a new node-manager process, which recovers the work that the back end has."""
        self.stop()
        self.run()
        self.join = replace(self.join, incarnation=self.join.incarnation + 1)
        self.core = NodeManager(self.join, self._recover(), heartbeats=self._heartbeats)
        self.run()

    def stop(self) -> None:
        if self.core:
            # A crash leaves the position of the last leader saved, and not how far it had come.
            heard = self.core.position and replace(self.core.position, seq=0)
            self.join = replace(self.join, cluster=self.core.cluster, heard=heard)
        self.core, self._paused_until_us, self._unread = None, 0, []
        self.backend.lose_manager(self.now_us)

    def power_off(self) -> None:
        self.stop()
        self.backend = FakeBackend()
        self.work.clear()
        self._observer.powered_off(self)
        self._timer.set(None)

    def reboot(self, wiped: bool) -> None:
        """Power off, and prepare for another boot, with an empty folder if it is `wiped`."""
        self.power_off()
        join = self.join
        if where := join.location:
            where = replace(where, mount=f"{join.incarnation}", inode=where.inode + wiped)
            join = replace(join, location=where)
        if wiped:
            home = f"{join.node}-{join.incarnation}"
            join = replace(join, home=home, cluster="", heard=None, orphans=[])
        self.join = join

    def run(self, *events: NodeInput) -> None:
        """Let the back end and the core answer each other until both are done."""
        now_us = self.now_us
        self._active[self.join.node] = self
        pending = [*self._unread, *self._command([], now_us), *events]
        if self._paused:
            self._unread = pending
            return
        self._unread = []
        while self.core:
            out = self.core.handle(pending, now_us)
            for message in out.send:
                self._send(message)
            pending = self._command(out.commands, now_us) if out.commands else []
            if not pending:
                break

    def set_timer(self, cut_off: bool) -> None:
        """Set the timer for the next deadline of the back end or the core.

        Without heartbeats, a core that nobody will answer is not woken, so that the run can end.
        """
        deadline_us = self._backend_deadline_us()
        core = None if self._paused else self.core
        if core and (self._heartbeats or not (cut_off or core.standing == "refused")):
            deadline_us = earliest(deadline_us, core.next_deadline_us())
        self._timer.set(None if deadline_us is None else self._true_us(deadline_us))

    def _true_us(self, deadline_us: int) -> int:
        """Convert a time of the node's clock to true time, rounded up and never in the past."""
        true_us, own_us = self._set_us
        return max(true_us - (own_us - deadline_us) * 100 // self._speed, self._clock.now_us)

    def end_job(self, name: str, end: End) -> bool:
        """End the named job's allocations, and return whether any was on this node."""
        found = [order.allocation for order in self.work.values() if name in _names(order)]
        for allocation in found:
            self.backend.end(allocation, end, self.now_us)
        if found:
            self.run()
        return bool(found)

    def expire_leases(self) -> None:
        """Stop the `stop` jobs, as a whole `node_timeout` of unanswered heartbeats would."""
        leased: list[Command] = [
            Terminate(allocation)
            for allocation, order in self.work.items()
            if order.spec.when_disconnected == "stop" and not order.placeholder
        ]
        self.run(*self._command(leased, self.now_us))

    def _recover(self) -> list[Report]:
        return self.backend.reports()

    def _backend_deadline_us(self) -> int | None:
        return self.backend.next_deadline_us()

    def _command(self, commands: list[Command], now_us: int) -> list[NodeInput]:
        for command in commands:
            is_new = isinstance(command, Launch) and command.order.allocation not in self.work
            self._note(command)
            if isinstance(command, Launch) and is_new:
                self._observer.launched(self, command.order)
        return [*self._run_backend(commands, now_us)]

    def _note(self, command: Command) -> None:
        if isinstance(command, Launch):
            self._observer.ordered(self, command.order)
            self.work[command.order.allocation] = command.order
        elif isinstance(command, Forget):
            self.work.pop(command.allocation, None)

    def _run_backend(self, commands: list[Command], now_us: int) -> list[Report]:
        reports = self.backend.handle(commands, now_us)
        for report in reports:
            self._observer.changed(self, report)
        return reports


def _names(order: Start) -> tuple[str, ...]:
    name = order.spec.name
    return order.job, name, name if order.index is None else task_name(name, order.index)

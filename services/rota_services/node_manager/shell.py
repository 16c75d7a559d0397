"""Joins the node-manager's core to a bus, a back end, a folder and a clock.

Everything that has arrived since the last step goes to the core at once. So a busy node sends few,
large messages, and an idle one answers without delay.
"""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import msgspec
import structlog
from msgspec.structs import replace

from rota_events.bus import Bus, Message, decode, encode
from rota_events.clocks import uptime_us
from rota_events.errors import BadInput
from rota_events.inputs import End, Join, Report
from rota_events.model.resources import describe
from rota_events.protocol import subjects
from rota_events.protocol.messages import Orders
from rota_events.times import SECOND
from rota_events.version import VERSION
from rota_services.monitoring.monitor import watch_node
from rota_services.node_manager.backends.commands import Command, Forget, Launch
from rota_services.node_manager.backends.interface import Backend, NodeSettings, Serve
from rota_services.node_manager.core import NodeInput, NodeManager, Orphans
from rota_services.node_manager.discovery import NodeDescription, discover
from rota_services.node_manager.folder import NodeIdentity, lock_node_folder, save_identity
from rota_services.node_manager.output.files import output_path
from rota_services.node_manager.output.server import OutputServer
from rota_services.node_manager.terminals import TerminalServer

log = structlog.get_logger()

LINGER_US = SECOND // 20
LOOK_FOR_ORPHANS_US = 2 * SECOND
MOST_READS_WAITING = 1_000
ORDERS = msgspec.json.Decoder(Orders)


def serve_this_machine(settings: NodeSettings, backend: Backend) -> Serve:
    """Return what runs this machine as a node on the back end."""
    node = discover(settings.name, settings.capacity)
    return lambda bus: run_node(bus, settings, node, backend)


async def run_node(
    bus: Bus, settings: NodeSettings, found: NodeDescription, backend: Backend
) -> None:
    """Run a node until cancelled, with the user's labels, address and lifetime over `found`'s."""
    node = replace(
        found,
        labels=found.labels | settings.labels,
        address=settings.address or found.address,
        lifetime_us=found.lifetime_us if settings.lifetime_us is None else settings.lifetime_us,
    )
    await NodeShell(bus, settings.folder, node, backend, authenticated=settings.authenticated).run()


class NodeShell:
    """Runs one node. `joined` is set while the cluster accepts the node.

    `folder` is the node's own. If `authenticated`, only admins may read other users' output. Unless
    it is `local`, the node is another machine, and one of many in this process. Then the folder's
    location says nothing about it, and the caller watches the health of its `core`.
    """

    def __init__(
        self,
        bus: Bus,
        folder: Path,
        node: NodeDescription,
        backend: Backend,
        *,
        authenticated: bool = False,
        local: bool = True,
    ) -> None:
        self.joined = asyncio.Event()
        self.core: NodeManager | None = None
        self._local = local
        self._bus = bus
        self._folder = folder.absolute()
        self._node = node
        self._backend = backend
        self._output = OutputServer(self._folder, authenticated)
        self._terminals = TerminalServer(bus)
        self._started_us = uptime_us()
        self._events: list[NodeInput] = []
        self._reads: deque[Message] = deque(maxlen=MOST_READS_WAITING)
        self._wake = asyncio.Event()
        self._look_at_us = 0

    async def run(self) -> None:
        """Run until cancelled. The node's jobs are left running."""
        async with AsyncExitStack() as stack:
            identity = stack.enter_context(lock_node_folder(self._folder))
            self._backend.announce = self._post
            kept = await self._backend.open(self._on_reports)
            stack.push_async_callback(self._backend.close)
            stack.callback(self.joined.clear)
            self._output.writing = {
                each.report.allocation: each.output for each in kept if not each.report.end
            }
            reports = [each.report for each in kept]
            core = self.core = NodeManager(self._join(identity), reports, linger_us=LINGER_US)
            if self._local:
                watch_node(core, lambda: len(self._output.writing))

            stack.callback(self._try_to_save, core, identity)

            name = self._node.name
            stack.callback(await self._bus.subscribe(subjects.orders(name), self._on_orders))
            for admin in (False, True):
                reads = subjects.all_output(name, admin)
                stack.callback(await self._bus.subscribe(reads, self._on_read))
            terminals = subjects.all_terminals(name)
            stack.callback(await self._bus.subscribe(terminals, self._terminals.on_request))
            stack.callback(self._terminals.close)
            log.info("joining", node=name, capacity=describe(self._node.capacity), kept=len(kept))
            while True:
                self._step(core, identity)
                deadline_us = core.next_deadline_us()
                if core.standing == "refused" and core.position is None:
                    await self._look_for_orphans()
                    deadline_us = min(deadline_us or self._look_at_us, self._look_at_us)
                await self._sleep_until(deadline_us)

    def _join(self, identity: NodeIdentity) -> Join:
        return Join(
            node=self._node.name,
            incarnation=identity.incarnation,
            cluster=identity.cluster,
            home=identity.home,
            location=identity.location if self._local else None,
            heard=identity.heard,
            capacity=self._node.capacity,
            labels=self._backend.capabilities.as_labels() | self._node.labels,
            gpus=self._node.gpus,
            address=self._node.address,
            test=self._backend.test,
            version=VERSION,
            takes_ahead=self._backend.takes_ahead,
        )

    def _step(self, core: NodeManager, identity: NodeIdentity) -> None:
        self._wake.clear()
        events, self._events = self._events, []
        now = uptime_us()
        effects = core.handle(events, now)
        if effects.jobs_known is not None:
            self._output.rename_forgotten(core.cluster, effects.jobs_known)
        leaders = {each.leader if each else None for each in (core.position, identity.heard)}
        if core.cluster != identity.cluster:
            self._save(core, identity)
        elif len(leaders) > 1:
            self._try_to_save(core, identity)
        if effects.commands:
            self._track_output(effects.commands)
            self._backend.carry_out(list(self._with_terminals(effects.commands)))
        for message in effects.send:
            if isinstance(message, Join) and self._node.lifetime_us is not None:
                left_us = self._node.lifetime_us - (now - self._started_us)
                message = replace(message, lifetime_us=max(left_us, 0))
            self._bus.publish(subjects.report(self._node.name), encode(message))
        for warning in effects.warnings:
            log.warning(warning, node=self._node.name)
        self._backend.member_of = core.cluster if core.standing == "member" else ""
        if core.standing != "member":
            self.joined.clear()
        elif not self.joined.is_set():
            self.joined.set()
            log.info("joined", node=self._node.name, cluster=core.cluster)
        # Until the node has joined, a job's id may still name the output of a forgotten job.
        while self._reads and core.standing != "unknown":
            read = self._reads.popleft()
            self._bus.answer(read, encode(self._output.answer(read, core.cluster)))

    def _save(self, core: NodeManager, identity: NodeIdentity) -> None:
        if (core.cluster, core.position) != (identity.cluster, identity.heard):
            identity.cluster, identity.heard = core.cluster, core.position
            save_identity(self._folder, identity)

    def _try_to_save(self, core: NodeManager, identity: NodeIdentity) -> None:
        """Save if the disk allows. While it is full no job can start, so nothing is missed."""
        with suppress(BadInput):
            self._save(core, identity)

    async def _look_for_orphans(self) -> None:
        """Tell the core what runs here, in case it is refused for a deleted folder's jobs."""
        if uptime_us() >= self._look_at_us:
            self._post(Orphans(await asyncio.to_thread(self._backend.orphans)))
            self._look_at_us = uptime_us() + LOOK_FOR_ORPHANS_US

    async def _sleep_until(self, deadline_us: int | None) -> None:
        if deadline_us is None:
            await self._wake.wait()
            return
        delay_s = (deadline_us - uptime_us()) / SECOND
        timer = asyncio.get_running_loop().call_later(delay_s, self._wake.set)
        try:
            await self._wake.wait()
        finally:
            timer.cancel()

    def _track_output(self, commands: list[Command]) -> None:
        for command in commands:
            if isinstance(command, Launch):
                order = command.order
                path = output_path(
                    self._folder, command.cluster, order.job, order.attempt, order.rank
                )
                if order.replaces is None:
                    self._output.rename_stale(path)
                self._output.begin(order.allocation, path, order.user)
            elif isinstance(command, Forget):
                self._output.writing.pop(command.allocation, None)

    def _with_terminals(self, commands: list[Command]) -> Iterator[Command]:
        """Give a terminal to each launch that asks for one, or else report its failure."""
        for command in commands:
            settings = command.order.spec.terminal if isinstance(command, Launch) else None
            if not (isinstance(command, Launch) and settings) or self._backend.test:
                yield command
                continue
            order, problem = command.order, "this node's back end cannot give a job a terminal"
            if self._backend.takes_terminals:
                try:
                    yield replace(command, terminal=self._terminals.open(order, settings))
                    continue
                except OSError as error:
                    problem = f"cannot make a terminal: {error.strerror}"
            # Other jobs can still run here, so the node is not to blame.
            end = End(how="start-failed", detail=problem, blame="job")
            self._on_reports([Report(allocation=order.allocation, token=order.token, end=end)])

    def _on_orders(self, message: Message) -> None:
        try:
            self._post(decode(message.data, ORDERS))
        except BadInput as error:
            log.warning("ignored an unreadable message", subject=message.subject, reason=str(error))

    def _on_read(self, message: Message) -> None:
        self._reads.append(message)
        self._wake.set()

    def _on_reports(self, reports: list[Report]) -> None:
        for report in reports:
            if report.end:
                self._output.writing.pop(report.allocation, None)
            self._terminals.note(report)
            self._post(report)

    def _post(self, event: NodeInput) -> None:
        self._events.append(event)
        self._wake.set()

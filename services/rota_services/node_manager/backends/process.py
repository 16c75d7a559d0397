"""The back end for real work: it turns orders into plans, and the supervisor runs them.

If the supervisor dies, another is started and takes over from the ledger. A plan that the new one
does not know, and of which nothing was ever heard, never ran, and is sent again.
"""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

import msgspec
import structlog
from msgspec.structs import replace

from rota_events.errors import RotaError
from rota_events.inputs import End, Report
from rota_events.model.capabilities import CONTAINERS_LABEL
from rota_events.model.resources import MEMORY
from rota_events.protocol.messages import Renice
from rota_services.monitoring.watching import watch_memory_limits
from rota_services.node_manager import cgroups
from rota_services.node_manager.backends.commands import Command, Forget, Launch, Terminate
from rota_services.node_manager.backends.container import Runtime
from rota_services.node_manager.backends.protocol import Deliver
from rota_services.node_manager.environment import (
    account_of,
    argv_of,
    job_variables,
    node_variables,
)
from rota_services.node_manager.home import file_name
from rota_services.node_manager.output.files import output_path
from rota_services.node_manager.supervisor import link
from rota_services.node_manager.supervisor.protocol import Kept, Plan, Request

log = structlog.get_logger()

RECONNECT_S = 1
UNACCOUNTED = End(how="vanished", detail="the node's supervisor was killed, and its ledger lost")

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(list[Report]).decode


class Entrusted(msgspec.Struct, gc=False):
    """`unheard` is its plan, until the first report."""

    report: Report
    unheard: Plan | None = None
    terminated: bool = False


class ProcessBackend:
    """Jobs with an `image` need a `runtime`. `as_submitter` needs root."""

    test = False

    def __init__(
        self,
        folder: Path,
        *,
        runtime: Runtime | None = None,
        as_submitter: bool = False,
        max_output_bytes: int = 0,
    ) -> None:
        self.labels = {CONTAINERS_LABEL: runtime.name} if runtime else {}
        self._folder = folder.absolute()
        self._runtime = runtime
        self._as_submitter = as_submitter
        self._max_output_bytes = max_output_bytes
        self._variables = node_variables()
        self._cgroup_parent = cgroups.parent_for_jobs()
        self._entrusted: dict[str, Entrusted] = {}
        self._writer: asyncio.StreamWriter | None = None

    async def open(self, deliver: Deliver) -> list[Kept]:
        hello, reader, self._writer = await link.connect(self._folder / "supervisor")
        watch_memory_limits(bool(self._cgroup_parent))
        log.info("supervised", pid=hello.pid, memory_enforced=bool(self._cgroup_parent))
        self._deliver = deliver
        self._entrusted = {kept.report.allocation: Entrusted(kept.report) for kept in hello.kept}
        self._listening = asyncio.create_task(self._listen(reader))
        return hello.kept

    def carry_out(self, commands: list[Command]) -> None:
        requests: list[Request] = []
        for command in commands:
            if isinstance(command, Launch):
                requests += self._launch(command)
            elif not isinstance(command, Renice):
                if isinstance(command, Forget):
                    self._entrusted.pop(command.allocation, None)
                elif isinstance(command, Terminate) and command.allocation in self._entrusted:
                    self._entrusted[command.allocation].terminated = True
                requests.append(command)
        self._send(requests)

    async def close(self) -> None:
        self._listening.cancel()
        await asyncio.wait([self._listening])
        if writer := self._writer:
            self._writer = None
            writer.close()
            with suppress(OSError):  # a time-out is one
                await asyncio.wait_for(writer.wait_closed(), RECONNECT_S)

    def _launch(self, launch: Launch) -> list[Plan]:
        order = launch.order
        if order.allocation in self._entrusted:
            return []
        report = Report(allocation=order.allocation, token=order.token)
        plan = self._plan(launch)
        if isinstance(plan, End):
            self._deliver([replace(report, end=plan)])
            return []
        self._entrusted[order.allocation] = Entrusted(report, plan)
        return [plan]

    def _plan(self, launch: Launch) -> Plan | End:
        order, spec = launch.order, launch.order.spec
        account, base = None, self._variables
        if self._as_submitter:
            if not (found := account_of(order.user)):
                detail = f"the user {order.user!r} has no account on this node"
                return End(how="start-failed", exit_code=126, detail=detail, blame="job")
            account, base = found
        memory_bytes = order.resources.get(MEMORY, 0)
        name = f"rota-{file_name(launch.cluster)}-{file_name(order.allocation)}"
        limited = memory_bytes and self._cgroup_parent and not spec.image
        cwd = spec.cwd or (base["HOME"] if os.path.isdir(base.get("HOME", "")) else "/")
        variables = job_variables(launch.cluster, order)
        plan = Plan(
            allocation=order.allocation,
            token=order.token,
            argv=[] if order.placeholder else argv_of(spec),
            env={**base, "PWD": cwd, **variables},
            cwd=cwd,
            output=str(
                output_path(self._folder, launch.cluster, order.job, order.attempt, order.rank)
            ),
            grace_us=spec.grace_us,
            start_by_us=launch.start_by_us,
            lease_until_us=launch.lease_until_us,
            account=account,
            cgroup=f"{self._cgroup_parent}/{name}" if limited else "",
            memory_bytes=memory_bytes,
            max_output_bytes=self._max_output_bytes,
        )
        if not spec.image:
            return plan
        if self._runtime is None:
            return End(how="start-failed", detail="this node has neither podman nor docker")
        return self._runtime.contain(plan, name, order, variables, base)

    def _send(self, requests: list[Request]) -> None:
        if requests and self._writer and not self._writer.is_closing():
            self._writer.write(encode(requests) + b"\n")

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        while True:
            try:
                self._hear(decode(await reader.readuntil()))
            except (OSError, asyncio.IncompleteReadError):
                log.warning("supervisor lost")
                reader = await self._reconnect()

    def _hear(self, reports: list[Report]) -> None:
        for report in reports:
            if entrusted := self._entrusted.get(report.allocation):
                entrusted.report, entrusted.unheard = report, None
        self._deliver(reports)

    async def _reconnect(self) -> asyncio.StreamReader:
        if self._writer:
            self._writer.close()
        while True:
            try:
                hello, reader, self._writer = await link.connect(self._folder / "supervisor")
            except RotaError as error:
                log.error("no supervisor", reason=str(error))
                await asyncio.sleep(RECONNECT_S)
            else:
                self._reconcile({kept.report.allocation: kept.report for kept in hello.kept})
                return reader

    def _reconcile(self, known: dict[str, Report]) -> None:
        requests: list[Request] = [Forget(each) for each in known if each not in self._entrusted]
        reports = []
        for allocation, entrusted in self._entrusted.items():
            if allocation in known:
                reports.append(known[allocation])
            elif entrusted.unheard:
                requests.append(entrusted.unheard)
            elif not entrusted.report.end:
                reports.append(replace(entrusted.report, end=UNACCOUNTED))
            if entrusted.terminated:
                requests.append(Terminate(allocation))
        self._send(requests)
        self._hear(reports)

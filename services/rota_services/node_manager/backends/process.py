"""The `process` and `container` back ends, which turn orders into plans for the supervisor.

The two differ only in that `container` refuses to start without a container runtime.

If the supervisor dies, another is started and takes over from the journal. A plan that the new one
does not know, and that was never reported on, has never run. It is sent again, or given back if it
was sent ahead. A supervisor of an earlier revision is let go in the same way, as soon as it has no
job.
"""

import asyncio
import os
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec
import structlog
from msgspec.structs import replace

from rota_events.errors import BadInput, RotaError
from rota_events.inputs import End, Report
from rota_events.model.capabilities import Capabilities
from rota_events.model.resources import MEMORY
from rota_events.protocol.messages import Renice
from rota_services.monitoring.monitor import watch_memory_limits
from rota_services.node_manager import cgroups
from rota_services.node_manager.backends.ahead import RECALLED, slot_of
from rota_services.node_manager.backends.commands import Command, Forget, Launch, Terminate
from rota_services.node_manager.backends.container_runtime import ContainerRuntime, find_runtime
from rota_services.node_manager.backends.interface import (
    Backend,
    Deliver,
    KeptAllocation,
    NodeSettings,
    Serve,
)
from rota_services.node_manager.environment import (
    account_of,
    job_variables,
    node_variables,
)
from rota_services.node_manager.folder import file_name
from rota_services.node_manager.launcher.wrapping import new_scratch, wrapped_command
from rota_services.node_manager.orphans import find_orphans
from rota_services.node_manager.output.files import check_output_limit, output_path
from rota_services.node_manager.shell import serve_this_machine
from rota_services.node_manager.supervisor import client
from rota_services.node_manager.supervisor.groups import is_running
from rota_services.node_manager.supervisor.journal import Journal
from rota_services.node_manager.supervisor.protocol import (
    REVISION,
    Hello,
    ProcessPlan,
    SupervisorRequest,
    TerminalDevice,
)

log = structlog.get_logger()

RECONNECT_S = 1
EXIT_LOOKS = 50
UNACCOUNTED = End(
    how="vanished", detail="the node's supervisor was killed, and its journal was lost"
)
NO_SIGNALS = End(
    how="start-failed", detail="this node's supervisor is too old to send a `signal`", blame="job"
)

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(list[Report]).decode


def prepare(settings: NodeSettings) -> Serve:
    check_output_limit(settings.max_output_bytes)
    runtime = find_runtime(settings.containers)
    if settings.backend == "container" and runtime is None:
        raise BadInput("--backend container needs podman, or docker with its engine running")
    backend = ProcessBackend(
        settings.folder,
        runtime=runtime,
        as_submitter=settings.authenticated and os.geteuid() == 0,
        max_output_bytes=settings.max_output_bytes,
        cgroup=settings.cgroup,
    )
    return serve_this_machine(settings, backend)


def check_no_jobs(node_folder: Path) -> None:
    path = node_folder / "supervisor" / client.JOURNAL_FILE
    try:
        jobs = Journal(path).jobs if path.exists() else {}
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    if any(not job.report.end for job in jobs.values()):
        raise BadInput(
            f"the node in {node_folder} still has jobs on this machine: "
            "start it with `--backend process`, the default, until they have ended"
        )


def _find_cgroup_parent(given: str) -> Path | None:
    if given and (parent := cgroups.parent_for_jobs(given=given)):
        return parent
    if given:
        log.warning("--cgroup is missing or not delegated, so the node tries its own", cgroup=given)
    return cgroups.parent_for_jobs()


class SupervisedAllocation(msgspec.Struct, gc=False):
    """An allocation that was given to the supervisor. Its plan is kept until the first report."""

    report: Report
    unconfirmed_plan: ProcessPlan | None = None
    terminated: bool = False


class ProcessBackend(Backend):
    """Runs jobs on this machine. Images need a `runtime`, and `as_submitter` needs root."""

    takes_terminals = True

    def __init__(
        self,
        folder: Path,
        *,
        runtime: ContainerRuntime | None = None,
        as_submitter: bool = False,
        max_output_bytes: int = 0,
        cgroup: str = "",
    ) -> None:
        self._cgroup_parent = _find_cgroup_parent(cgroup)
        self.capabilities = Capabilities(
            container_runtime=runtime.name if runtime else "",
            ignores_memory_limits=not self._cgroup_parent,
        )
        self._folder = folder.absolute()
        self._runtime = runtime
        self._as_submitter = as_submitter
        self._max_output_bytes = max_output_bytes
        self._variables = node_variables()
        self._outdated = False
        self._supervised: dict[str, SupervisedAllocation] = {}
        self._scratch_folders: dict[str, str] = {}
        self._writer: asyncio.StreamWriter | None = None

    async def open(self, deliver: Deliver) -> list[KeptAllocation]:
        hello, reader, self._writer = await client.connect(self._folder / "supervisor")
        watch_memory_limits(bool(self._cgroup_parent))
        log.info(
            "connected to the supervisor", pid=hello.pid, memory_enforced=bool(self._cgroup_parent)
        )
        self._deliver, self._supervisor_pid = deliver, hello.pid
        self._note_revision(hello)
        self.takes_ahead = not self._outdated
        self._supervised = {
            kept.report.allocation: SupervisedAllocation(kept.report) for kept in hello.kept
        }
        self._listening = asyncio.create_task(self._listen(reader))
        return hello.kept

    def carry_out(self, commands: list[Command]) -> None:
        requests: list[SupervisorRequest] = []
        retiring = self._outdated and self._has_just_fallen_idle()
        for command in commands:
            if isinstance(command, Launch):
                requests += self._launch(command, outdated=self._outdated and not retiring)
            elif not isinstance(command, Renice):
                if isinstance(command, Forget):
                    self._supervised.pop(command.allocation, None)
                elif isinstance(command, Terminate) and command.allocation in self._supervised:
                    self._supervised[command.allocation].terminated = True
                requests.append(command)
        if retiring and self._writer:  # The next supervisor is sent the plans.
            self._send([each for each in requests if not isinstance(each, ProcessPlan)])
            self._writer.close()
        else:
            self._send(requests)

    def _has_just_fallen_idle(self) -> bool:
        return bool(self._supervised) and all(each.report.end for each in self._supervised.values())

    def orphans(self) -> list[str] | None:
        journal = self._folder / "supervisor" / client.JOURNAL_FILE
        return find_orphans(journal, self._supervisor_pid)

    async def close(self) -> None:
        self._listening.cancel()
        await asyncio.wait([self._listening])
        if writer := self._writer:
            self._writer = None
            writer.close()
            with suppress(OSError):  # a time-out is one
                await asyncio.wait_for(writer.wait_closed(), RECONNECT_S)

    def _note_revision(self, hello: Hello) -> None:
        self._outdated = hello.revision < REVISION
        if self._outdated:
            log.warning(
                "the supervisor is an older Rota's, and runs jobs as that did until it has none; "
                "drain the node to replace it sooner"
            )

    def _launch(self, launch: Launch, *, outdated: bool) -> list[ProcessPlan]:
        order = launch.order
        if order.allocation in self._supervised:
            return []
        report = Report(allocation=order.allocation, token=order.token)
        plan = NO_SIGNALS if outdated and order.spec.signal else self._plan(launch)
        if isinstance(plan, End):
            self._deliver([replace(report, end=plan)])
            return []
        self._supervised[order.allocation] = SupervisedAllocation(report, plan)
        return [plan]

    def _plan(self, launch: Launch) -> ProcessPlan | End:
        order, spec = launch.order, launch.order.spec
        if launch.terminal and self._outdated:
            detail = "the node's supervisor is too old for terminals, until its jobs have ended"
            return End(how="start-failed", detail=detail, blame="job")
        account, base = None, self._variables
        if self._as_submitter:
            if not (found := account_of(order.user)):
                detail = f"the user {order.user!r} has no account on this node"
                return End(how="start-failed", exit_code=126, detail=detail, blame="job")
            account, base = found
        memory_bytes = order.resources.get(MEMORY, 0)
        name = f"rota-{file_name(launch.cluster)}-{file_name(order.allocation)}"
        cgroup = f"{self._cgroup_parent}/{name}" if self._cgroup_parent else ""
        cwd = spec.cwd or (base["HOME"] if os.path.isdir(base.get("HOME", "")) else "/")
        variables = job_variables(launch.cluster, order)
        scratch = new_scratch(base) if spec.needs_launcher and not spec.image else ""
        runs_here = not (order.placeholder or spec.image)
        plan = ProcessPlan(
            allocation=order.allocation,
            token=order.token,
            argv=wrapped_command(order, scratch) if runs_here else [],
            env={**base, "PWD": cwd, **variables},
            cwd=cwd,
            output=str(
                output_path(self._folder, launch.cluster, order.job, order.attempt, order.rank)
            ),
            grace_us=spec.grace_us,
            start_by_us=launch.start_by_us,
            lease_until_us=launch.lease_until_us,
            account=account,
            cgroup=cgroup if memory_bytes else "",
            late_cgroup="" if memory_bytes else cgroup,
            inherited=spec.inherited,
            memory_bytes=memory_bytes,
            max_output_bytes=self._max_output_bytes,
            terminal=TerminalDevice(launch.terminal, os.getpid()) if launch.terminal else None,
            warning=spec.signal.name if spec.signal else "",
            warn_after_us=spec.signal_after_us or 0,
            slot=slot_of(order),
            ahead=order.ahead,
        )
        if not spec.image:
            if scratch:
                self._scratch_folders[order.allocation] = scratch
            return plan
        if self._runtime is None:
            return End(how="start-failed", detail="this node has neither podman nor docker")
        return self._runtime.wrap(plan, name, order, variables, base)

    def _send(self, requests: list[SupervisorRequest]) -> None:
        if requests and self._writer and not self._writer.is_closing():
            self._writer.write(encode(requests) + b"\n")

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        while True:
            try:
                self._on_reports(decode(await reader.readuntil()))
            except (OSError, asyncio.IncompleteReadError):
                if not self._outdated:
                    log.warning("lost the connection to the supervisor")
                reader = await self._reconnect()

    def _on_reports(self, reports: list[Report]) -> None:
        for report in reports:
            if supervised := self._supervised.get(report.allocation):
                supervised.report, supervised.unconfirmed_plan = report, None
            if report.end and (scratch := self._scratch_folders.pop(report.allocation, "")):
                shutil.rmtree(scratch, ignore_errors=True)  # A killed launcher leaves it.
        self._deliver(reports)

    async def _reconnect(self) -> asyncio.StreamReader:
        if self._writer:
            self._writer.close()
        for _ in range(EXIT_LOOKS if self._outdated else 0):  # or connecting would keep it alive
            if is_running(self._supervisor_pid):
                await asyncio.sleep(RECONNECT_S / EXIT_LOOKS)
        while True:
            try:
                hello, reader, self._writer = await client.connect(self._folder / "supervisor")
            except RotaError as error:
                log.error("cannot reach the supervisor", reason=str(error))
                await asyncio.sleep(RECONNECT_S)
            else:
                self._supervisor_pid = hello.pid
                self._note_revision(hello)
                self._reconcile({kept.report.allocation: kept.report for kept in hello.kept})
                return reader

    def _reconcile(self, known: dict[str, Report]) -> None:
        """Bring a new supervisor, which knows of these allocations, up to date."""
        requests: list[SupervisorRequest] = [
            Forget(each) for each in known if each not in self._supervised
        ]
        reports = []
        forgotten = any(
            not (each in known or supervised.unconfirmed_plan)
            for each, supervised in self._supervised.items()
        )
        for allocation, supervised in self._supervised.items():
            if allocation in known:
                reports.append(known[allocation])
            elif supervised.unconfirmed_plan and supervised.unconfirmed_plan.ahead:
                # Only a journal that is whole shows that it never ran.
                end = UNACCOUNTED if forgotten else RECALLED
                reports.append(replace(supervised.report, end=end))
            elif supervised.unconfirmed_plan:
                requests.append(supervised.unconfirmed_plan)
            elif not supervised.report.end:
                reports.append(replace(supervised.report, end=UNACCOUNTED))
            if supervised.terminated:
                requests.append(Terminate(allocation))
        self._send(requests)
        self._on_reports(reports)

"""Joins the Slurm back end's core to Slurm's programs, the queue-watcher and a clock."""

import asyncio
import os
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import structlog

from rota_events.bus import Bus, Message, decode, encode
from rota_events.clocks import uptime_us
from rota_events.errors import BadInput
from rota_events.model.capabilities import SLURM, Capabilities
from rota_events.model.resources import GPU, MILLI, Resources
from rota_events.protocol import subjects
from rota_events.times import SECOND
from rota_services.monitoring.monitor import MONITOR
from rota_services.node_manager.backends.commands import Command
from rota_services.node_manager.backends.interface import (
    Backend,
    Deliver,
    KeptAllocation,
    NodeSettings,
    Serve,
)
from rota_services.node_manager.backends.slurm.calls import (
    CallResult,
    SbatchCall,
    Scancel,
    SendTerm,
    SlurmCall,
)
from rota_services.node_manager.backends.slurm.core import SlurmCore, SlurmInput
from rota_services.node_manager.backends.slurm.folders import BATCH_SCRIPT, RECORD_FILE, DiskFolders
from rota_services.node_manager.backends.slurm.site import (
    SINFO_OPTIONS,
    SlurmSite,
    parse_site,
    partitions_in,
)
from rota_services.node_manager.discovery import NodeDescription
from rota_services.node_manager.environment import node_variables
from rota_services.node_manager.shell import run_node
from rota_services.slurm import commands as slurm
from rota_services.slurm.polls import PollResult
from rota_services.slurm.requests import SlurmError, whole

log = structlog.get_logger()

SITE_FILE = "slurm-site.json"
REFRESH_SITE_S = 600
RETRY_SITE_S = 2
CALLS_AT_ONCE = 3
MAX_GPUS = 100_000

_POLL = msgspec.json.Decoder(PollResult)


def prepare(settings: NodeSettings) -> Serve:
    site_options = settings.backend_flags.get("--sbatch-arg", [])
    partitions_in(site_options)
    if settings.max_output_bytes:
        raise BadInput("--backend slurm cannot limit a job's output: leave out --max-output")
    if settings.authenticated and os.geteuid() == 0:
        raise BadInput("--backend slurm would run every user's jobs as root: use another account")
    slurm.require_slurm()
    if settings.containers not in ("auto", "none"):
        log.warning("--containers has no effect, since --backend slurm runs no images")

    async def serve(bus: Bus) -> None:
        backend = SlurmBackend(bus, settings.folder, settings.name, site_options)
        await run_node(bus, settings, await backend.describe(settings.capacity), backend)

    return serve


def check_no_jobs(node_folder: Path) -> None:
    if any(DiskFolders(node_folder).root.glob(f"*/{RECORD_FILE}")):
        raise BadInput(
            f"the node in {node_folder} still has jobs in Slurm: "
            "start it with `--backend slurm`, or `rota up --slurm`, until they have ended"
        )


class SlurmBackend(Backend):
    """Hands a node's jobs to Slurm. Call `describe` before `open`."""

    capabilities = Capabilities(outside_queue=SLURM)

    def __init__(self, bus: Bus, folder: Path, name: str, site_options: Sequence[str]) -> None:
        self._bus = bus
        self._name = name
        self._site_file = folder / SITE_FILE
        self._site_options = site_options
        self._folders = DiskFolders(folder)
        self._call_slots = asyncio.Semaphore(CALLS_AT_ONCE)
        self._tasks: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._warned: list[str] = []

    async def describe(self, given: Resources) -> NodeDescription:
        """Describe all of Slurm as one node. `given` amounts cap what may be submitted at once."""
        self._site = await self._first_site()
        amounts = self._site.total | given
        capacity = {name: amount for name, amount in amounts.items() if amount}
        gpus = whole(capacity.get(GPU, 0), MILLI)
        if gpus > MAX_GPUS:
            raise BadInput(f"a Slurm node offers at most {MAX_GPUS:,} GPUs")
        # The scheduler wants them named. Slurm chooses the real ones.
        return NodeDescription(name=self._name, capacity=capacity, gpus=list(map(str, range(gpus))))

    async def open(self, deliver: Deliver) -> list[KeptAllocation]:
        try:
            records, before = self._folders.load(), self._saved_site()
            if records and before and before.view != self._site.view:
                raise BadInput(f"this node still has jobs as {before.view}, not {self._site.view}")
            self._site_file.write_bytes(encode(self._site))
        except OSError as error:
            raise BadInput(f"cannot use {error.filename}: {error.strerror}") from None
        kept = [
            KeptAllocation(record.report, str(self._folders.output(record))) for record in records
        ]
        self._deliver = deliver
        self._core = SlurmCore(self._name, os.urandom(3).hex(), self._site, self._folders, records)
        MONITOR.probes["slurm"] = lambda: self._core.trouble
        subject = subjects.slurm_poll(self._name)
        self._unsubscribe = await self._bus.subscribe(subject, self._on_poll)
        self._spawn(self._refresh_site())
        self._step([])
        return kept

    def carry_out(self, commands: list[Command]) -> None:
        self._step(commands)

    async def close(self) -> None:
        self._unsubscribe()
        if self._timer:
            self._timer.cancel()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _step(self, events: Sequence[SlurmInput]) -> None:
        now = uptime_us()
        self._core.member_of = self.member_of
        effects = self._core.handle(events, now)
        if effects.reports:
            self._deliver(effects.reports)
        for call in effects.calls:
            self._spawn(self._call(call))
        if effects.question:
            self._bus.publish(subjects.slurm_question(self._name), encode(effects.question))
        if effects.warnings and effects.warnings != self._warned:
            self._warned = effects.warnings
            for warning in dict.fromkeys(effects.warnings):
                log.warning(warning, node=self._name)
        if self._timer:
            self._timer.cancel()
        delay_s = (self._core.next_deadline_us() - now) / SECOND
        self._timer = asyncio.get_running_loop().call_later(delay_s, self._step, [])

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def _on_poll(self, message: Message) -> None:
        try:
            self._step([decode(message.data, _POLL)])
        except BadInput as error:
            log.warning("ignored an unreadable message", subject=message.subject, reason=str(error))

    async def _call(self, call: SlurmCall) -> None:
        try:
            async with self._call_slots:
                result = CallResult(call, await self._run(call))
        except SlurmError as error:
            log.warning("a call to Slurm failed", call=type(call).__name__, reason=str(error))
            result = CallResult(call, error=str(error), refused=error.refused)
        self._step([result])

    async def _run(self, call: SlurmCall) -> str:
        if isinstance(call, SbatchCall):
            own = ["--output=/dev/null", "--error=/dev/null", "--chdir=/", *call.options]
            folder, grace_s = self._folders.root / call.stem, call.grace_us / SECOND
            return await slurm.sbatch(
                call.name,
                BATCH_SCRIPT,
                [*self._site_options, *own],
                arguments=[str(folder), str(call.number), f"{grace_s:f}"],
                env=node_variables(),
            )
        if isinstance(call, SendTerm):
            await slurm.send_term(call.name)
        elif isinstance(call, Scancel):
            await slurm.scancel(call.name)
        else:
            await slurm.set_nice(call.job_id, call.nice)
        return ""

    async def _read_site(self) -> SlurmSite:
        view, nodes = await slurm.whose_view(), await slurm.sinfo(*SINFO_OPTIONS)
        return parse_site(view, nodes, partitions_in(self._site_options))

    async def _first_site(self) -> SlurmSite:
        """Return Slurm's nodes as it lists them now or, if it does not answer, as last saved.

        If the node waited for Slurm before it joined, the scheduler would give its jobs up.
        """
        while True:
            try:
                return await self._read_site()
            except SlurmError as error:
                log.warning("Slurm does not answer", reason=str(error))
            if saved := self._saved_site():
                return saved
            await asyncio.sleep(RETRY_SITE_S)

    def _saved_site(self) -> SlurmSite | None:
        try:
            return msgspec.json.decode(self._site_file.read_bytes(), type=SlurmSite)
        except (OSError, msgspec.DecodeError):
            return None

    async def _refresh_site(self) -> None:
        while True:
            await asyncio.sleep(REFRESH_SITE_S)
            with suppress(SlurmError, BadInput):  # the last one stands
                self._core.site = await self._read_site()

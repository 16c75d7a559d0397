"""Runs a whole cluster in one folder: a private NATS server and the three workers, as processes.

Jobs belong to each node's supervisor, not to these processes. So they go on when the cluster stops,
and are taken back when it starts again.
"""

import asyncio
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import structlog
from msgspec import Struct

from rota_events.bus import Bus, NoAnswer
from rota_events.bus.connection import SECRET_VARIABLES, URL_FILE
from rota_events.errors import BadInput, RotaError
from rota_events.folder import LOG_FILE, write_private
from rota_events.locks import lock_file
from rota_events.model.config import Config
from rota_services.launch.children import Child, PidFile
from rota_services.launch.down import LOCK_FILE, STOP_JOBS_FILE
from rota_services.launch.local_nodes import LocalNodes
from rota_services.launch.nats_server import NatsServer, server_in
from rota_services.launch.pool_jobs import find_pool_jobs
from rota_services.launch.watcher_check import takes_submissions
from rota_services.node_manager.discovery import known_gpus
from rota_services.scheduler.replication.follower import ReplicatedMarker

log = structlog.get_logger()

T = TypeVar("T")

PID_FILE = "children.json"
WATCHER_PATIENCE_S = 30
NO_INTAKE = "the queue-watcher is not taking submissions yet; `rota doctor` says why"
JOBS_RUN_AS_YOU = (
    "jobs on this machine run as you, so any submitter can read the cluster's keys. "
    "To prevent that, use --nodes 0, or run as root."
)
JOBS_GO_ON = (
    "{count} running job(s) go on, and the next `rota up` takes them back. "
    "With --stop-jobs, they would be stopped and queued again."
)
JOBS_ELSEWHERE = "{count} job(s) on pools' machines elsewhere go on, and those machines stay."
# Settings that `up` hands to its children itself.
OWN_VARIABLES = (
    *SECRET_VARIABLES,
    "ROTA_URL",
    "ROTA_DIR",
    "ROTA_ROLE",
    "ROTA_CONFIG",
    "ROTA_LISTEN",
    "ROTA_ALLOW_TEST_EVENTS",
)


class UpOptions(Struct, kw_only=True):
    """What the user asked of `rota up`. `node_options` are passed to each node-manager."""

    folder: Path
    nodes: int = 1
    node_options: list[str] = []
    scheduler_options: list[str] = []
    watcher_options: list[str] = []
    config: Config | None = None
    allow_test_events: bool = False
    stop_jobs: bool = False


async def run_cluster(
    options: UpOptions, ready: Callable[[], None], note: Callable[[str], None]
) -> None:
    """Run the cluster until TERM, INT or HUP. A second signal skips the wait for jobs to stop."""
    task = asyncio.create_task(_LocalCluster(options, note).run(ready))
    for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if stop != signal.SIGHUP or signal.getsignal(stop) != signal.SIG_IGN:  # under nohup
            asyncio.get_running_loop().add_signal_handler(stop, task.cancel)
    try:
        with suppress(asyncio.CancelledError):
            await task
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BadInput(f"cannot run a cluster in {options.folder}: {error}") from None


@contextmanager
def only_one_in(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    path = folder / LOCK_FILE
    try:
        lock = lock_file(path)
    except BlockingIOError:
        raise BadInput(
            f"`rota up` is already running in {folder} (process {path.read_text() or 'unknown'})"
        ) from None
    with lock:
        (folder / STOP_JOBS_FILE).unlink(missing_ok=True)
        lock.truncate(0)
        lock.write(str(os.getpid()))
        lock.flush()
        yield


class _LocalCluster:
    def __init__(self, options: UpOptions, note: Callable[[str], None]) -> None:
        self._options = options
        self._note = note
        self._pid_file = PidFile(options.folder / PID_FILE)
        self._env = {name: text for name, text in os.environ.items() if name not in OWN_VARIABLES}
        self._children: list[Child] = []

    async def run(self, ready: Callable[[], None]) -> None:
        folder = self._options.folder
        async with AsyncExitStack() as stack:
            stack.enter_context(only_one_in(folder))
            await self._pid_file.end_leftovers()
            server = server_in(folder)
            output = stack.enter_context((folder / "nats.log").open("wb"))
            stack.push_async_callback(self._stop_children)
            await self._start(
                Child("nats-server", server.command, self._env, self._pid_file, output)
            )
            bus = await self._unless_a_child_exits(server.connect())
            stack.push_async_callback(bus.close)
            # Gone after a stop, so that no client offers the secret to the port's next owner.
            write_private(folder / URL_FILE, server.connection.url + "\n")
            stack.callback((folder / URL_FILE).unlink, missing_ok=True)
            nodes = LocalNodes(bus, folder / "nodes", self._options.nodes)
            await self._start_workers(server, nodes)
            if not await self._unless_a_child_exits(takes_submissions(bus, WATCHER_PATIENCE_S)):
                self._note(NO_INTAKE)
            log.info("ready", dir=str(folder), url=server.connection.url, nodes=self._options.nodes)
            ready()
            try:
                await asyncio.gather(*(each.keep_running(nodes.wanted) for each in self._children))
            finally:
                with suppress(NoAnswer, BadInput):
                    await self._on_stop(bus, nodes)

    async def _on_stop(self, bus: Bus, nodes: LocalNodes) -> None:
        pooled = await find_pool_jobs(bus, self._options.folder)
        request = self._options.folder / STOP_JOBS_FILE
        asked = request.exists()
        request.unlink(missing_ok=True)
        if not (self._options.stop_jobs or asked):
            if count := await nodes.count_jobs() + pooled.here + pooled.elsewhere:
                self._note(JOBS_GO_ON.format(count=count))
            return
        if pooled.any_local:
            await self._stop("queue-watcher")  # or it would make nodes for jobs queued again
            pooled = await find_pool_jobs(bus, self._options.folder)
        await nodes.remove()
        if pooled.elsewhere:
            self._note(JOBS_ELSEWHERE.format(count=pooled.elsewhere))
        if count := await nodes.count_jobs() + pooled.here:
            self._note(f"stopping {count} job(s), to be queued again; Ctrl-C to stop waiting")

        async def own_nodes() -> None:
            await nodes.emptied()
            await self._stop("scheduler")  # or it would call the pools' silent nodes lost

        await asyncio.gather(own_nodes(), pooled.stop_here())

    async def _stop(self, name: str) -> None:
        await next(child for child in self._children if child.name == name).stop()

    async def _start_workers(self, server: NatsServer, nodes: LocalNodes) -> None:
        options = self._options
        flags = ["--allow-test-events"] if options.allow_test_events else []
        flags += options.scheduler_options
        # The server is this folder's, so the folder's log leads, whichever one led before.
        # Leaving replicas behind is for a person to ask.
        replicated = self._env.get("ROTA_REPLICAS") or ReplicatedMarker(options.folder / LOG_FILE)
        take_over = [] if replicated else ["--take-over"]
        await self._start(self._worker("scheduler", server, "scheduler", *flags), *take_over)
        watcher = self._worker("queue-watcher", server, "queue-watcher", *options.watcher_options)
        await self._start(watcher)
        names = await self._unless_a_child_exits(nodes.choose())
        await server.admit(names)
        if names and server.connection.enrolled and os.geteuid() != 0:
            self._note(JOBS_RUN_AS_YOU)
        if options.config is not None:
            # Not the scheduler's own option: its restart would undo a later `config apply`.
            await nodes.configure(options.config)
        managers = [
            self._worker(name, server, "node-manager", "--name", name, *options.node_options, **own)
            for name, own in zip(names, self._gpu_shares(len(names)), strict=True)
        ]
        for manager in managers:
            # A removal that the last stop cut short must end before the node can join afresh.
            if await nodes.is_leaving(manager.name):
                log.info("waiting for jobs to stop", node=manager.name)
                await self._start(manager)
                await self._unless_a_child_exits(nodes.left(manager.name))
                await manager.stop()
                self._children.remove(manager)
        async with nodes.joining(names, self._note) as joined:
            for manager in managers:
                await self._start(manager)
            await self._unless_a_child_exits(joined)

    def _gpu_shares(self, count: int) -> list[dict[str, str]]:
        """Return each node's variables, which share the GPUs out so that no two nodes offer one."""
        gpus = (known_gpus() or []) if count > 1 else []
        shares = (",".join(gpus[first::count]) for first in range(count))
        return [{"CUDA_VISIBLE_DEVICES": share} if gpus else {} for share in shares]

    def _worker(self, name: str, server: NatsServer, *arguments: str, **variables: str) -> Child:
        # -P: a folder named `rota` in the user's working directory must not be imported.
        command = [sys.executable, "-P", "-m", "rota", *arguments]
        secrets = server.secrets(name if arguments[0] == "node-manager" else "")
        env = self._env | variables | secrets
        url = server.connection.url
        return Child(
            name, [*command, "--dir", str(self._options.folder), "--url", url], env, self._pid_file
        )

    async def _start(self, child: Child, *once: str) -> None:
        self._children.append(child)
        await child.start(*once)

    async def _unless_a_child_exits(self, step: Awaitable[T]) -> T:
        """Return the step's result, or raise if a child exits first.

        Restarts would not help a child that cannot even start.
        """
        main = asyncio.ensure_future(step)
        exits = {asyncio.create_task(child.exited()): child.name for child in self._children}
        try:
            await asyncio.wait([main, *exits], return_when=asyncio.FIRST_COMPLETED)
            if main.done():
                return main.result()
            name, status = next((exits[each], each.result()) for each in exits if each.done())
            where = (
                f"see {self._options.folder / 'nats.log'}" if name == "nats-server" else "see above"
            )
            kind = BadInput if status == BadInput.exit_status else RotaError
            raise kind(f"{name} exited with status {status} while starting: {where}")
        finally:
            for task in (main, *exits):
                task.cancel()

    async def _stop_children(self) -> None:
        """Stop the workers, and then the server. Further signals do not cut this short."""

        async def in_order() -> None:
            await asyncio.gather(*(child.stop() for child in self._children[1:]))
            await asyncio.gather(*(child.stop() for child in self._children[:1]))

        stopping = asyncio.create_task(in_order())
        while not stopping.done():
            with suppress(asyncio.CancelledError):
                await asyncio.shield(stopping)

"""Runs the three workers in one event loop, on a memory bus, with this machine as the node.

The node keeps its folder beside the log. Its jobs belong to a supervisor, so they go on after a
crash, and the next start on the same log takes them back.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from rota_events.bus import Bus
from rota_events.bus.memory import MemoryBus
from rota_events.errors import RotaError
from rota_events.inputs import RemoveNode, Report, ResumeNode
from rota_events.model.config import Config
from rota_events.model.resources import Resources
from rota_services.launch.cluster_calls import send, wait_for_nodes
from rota_services.launch.local_nodes import LOOK_AGAIN_S
from rota_services.node_manager.backends.container_runtime import find_runtime
from rota_services.node_manager.backends.interface import Deliver, KeptAllocation
from rota_services.node_manager.backends.process import ProcessBackend
from rota_services.node_manager.discovery import discover
from rota_services.node_manager.folder import IDENTITY_FILE
from rota_services.node_manager.shell import NodeShell
from rota_services.queue_watcher.shell import run_queue_watcher
from rota_services.scheduler.server.shell import run_scheduler

T = TypeVar("T")

NODE = "local"


def node_folder_of(log: Path) -> Path:
    return Path(f"{log}.node")


class _ResumingBackend(ProcessBackend):
    """Reports a job that died with an earlier run as stopped, so it runs again at no cost."""

    async def open(self, deliver: Deliver) -> list[KeptAllocation]:
        inherited: set[str] = set()

        def as_stopped(report: Report) -> Report:
            if report.allocation in inherited and report.end and report.end.how == "vanished":
                return replace(report, end=replace(report.end, how="stopped"))
            return report

        kept = await super().open(lambda reports: deliver([as_stopped(each) for each in reports]))
        inherited.update(each.report.allocation for each in kept)
        return [replace(each, report=as_stopped(each.report)) for each in kept]


class InProcess:
    """A whole cluster in this process.

    `capacity` overrides what is found on the machine. With no `config`, the log's is kept.
    """

    def __init__(
        self, log: Path, capacity: Resources, config: Config | None, containers: bool
    ) -> None:
        self.bus: Bus = MemoryBus()
        self._log = log
        self._folder = node_folder_of(log)
        self._config = config
        self._node = discover(NODE, capacity)
        self._runtime = find_runtime() if containers else None

    async def run(
        self, work: Callable[[], Awaitable[T]], prepare: Callable[[], Awaitable[None]]
    ) -> T:
        """Call `work` once the node is in service. A worker's error ends it, and is raised.

        `prepare` is called first, when the scheduler answers and the node has started nothing.
        """
        return await _run_with_workers(
            self._with_node(work, prepare),
            run_scheduler(self.bus, self._log, config=self._config),
            run_queue_watcher(self.bus),
        )

    async def stop_jobs(self, reason: str) -> None:
        """Stop the jobs with TERM, and KILL after the grace. They are queued again at no cost."""
        await send(self.bus, RemoveNode(node=NODE, reason=reason))
        await self._node_gone()

    async def _with_node(
        self, work: Callable[[], Awaitable[T]], prepare: Callable[[], Awaitable[None]]
    ) -> T:
        earlier = (await wait_for_nodes(self.bus)).get(NODE)
        await prepare()
        if earlier and not (self._folder / IDENTITY_FILE).exists():
            await send(self.bus, RemoveNode(node=NODE, reason="its folder is gone", force=True))
        elif earlier and earlier.state == "leaving":
            await _run_with_workers(self._node_gone(), self._shell().run())
        elif earlier and earlier.state == "held":
            await send(self.bus, ResumeNode(node=NODE))
        shell = self._shell()

        async def once_joined() -> T:
            await shell.joined.wait()
            return await work()

        return await _run_with_workers(once_joined(), shell.run())

    def _shell(self) -> NodeShell:
        backend = _ResumingBackend(self._folder, runtime=self._runtime)
        return NodeShell(self.bus, self._folder, self._node, backend)

    async def _node_gone(self) -> None:
        while NODE in await wait_for_nodes(self.bus):
            await asyncio.sleep(LOOK_AGAIN_S)


async def _run_with_workers(work: Coroutine[Any, Any, T], *workers: Coroutine[Any, Any, None]) -> T:
    """Return the result of `work`, with the workers running for as long as it does.

    Unlike a TaskGroup, this raises a worker's error unwrapped, and stops the work before the
    workers.
    """
    serving = [asyncio.create_task(worker) for worker in workers]
    working = asyncio.create_task(work)
    try:
        await asyncio.wait([working, *serving], return_when=asyncio.FIRST_COMPLETED)
        for task in serving:
            if task.done():
                raise task.exception() or RotaError("a worker stopped by itself")
        return working.result()
    finally:
        for each in (working, *serving):
            each.cancel()
            await asyncio.gather(each, return_exceptions=True)

"""Gives a worker's process what it needs around its work: logs, health, a bus and a clean stop."""

import asyncio
import signal
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import structlog
from tenacity import RetryCallState, retry, retry_if_exception_type, wait_fixed

from rota_events.bus.connection import Connection, find_connection, forget_secrets
from rota_events.bus.nats import NatsBus
from rota_events.errors import BadInput, Unreachable
from rota_events.folder import cluster_folder
from rota_events.garbage import skip_young_collections
from rota_events.model.spec import MAX_NAME_LENGTH
from rota_services import logs
from rota_services.monitoring.monitor import MONITOR, NOT_CONNECTED, watch_bus
from rota_services.monitoring.server import serving

log = structlog.get_logger()

LOOK_AGAIN_S = 0.2


def run_worker(
    name: str,
    folder: Path | None,
    url: str | None,
    work: Callable[[NatsBus], Awaitable[None]],
    *,
    listen: str | None = None,
    node: str = "",
) -> None:
    """Wait for the server, then run `work` until it returns or TERM or INT cancels it."""
    logs.set_up(name)
    skip_young_collections()  # A pass over all that was imported would delay a restart by a tenth.

    async def monitored() -> None:
        MONITOR.probes["bus"] = lambda: NOT_CONNECTED
        async with serving(f"node-{node}" if node else name, listen, cluster_folder(folder)):
            await _connect_and_work(name, folder, url, work)

    async def main() -> None:
        task = asyncio.create_task(monitored())
        for stop in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(main())


def identify_node(name: str | None, folder: Path | None, url: str | None) -> tuple[str, bool]:
    """Return a node's name, and whether its cluster proves its users' names.

    A node's credentials fix its name. Without them or a given name, it is called after its host.
    """
    enrolled = False
    with suppress(Unreachable):
        connection = find_connection(folder, url)
        enrolled = connection.enrolled
        if connection.role == "node":
            if name not in (None, connection.user):
                raise BadInput(f"these credentials are for node {connection.user!r}, not {name!r}")
            name = connection.user
    name = socket.gethostname() if name is None else name
    if not 1 <= len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise BadInput(f"a node's name has 1 to {MAX_NAME_LENGTH} printable characters")
    return name, enrolled


async def _connect_and_work(
    name: str, folder: Path | None, url: str | None, work: Callable[[NatsBus], Awaitable[None]]
) -> None:
    connection = await _await_cluster(folder, url)
    _check_role(name, connection)
    forget_secrets()
    bus = await NatsBus.connect(connection, wait=True, note=log.warning)
    watch_bus(bus)
    try:
        await work(bus)
    finally:
        await bus.close()


def _check_role(worker: str, connection: Connection) -> None:
    """Refuse the wrong credentials, with which a worker would connect and hear nothing."""
    is_node = worker == "node-manager"
    if connection.role in (None, "worker") or (is_node and connection.role in ("node", "fleet")):
        return
    needed = "a file from `rota cluster enrol`" if is_node else "the cluster's access/worker.rota"
    raise BadInput(
        f"the {connection.role} {connection.user!r} may not run a {worker}: "
        f"set ROTA_CREDENTIALS to {needed}"
    )


def _log_first_wait(tries: RetryCallState) -> None:
    if tries.attempt_number == 1 and tries.outcome:
        log.warning("waiting for a cluster", reason=str(tries.outcome.exception()))


@retry(
    retry=retry_if_exception_type(Unreachable),
    wait=wait_fixed(LOOK_AGAIN_S),
    before_sleep=_log_first_wait,
)
async def _await_cluster(folder: Path | None, url: str | None) -> Connection:
    return find_connection(folder, url)

"""Has the servers read a change of members, and asks each one whether it has.

NATS 2.9 and 2.10 let a new account's users in after one reload, but carry their messages only after
a second reload. The probe's account is new with each change, so it shows when both have happened.
"""

import asyncio
import os
import signal
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from time import monotonic
from typing import Literal

import psutil

from rota_events.bus.connection import read_connection
from rota_events.bus.login import Refused
from rota_events.bus.nats import NatsBus
from rota_events.errors import Unreachable
from rota_services.access.members import MemberRegistry
from rota_services.access.roles import PROBE_SUBJECT
from rota_services.access.servers import ServerAddress

FIRST_PATIENCE_S = 0.1
LAST_PATIENCE_S = 5.0
ASK_AGAIN_S = 1.0

ReloadStatus = Literal["current", "stale", "unreachable"]


async def reload_servers(registry: MemberRegistry, wait_s: float = 0) -> dict[str, ReloadStatus]:
    """Reload the servers on this machine, and return every server's status by its URL.

    A stale server elsewhere is given `wait_s` to read the change by itself.
    """
    servers = registry.read().servers
    found = [_reload(registry, number, server, wait_s) for number, server in enumerate(servers, 1)]
    return dict(zip((each.url for each in servers), await asyncio.gather(*found), strict=True))


async def _reload(
    registry: MemberRegistry, number: int, server: ServerAddress, wait_s: float
) -> ReloadStatus:
    patience = FIRST_PATIENCE_S
    while _send_sighup(registry.configuration(number)):
        await asyncio.sleep(patience / 2)
        status = await _check_server(registry, server.local_url, patience)
        if status == "current" or patience > LAST_PATIENCE_S:
            return status
        patience *= 2
    deadline = monotonic() + wait_s
    while True:
        status = await _check_server(registry, server.url, LAST_PATIENCE_S)
        if status != "stale" or monotonic() >= deadline:
            return status
        await asyncio.sleep(ASK_AGAIN_S)


def _send_sighup(configuration: Path) -> bool:
    """Send HUP to each nats-server that runs on this file, and return whether there is one.

    One that does not listen yet is not signalled. It has no handler so soon, and HUP would end it.
    """
    found = False
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.name() == "nats-server" and _reads(process, configuration):
                found = True
                if any(each.status == psutil.CONN_LISTEN for each in process.net_connections()):
                    process.send_signal(signal.SIGHUP)
    return found


def _reads(process: psutil.Process, configuration: Path) -> bool:
    named = [word.removeprefix("--config=") for word in process.cmdline() if word.endswith(".conf")]
    return any(
        os.path.samefile(word if os.path.isabs(word) else Path(process.cwd(), word), configuration)
        for word in named
    )


async def _check_server(registry: MemberRegistry, url: str, patience: float) -> ReloadStatus:
    async with AsyncExitStack() as stack:
        try:
            worker = await NatsBus.connect(read_connection(registry.worker_credentials, url))
            stack.push_async_callback(worker.close)
            probe = await NatsBus.connect(registry.probe(url))
            stack.push_async_callback(probe.close)
        except Refused:
            return "stale"
        except Unreachable:
            return "unreachable"
        heard = asyncio.Event()
        await worker.subscribe(PROBE_SUBJECT, lambda _: heard.set())
        probe.publish(PROBE_SUBJECT, b"")
        with suppress(TimeoutError):
            await asyncio.wait_for(heard.wait(), patience)
        return "current" if heard.is_set() else "stale"

"""Ending a node's jobs once its node-manager has stopped, which by itself leaves them running."""

import asyncio
from contextlib import closing
from pathlib import Path

from rota_events.protocol.wire import encode
from rota_services.node_manager.backends.commands import Terminate
from rota_services.node_manager.supervisor import link

LOOK_AGAIN_S = 0.2


async def end_jobs(node_folder: Path) -> None:
    """TERM, and KILL after each job's grace. Returns when none is left."""
    folder = node_folder / "supervisor"
    while folder.is_dir():
        hello, _, writer = await link.connect(folder)
        with closing(writer):
            left = [each.report.allocation for each in hello.kept if not each.report.end]
            if not left:
                return
            writer.write(encode([Terminate(allocation) for allocation in left]) + b"\n")
            await writer.drain()
        await asyncio.sleep(LOOK_AGAIN_S)

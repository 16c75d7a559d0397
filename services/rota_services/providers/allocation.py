"""Runs a node-manager inside a Slurm allocation, and ends its jobs when the allocation ends.

Slurm may not know of the jobs, since their supervisor is nobody's child. So on TERM this stops the
node-manager, which then cannot report their deaths as failures, and ends the jobs itself.

Pending Slurm jobs name this module, so it must not move.
"""

import asyncio
import signal
import sys
from contextlib import suppress
from pathlib import Path

from rota_services.node_manager.folder import IDENTITY_FILE
from rota_services.node_manager.supervisor.client import stop_all_jobs

RESTART_S = 1
MAX_RESTARTS = 5


async def run_node_manager(folder: Path) -> int:
    """Run a node-manager, and return its exit status.

    One that crashes is started again to take its jobs back, but one that cannot start is not.
    """
    for _ in range(1 + MAX_RESTARTS):
        manager = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", "rota", "node-manager"
        )
        try:
            status = await manager.wait()
        finally:
            with suppress(ProcessLookupError):
                manager.kill()
        if status == 0 or not (folder / IDENTITY_FILE).exists():
            break
        await asyncio.sleep(RESTART_S)
    return status


async def main(folder: Path) -> int:
    keeping = asyncio.create_task(run_node_manager(folder))
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, keeping.cancel)
    await asyncio.wait([keeping])
    await stop_all_jobs(folder)
    return 0 if keeping.cancelled() else keeping.result()


if __name__ == "__main__":
    sys.exit(asyncio.run(main(Path(sys.argv[1]))))

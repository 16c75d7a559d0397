"""Runs a node-manager inside a Slurm allocation, and ends its jobs when the allocation ends.

Slurm may not know of the jobs, since their supervisor is nobody's child. So on TERM this stops the
node-manager, which then cannot report their deaths as failures, and ends the jobs itself.

Pending Slurm jobs name this module, so it must not move.
"""

import asyncio
import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from rota_services.node_manager.folder import IDENTITY_FILE
from rota_services.node_manager.supervisor.client import stop_all_jobs
from rota_services.slurm.requests import MEBIBYTE

RESTART_S = 1
MAX_RESTARTS = 5


def granted_memory(variables: Mapping[str, str]) -> int:
    """Return the bytes that this Slurm job may use, which its node offers if the pool names none.

    Where Slurm counts no memory, that is the share of the machine's that its cores have.
    """
    cores = int(variables.get("SLURM_CPUS_ON_NODE") or 1)
    per_core = int(variables.get("SLURM_MEM_PER_CPU") or 0)
    if mebibytes := int(variables.get("SLURM_MEM_PER_NODE") or 0) or per_core * cores:
        return mebibytes * MEBIBYTE
    total: int = psutil.virtual_memory().total
    return min(total, total * cores // (os.cpu_count() or 1))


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
    os.environ.setdefault("ROTA_NODE_MEMORY", str(granted_memory(os.environ)))
    sys.exit(asyncio.run(main(Path(sys.argv[1]))))

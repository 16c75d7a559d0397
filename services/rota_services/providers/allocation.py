"""What runs inside a Slurm allocation: a node-manager, whose jobs end when the allocation does.

Slurm may not know of the jobs, since their supervisor is nobody's child. So on TERM this stops the
node-manager, which then cannot report their deaths as failures, and ends them itself.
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
    """One that crashes is started again to take its jobs back; one that cannot start is not."""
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

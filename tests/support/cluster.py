"""Real clusters for tests, as context managers that leave no process behind.

    with Cluster(tmp_path / "c").up("--cpu", "2") as cluster:   # a real `rota up`
        cluster.rota("submit", "--wait", "--", "true")

    with Cluster(tmp_path / "c").bare() as cluster:             # only a nats-server
        cluster.worker("scheduler")

On the way out, the log (if there is one) must pass the checker.
"""

import asyncio
import inspect

from rota.pytest_plugin.live import MARK, PATIENCE, ROTA, Cluster, eventually, is_gone, listens

__all__ = ["MARK", "PATIENCE", "ROTA", "Cluster", "eventually", "is_gone", "listens", "until"]


async def until(condition, timeout=PATIENCE):
    """The same within an event loop. The condition may be async."""
    async with asyncio.timeout(timeout):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.01)

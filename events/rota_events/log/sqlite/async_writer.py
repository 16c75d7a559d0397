"""Writing the log from an event loop, through aiosqlite, as the scheduler does.

aiosqlite owns the writer's connection, and runs what is asked of it in order on its own thread.
Each transaction is handed over whole, as one call of a `LogWriter` method. So no `await` stands
between BEGIN and COMMIT, and a cancelled caller only stops waiting: the transaction still ends.

aiosqlite's public methods hand over one statement at a time. A commit has up to six, and their
trips to the thread and back would add about 0.6 ms of CPU time to it.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import aiosqlite

from rota_events.log.chain import Head, Link
from rota_events.log.sqlite.writer import LogWriter
from rota_events.state import State
from rota_events.state.entities import Job

T = TypeVar("T")


class AsyncLogWriter(aiosqlite.Connection):
    """An aiosqlite connection that runs the transactions of `log`. `open_async_writer` makes it.

    Reading `log` is safe at any time, since reads have a connection of their own.
    """

    def __init__(self, log: LogWriter) -> None:
        super().__init__(lambda: log.write_connection, iter_chunk_size=1)
        self.log = log

    async def append_all(self, batch: Sequence[tuple[Link, Sequence[Job]]]) -> Head:
        """Commit the records in one synced transaction. Raises `WriteFailed`."""
        return await self._run(lambda: self.log.append_all(batch))

    async def save_snapshot(self, state: State) -> None:
        """Store a snapshot. `state` must be as of the last record, and must not change."""
        await self._run(lambda: self.log.save_snapshot(state))

    async def restore(self) -> State:
        """Return the state at the log's end, after every write that was asked for before."""
        return await self._run(self.log.restore)

    async def close(self) -> None:
        """Close the log and free its lock, after every write that was asked for before."""
        try:
            await self._run(self.log.close)
        finally:
            await super().close()

    async def _run(self, work: Callable[[], T]) -> T:
        # `_execute` is for aiosqlite's own classes, so pyproject.toml bounds its version.
        return cast(T, await self._execute(work))  # type: ignore[no-untyped-call]


@asynccontextmanager
async def open_async_writer(path: str | Path) -> AsyncIterator[AsyncLogWriter]:
    """Open the log as its one writer, creating it if need be. Raises `LogInUse` for a second.

    However often the task is cancelled, the log is closed and the thread stopped on leaving.
    """
    with LogWriter(path) as log:
        writer = AsyncLogWriter(log)
        try:
            await _finish_despite_cancellation(writer.__aenter__())
            yield writer
        finally:
            await _finish_despite_cancellation(writer.close())


async def _finish_despite_cancellation(work: Coroutine[Any, Any, object]) -> None:
    """Wait for the work to end, and only then pass on a cancellation that came meanwhile."""
    task = asyncio.create_task(work)
    try:
        await asyncio.wait([task])
    finally:
        while not task.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([task])
    task.result()

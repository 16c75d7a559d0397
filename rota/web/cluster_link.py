"""Keeps the web server in touch with a cluster, through restarts of any part of it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path

from rota.client import Client
from rota.client.retry import retry_jobs
from rota_events.errors import BadInput, RotaError, Unreachable
from rota_events.log.chain import Link
from rota_events.log.sqlite.writer import LogWriter, fold_record
from rota_replay.web.server.live import ActionName
from rota_replay.web.server.output import TAIL_LINES, OutputPiece
from rota_replay.web.server.queries import OutputQuery

PROBE_EVERY_S = 1.0
SILENT_S = 5.0


class ClusterLink:
    """A `LiveCluster`. If the cluster's log is elsewhere, it keeps the `copy` of it up to date."""

    def __init__(self, folder: Path | None, url: str | None, copy: Path | None) -> None:
        self.problem: str | None = None
        self._folder, self._url = folder, url
        self._copy = _LogCopy(copy) if copy else None
        self._client: Client | None = None

    @asynccontextmanager
    async def kept_up(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._keep_up())
        try:
            yield
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
            if self._copy:
                self._copy.writer.close()

    async def _keep_up(self) -> None:
        while True:
            try:
                # A new client each time, since a cluster that restarts may have a new address.
                async with (
                    Client(self._folder, self._url, patience=1) as self._client,
                    asyncio.TaskGroup() as tasks,
                ):
                    tasks.create_task(self._probe(self._client))
                    if self._copy:
                        tasks.create_task(self._copy.follow(self._client))
            except* RotaError as errors:
                self.problem = str(errors.exceptions[0])
            self._client = None
            await asyncio.sleep(PROBE_EVERY_S)

    async def _probe(self, client: Client) -> None:
        """Ask the scheduler's cheapest question again and again, until it goes unanswered."""
        while True:
            try:
                async with asyncio.timeout(SILENT_S):
                    await client.find()
            except TimeoutError:
                why = "; ".join((await client.problems()).values())
                raise Unreachable(why or "the scheduler does not answer") from None
            self.problem = ""
            await asyncio.sleep(PROBE_EVERY_S)

    def _connected(self) -> Client:
        if self._client is None:
            raise Unreachable(self.problem or "the cluster has not answered yet")
        return self._client

    async def act(self, action: ActionName, job: str) -> object:
        client = self._connected()
        if action == "retry":
            retried = await retry_jobs(client, [job])
            if not retried.jobs:
                raise BadInput("; ".join(retried.notes))
            return [{"job": new, "retry_of": old} for old, new in retried.jobs.items()]
        send = {"cancel": client.cancel, "hold": client.hold, "resume": client.resume}[action]
        reply = await send(job)
        return {"seq": reply.seq, "jobs": reply.jobs, "notes": reply.notes}

    async def read_output(self, query: OutputQuery) -> OutputPiece:
        tail = TAIL_LINES if query.offset is None else None
        chunk = await self._connected().output_chunk(
            query.job, query.offset or 0, attempt=query.attempt, rank=query.rank, tail=tail
        )
        return OutputPiece(chunk.offset or 0, chunk.data, chunk.complete)


class _LogCopy:
    """Appends a remote cluster's records to a local log, as they are committed."""

    def __init__(self, path: Path) -> None:
        self.writer = LogWriter(path)
        self._state = self.writer.restore()

    async def follow(self, client: Client) -> None:
        async with aclosing(client.links(self.writer.head.number + 1, follow=True)) as links:
            async for link in links:
                if link.record.previous != self.writer.head.hash:
                    raise BadInput("the cluster's log was replaced: start `rota web` again")
                self._append(link)
                await asyncio.sleep(0)

    def _append(self, link: Link) -> None:
        self.writer.append_all([(link, fold_record(self._state, link.record))])
        if self.writer.snapshot_due:
            self.writer.save_snapshot(self._state)

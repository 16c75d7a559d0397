"""The Python client. A refusal raises BadInput; a cluster that does not answer, Unreachable."""

import asyncio
import os
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rota.client import submitting
from rota.client.output import OutputReader
from rota.client.session import Session
from rota.client.submitting import Submission
from rota_events import inputs
from rota_events.bus import Bus
from rota_events.bus.connection import find_connection
from rota_events.errors import BadInput, Unreachable
from rota_events.files.submitter import as_submitted
from rota_events.model.config import Config
from rota_events.model.spec import MAX_NAME_LENGTH, JobSpec
from rota_events.model.validation import check_config, check_jobs
from rota_events.protocol.messages import Reply
from rota_events.protocol.queries import (
    FACTS_IN_A_PAGE,
    FindJobs,
    Found,
    ListFinished,
    ListOutstanding,
    Pools,
    ReadRecords,
    ViewCluster,
    ViewPools,
    Waited,
    WaitFor,
)
from rota_events.protocol.views import ClusterView, JobView, NodeView, QueueView, in_order
from rota_events.state.entities import Job
from rota_events.times import SECOND

if TYPE_CHECKING:
    from rota_events.facts import Entry
    from rota_events.log.chain import Link

RENEW_WAIT_S = 5


class Client:
    """Use as `async with Client() as client`. A job is named by its id or its name.

    `dir` and `url` default to ROTA_DIR and ROTA_URL; a `bus` is used instead, and left open.
    `patience` is how many seconds a call waits for a scheduler that is not running.
    """

    def __init__(
        self,
        dir: Path | str | None = None,
        url: str | None = None,
        *,
        bus: Bus | None = None,
        patience: float = 3.0,
    ) -> None:
        self._place = (dir, url)
        self._patience = patience
        self._owns_bus = bus is None
        self._opened = Session(bus, patience, admin=True) if bus else None

    async def __aenter__(self) -> Self:
        if self._owns_bus:
            connection = find_connection(*self._place)
            from rota_events.bus.nats import NatsBus  # slow to import, and not always needed

            bus = await NatsBus.connect(connection)
            self._opened = Session(bus, self._patience, connection.admin)
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._owns_bus:
            await self.bus.close()
            self._opened = None

    @property
    def _session(self) -> Session:
        if self._opened is None:
            raise Unreachable("the client is not connected: use it in `async with`")
        return self._opened

    @property
    def bus(self) -> Bus:
        return self._session.bus

    async def submit(
        self,
        jobs: JobSpec | Sequence[JobSpec],
        *,
        key: str | None = None,
        timeout: float | None = 10.0,
    ) -> Submission:
        """All of the jobs or none. Returns after the commit, or as pending after `timeout`.

        A job runs in this folder and with this PATH, unless its spec says otherwise.
        """
        specs = [jobs] if isinstance(jobs, JobSpec) else list(jobs)
        test = any(spec.fake is not None for spec in specs)
        if not test:
            specs = as_submitted(specs)
        check_jobs(specs)
        if key is not None and not 0 < len(key) <= MAX_NAME_LENGTH:
            raise BadInput(f"a key has 1 to {MAX_NAME_LENGTH} characters")
        request = inputs.Submit(jobs=specs, key=key or os.urandom(12).hex(), test=test)
        return await submitting.submit(self._session, request, timeout, new_key=not key)

    async def wait(self, *jobs: str, timeout: float | None = None) -> list[JobView]:
        """The jobs once finished, in the order named. Raises TimeoutError after `timeout`.

        With none named, it waits until nothing is unfinished, and gives what it waited for.
        """
        async with asyncio.timeout(timeout):
            finished = await self._wait_for(list(jobs))
            while not jobs and (more := await self._wait_for([])):
                finished += more
            return finished

    async def outstanding(self) -> list[str]:
        """All that is unfinished, and what has failed so far in this user's present work.

        That work begins at their oldest unfinished job, or else at their latest submission.
        """
        return await self._session.ask(ListOutstanding(), list[str])

    async def _wait_for(self, refs: list[str]) -> list[JobView]:
        waited = await self._session.ask(WaitFor(refs=refs), Waited)
        views = {view.job: view for view in waited.finished}
        while left := [job for job in waited.jobs if job not in views]:
            query = WaitFor(refs=left, within_us=RENEW_WAIT_S * SECOND)
            news = await self._session.ask_until_answered(query, Waited, RENEW_WAIT_S)
            views.update((view.job, view) for view in news.finished)
        return [views[job] for job in waited.jobs]

    async def send(self, request: inputs.AnyRequest) -> Reply:
        """Any request, with all its options. Returns after the commit."""
        return await self._session.send(request)

    async def cancel(self, *jobs: str) -> Reply:
        return await self.send(inputs.Cancel(jobs=list(jobs)))

    async def hold(self, *jobs: str) -> Reply:
        return await self.send(inputs.Hold(jobs=list(jobs)))

    async def resume(self, *jobs: str) -> Reply:
        return await self.send(inputs.Resume(jobs=list(jobs)))

    async def set_priority(self, priority: int, *jobs: str) -> Reply:
        return await self.send(inputs.Reprioritize(jobs=list(jobs), priority=priority))

    async def hold_node(self, node: str, reason: str = "") -> Reply:
        return await self.send(inputs.HoldNode(node=node, reason=reason))

    async def drain_node(self, node: str, reason: str = "", within_us: int | None = None) -> Reply:
        return await self.send(inputs.DrainNode(node=node, reason=reason, within_us=within_us))

    async def resume_node(self, node: str) -> Reply:
        return await self.send(inputs.ResumeNode(node=node))

    async def remove_node(self, node: str, reason: str = "", force: bool = False) -> Reply:
        return await self.send(inputs.RemoveNode(node=node, reason=reason, force=force))

    async def configure(self, config: Config) -> Reply:
        check_config(config)
        return await self.send(inputs.Configure(config=config))

    async def cluster(self, *, jobs: bool = True, finished: bool = False) -> ClusterView:
        """Nodes, queues and jobs, all as of one `seq`."""
        view = await self._session.ask(ViewCluster(jobs=jobs), ClusterView)
        if finished:
            for after in range(0, view.seq, FACTS_IN_A_PAGE):
                page = ListFinished(after=after, upto=view.seq)
                view.jobs += await self._session.ask(page, list[JobView])
            view.jobs = in_order(view.jobs)
        return view

    async def jobs(self, *, finished: bool = False) -> list[JobView]:
        return (await self.cluster(finished=finished)).jobs

    async def nodes(self) -> list[NodeView]:
        return (await self.cluster(jobs=False)).nodes

    async def queues(self) -> list[QueueView]:
        return (await self.cluster(jobs=False)).queues

    async def pools(self) -> Pools:
        return await self._session.ask(ViewPools(), Pools)

    async def find(self, *jobs: str, key: str = "", tasks: bool = False) -> Found:
        """The named jobs, then those that this user's `key` gave (none while it is pending)."""
        return await self._session.ask(FindJobs(refs=list(jobs), key=key, tasks=tasks), Found)

    async def job(self, job: str) -> Job:
        """All that is known of one job, with its `spec`."""
        return (await self.find(job)).jobs[0]

    async def output(
        self, job: str, *, attempt: int | None = None, rank: int = 0, follow: bool = False
    ) -> AsyncGenerator[bytes]:
        """Chunks of the latest attempt's output. With `follow`, until the job has finished."""
        reader = OutputReader(self._session, await self.find(job), rank)
        async for chunk in reader.follow(attempt) if follow else reader.read(attempt):
            yield chunk

    def links(self, first: int = 1, *, follow: bool = False) -> "AsyncGenerator[Link]":
        """The log's records from number `first`, with their stored bytes and hashes."""
        return self._read_links(ReadRecords(number=first), follow)

    async def facts(self, after: int = 0, *, follow: bool = False) -> "AsyncGenerator[Entry]":
        """Every fact whose `seq` is above `after`: in order, once each, with no gap."""
        async with aclosing(self._read_links(ReadRecords(seq=after + 1), follow)) as links:
            async for link in links:
                for entry in link.record.entries():
                    if entry.seq > after:
                        yield entry

    def _read_links(self, start: ReadRecords, follow: bool) -> "AsyncGenerator[Link]":
        from rota.client.records import read_links  # a plain submit needs no fact's type

        return read_links(self._session, start, follow)

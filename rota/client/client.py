"""`Client`, whose methods are the public calls to a running cluster."""

import asyncio
import os
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rota.client import submitting
from rota.client.output import OutputReader
from rota.client.session import Session
from rota.client.specs import as_meant, job_changes
from rota.client.submitting import Submission
from rota.client.waiting import finished_among, wait_for
from rota_events import inputs
from rota_events.bus import Bus
from rota_events.bus.connection import find_connection
from rota_events.clocks import wall_us
from rota_events.errors import BadInput, Unreachable
from rota_events.files.submitter import as_submitted
from rota_events.model.config import Config
from rota_events.model.spec import MAX_NAME_LENGTH, JobSpec
from rota_events.model.validation import check_config, check_jobs
from rota_events.protocol.details import JobDetails
from rota_events.protocol.messages import Reply
from rota_events.protocol.queries import (
    FACTS_IN_A_PAGE,
    FindJobs,
    Found,
    ListFinished,
    ListOutstanding,
    Output,
    Pools,
    ReadRecords,
    ShowJob,
    ViewCluster,
    ViewConfig,
    ViewPools,
)
from rota_events.protocol.views import ClusterView, JobView, NodeView, QueueView, in_order
from rota_events.state.entities import Job

if TYPE_CHECKING:
    from rota_events.facts import Entry
    from rota_events.log.chain import Link


class Client:
    """An asynchronous client of a running cluster. Use it as `async with Client() as client`.

    `dir` is the cluster's folder and `url` is the address of its NATS server. They default to
    ROTA_DIR and ROTA_URL. If you give a `bus`, it is used instead of a new connection, and is left
    open. `patience` is how many seconds a call waits for a scheduler that is not running.

    Where a call takes a job, give its id or its name. A call that changes something returns after
    the change is committed to the log. Any call raises `BadInput` if it is refused, in which case
    nothing has changed, and `Unreachable` if NATS or the scheduler does not answer.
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
        """The connection to the cluster. Raises `Unreachable` outside `async with`."""
        return self._session.bus

    async def submit(
        self,
        jobs: JobSpec | Sequence[JobSpec],
        *,
        key: str | None = None,
        timeout: float | None = 10.0,
    ) -> Submission:
        """Submit one job or several, and return a `Submission` with their ids.

        Either all the jobs are accepted or none is. A job runs in the current folder and with the
        current PATH, unless its spec says otherwise. Submitting again with the same `key` adds no
        job, and returns the same ids.

        If the jobs are not committed within `timeout` seconds, or no scheduler is running, the
        result is `pending` and has no ids. With `timeout=None`, the call waits for the commit.

        Raises `BadInput` if a job is invalid or refused, and `Unreachable` if NATS does not confirm
        that it has stored the submission.
        """
        specs = as_meant(jobs)
        test = any(spec.fake is not None for spec in specs)
        if not test:
            specs = as_submitted(specs, *self._place)
        check_jobs(specs)
        if key is not None and not 0 < len(key) <= MAX_NAME_LENGTH:
            raise BadInput(f"a key must have 1 to {MAX_NAME_LENGTH} characters")
        request = inputs.Submit(jobs=specs, key=key or os.urandom(12).hex(), test=test)
        return await submitting.submit(self._session, request, timeout, new_key=not key)

    async def wait(self, *jobs: str, timeout: float | None = None) -> list[JobView]:
        """Wait until the jobs have finished, and return their views in the order named.

        With no job named, this waits until no job is unfinished, and returns those that it waited
        for. A job that fails raises nothing: look at its `state`. The wait continues through
        restarts of the scheduler and of NATS.

        Raises `TimeoutError` after `timeout` seconds, and `BadInput` for an unknown job.
        """
        async with asyncio.timeout(timeout):
            finished = await wait_for(self._session, list(jobs))
            while not jobs and (more := await wait_for(self._session, [])):
                finished += more
            return finished

    async def poll(self, *jobs: str) -> list[JobView]:
        """Return the views of those of the jobs that have finished, without waiting."""
        return await finished_among(self._session, list(jobs))

    async def outstanding(self) -> list[str]:
        """Return the ids of all unfinished jobs, and of this user's recent failed jobs.

        A job is recent if it was submitted no earlier than the user's oldest unfinished job or, if
        they have none, their latest submission.
        """
        return await self._session.ask(ListOutstanding(), list[str])

    async def send(self, request: inputs.AnyRequest) -> Reply:
        """Send any request of `rota_events.inputs`, and return the scheduler's `Reply`.

        Use this for options that the other calls lack, such as `Cancel(all=True, queue="lab")`. A
        request is never sent twice. If it may still take effect after `Unreachable` is raised, the
        error's message says so.
        """
        return await self._session.send(request)

    async def cancel(self, *jobs: str) -> Reply:
        """Stop the jobs for good, and return a `Reply` with the ids that changed."""
        return await self.send(inputs.Cancel(jobs=list(jobs)))

    async def withdraw(self, key: str, *, user: str = "") -> Reply | None:
        """Take back the pending submission with this key. An admin may name another `user`.

        If it has been committed meanwhile, its jobs are cancelled, and the `Reply` has their ids.
        The result is None if no scheduler answers. The withdrawal is then stored, and takes effect
        when one does. A key that has been withdrawn cannot be used again.
        """
        if not 0 < len(key) <= MAX_NAME_LENGTH:
            raise BadInput(f"a key must have 1 to {MAX_NAME_LENGTH} characters")
        return await submitting.withdraw(self._session, inputs.Withdraw(key=key, owner=user))

    async def hold(self, *jobs: str) -> Reply:
        """Keep the jobs from starting, and return a `Reply` with the ids that changed."""
        return await self.send(inputs.Hold(jobs=list(jobs)))

    async def resume(self, *jobs: str) -> Reply:
        """End the hold on the jobs, and return a `Reply` with the ids that changed."""
        return await self.send(inputs.Resume(jobs=list(jobs)))

    async def set_priority(self, priority: int, *jobs: str) -> Reply:
        """Set the jobs' priority, and return a `Reply` with the ids that changed."""
        return await self.send(inputs.Reprioritize(jobs=list(jobs), priority=priority))

    async def update(self, /, *jobs: str, **changes: object) -> Reply:
        """Change jobs that wait, as `update(job, memory="8Gi")`, and return a `Reply` with the ids.

        The changes are `cpu`, `memory`, `gpu`, `resources`, `time_limit` and `retries`, written as
        for `job_spec`. What is left out stays as it is, and an amount of 0 takes a resource away.
        """
        return await self.send(inputs.Update(jobs=list(jobs), **job_changes(changes)))

    async def retry(self, /, *jobs: str, **changes: object) -> Reply:
        """Submit failed or cancelled jobs again, with any of the changes that `update` takes.

        The jobs that were cancelled because of them come too, unchanged. The `Reply` has the new
        ids in `jobs`, and the old ones in the same order in `retry_of`. Its `notes` say why a job
        was not retried. A job is retried at most once, so the call may be repeated.
        """
        return await self.send(inputs.Retry(jobs=list(jobs), **job_changes(changes)))

    async def hold_node(self, node: str, reason: str = "") -> Reply:
        """Give the node no new jobs until `resume_node`. `reason` is stored in the log."""
        return await self.send(inputs.HoldNode(node=node, reason=reason))

    async def drain_node(self, node: str, reason: str = "", within_us: int | None = None) -> Reply:
        """Give the node no new jobs, and let its running jobs finish.

        With `within_us`, the jobs that still run after that many microseconds are preempted.
        """
        return await self.send(inputs.DrainNode(node=node, reason=reason, within_us=within_us))

    async def resume_node(self, node: str) -> Reply:
        """Put a node that is held or draining back in service."""
        return await self.send(inputs.ResumeNode(node=node))

    async def remove_node(self, node: str, reason: str = "", force: bool = False) -> Reply:
        """Stop the node's jobs, queue them again, and then remove the node.

        The call returns when the removal has begun. With `force`, the scheduler does not wait for
        the node to confirm that its jobs have stopped.
        """
        return await self.send(inputs.RemoveNode(node=node, reason=reason, force=force))

    async def configure(self, config: Config) -> Reply:
        """Replace the cluster's whole configuration. Raises `BadInput` if it is invalid."""
        check_config(config)
        return await self.send(inputs.Configure(config=config))

    async def config(self) -> Config:
        """Return the configuration that is in force."""
        return await self._session.ask(ViewConfig(), Config)

    async def cluster(
        self,
        *,
        jobs: bool = True,
        finished: bool = False,
        since_us: int | None = None,
        causes: bool = False,
    ) -> ClusterView:
        """Return the nodes, queues and unfinished jobs, all as of the same fact.

        `jobs=False` leaves out the unfinished jobs, and `finished=True` adds the finished ones.
        `since_us` adds only those that finished at that time or later, and fetches no older pages.
        With `causes`, each job that waits has its `wait_kind` and `wait_cause`.
        """
        view = await self._session.ask(ViewCluster(jobs=jobs, causes=causes), ClusterView)
        if finished or since_us is not None:
            for after in reversed(range(0, view.seq, FACTS_IN_A_PAGE)):
                page = await self._session.ask(
                    ListFinished(after=after, upto=view.seq), list[JobView]
                )
                recent = [each for each in page if not each.finished_before(since_us)]
                view.jobs += recent
                if len(recent) < len(page):
                    break
            view.jobs = in_order(view.jobs)
        return view

    async def jobs(self, *, finished: bool = False) -> list[JobView]:
        """Return a view of each unfinished job and, with `finished`, of each finished one."""
        return (await self.cluster(finished=finished)).jobs

    async def nodes(self) -> list[NodeView]:
        """Return a view of each node, as `rota nodes --json` prints it."""
        return (await self.cluster(jobs=False)).nodes

    async def queues(self) -> list[QueueView]:
        """Return a view of each queue, as `rota queues --json` prints it."""
        return (await self.cluster(jobs=False)).queues

    async def pools(self) -> Pools:
        """Return each pool's configuration and machines."""
        return await self._session.ask(ViewPools(), Pools)

    async def problems(self) -> dict[str, str]:
        """Return what the scheduler says is wrong with it, by part, as its /healthz does.

        The scheduler answers this even while it cannot commit. The result is empty if it is
        healthy, or does not say.
        """
        return await self._session.problems()

    async def find(
        self, *jobs: str, key: str = "", tasks: bool = False, causes: bool = False
    ) -> Found:
        """Return the named jobs, followed by those that this user submitted with `key`.

        A key gives no job while its submission is pending. With `tasks`, arrays come with their
        tasks. `causes` is as for `cluster`. Raises `BadInput` if a named job is unknown.
        """
        return await self._session.ask(
            FindJobs(refs=list(jobs), key=key, tasks=tasks, causes=causes), Found
        )

    async def show(self, job: str) -> JobDetails:
        """Return a job's spec, its attempts and what it used, as `rota show --json` prints them.

        Raises `BadInput` if the job is unknown.
        """
        return await self._session.ask(ShowJob(ref=job, now_us=wall_us()), JobDetails)

    async def job(self, job: str) -> Job:
        """Return all that is known of one job, including its `spec`.

        Raises `BadInput` if the job is unknown.
        """
        return (await self.find(job)).jobs[0]

    async def output(
        self,
        job: str,
        *,
        attempt: int | None = None,
        rank: int = 0,
        follow: bool = False,
        tail: int | None = None,
    ) -> AsyncGenerator[bytes]:
        """Yield a job's standard output and standard error as chunks of bytes.

        `attempt` counts from 1, and defaults to the latest. `rank` chooses a member of a gang. With
        `follow`, new output is yielded until that attempt has ended or, if you name no attempt,
        until the job has finished. With `tail`, it begins that many lines before the end.

        Raises `BadInput` for a whole array, a test job, or output that does not exist, and
        `Unreachable` if the job's node does not answer.
        """
        reader = OutputReader(self._session, await self.find(job), rank, tail)
        async for chunk in reader.follow(attempt) if follow else reader.read(attempt):
            yield chunk

    async def output_chunk(
        self,
        job: str,
        offset: int = 0,
        *,
        attempt: int | None = None,
        rank: int = 0,
        tail: int | None = None,
    ) -> Output:
        """Return one chunk of a job's output, from the byte `offset` on.

        The chunk has its `data`, the `offset` at which that begins, and whether the output is
        `complete` with it. The other arguments and the errors are those of `output`.
        """
        reader = OutputReader(self._session, await self.find(job), rank, tail)
        chunk = await reader.read_chunk(attempt, offset)
        return Output(data=chunk.data, complete=chunk.complete, offset=chunk.offset or offset)

    def links(self, first: int = 1, *, follow: bool = False) -> "AsyncGenerator[Link]":
        """Yield the log's records from number `first`, each with its stored bytes and hash.

        With `follow`, new records are yielded as they are committed. Raises `BadInput` if the hash
        chain is broken or the log is replaced.
        """
        return self._read_links(ReadRecords(number=first), follow)

    async def facts(self, after: int = 0, *, follow: bool = False) -> "AsyncGenerator[Entry]":
        """Yield an `Entry` for every fact whose `seq` is above `after`.

        The facts come in order, once each and with no gap. With `follow`, new facts are yielded as
        they are committed.
        """
        async with aclosing(self._read_links(ReadRecords(seq=after + 1), follow)) as links:
            async for link in links:
                for entry in link.record.entries():
                    if entry.seq > after:
                        yield entry

    def _read_links(self, start: ReadRecords, follow: bool) -> "AsyncGenerator[Link]":
        from rota.client.records import read_links  # a plain submit needs no fact's type

        return read_links(self._session, start, follow)

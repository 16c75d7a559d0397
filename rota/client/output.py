"""Reads a job's output from the node that ran it, which serves it a chunk at a time."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from heapq import merge
from itertools import islice

from rota.client.session import Session, read_answer
from rota_events.bus import NoAnswer, encode
from rota_events.errors import BadInput
from rota_events.model.ranges import holds
from rota_events.model.references import task_id
from rota_events.protocol import subjects
from rota_events.protocol.queries import FindJobs, Found, Output, ReadOutput
from rota_events.protocol.views import JobView
from rota_events.state.entities import Job

POLL_S = 0.1
TASKS_IN_A_PAGE = 100


def check_has_output(job: Job, rank: int) -> None:
    """Raise BadInput if the job is an array or a test job, or has no member of this rank."""
    if job.tasks is not None:
        failed = job.tasks.failed
        example = f"{task_id(job.id, min(failed))}, which failed" if failed else f"{job.id}.INDEX"
        raise BadInput(f"{job.id} is an array: name one of its tasks, as {example}")
    if job.spec.fake is not None:
        raise BadInput(f"{job.id} is a test job, which has no output")
    if not 0 <= rank < job.count:
        raise BadInput(f"{job.id} has no member of rank {rank}")


def check_attempt(job: Job, attempt: int | None) -> None:
    if attempt is not None and not 1 <= attempt <= job.attempt:
        raise BadInput(f"{job.id} has no attempt {attempt}: it has had {job.attempt} so far")


async def started_tasks(
    find: Callable[..., Awaitable[Found]], found: Found, failed: bool, follow: bool
) -> AsyncIterator[JobView]:
    """Yield the tasks of an array that have started, or only those that failed, by index.

    With `follow`, those that may yet start are yielded too. `find` is the client's.
    """
    array = found.jobs[0]
    if failed and array.tasks:
        indexes: Iterator[int] = iter(sorted(array.tasks.failed))
    else:
        found = await find(array.id, tasks=True)
        array = found.jobs[0]
        if not (follow and array.tasks and array.tasks.pending):
            for view in found.views[1:]:
                if view.attempt or (follow and not view.finished):
                    yield view
            return
        pending = (range(first, last + 1, step) for first, last, step in array.tasks.pending)
        indexes = merge([task.index or 0 for task in found.jobs[1:]], *pending)
    while page := list(islice(indexes, TASKS_IN_A_PAGE)):
        dropped = array.tasks.dropped if array.tasks else []
        if refs := [task_id(array.id, index) for index in page if not holds(dropped, index)]:
            found = await find(array.id, *refs)
            array = found.jobs[0]
            for view in found.views[1:]:
                if view.attempt or view.state != "cancelled":
                    yield view


class OutputReader:
    """Reads the output of one member of one job. With `tail`, it begins that many lines back."""

    def __init__(self, session: Session, found: Found, rank: int, tail: int | None = None) -> None:
        self._tail = tail
        self._session = session
        self._cluster = found.cluster
        self._job = found.jobs[0]
        self._rank = rank
        check_has_output(self._job, rank)

    async def read(self, attempt: int | None) -> AsyncIterator[bytes]:
        """Yield the output that an attempt, by default the latest, has written so far."""
        offset = 0
        while True:
            chunk = await self.read_chunk(attempt, offset)
            if chunk.data:
                yield chunk.data
            if chunk.complete or not chunk.data:
                return
            offset = (chunk.offset or offset) + len(chunk.data)

    async def read_chunk(self, attempt: int | None, offset: int) -> Output:
        """Return the chunk from `offset` on, which is empty if the job has not started."""
        job = self._job
        check_attempt(job, attempt)
        chunk = await self._fetch(attempt or job.attempt, offset) if job.attempt else Output()
        if chunk.error and job.state != "locked":
            raise BadInput(f"{job.id}: {chunk.error}")
        return chunk

    async def follow(self, attempt: int | None) -> AsyncIterator[bytes]:
        """Yield an attempt's output as it is written, until the attempt ends.

        With no attempt given, start with the latest and go on to later ones until the job has
        finished.
        """
        current = attempt or max(self._job.attempt, 1)
        while True:
            while self._job.attempt < current:
                if self._job.outcome:
                    return
                self._tail = None  # All that it writes is new.
                await self._poll_job()
            async for data in self._follow_attempt(current):
                yield data
            if attempt:
                return
            current, self._tail = current + 1, None

    async def _follow_attempt(self, attempt: int) -> AsyncIterator[bytes]:
        offset = 0
        while True:
            job = self._job
            over = not job.locked or job.attempt > attempt
            try:
                chunk = await self._fetch(attempt, offset)
            except NoAnswer:
                if job.outcome:
                    raise
                chunk = Output()
            if chunk.error and job.outcome and job.attempt == attempt and job.started_us:
                raise BadInput(f"{job.id}: {chunk.error}")
            offset = (chunk.offset or offset) + len(chunk.data)
            if chunk.data:
                yield chunk.data
            if chunk.complete or (over and not chunk.data):
                return
            if not chunk.data:
                await self._poll_job()

    async def _poll_job(self) -> None:
        await asyncio.sleep(POLL_S)
        found = await self._session.ask_until_answered(FindJobs(refs=[self._job.id]), Found)
        self._job = found.jobs[0]

    async def _fetch(self, attempt: int, offset: int) -> Output:
        job = self._job
        nodes = job.nodes_of(attempt)
        if self._rank >= len(nodes):
            return Output(error="it has not reached a node")
        node = nodes[self._rank]
        where = ReadOutput(
            job=job.id,
            attempt=attempt,
            rank=self._rank,
            offset=offset,
            cluster=self._cluster,
            tail=self._tail,
        )
        subject = subjects.output(node, self._session.bus.user, self._session.admin)
        whom = f"the node-manager of {node}, which holds the output,"
        data = await self._session.read(subject, encode(where), whom)
        chunk = read_answer(data, Output)
        if self._tail is not None and chunk.data and chunk.offset is None:
            raise BadInput(f"the node-manager of {node} is an older Rota's, which has no --tail")
        if not chunk.error:
            self._tail = None
        return chunk

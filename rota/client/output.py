"""Reads a job's output from the node that ran it, which serves it a chunk at a time."""

import asyncio
from collections.abc import AsyncIterator

from rota.client.session import Session, read_answer
from rota_events.bus import NoAnswer, encode
from rota_events.errors import BadInput
from rota_events.model.references import task_id
from rota_events.protocol import subjects
from rota_events.protocol.queries import FindJobs, Found, Output, ReadOutput
from rota_events.state.entities import Job

POLL_S = 0.1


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


class OutputReader:
    """Reads the output of one member of one job."""

    def __init__(self, session: Session, found: Found, rank: int) -> None:
        self._session = session
        self._cluster = found.cluster
        self._job = found.jobs[0]
        self._rank = rank
        check_has_output(self._job, rank)

    async def read(self, attempt: int | None) -> AsyncIterator[bytes]:
        """Yield the output that an attempt, by default the latest, has written so far."""
        job, offset = self._job, 0
        check_attempt(job, attempt)
        while job.attempt:
            chunk = await self._fetch(attempt or job.attempt, offset)
            if chunk.error and job.state != "locked":
                raise BadInput(f"{job.id}: {chunk.error}")
            if chunk.data:
                yield chunk.data
            if chunk.complete or not chunk.data:
                return
            offset += len(chunk.data)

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
                await self._poll_job()
            async for data in self._follow_attempt(current):
                yield data
            if attempt:
                return
            current += 1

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
            offset += len(chunk.data)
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
            job=job.id, attempt=attempt, rank=self._rank, offset=offset, cluster=self._cluster
        )
        subject = subjects.output(node, self._session.bus.user, self._session.admin)
        whom = f"the node-manager of {node}, which holds the output,"
        data = await self._session.read(subject, encode(where), whom)
        return read_answer(data, Output)

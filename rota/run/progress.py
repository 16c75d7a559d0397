"""Follows a run's facts until its jobs have ended, or until the rest can never start."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

from rota.client import Client
from rota.run.summary import count_outcomes
from rota_events.facts import AllocationMade, AllocationReleased, ArrayFinished, JobFinished
from rota_events.model.references import top_level_id

QUIET_S = 0.1


class ProgressTracker:
    """Counts a run's tasks as they end.

    `total` includes the tasks that succeeded before a retry.
    """

    def __init__(self, client: Client, total: int, show: Callable[[int, int, int], None]) -> None:
        self._client = client
        self._total = total
        self._show = show
        self._left: dict[str, int] = {}
        self._allocations: set[str] = set()
        self._ended = self._failed = self._seq = 0

    @property
    def finished(self) -> bool:
        return not self._left

    async def track(self, jobs: list[str], interrupted: asyncio.Event) -> list[str]:
        """Wait until the jobs have ended, are stuck, or `interrupted` is set.

        If they are stuck, return the reasons.
        """
        found = await self._client.find(*jobs)
        self._seq = found.seq
        self._left = {
            job.job: count_outcomes([job])["unfinished"] for job in found.views if not job.finished
        }
        self._ended = self._total - sum(self._left.values())
        self._failed = count_outcomes(found.views)["failed"]
        if self.finished:
            return []
        self._show(self._ended, self._failed, self._total)
        following = asyncio.create_task(self._follow())
        stuck = asyncio.create_task(self._wait_until_stuck())
        tasks = (following, stuck, asyncio.create_task(interrupted.wait()))
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if following.done():
                following.result()
            return stuck.result() if stuck.done() else []
        finally:
            for task in tasks:
                task.cancel()

    async def _follow(self) -> None:
        async with aclosing(self._client.facts(self._seq, follow=True)) as entries:
            async for self._seq, _, fact in entries:
                if isinstance(fact, AllocationMade):
                    self._allocations.add(fact.allocation)
                elif isinstance(fact, AllocationReleased):
                    self._allocations.discard(fact.allocation)
                elif isinstance(fact, JobFinished | ArrayFinished):
                    self._count(fact)
                    if self.finished:
                        return

    def _count(self, fact: JobFinished | ArrayFinished) -> None:
        array = top_level_id(fact.job)
        if fact.job in self._left:
            self._ended += self._left.pop(fact.job)
        elif array in self._left:
            self._left[array] -= 1
            self._ended += 1
        self._failed += isinstance(fact, JobFinished) and fact.outcome == "failed"
        self._show(self._ended, self._failed, self._total)

    async def _wait_until_stuck(self) -> list[str]:
        """Return the reasons once no remaining job can ever start.

        Finding that out takes a pass over all jobs, so it is done only once each time the run goes
        idle.
        """
        asked_at = 0
        while True:
            before = self._seq
            await asyncio.sleep(QUIET_S)
            if asked_at != before == self._seq and not self._allocations:
                asked_at = before
                if reasons := await self._why_stuck():
                    return reasons

    async def _why_stuck(self) -> list[str]:
        """Return why the waiting jobs can never start, or nothing if one still may."""
        cluster = await self._client.cluster(jobs=False)
        if any(node.jobs or node.state == "lost" for node in cluster.nodes):
            return []
        found = await self._client.find(*(view.job for view in await self._client.jobs()))
        if found.seq != cluster.seq:
            return []
        if held := [node.reason for node in cluster.nodes if node.state == "held"]:
            return [f"this machine takes no more jobs: {reason}" for reason in held]
        reasons = []
        for job, view in zip(found.jobs, found.views, strict=True):
            if job.backoff_until_us is not None or (job.waiting and not view.reason):
                return []
            if job.waiting:
                reasons.append(f"{job.name or job.id} can never run here: {view.reason}")
        return reasons

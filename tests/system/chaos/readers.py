"""The clients of a chaos run that only wait and list, and what they must be told.

A backlog of jobs that fit no node makes every listing longer than a page, and gives each of the
waiters many jobs. It is cancelled in steps, so that their answers too meet faults.
"""

import asyncio
from contextlib import suppress

from rota import JobSpec, Unreachable

BACKLOG = JobSpec(name="backlog", command="true", resources={"cpu_milli": 10**6})
WAITERS = 10
LIST_EVERY_S = 3
CANCEL_STEPS = 4


async def until_answered(call, *arguments, **options):
    while True:
        with suppress(Unreachable):
            return await call(*arguments, **options)
        await asyncio.sleep(0.2)


class Readers:
    """`told` has the state that each wait gave for each job, and `listings` counts the lists."""

    def __init__(self, site, tasks, size):
        self.backlog, self.told, self.listings, self.waits = [], [], 0, 0
        self._site, self._tasks, self._size = site, tasks, size
        self._cancelled = 0

    async def fill(self, client):
        specs = [BACKLOG] * self._size
        made = await until_answered(client.submit, specs, key="backlog", timeout=None)
        self.backlog = made.jobs
        for _ in range(WAITERS):
            self.wait(await self._site.client().__aenter__(), *self.backlog, close=True)

    def wait(self, client, *jobs, close=False):
        async def wait():
            try:
                views = await until_answered(client.wait, *jobs)
            finally:
                if close:
                    await client.__aexit__()
            assert [view.job for view in views] == list(jobs), "a wait gave other jobs"
            self.told += ((view.job, view.state) for view in views)
            self.waits += 1

        self._tasks.create_task(wait())

    async def keep_listing(self, client):
        """Until the backlog is gone. Each list has all of it that was not yet being cancelled."""
        while self._cancelled < len(self.backlog):
            listed = [view.job for view in await until_answered(client.jobs)]
            assert len(set(listed)) == len(listed), "a job was listed twice"
            assert set(self.backlog[self._cancelled :]) <= set(listed), "a listing lacks jobs"
            self.listings += 1
            await asyncio.sleep(LIST_EVERY_S)

    async def cancel_backlog(self, client, over_s):
        """In the second half of the time, so that listings are long for most of it."""
        await asyncio.sleep(over_s / 2)
        for step in range(1, CANCEL_STEPS + 1):
            await asyncio.sleep(over_s / 2 / (CANCEL_STEPS + 1))
            first, self._cancelled = self._cancelled, len(self.backlog) * step // CANCEL_STEPS
            await until_answered(client.cancel, *self.backlog[first : self._cancelled])

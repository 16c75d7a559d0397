"""Waits for jobs, through restarts of the scheduler and of NATS.

The scheduler is told the jobs once, and then only how many of their ends have arrived. It is told
them a page at a time, since it decides nothing while it looks them up. If it has forgotten the
wait, it is told the jobs that are left. One that is too old to remember any wait is asked about the
first page of those, until they have ended.
"""

import os

from rota.client.session import Session
from rota_events.errors import BadInput
from rota_events.protocol.queries import EndWait, RenewWait, Waited, WaitFor
from rota_events.protocol.views import JobView
from rota_events.times import SECOND

RENEW_S = 5
JOBS_IN_A_PAGE = 1_000


async def wait_for(session: Session, refs: list[str]) -> list[JobView]:
    """Return the views of the jobs, in order, once they have all finished."""
    wait = _Wait(session)
    try:
        jobs = await wait.begin(refs)
        while wait.left:
            await (wait.renew() if wait.remembered else wait.begin_again())
    except BaseException:
        session.tell(EndWait(name=wait.name))
        raise
    return [wait.views[job] for job in jobs]


async def finished_among(session: Session, refs: list[str]) -> list[JobView]:
    """Return the views of the jobs that have finished by now."""
    answers = [await session.ask(WaitFor(refs=page), Waited) for page in _pages(refs)]
    return [view for answer in answers for view in answer.finished]


def _pages(refs: list[str]) -> list[list[str]]:
    return [refs[start : start + JOBS_IN_A_PAGE] for start in range(0, len(refs), JOBS_IN_A_PAGE)]


class _Wait:
    """Holds the `views` of the jobs that have finished, and the ids of those that are `left`."""

    def __init__(self, session: Session) -> None:
        self.views: dict[str, JobView] = {}
        self.left: dict[str, None] = {}
        self.name = os.urandom(8).hex()
        self.remembered = False
        self._session = session
        self._received = 0

    async def begin(self, refs: list[str]) -> list[str]:
        """Name the jobs, and return their ids. Only the first query needs a running scheduler."""
        jobs: list[str] = []
        for page in _pages(refs) or [[]]:
            ask = self._session.ask_until_answered if jobs else self._session.ask
            waited = await ask(WaitFor(refs=page, name=self.name), Waited)
            jobs += waited.jobs
            self.left.update((job, None) for job in waited.jobs if job not in self.views)
            self._take(waited)
        return jobs

    async def begin_again(self) -> None:
        self.name, self._received = os.urandom(8).hex(), 0
        for page in _pages(list(self.left)):
            query = WaitFor(refs=page, name=self.name, within_us=RENEW_S * SECOND)
            self._take(await self._session.ask_until_answered(query, Waited, RENEW_S))
            if not self.remembered:
                return

    async def renew(self) -> None:
        query = RenewWait(name=self.name, received=self._received, within_us=RENEW_S * SECOND)
        try:
            news = await self._session.ask_until_answered(query, Waited, RENEW_S)
        except BadInput:
            self.remembered = False
        else:
            self._received += len(news.finished)
            self._take(news)

    def _take(self, news: Waited) -> None:
        self.remembered = news.remembered
        for view in news.finished:
            self.views[view.job] = view
            self.left.pop(view.job, None)

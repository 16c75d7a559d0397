"""Waits for jobs, through restarts of the scheduler and of NATS.

The scheduler is told the jobs once, and then only how many of their ends have arrived. One that has
forgotten the wait, or is too old to remember any, is told the jobs that are left.
"""

import os

from rota.client.session import Session
from rota_events.errors import BadInput
from rota_events.protocol.queries import EndWait, RenewWait, Waited, WaitFor
from rota_events.protocol.views import JobView
from rota_events.times import SECOND

RENEW_S = 5


async def wait_for(session: Session, refs: list[str]) -> list[JobView]:
    """Return the views of the jobs, in order, once they have all finished."""
    name = os.urandom(8).hex()
    try:
        news = await session.ask(WaitFor(refs=refs, name=name), Waited)
        jobs, left, received = news.jobs, dict.fromkeys(news.jobs), 0
        views: dict[str, JobView] = {}
        while True:
            for view in news.finished:
                views[view.job] = view
                left.pop(view.job, None)
            received += len(news.finished)
            if not left:
                return [views[job] for job in jobs]
            if news.remembered and (renewed := await _renew(session, name, received)):
                news = renewed
            else:
                query = WaitFor(refs=list(left), within_us=RENEW_S * SECOND, name=name)
                news, received = await session.ask_until_answered(query, Waited, RENEW_S), 0
    except BaseException:
        session.tell(EndWait(name=name))
        raise


async def _renew(session: Session, name: str, received: int) -> Waited | None:
    """Return the wait's next news, or None if the scheduler does not remember the wait."""
    query = RenewWait(name=name, received=received, within_us=RENEW_S * SECOND)
    try:
        return await session.ask_until_answered(query, Waited, RENEW_S)
    except BadInput:
        return None

"""Answers queries, between commits, when the state holds nothing uncommitted.

That also rules out a race in waiting. A job is either finished and in the log's index, or it is
live, and then its waiter is in place before the next decision.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

import structlog

from rota_events.bus import Bus, Message
from rota_events.errors import BadInput
from rota_events.log.sqlite.reader import LogReader, MissingArchive
from rota_events.protocol.queries import (
    FACTS_IN_A_PAGE,
    Answer,
    FindJobs,
    Found,
    ListFinished,
    ListOutstanding,
    ReadRecords,
    Records,
    ViewCluster,
    ViewPools,
    Waited,
    WaitFor,
)
from rota_events.protocol.views import (
    ClusterView,
    JobView,
    recent_clock_step,
    view_job,
    view_jobs,
    view_nodes,
    view_queues,
)
from rota_events.protocol.wire import encode
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.times import SECOND, rfc3339
from rota_services.scheduler.server.inbox import BUSY, PendingQuery
from rota_services.scheduler.server.lookups import look_up, outstanding
from rota_services.scheduler.server.views import explain_misfits, view_pools

log = structlog.get_logger()

PAGE_BYTES = 2 << 20
FEW_JOBS = 1_000
MAX_WAITERS = 50_000


class Waiter:
    """Holds a `WaitFor` query that is open. `left` has the ids of its unfinished jobs."""

    def __init__(self, asker: Message, waited: Waited, left: set[str]) -> None:
        self.asker = asker
        self.waited = waited
        self.left = left


class QueryHandler:
    """Answers each query from the state and the log, and keeps the waits that are open."""

    def __init__(self, bus: Bus, history: LogReader) -> None:
        self._bus = bus
        self._history = history
        self._timers: dict[Waiter, asyncio.TimerHandle] = {}
        self._waiting_for: dict[str, set[Waiter]] = {}

    def answer(self, state: State, pending: PendingQuery) -> Awaitable[None] | None:
        """Answer a query at once, or return an awaitable that makes a long answer in a thread.

        The state must not change until that awaitable is done.
        """
        query, user, asker = pending
        with self._reporting_errors(pending):
            if isinstance(query, WaitFor):
                self._wait(state, query, user, asker)
            elif isinstance(query, FindJobs):
                if query.tasks:
                    return self._answer_in_thread(pending, lambda: self._find(state, query, user))
                self._send(asker, self._find(state, query, user))
            elif isinstance(query, ViewPools):
                self._send(asker, view_pools(state))
            elif isinstance(query, ViewCluster):
                if len(state.jobs) > FEW_JOBS:
                    return self._answer_in_thread(pending, lambda: self._view(state, query))
                self._send(asker, self._view(state, query))
            elif isinstance(query, ListOutstanding):
                return self._answer_in_thread(
                    pending, lambda: outstanding(state, self._history, user)
                )
            elif isinstance(query, ListFinished):
                return self._answer_in_thread(pending, lambda: self._page(state, query))
            else:
                self._send(asker, self._records(query))
        return None

    async def _answer_in_thread(self, pending: PendingQuery, make: Callable[[], object]) -> None:
        with self._reporting_errors(pending):
            self._send(pending.message, await asyncio.to_thread(make))

    @contextmanager
    def _reporting_errors(self, pending: PendingQuery) -> Iterator[None]:
        _, user, asker = pending
        try:
            yield
        except BadInput as error:
            self._bus.answer(asker, encode(Answer[None](error=str(error))))
        except Exception as error:  # a query has changed nothing, so scheduling can go on
            log.exception("query failed", user=user)
            self._bus.answer(asker, encode(Answer[None](error=f"internal error: {error!r}")))

    def finished(self, state: State, jobs: Iterable[Job]) -> None:
        """Note that these jobs have finished, and answer the waits that are now complete."""
        for job in jobs:
            for waiter in self._waiting_for.pop(job.id, ()):
                waiter.left.remove(job.id)
                waiter.waited.finished.append(view_job(state, job))
                if not waiter.left:
                    self._release(waiter)

    def close(self) -> None:
        """Answer every open wait with what has finished so far."""
        for waiter in list(self._timers):
            self._release(waiter)

    def _send(self, asker: Message, value: object) -> None:
        self._bus.answer(asker, encode(Answer(value=value)))

    def _view(self, state: State, query: ViewCluster) -> ClusterView:
        jobs = list(state.jobs.values()) if query.jobs else []
        return ClusterView(
            seq=state.seq,
            at=rfc3339(state.at_us),
            nodes=view_nodes(state),
            jobs=explain_misfits(state, view_jobs(state, jobs)),
            queues=view_queues(state),
            clock_set=recent_clock_step(state),
        )

    def _page(self, state: State, query: ListFinished) -> list[JobView]:
        upto = min(query.upto, query.after + FACTS_IN_A_PAGE)
        return [view_job(state, job) for job in self._history.finished_jobs(query.after, upto)]

    def _find(self, state: State, query: FindJobs, user: str) -> Found:
        refs = query.refs + (self._history.keyed(user, query.key) if query.key else [])
        jobs = []
        for ref in refs:
            jobs.append(job := look_up(state, self._history, ref, user))
            if query.tasks and job.tasks is not None:
                live = [state.jobs[task] for task in job.tasks.live if task in state.jobs]
                tasks = live + self._history.finished_tasks(job.id)
                jobs += sorted(tasks, key=lambda task: task.index or 0)
        views = explain_misfits(state, [view_job(state, job) for job in jobs])
        found = Found(cluster=state.snapshot.cluster, seq=state.seq, jobs=jobs, views=views)
        if query.key and not jobs:
            with suppress(MissingArchive):
                found.refusal = self._history.refusal(user, query.key)
        return found

    def _wait(self, state: State, query: WaitFor, user: str, asker: Message) -> None:
        jobs = [look_up(state, self._history, ref, user) for ref in query.refs]
        if not query.refs:
            jobs = [job for job in state.jobs.values() if not job.array]
        waited = Waited(
            jobs=[job.id for job in jobs],
            finished=[view_job(state, job) for job in jobs if job.outcome],
        )
        waiter = Waiter(asker, waited, {job.id for job in jobs if not job.outcome})
        if not waiter.left or not query.within_us:
            self._send(asker, waited)
            return
        if len(self._timers) >= MAX_WAITERS:
            raise BadInput(BUSY)
        loop = asyncio.get_running_loop()
        self._timers[waiter] = loop.call_later(query.within_us / SECOND, self._release, waiter)
        for job_id in waiter.left:
            self._waiting_for.setdefault(job_id, set()).add(waiter)

    def _release(self, waiter: Waiter) -> None:
        self._timers.pop(waiter).cancel()
        for job_id in waiter.left:
            self._waiting_for[job_id].remove(waiter)
            if not self._waiting_for[job_id]:
                del self._waiting_for[job_id]
        self._send(waiter.asker, waiter.waited)

    def _records(self, query: ReadRecords) -> Records:
        head = self._history.head
        first = max(1, query.number if query.seq is None else self._history.number_at(query.seq))
        stored, size = [], 0
        for link in self._history.links(first):
            stored.append(link.stored)
            size += len(link.stored)
            if size >= PAGE_BYTES:
                break
        return Records(first=first, stored=stored, last_number=head.number, last_seq=head.seq)

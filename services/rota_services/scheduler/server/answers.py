"""Answers queries, between commits, when the state holds nothing uncommitted.

That also rules out a race in waiting. A job is either finished and in the log's index, or it is
live, and then its waiter is in place before the next decision.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import structlog

from rota_events.bus import Bus, Message
from rota_events.errors import BadInput
from rota_events.log.about import indexed_facts_about
from rota_events.log.sqlite.reader import LogReader, MissingArchive
from rota_events.protocol.details import JobDetails
from rota_events.protocol.queries import (
    FACTS_IN_A_PAGE,
    Answer,
    EndWait,
    FindJobs,
    Found,
    ListFinished,
    ListOutstanding,
    ReadRecords,
    Records,
    RenewTerminal,
    RenewWait,
    ShowJob,
    ViewCluster,
    ViewConfig,
    ViewPools,
    Waited,
    WaitFor,
)
from rota_events.protocol.subjects import is_plain_inbox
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
from rota_events.times import rfc3339
from rota_services.scheduler.details import explain_waits, job_details
from rota_services.scheduler.server.inbox import PendingQuery
from rota_services.scheduler.server.lookups import look_up, outstanding
from rota_services.scheduler.server.terminal_leases import TerminalLeases
from rota_services.scheduler.server.views import view_pools
from rota_services.scheduler.server.waits import OpenWaits

log = structlog.get_logger()

PAGE_BYTES = 2 << 20
PLAIN_PAGE_BYTES = 128 << 10
"""A page for a plain inbox must fit in one message."""
FEW_JOBS = 1_000
MOST_RECORDS_OF_A_JOB = 200


class QueryHandler:
    """Answers each query from the state and the log, and keeps the waits that are open."""

    def __init__(self, bus: Bus, history: LogReader, terminals: TerminalLeases) -> None:
        self._terminals = terminals
        self._bus = bus
        self._history = history
        self._waits = OpenWaits(self._send)

    def answer(self, state: State, pending: PendingQuery) -> Awaitable[None] | None:
        """Answer a query at once, or return an awaitable that makes a long answer in a thread.

        The state must not change until that awaitable is done.
        """
        query, user, askers = pending
        with self._reporting_errors(pending):
            if isinstance(query, WaitFor):
                if len(query.refs) > FEW_JOBS:
                    return self._begin_long_wait(state, query, pending)
                self._waits.begin(state, query, pending, self._waited(state, query, user))
            elif isinstance(query, RenewWait):
                self._waits.renew(query, user, askers[-1])
            elif isinstance(query, EndWait):
                self._waits.end(query, user)
            elif isinstance(query, FindJobs):
                if query.tasks or query.causes or len(query.refs) > FEW_JOBS:
                    return self._answer_in_thread(pending, lambda: self._find(state, query, user))
                self._send(askers, self._find(state, query, user))
            elif isinstance(query, ShowJob):
                return self._answer_in_thread(pending, lambda: self._show(state, query, user))
            elif isinstance(query, ViewConfig):
                self._send(askers, state.config)
            elif isinstance(query, RenewTerminal):
                job = look_up(state, self._history, query.job, user)
                self._send(askers, self._terminals.renew(state, job, user, query.explain))
            elif isinstance(query, ViewPools):
                self._send(askers, view_pools(state))
            elif isinstance(query, ViewCluster):
                if query.causes or len(state.jobs) > FEW_JOBS:
                    return self._answer_in_thread(pending, lambda: self._view(state, query))
                self._send(askers, self._view(state, query))
            elif isinstance(query, ListOutstanding):
                return self._answer_in_thread(
                    pending, lambda: outstanding(state, self._history, user)
                )
            elif isinstance(query, ListFinished):
                return self._answer_in_thread(pending, lambda: self._page(state, query))
            elif isinstance(query, ReadRecords):
                is_plain = any(is_plain_inbox(asker.reply) for asker in askers)
                page_bytes = PLAIN_PAGE_BYTES if is_plain else PAGE_BYTES
                self._send(askers, self._records(query, page_bytes))
        return None

    async def _answer_in_thread(self, pending: PendingQuery, make: Callable[[], object]) -> None:
        with self._reporting_errors(pending):
            self._send(pending.askers, await asyncio.to_thread(make))

    async def _begin_long_wait(self, state: State, query: WaitFor, pending: PendingQuery) -> None:
        with self._reporting_errors(pending):
            waited = await asyncio.to_thread(self._waited, state, query, pending.user)
            self._waits.begin(state, query, pending, waited)

    @contextmanager
    def _reporting_errors(self, pending: PendingQuery) -> Iterator[None]:
        _, user, askers = pending
        try:
            yield
        except BadInput as error:
            self._answer_all(askers, Answer(error=str(error)))
        except Exception as error:  # a query has changed nothing, so scheduling can go on
            log.exception("query failed", user=user)
            self._answer_all(askers, Answer(error=f"internal error: {error!r}"))

    def finished(self, state: State, jobs: Iterable[Job]) -> None:
        """Note that these jobs have finished, and answer the waits that are now complete."""
        self._waits.finished(state, jobs)

    def close(self) -> None:
        """Answer every open wait with what has finished so far."""
        self._waits.close()

    def _send(self, askers: list[Message], value: object) -> None:
        self._answer_all(askers, Answer(value=value))

    def _answer_all(self, askers: list[Message], answer: Answer[object]) -> None:
        data = encode(answer)
        for asker in askers:
            self._bus.answer(asker, data)

    def _view(self, state: State, query: ViewCluster) -> ClusterView:
        jobs = list(state.jobs.values()) if query.jobs else []
        return ClusterView(
            seq=state.seq,
            at=rfc3339(state.at_us),
            nodes=view_nodes(state),
            jobs=explain_waits(state, view_jobs(state, jobs), causes=query.causes),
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
        views = explain_waits(state, [view_job(state, job) for job in jobs], causes=query.causes)
        found = Found(cluster=state.snapshot.cluster, seq=state.seq, jobs=jobs, views=views)
        if query.key and not jobs:
            with suppress(MissingArchive):
                found.refusal = self._history.refusal(user, query.key)
        return found

    def _show(self, state: State, query: ShowJob, user: str) -> JobDetails:
        job = look_up(state, self._history, query.ref, user)
        about = partial(indexed_facts_about, self._history, most_records=MOST_RECORDS_OF_A_JOB)
        return job_details(state, self._history, about, job, max(query.now_us, state.at_us))

    def _waited(self, state: State, query: WaitFor, user: str) -> Waited:
        jobs = [look_up(state, self._history, ref, user) for ref in query.refs]
        if not query.refs:
            jobs = [job for job in state.jobs.values() if not job.array]
        return Waited(
            jobs=[job.id for job in jobs],
            finished=[view_job(state, job) for job in jobs if job.outcome],
        )

    def _records(self, query: ReadRecords, page_bytes: int) -> Records:
        head = self._history.head
        first = max(1, query.number if query.seq is None else self._history.number_at(query.seq))
        stored, size = [], 0
        for _, record in self._history.undecoded(first):  # The asker checks the chain.
            stored.append(record)
            size += len(record)
            if size >= page_bytes:
                break
        return Records(first=first, stored=stored, last_number=head.number, last_seq=head.seq)

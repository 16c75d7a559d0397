"""Keeps the waits that are open, and tells each which of its jobs have finished.

A wait that has a name is remembered between answers. Its jobs can therefore be named a few at a
time, and its renewals cost the same however many there are. Each answer to a renewal repeats the
ends that the asker has not confirmed, since one may be lost. A wait with no name has one answer.
"""

import asyncio
from collections.abc import Callable, Iterable

from rota_events.bus import Message
from rota_events.errors import BadInput
from rota_events.model.references import parse_task_id
from rota_events.protocol.queries import EndWait, RenewWait, Waited, WaitFor
from rota_events.protocol.views import JobView, view_job
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.times import SECOND
from rota_services.scheduler.server.inbox import BUSY, PendingQuery

MAX_WAITERS = 50_000
MAX_WAITED_JOBS = 10_000_000
VIEWS_IN_A_PAGE = 2_000
REMEMBERED_S = 60


class Waiter:
    """Holds one open wait.

    `left` has the ids of its unfinished jobs, and `finished` the views that the asker has not
    confirmed, after the `confirmed` that it has. `asker` is the query that awaits an answer, if one
    does. `size` counts every job that was ever in `left`.
    """

    def __init__(self, key: tuple[str, str] | None) -> None:
        self.key = key
        self.jobs: list[str] = []
        self.finished: list[JobView] = []
        self.left: set[str] = set()
        self.size = self.confirmed = 0
        self.asker: Message | None = None
        self.timer: asyncio.TimerHandle | None = None

    @property
    def due(self) -> bool:
        """Whether it is worth an answer before its time is up."""
        return not self.left or (bool(self.key) and len(self.finished) >= VIEWS_IN_A_PAGE)

    def set_timer(self, delay_s: float, action: Callable[["Waiter"], None]) -> None:
        self.cancel_timer()
        self.timer = asyncio.get_running_loop().call_later(delay_s, action, self)

    def cancel_timer(self) -> None:
        if self.timer:
            self.timer.cancel()


class OpenWaits:
    """Keeps every open wait. `send` gives an answer to its askers."""

    def __init__(self, send: Callable[[list[Message], Waited], None]) -> None:
        self._send = send
        self._open: dict[Waiter, None] = {}
        self._named: dict[tuple[str, str], Waiter] = {}
        self._waiting_for: dict[str, dict[Waiter, None]] = {}
        self._waited_jobs = 0
        self._implied: dict[str, set[int]] = {}
        """By array, the indexes of awaited tasks that the log had not introduced."""

    def begin(self, state: State, query: WaitFor, pending: PendingQuery, waited: Waited) -> None:
        """Open a wait for the jobs in `waited`, or add them to the wait that has this name."""
        left = set(waited.jobs).difference(view.job for view in waited.finished)
        if query.name:
            key = (pending.user, query.name)
            if left or key in self._named:
                waiter = self._named.get(key) or Waiter(key)
                self._add(state, waiter, left - waiter.left)
                if waiter.asker is None:
                    waiter.set_timer(REMEMBERED_S, self._forget)
            waited.remembered = True
        elif left and query.within_us:
            waiter = Waiter(None)
            waiter.jobs, waiter.finished = waited.jobs, waited.finished
            self._add(state, waiter, left)
            self._hold(waiter, pending.askers[-1], query.within_us)
            return
        self._send(pending.askers, waited)

    def renew(self, query: RenewWait, user: str, asker: Message) -> None:
        """Answer once the wait has news that is due. Raises BadInput if there is no such wait."""
        waiter = self._named.get((user, query.name))
        if not waiter or not 0 <= query.received - waiter.confirmed <= len(waiter.finished):
            raise BadInput("the scheduler does not remember this wait")
        del waiter.finished[: query.received - waiter.confirmed]
        waiter.confirmed = query.received
        self._hold(waiter, asker, query.within_us)

    def end(self, query: EndWait, user: str) -> None:
        if waiter := self._named.get((user, query.name)):
            self._forget(waiter)

    def finished(self, state: State, jobs: Iterable[Job]) -> None:
        """Note that these jobs have finished in one decision, and give the answers that are due."""
        ended = list(jobs)
        told: dict[Waiter, None] = {}
        for job in ended + self._dropped_tasks(state, ended):
            if waiters := self._waiting_for.pop(job.id, None):
                view = view_job(state, job)
                for waiter in waiters:
                    waiter.left.remove(job.id)
                    waiter.finished.append(view)
                told |= waiters
        for waiter in told:
            if waiter.due:
                self._answer(waiter)

    def close(self) -> None:
        """Answer every open wait with what has finished so far, and forget it."""
        for waiter in list(self._open):
            self._answer(waiter)
        for waiter in list(self._open):
            self._forget(waiter)

    def _add(self, state: State, waiter: Waiter, jobs: set[str]) -> None:
        no_place = waiter not in self._open and len(self._open) >= MAX_WAITERS
        if no_place or self._waited_jobs >= MAX_WAITED_JOBS:
            raise BadInput(BUSY)
        self._open[waiter] = None
        if waiter.key:
            self._named[waiter.key] = waiter
        waiter.left |= jobs
        waiter.size += len(jobs)
        self._waited_jobs += len(jobs)
        for job_id in jobs:
            self._waiting_for.setdefault(job_id, {})[waiter] = None
            if job_id not in state.jobs and (task := parse_task_id(job_id)):
                self._implied.setdefault(task.array, set()).add(task.task)

    def _dropped_tasks(self, state: State, ended: list[Job]) -> list[Job]:
        """Return the awaited tasks that were just cancelled with their arrays, and have no fact."""
        if not self._implied:
            return []
        live = (state.jobs[array] for array in self._implied if array in state.jobs)
        arrays = [job for job in live if job.cancelling]
        arrays += (job for job in ended if job.id in self._implied)
        tasks = (
            array.implied_task(index)
            for array in arrays
            for index in sorted(self._implied.pop(array.id))
        )
        return [task for task in tasks if task and task.outcome]

    def _hold(self, waiter: Waiter, asker: Message, within_us: int) -> None:
        waiter.asker = asker
        if waiter.due or not within_us:
            self._answer(waiter)
        else:
            waiter.set_timer(within_us / SECOND, self._answer)

    def _answer(self, waiter: Waiter) -> None:
        if waiter.asker is None:
            return
        page = waiter.finished[:VIEWS_IN_A_PAGE] if waiter.key else waiter.finished
        remembered = bool(waiter.key) and (bool(waiter.left) or len(page) < len(waiter.finished))
        self._send([waiter.asker], Waited(jobs=waiter.jobs, finished=page, remembered=remembered))
        waiter.asker = None
        if remembered:
            waiter.set_timer(REMEMBERED_S, self._forget)
        else:
            self._forget(waiter)

    def _forget(self, waiter: Waiter) -> None:
        waiter.cancel_timer()
        del self._open[waiter]
        self._waited_jobs -= waiter.size
        if waiter.key:
            del self._named[waiter.key]
        for job_id in waiter.left:
            del self._waiting_for[job_id][waiter]
            if not self._waiting_for[job_id]:
                del self._waiting_for[job_id]

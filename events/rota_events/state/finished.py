"""Looks up finished jobs and used keys, which the state no longer holds."""

from collections.abc import Iterable
from heapq import nsmallest
from typing import Protocol

from rota_events.facts import Fact, InputRefused, Submitted
from rota_events.model.references import rank
from rota_events.state.entities import Job


class History(Protocol):
    """What the scheduler needs to know of the past. The log's index implements it on disk."""

    def finished(self, ref: str, user: str = "") -> Job | None:
        """Return the finished job with this id, or else the latest with this name.

        The user's own jobs are preferred.
        """

    def last_named(self, name: str, user: str, *, seen_before: int) -> Job | None:
        """Return the latest finished job with this name that was seen before that place.

        The user's own jobs are preferred.
        """

    def cancelled_by(self, job: str) -> list[Job]:
        """Return the finished jobs whose `cause` is this job, or one of its tasks."""

    def keyed_from(self, user: str, prefix: str) -> dict[str, str]:
        """Return the user's keys that begin with this text, each with a job that it gave."""

    def some_tasks(self, array: str, most: int) -> list[Job]:
        """Return the array's finished tasks, or the first `most` of them by their ids as text."""

    def keyed(self, user: str, key: str) -> list[str]:
        """Return the ids that the user's key gave, finished or not, in order."""

    def refusal(self, user: str, key: str) -> str:
        """Return why a submission with this key was last refused, or an empty text."""


class MemoryHistory:
    """A `History` in memory, for the simulator and for logs that have no index."""

    def __init__(self) -> None:
        self.jobs: dict[str, Job] = {}
        self._named: dict[str, list[Job]] = {}
        self._keyed: dict[tuple[str, str], list[str]] = {}
        self._refusals: dict[tuple[str, str], str] = {}

    def add(self, facts: Iterable[Fact], finished: Iterable[Job]) -> None:
        """Remember the keys in these facts, and these jobs that have finished."""
        for fact in facts:
            if isinstance(fact, Submitted) and fact.key:
                self._keyed.setdefault((fact.user, fact.key), []).append(fact.job)
            elif isinstance(fact, InputRefused) and fact.key:
                self._refusals[fact.user, fact.key] = fact.reason
        for job in finished:
            self.jobs[job.id] = job
            self._named.setdefault(job.name, []).append(job)

    def finished(self, ref: str, user: str = "") -> Job | None:
        named = self._named.get(ref, [])
        return self.jobs.get(ref) or max(named, key=lambda job: rank(job, user), default=None)

    def last_named(self, name: str, user: str, *, seen_before: int) -> Job | None:
        earlier = (job for job in self._named.get(name, []) if job.seen < seen_before)
        return max(earlier, key=lambda job: rank(job, user), default=None)

    def cancelled_by(self, job: str) -> list[Job]:
        return [e for e in self.jobs.values() if e.cause == job or e.cause.startswith(f"{job}.")]

    def keyed_from(self, user: str, prefix: str) -> dict[str, str]:
        own = ((key, jobs[0]) for (owner, key), jobs in self._keyed.items() if owner == user)
        return {key: job for key, job in own if key.startswith(prefix)}

    def some_tasks(self, array: str, most: int) -> list[Job]:
        tasks = (job for job in self.jobs.values() if job.array == array)
        return nsmallest(most, tasks, key=lambda job: job.id)

    def keyed(self, user: str, key: str) -> list[str]:
        return self._keyed.get((user, key), [])

    def refusal(self, user: str, key: str) -> str:
        return self._refusals.get((user, key), "")

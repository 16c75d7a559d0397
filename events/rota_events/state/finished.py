"""What is remembered of jobs beyond the state: the log's index, or a stand-in for it."""

from collections.abc import Iterable
from typing import Protocol

from rota_events.facts import Fact, Submitted
from rota_events.model.references import rank
from rota_events.state.entities import Job


class History(Protocol):
    def finished(self, ref: str, user: str = "") -> Job | None:
        """The finished job with this id; else the last seen with this name, the user's first."""

    def keyed(self, user: str, key: str) -> list[str]:
        """The ids that this user's key gave, finished or not, in order."""


class MemoryHistory:
    def __init__(self) -> None:
        self.jobs: dict[str, Job] = {}
        self._named: dict[str, list[Job]] = {}
        self._keyed: dict[tuple[str, str], list[str]] = {}

    def add(self, facts: Iterable[Fact], finished: Iterable[Job]) -> None:
        for fact in facts:
            if isinstance(fact, Submitted) and fact.key:
                self._keyed.setdefault((fact.user, fact.key), []).append(fact.job)
        for job in finished:
            self.jobs[job.id] = job
            self._named.setdefault(job.name, []).append(job)

    def finished(self, ref: str, user: str = "") -> Job | None:
        named = self._named.get(ref, [])
        return self.jobs.get(ref) or max(named, key=lambda job: rank(job, user), default=None)

    def keyed(self, user: str, key: str) -> list[str]:
        return self._keyed.get((user, key), [])

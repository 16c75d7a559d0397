"""Leads from a job that has ended to the job that `rota retry` made of it.

A retry is submitted under a key made from the old job's id. The failed tasks of an array that still
runs are retried together, as one array under the key of the first of them.
"""

from rota_events.model.references import parse_task, retry_key, task_id
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.finished import History

UNSUCCESSFUL = ("failed", "cancelled")
"""The outcomes after which a job can be retried."""


class RetryLookup:
    """Finds jobs by id, and their retries. It remembers answers, so the state must not change."""

    def __init__(self, state: State, history: History) -> None:
        self._state = state
        self._history = history
        self._jobs: dict[str, Job | None] = {}
        self._task_retries: dict[str, dict[int, Job]] = {}

    def job(self, job: str) -> Job | None:
        """Return the job with this id. It may be a task that its array only implies."""
        if job and job not in self._jobs:
            found = self._state.jobs.get(job) or self._history.finished(job)
            if (found is None or found.id != job) and (task := parse_task(job)):
                array = self.job(task.array)
                found = array and array.implied_task(task.task)
            self._jobs[job] = found if found and found.id == job else None
        return self._jobs.get(job)

    def retry_of(self, job: Job) -> Job | None:
        """Return the job's retry. That of a task which was not retried alone is a task."""
        if job.index is None:
            return self._keyed(job.user, job.id)
        if retry := self.task_retries(job.user, job.array).get(job.index):
            if retry.tasks and retry.tasks.size == 1:
                return retry
        else:
            retry = self._keyed(job.user, job.array)
        return retry and self.job(task_id(retry.id, job.index))

    def task_retries(self, user: str, array: str) -> dict[int, Job]:
        """Return, by index, the arrays that retry some of this array's tasks and not all of it."""
        if array not in self._task_retries:
            found = self._task_retries[array] = {}
            for key, job in self._history.keyed_from(user, retry_key(f"{array}.")).items():
                if (task := parse_task(key)) and (retry := self.job(job)):
                    found[task.task] = retry  # Rota 0.1.0 stored no `indexes`.
                    for first, last, step in retry.tasks.indexes if retry.tasks else ():
                        found.update(dict.fromkeys(range(first, last + 1, step), retry))
        return self._task_retries[array]

    def _keyed(self, user: str, job: str) -> Job | None:
        return next(map(self.job, self._history.keyed(user, retry_key(job))), None)

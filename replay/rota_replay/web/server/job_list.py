"""Filters and sorts jobs for the page's list and its search.

static/sources/job_list.js does the same for a report, and a test holds the two together.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterable
from heapq import nlargest, nsmallest
from typing import Any

from rota_events.errors import BadInput, did_you_mean
from rota_events.model.config import lineage
from rota_events.model.ranges import size_of
from rota_events.state.entities import Job
from rota_replay.web.server.queries import JobsQuery
from rota_replay.web.tasks import implied_tasks

STATES = ("queued", "locked", "running", "succeeded", "failed", "cancelled")
LABELS = ("held", "preempted")
"""What a job can be, beside its state."""

SORT_KEYS: dict[str, Callable[[Job], Any]] = {
    "submitted": lambda job: job.seen,
    "name": lambda job: job.name.partition("[")[0] if job.array else job.name,
    "state": lambda job: STATES.index(job.state) if job.state in STATES else len(STATES),
    "user": lambda job: job.user,
    "queue": lambda job: job.queue,
    "priority": lambda job: job.priority,
    "started": lambda job: -1 if job.started_us is None else job.started_us,
    "finished": lambda job: -1 if job.finished_us is None else job.finished_us,
}


class JobFilter:
    """Chooses jobs by all that a query says but their state. Its times are given apart."""

    def __init__(
        self,
        query: JobsQuery,
        preempted: Container[str],
        since_us: int | None,
        until_us: int | None,
    ) -> None:
        self._preempted = preempted
        tests: list[tuple[object, Callable[[Job], bool]]] = [
            (query.user, lambda job: job.user == query.user),
            (query.queue, lambda job: query.queue in lineage(job.queue)),
            (query.node, lambda job: query.node in job.nodes),
            (query.array, lambda job: job.array == query.array),
        ]
        self._tests = [test for given, test in tests if given]
        if since_us is not None:
            self._tests.append(lambda job: job.finished_us is None or job.finished_us >= since_us)
        if until_us is not None:
            self._tests.append(lambda job: job.submitted_us <= until_us)
        if words := query.search.lower().split():
            self._tests.append(lambda job: all(self._has_word(job, word) for word in words))

    def choose(self, jobs: list[Job]) -> list[Job]:
        for test in self._tests:
            jobs = list(filter(test, jobs))
        return jobs

    def is_in_state(self, job: Job, state: str) -> bool:
        if state == "held":
            return job.held and not job.outcome
        return job.id in self._preempted if state == "preempted" else job.state == state

    def _has_word(self, job: Job, word: str) -> bool:
        """Return whether the word is a part of the job's name, or the whole of another field."""
        return (
            word in job.name.lower()
            or word in (job.id.lower(), job.array.lower(), job.user.lower())
            or word in lineage(job.queue.lower())
            or self.is_in_state(job, word)
        )


def parse_states(text: str) -> list[str]:
    states = [each.strip() for each in text.split(",")] if text else []
    for state in states:
        _require_known("state", state, (*STATES, *LABELS))
    return states


def _require_known(parameter: str, word: str, known: Iterable[str]) -> None:
    if word not in known:
        hint = did_you_mean(word, known) or f" (there are {', '.join(known)})"
        raise BadInput(f"{parameter}: there is no {word[:80]!r}{hint}")


def with_implied_tasks(jobs: list[Job]) -> tuple[list[Job], dict[str, int]]:
    """Add the tasks that have no facts of their own, and count those left out of each array."""
    tasks, unlisted = [], {}
    for array in jobs:
        if array.tasks:
            implied = implied_tasks(array)
            tasks += implied
            if left := size_of(array.tasks.pending + array.tasks.dropped) - len(implied):
                unlisted[array.id] = left
    return jobs + tasks, unlisted


def count_states(jobs: list[Job], unlisted: dict[str, int]) -> dict[str, int]:
    """Count the jobs and tasks in each state. An array counts for its tasks that are not listed."""
    counts = Counter(job.state for job in jobs if job.tasks is None)
    for array in (job for job in jobs if job.id in unlisted) if unlisted else ():
        state = "cancelled" if array.tasks and array.tasks.dropped else "queued"
        counts[state] += unlisted[array.id]
    return dict(counts)


def first_sorted(jobs: list[Job], sort: str, count: int) -> list[Job]:
    """Return the first jobs in this order. A minus sign before its name reverses it.

    Jobs that it does not tell apart stay in first-seen order, with an array before its tasks.
    """
    name = sort.removeprefix("-")
    _require_known("sort", name, SORT_KEYS)
    key, sign = SORT_KEYS[name], 1 if name == sort else -1

    def rank(job: Job) -> tuple[Any, int, int]:
        return key(job), sign * job.seen, sign * (-1 if job.index is None else job.index)

    return (nsmallest if sign > 0 else nlargest)(count, jobs, key=rank)

"""Parses, formats and resolves job references, so that every command reads one the same way.

A reference is an id (`j3`), a name (`pack`), or a task of an array (`j3.9` or `pack[9]`). Any text
can be a name, so the form of a reference does not settle what it means. These steps do:

1. If it is the id of a job that the log has introduced, or of a task that was cancelled with its
   array, it means that job alone.
2. Otherwise it matches every job with that name. If it has the form of a task, it also matches
   that task in each array where the task has not been introduced.
3. A command that takes one job takes the match that was submitted last, and prefers the asking
   user's own. A command that changes jobs takes all of the user's unfinished matches, or
   everybody's if the user has none.

Unfinished jobs come from a `LiveJobs`, such as the state. Finished jobs come from a function, such
as the `finished` method of the log's index.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

from rota_events.errors import did_you_mean

MOST_NAMES_COMPARED = 2_000
MOST_CHARACTERS_COMPARED = 300

_SLURM_ID = re.compile(r"[0-9]{1,7}(_[0-9]{1,7})?")
_JOB_ID = re.compile(r"j[0-9]+")
_ANY_ID = re.compile(r"j[0-9]+(\.[0-9]+)?")
_TASK_ID = re.compile(r"(.+)\.([0-9]{1,16})", re.DOTALL)
_TASK_NAME = re.compile(r"(.+)\[([0-9]{1,16})\]", re.DOTALL)


# Formatting and parsing


def job_id(number: int) -> str:
    """Return the id of the cluster's job with this number, such as `j3`."""
    return f"j{number}"


def task_id(array: str, index: int) -> str:
    """Return the id of a task, such as `j3.9`, from its array's id."""
    return f"{array}.{index}"


def task_name(array: str, index: int) -> str:
    """Return the name of a task, such as `pack[9]`. The tasks of a nameless array have no name."""
    return array and f"{array}[{index}]"


def retry_key(job: str) -> str:
    """Return the key under which a job's retry is submitted, and by which it is found."""
    return f"retry-of:{job}"


def looks_like_id(text: str) -> bool:
    """Return whether the text has the form of an id that the scheduler gives to a job or task."""
    return bool(_ANY_ID.fullmatch(text))


class TaskReference(NamedTuple):
    """The two parts of a reference to a task. `array` is the array's id or its name."""

    array: str
    task: int


def parse_task_id(ref: str) -> TaskReference | None:
    """Return the parts of a reference such as `j3.9`, or None if it has another form."""
    parts = _TASK_ID.fullmatch(ref)
    return TaskReference(parts[1], int(parts[2])) if parts else None


def parse_task_name(ref: str) -> TaskReference | None:
    """Return the parts of a reference such as `pack[9]`, or None if it has another form."""
    parts = _TASK_NAME.fullmatch(ref)
    return TaskReference(parts[1], int(parts[2])) if parts else None


def parse_task(ref: str) -> TaskReference | None:
    """Return the parts of a reference to a task in either form, or None if it has neither."""
    return parse_task_id(ref) or parse_task_name(ref)


def top_level_id(job: str) -> str:
    """Return the id of a task's array. Any other job's id is returned as it is."""
    task = parse_task_id(job)
    return task.array if task else job


def suggest(ref: str, names: Collection[str]) -> str:
    """Return a hint that gives the nearest name, or Rota's form of a Slurm id, or else "".

    Among very many names there is no hint, because the search would hold up the scheduler.
    """
    if _SLURM_ID.fullmatch(ref):
        return f"; an id is written as j{ref.replace('_', '.')}"
    if len(names) > MOST_NAMES_COMPARED:
        return ""
    return did_you_mean(ref[:MOST_CHARACTERS_COMPARED], sorted(names))


# Resolving


class Ranked(Protocol):
    """What decides between two jobs that match one reference."""

    @property
    def user(self) -> str: ...
    @property
    def seen(self) -> int: ...


class Referable(Ranked, Protocol):
    """What resolving a reference needs to know of a job."""

    @property
    def id(self) -> str: ...
    @property
    def outcome(self) -> str: ...
    def implied_task(self, index: int) -> Self | None: ...


J = TypeVar("J", bound=Referable)
J_co = TypeVar("J_co", bound=Referable, covariant=True)


class LiveJobs(Protocol[J_co]):
    """The unfinished jobs by id, and their ids by name."""

    @property
    def jobs(self) -> Mapping[str, J_co]: ...
    @property
    def named(self) -> Mapping[str, Collection[str]]: ...


FindFinished = Callable[[str, str], J | None]
"""Takes a text and a user. Returns the finished job with that id, or else the finished job with
that name that `rank` puts highest for the user."""


class Match(NamedTuple, Generic[J]):
    """A job that a reference matches.

    For a task that the log has not introduced, `job` is the task as its array implies it, and
    `array` is that array.
    """

    job: J
    array: J | None = None


def resolve(live: LiveJobs[J], finished: FindFinished[J], ref: str, user: str) -> Match[J] | None:
    """Return the one job that the reference means to this user, or None if it matches none."""
    if ref in live.jobs:
        return Match(live.jobs[ref])
    ended = finished_match(live, finished, ref, user)
    if ended and ended.job.id == ref:
        return ended
    return _best([*unfinished_matches(live, ref), *filter(None, [ended])], user)


def unfinished_matches(live: LiveJobs[J], ref: str) -> list[Match[J]]:
    """Return the unfinished jobs that match a reference which is no job's id, oldest first."""
    matches = [Match(live.jobs[job]) for job in live.named.get(ref, ())]
    if task := parse_task(ref):
        tasks = _implied_tasks(_live_arrays(live, ref, task), task)
        matches += [each for each in tasks if not each.job.outcome]
    return sorted(matches, key=lambda each: each.job.seen)


def finished_match(
    live: LiveJobs[J], finished: FindFinished[J], ref: str, user: str
) -> Match[J] | None:
    """Return the finished job that the reference means if no unfinished job is counted.

    It may be a task that was cancelled with its array, of which the log has no fact.
    """
    if not ref or ref in live.jobs:
        return None
    job = finished(ref, user)
    if job and job.id == ref:
        return Match(job)
    matches = [Match(job)] if job else []
    if task := parse_task(ref):
        arrays = _live_arrays(live, ref, task)
        array = None if task.array in live.jobs else finished(task.array, user)
        if array and (array.id == task.array or may_name_array(ref)):
            arrays.append(array)
        matches += [each for each in _implied_tasks(arrays, task) if each.job.outcome]
    return next((each for each in matches if each.job.id == ref), None) or _best(matches, user)


def rank(job: Ranked, user: str) -> tuple[bool, int]:
    """Return a sort key that is highest for the user's own job that was submitted last."""
    return job.user == user, job.seen


def may_name_array(ref: str) -> bool:
    """Return whether a reference to a task may give the array by its name.

    `pack[9]` may, and `pack.9` may not: names such as `v1.2` are common, and are not tasks.
    """
    task = parse_task_id(ref)
    return task is None or bool(_JOB_ID.fullmatch(task.array))


def _live_arrays(live: LiveJobs[J], ref: str, task: TaskReference) -> list[J]:
    if task.array in live.jobs:
        return [live.jobs[task.array]]
    named = live.named.get(task.array, ()) if may_name_array(ref) else ()
    return [live.jobs[array] for array in named]


def _implied_tasks(arrays: Iterable[J], task: TaskReference) -> list[Match[J]]:
    return [Match(job, array) for array in arrays if (job := array.implied_task(task.task))]


def _best(matches: Iterable[Match[J]], user: str) -> Match[J] | None:
    return max(matches, key=lambda each: rank(each.job, user), default=None)

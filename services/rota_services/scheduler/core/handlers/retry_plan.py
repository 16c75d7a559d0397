"""Works out what a retry must submit, from the state and the log's index, before the decision.

An outcome is final, so a retry is a new job. It is submitted under a key made from the old job's
id. So a job is retried at most once however often that is asked, and the key leads from a job to
its retry. Everything here is a look-up by an id, a name, a key or a cause, so the work grows with
the jobs that are retried and not with the cluster's past.
"""

from collections.abc import Iterator
from graphlib import TopologicalSorter

from msgspec.structs import replace

from rota_events.errors import BadInput
from rota_events.files.units import ranges_of
from rota_events.inputs import PlannedRetry, Retry
from rota_events.model import ranges
from rota_events.model.references import (
    may_name_array,
    parse_task,
    rank,
    resolve,
    retry_key,
    suggest,
    task_id,
    top_level_id,
)
from rota_events.model.spec import CONDITIONS, DEPENDENCY_FIELDS, ArraySpec, IndexRange
from rota_events.model.validation import MAX_SUBMISSION_JOBS, check_jobs
from rota_events.protocol.messages import MOST_NOTES
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.finished import History
from rota_events.state.retries import UNSUCCESSFUL, RetryLookup
from rota_services.scheduler.core.handlers.ownership import forbidden
from rota_services.scheduler.core.lifecycle.attempts import meets

MOST_DEPENDENCIES = 250_000
"""Each retried job lists its own by id, so two stages of many jobs cost their product."""


def with_plan(state: State, history: History, request: Retry) -> Retry:
    """Return the request with what it must submit, or with the reason why it cannot."""
    planner = _Planner(state, history, request)
    try:
        planned = planner.plan()
    except BadInput as error:
        return replace(request, planned=[], notes=[], refusal=str(error))
    return replace(request, planned=planned, notes=planner.notes[:MOST_NOTES], refusal="")


class _Planner:
    def __init__(self, state: State, history: History, request: Retry) -> None:
        self.notes: list[str] = []
        self._state = state
        self._history = history
        self._request = request
        self._replacements = {spec.retry_of: spec for spec in request.specs}
        self._named: dict[str, Job] = {}
        self._chosen: dict[str, Job] = {}
        self._chosen_tasks: dict[str, list[Job]] = {}
        """By array."""
        self._together: dict[str, list[IndexRange]] = {}
        """The failed tasks of each array that still runs, by the first one's id."""
        self._first_of: dict[str, str] = {}
        """For each of those tasks, the one under whose key it is retried."""
        self._repeated: dict[str, PlannedRetry] = {}
        self._lookup = RetryLookup(state, history)
        self._job, self._retry_of = self._lookup.job, self._lookup.retry_of
        self._left: dict[str, list[IndexRange]] = {}
        self._submissions: dict[tuple[str, str], range] = {}
        self._unmet: dict[tuple[object, ...], list[str]] = {}
        self._dependencies = 0

    def plan(self) -> list[PlannedRetry]:
        """Return the retries, each after those that it waits for."""
        self._choose_named()
        self._choose_dependants()
        jobs = sorted(self._chosen.values(), key=lambda job: (job.seen, job.index or 0, job.id))
        planned = {job.id: each for job in jobs if (each := self._planned(job))}
        planned = self._repeated | planned
        specs = {job: each.spec for job, each in planned.items() if each.spec}
        if specs:
            check_jobs(list(specs.values()))
        graph = TopologicalSorter[str](dict.fromkeys(planned, ()))
        for job, spec in specs.items():
            refs = (self._first_of.get(ref, ref) for _, ref in spec.dependencies)
            graph.add(job, *(ref if ref in specs else top_level_id(ref) for ref in refs))
        return [planned[job] for job in graph.static_order() if job in planned]

    # Which jobs

    def _choose_named(self) -> None:
        request, state = self._request, self._state
        if request.all or request.queue or request.owner:
            raise BadInput("a retry takes jobs by id or name")
        _check_size(len(request.jobs))
        running: dict[str, Job] = {}
        for ref in dict.fromkeys(request.jobs):
            if (match := resolve(state, self._history.finished, ref, request.user)) is None:
                raise BadInput(f"there is no job {ref[:300]!r}{suggest(ref, state.named)}")
            job = match.job
            if reason := forbidden(request, job):
                raise BadInput(reason)
            if job.outcome in UNSUCCESSFUL:
                self._named[job.id] = job
                self._choose(job)
            elif job.tasks and job.tasks.failed:
                running[job.id] = job
            else:
                self.notes.append(_not_retried(job))
        for array in running.values():
            self._choose_failed_tasks(array)
        for old, spec in self._replacements.items():
            if old not in self._named or self._named[old].user != request.user:
                raise BadInput(f"{old[:300]!r} is no job of yours that is named and can be retried")
            if self._named[old].test != (spec.fake is not None):
                raise BadInput(f"{old} cannot change between a test job and a real one")

    def _choose_failed_tasks(self, array: Job) -> None:
        """Choose the tasks that have failed so far. As one array, they keep their throttle."""
        failed = sorted(array.tasks.failed) if array.tasks else []
        taken = self._taken_tasks(array)
        due = [index for index in failed if index not in taken]
        if first := self._job(task_id(array.id, due[0])) if due else None:
            self._named[first.id] = first
            self._choose(first)
            self._together[first.id] = ranges_of(due)
            self._first_of |= {task_id(array.id, index): first.id for index in due}
        elif array.id not in self._chosen_tasks:
            self._repeat(array)
        self.notes.append(
            f"{array.id} still runs, and its name now means the retry, so use its id. Once it has "
            f"ended, `rota retry {array.id}` retries its later failures, and brings back the jobs "
            "that needed it to succeed"
        )

    def _choose(self, job: Job) -> None:
        _check_size(len(self._chosen) + 1)
        self._chosen[job.id] = job
        if job.array:
            self._chosen_tasks.setdefault(job.array, []).append(job)

    def _choose_dependants(self) -> None:
        """Choose every job that was cancelled because of one that is chosen.

        An array whose unsuccessful tasks now all have retries of their own counts as chosen.
        """
        arrays = filter(None, map(self._job, self._chosen_tasks))
        causes = [*self._chosen, *self._first_of]
        causes += (array.id for array in arrays if array.outcome and not self._tasks_left(array))
        for cause in causes:  # It grows meanwhile.
            for job in sorted(self._history.cancelled_by(cause), key=lambda job: job.seen):
                if job.array or job.spec.terminal or job.id in self._chosen:
                    continue
                if reason := forbidden(self._request, job):
                    self.notes.append(f"a job that waited for {cause} is not retried: {reason}")
                else:
                    self._choose(job)
                    causes.append(job.id)

    # What each becomes

    def _planned(self, job: Job) -> PlannedRetry | None:
        key = retry_key(job.id)
        if earlier := self._retry_of(job):
            if job.id in self._named:
                self._check_repeat(job, earlier)
            return PlannedRetry(job=job.id, user=job.user, key=key, earlier=[earlier.id])
        if job.tasks and not self._tasks_left(job):
            if job.id in self._named and job.id not in self._chosen_tasks:
                self._repeat(job)
            return None
        whole = self._job(job.array) or job
        spec = self._replacements.get(job.id) or replace(job.spec, priority=job.own_priority)
        spec = replace(
            self._request.applied_to(spec) if job.id in self._named else spec,
            name=whole.name,
            array=self._array_of(job, whole),
            retry_of=job.id,
            hold=False,
            begin=spec.begin if job.started_us is None else "",
            **{key: self._awaited(whole, key) for key in DEPENDENCY_FIELDS},
        )
        return PlannedRetry(job=job.id, user=job.user, key=key, spec=spec)

    def _repeat(self, array: Job) -> None:
        """Answer with the earlier retries of an array that has no task left to retry."""
        for each in self._earlier_retries(array):
            self._check_repeat(array, each)
            old = each.spec.retry_of
            self._repeated[old] = PlannedRetry(
                job=old, user=each.user, key=each.key, earlier=[each.id]
            )
        self.notes.append(f"each task of {array.id} that did not succeed is already retried")

    def _check_repeat(self, job: Job, earlier: Job) -> None:
        """Raise BadInput if the request has changes that the job's earlier retry lacks."""
        same = self._request.applied_to(earlier.spec) == earlier.spec
        if job.id in self._replacements or not same:
            command = "retry" if earlier.outcome else "update"
            raise BadInput(
                f"{job.id} was already retried, as {earlier.id}, without these changes: its state "
                f"is {earlier.state}, so give them to `rota {command} {earlier.id}`"
            )

    def _array_of(self, job: Job, whole: Job) -> ArraySpec | None:
        if whole.tasks is None:
            return None
        indexes = self._tasks_left(job) if job.index is None else [(job.index, job.index, 1)]
        indexes = self._together.get(job.id, indexes)
        # A task's line is found by its index, so those that are not needed stay as blanks.
        lines = [""] * min(len(whole.tasks.lines), max(last for _, last, _ in indexes) + 1)
        for first, last, step in indexes if lines else ():
            lines[first : last + 1 : step] = whole.tasks.lines[first : last + 1 : step]
        return ArraySpec(ranges=indexes, lines=lines)

    def _tasks_left(self, array: Job) -> list[IndexRange]:
        """Return the array's tasks that did not succeed, and get no retry of their own."""
        if array.id not in self._left:
            taken = ranges_of(self._taken_tasks(array))
            self._left[array.id] = ranges.without(array.unsuccessful_tasks, taken)
        return self._left[array.id]

    def _taken_tasks(self, array: Job) -> set[int]:
        """Return the indexes of the array's tasks that are chosen or retried apart from it."""
        chosen = {task.index or 0 for task in self._chosen_tasks.get(array.id, ())}
        return chosen.union(self._lookup.task_retries(array.user, array.id))

    # From a job to its retries

    def _earlier_retries(self, array: Job) -> list[Job]:
        """Return the earlier retries of some of the array's tasks."""
        by_index = self._lookup.task_retries(array.user, array.id)
        return list({retry.id: retry for retry in by_index.values()}.values())

    def _successors(self, job: Job) -> Iterator[tuple[Job, bool]]:
        """Yield the jobs that now stand for this one, each with whether this request retries it."""
        due = [job]
        for each in due:  # It grows meanwhile.
            if each.outcome not in UNSUCCESSFUL:
                yield each, False
                continue
            retry = self._retry_of(each)
            is_chosen = each.id in self._chosen or each.array in self._chosen
            is_chosen |= each.id in self._first_of
            is_replaced = bool(retry or (each.tasks and not self._tasks_left(each)))
            if each.tasks and (is_chosen or is_replaced):
                due += self._earlier_retries(each)
                chosen = self._chosen_tasks.get(each.id, ())
                yield from ((task, True) for task in chosen if not self._retry_of(task))
            if retry:
                due.append(retry)
            elif not is_replaced:
                yield each, is_chosen

    # What a job waited for

    def _awaited(self, job: Job, field: str) -> list[str]:
        """Return the ids that one field of dependencies must now have. Met ones are left out."""
        awaited: dict[str, None] = {}
        condition = CONDITIONS.get(field, "succeeded")
        for ref in getattr(job.spec, field):
            meaning = condition, ref, job.user, job.key, ref == job.name  # One for a submission.
            if meaning not in self._unmet:
                self._unmet[meaning] = [
                    each.id
                    for parent in self._meant(ref, job)
                    for each, again in self._successors(parent)
                    if again or not (each.outcome and meets(condition, each.outcome, each.skipped))
                ]
            awaited.update(dict.fromkeys(self._unmet[meaning]))
        self._dependencies += len(awaited)
        if self._dependencies > MOST_DEPENDENCIES:
            raise BadInput(
                f"these jobs would wait for each other in more than {MOST_DEPENDENCIES:,} pairs: "
                "submit them afresh"
            )
        return list(awaited)

    def _meant(self, ref: str, job: Job) -> list[Job]:
        """Return the jobs that `ref` meant when the job was submitted.

        A job does not record when a task was introduced, so here a task's id always wins over a
        name that looks like it.
        """
        places = self._places_of_submission(job)
        first = places.start
        if ref != job.name and (together := self._namesakes_beside(ref, job, places)):
            return together
        if (by_id := self._job(ref)) and by_id.id == ref and by_id.seen < first:
            return [by_id]
        matches: list[Job | None] = [*self._named_before(ref, job.user, first)]
        if task := parse_task(ref):
            arrays = self._named_before(task.array, job.user, first) if may_name_array(ref) else []
            arrays += filter(None, [self._job(task.array)])
            matches += (self._job(task_id(array.id, task.task)) for array in arrays)
        earlier = [each for each in matches if each and each.seen < first]
        return sorted(earlier, key=lambda each: rank(each, job.user), reverse=True)[:1]

    def _places_of_submission(self, job: Job) -> range:
        """Return the places in first-seen order of the jobs that were submitted with this one."""
        if (job.user, job.key) not in self._submissions:
            ids = self._history.keyed(job.user, job.key) or [job.id]
            first = (self._job(ids[0]) or job).seen
            self._submissions[job.user, job.key] = range(first, first + len(ids))
        return self._submissions[job.user, job.key]

    def _namesakes_beside(self, name: str, job: Job, places: range) -> list[Job]:
        found = [self._state.jobs[each] for each in self._state.named.get(name, ())]
        before = places.stop
        while (last := self._history.last_named(name, job.user, seen_before=before)) and (
            last.seen in places
        ):
            found.append(last)
            before = last.seen
        together = (each for each in found if (each.user, each.key) == (job.user, job.key))
        return sorted(together, key=lambda each: each.seen)

    def _named_before(self, name: str, user: str, seen: int) -> list[Job]:
        live = (self._state.jobs[each] for each in self._state.named.get(name, ()))
        ended = self._history.last_named(name, user, seen_before=seen)
        return [each for each in (*live, ended) if each and each.seen < seen]


def _check_size(jobs: int) -> None:
    if jobs > MAX_SUBMISSION_JOBS:
        raise BadInput(f"a retry takes at most {MAX_SUBMISSION_JOBS:,} jobs")


def _not_retried(job: Job) -> str:
    if job.tasks and not job.outcome:
        return f"{job.id} is not retried, because it still runs and none of its tasks has failed"
    return (
        f"{job.id} is not retried, because it did not fail and was not cancelled: its state is "
        f"{job.state}"
    )

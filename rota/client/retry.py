"""Submits again the jobs that did not succeed. An outcome is final, so a retry is a new job.

Each job's retry is submitted under a key made from that job's id. So a job is retried at most once
however often it is asked, an interrupted call is completed by the next, and the key leads from a
job to its successor.
"""

from collections.abc import Sequence
from graphlib import TopologicalSorter

from msgspec import Struct
from msgspec.structs import replace

from rota.client import Client
from rota_events.errors import BadInput, Unreachable
from rota_events.files.units import ranges_of
from rota_events.model.ranges import holds
from rota_events.model.references import may_name_array, parse_task, rank, task_id, top_level_id
from rota_events.model.spec import ArraySpec, JobSpec
from rota_events.protocol.views import JobView
from rota_events.state.entities import Job

UNSUCCESSFUL = ("failed", "cancelled")


class RetryResult(Struct):
    """The jobs that were retried. `jobs` maps each old id to the new one."""

    jobs: dict[str, str] = {}
    notes: list[str] = []


def _key(job: str) -> str:
    return f"retry-of:{job}"


async def latest(client: Client, job: Job) -> Job:
    """Return the job's most recent retry, or the job itself if it has none."""
    while job.outcome in UNSUCCESSFUL and (found := await client.find(key=_key(job.id))).jobs:
        job = found.jobs[0]
    return job


async def retry_jobs(client: Client, refs: Sequence[str]) -> RetryResult:
    """Retry these jobs, and every job that was cancelled because of one of them."""
    retried = RetryResult()
    chosen: dict[str, Job] = {}
    for job in (await client.find(*refs)).jobs:
        if job.outcome in UNSUCCESSFUL:
            chosen[job.id] = job
        else:
            retried.notes.append(
                f"{job.id} is not retried, because it did not fail and was not cancelled: its "
                f"state is {job.state}"
            )
    if not chosen:
        return retried
    dependencies = _Dependencies(client, await client.jobs(finished=True))
    await dependencies.add_dependants(chosen)
    ordered = sorted(chosen.values(), key=lambda job: job.seen)
    parents = {job.id: await dependencies.parents_of(job) for job in ordered}
    graph = {job: _with_arrays(others) for job, others in parents.items()}
    successors: dict[str, str] = {}
    for old in TopologicalSorter(graph).static_order():
        if old in chosen:
            for parent in parents[old]:
                if parent.id not in successors:
                    successors[parent.id] = await _successor(client, parent)
            after = [successors[parent.id] for parent in parents[old]]
            await _submit_again(client, chosen[old], after, retried)
    return retried


def _with_arrays(jobs: list[Job]) -> list[str]:
    return [each for job in jobs for each in (job.id, job.array) if each]


async def _successor(client: Client, job: Job) -> str:
    """Return the id of the job that has taken this one's place.

    A task may have been retried alone, or with its array.
    """
    last = await latest(client, job)
    if not last.array or last.outcome not in UNSUCCESSFUL:
        return last.id
    again = (await client.find(key=_key(last.array), tasks=True)).jobs
    for task in again:
        if task.index == last.index:
            return await _successor(client, task)
    return task_id(again[0].id, last.index or 0) if again else last.id


async def _submit_again(client: Client, job: Job, after: list[str], retried: RetryResult) -> None:
    spec = replace(await _unfinished_part(client, job), after=after, retry_of=job.id, hold=False)
    try:
        made = await client.submit(spec, key=_key(job.id))
    except BadInput as error:
        done = f" ({len(retried.jobs)} others were retried)" if retried.jobs else ""
        raise BadInput(f"{job.id} cannot be retried: {error}{done}") from None
    if made.pending:
        raise Unreachable(
            "the scheduler stopped answering before all the jobs were retried; it is safe to "
            "repeat the command"
        )
    retried.jobs[job.id] = made.jobs[0]
    retried.notes += made.notes
    if made.repeat:
        retried.notes.append(f"{job.id} was already retried, as {made.jobs[0]}")


async def _unfinished_part(client: Client, job: Job) -> JobSpec:
    """Return the job's spec, leaving out the tasks of an array that succeeded."""
    whole = await client.job(job.array) if job.array else job
    spec = replace(whole.spec, name=whole.name, priority=job.own_priority)
    if (tasks := whole.tasks) is None:
        return spec
    if job.index is None:
        indexes, untried = {*tasks.failed, *tasks.cancelled}, tasks.dropped
    else:
        indexes, untried = {job.index}, []
    # A task's line is found by its index, so those that are not needed stay as blanks.
    lines = [
        line if index in indexes or holds(untried, index) else ""
        for index, line in enumerate(tasks.lines)
    ]
    ranges = sorted([*ranges_of(indexes), *untried])
    return replace(spec, array=ArraySpec(ranges=ranges, lines=lines))


class _Dependencies:
    """Finds which jobs depended on which, among all the jobs that the cluster has had."""

    def __init__(self, client: Client, views: list[JobView]) -> None:
        self._client = client
        self._cancelled = [
            view.job for view in views if view.state == "cancelled" and not view.array
        ]
        self._ids = {view.job for view in views}
        self._named: dict[str, list[str]] = {}
        self._unmet: dict[tuple[str, str, str, bool], list[Job]] = {}
        self._fetched: dict[str, list[Job]] = {}
        for view in views:
            self._named.setdefault(view.name, []).append(view.job)

    async def add_dependants(self, chosen: dict[str, Job]) -> None:
        """Add to `chosen` every job that was cancelled because of one in it."""
        cancelled_by: dict[str, list[Job]] = {}
        for job in (await self._client.find(*self._cancelled)).jobs:
            for cause in {job.cause, top_level_id(job.cause)}:
                cancelled_by.setdefault(cause, []).append(job)
        causes = list(chosen)
        while causes:
            for job in cancelled_by.pop(causes.pop(), ()):
                chosen[job.id] = job
                causes.append(job.id)

    async def parents_of(self, job: Job) -> list[Job]:
        """Return the job's dependencies that have not succeeded."""
        parents = []
        for ref in job.spec.after:
            meaning = ref, job.user, job.key, ref == job.name  # It is one for a whole submission.
            if meaning not in self._unmet:
                meant = await self._resolve(ref, job)
                self._unmet[meaning] = [each for each in meant if each.outcome != "succeeded"]
            parents += self._unmet[meaning]
        return parents

    async def _resolve(self, ref: str, job: Job) -> list[Job]:
        """Return the jobs that `ref` meant when the job was submitted.

        A job does not record when a task was introduced, so here a task's id always wins over a
        name that looks like it.
        """
        if ref not in self._fetched:
            self._fetched[ref] = await self._every_match(ref)
        matches = self._fetched[ref]
        together = [each for each in matches if (each.key, each.user) == (job.key, job.user)]
        if ref != job.name and (named := [each for each in together if each.name == ref]):
            return named
        earlier = [each for each in matches if each.seen < job.seen and each not in together]
        by_id = [each for each in earlier if each.id == ref]
        return by_id or sorted(earlier, key=lambda each: rank(each, job.user), reverse=True)[:1]

    async def _every_match(self, ref: str) -> list[Job]:
        """Return every job that `ref` could have meant at some time."""
        ids = [*self._ids & {ref}, *self._named.get(ref, [])]
        implied: list[Job | None] = []
        if task := parse_task(ref):
            named = self._named.get(task.array, []) if may_name_array(ref) else []
            arrays = dict.fromkeys([*self._ids & {task.array}, *named])
            for array in (await self._client.find(*arrays)).jobs:
                ids += self._ids & {task_id(array.id, task.task)}
                implied.append(array.implied_task(task.task))
        return [*(await self._client.find(*dict.fromkeys(ids))).jobs, *filter(None, implied)]

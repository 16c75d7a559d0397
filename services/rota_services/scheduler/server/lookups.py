"""Which jobs a question is about. They are in the state, in the log's index, or only implied."""

from msgspec.structs import replace

from rota_events.errors import BadInput
from rota_events.log.sqlite.reader import LogReader
from rota_events.model.ranges import holds
from rota_events.state import State
from rota_events.state.entities import Job
from rota_services.scheduler.core.handlers.references import split_task, suggest


def look_up(state: State, history: LogReader, ref: str, user: str) -> Job:
    """By id; else the last submitted with this name, the user's own first."""
    if job := _find(state, history, ref, user):
        return job
    raise BadInput(f"there is no job {ref[:300]!r}{suggest(ref, state.named)}")


def _find(state: State, history: LogReader, ref: str, user: str) -> Job | None:
    if job := state.jobs.get(ref):
        return job
    past = history.finished(ref, user)
    if past and past.id == ref:
        return past
    found = [past, *(state.jobs[each] for each in state.named.get(ref, ()))]
    if (task := split_task(ref)) and (array := _find(state, history, task[0], user)):
        found.append(_implied_task(array, task[1]))
    return max(filter(None, found), key=lambda job: (job.user == user, job.seen), default=None)


def _implied_task(array: Job, index: int) -> Job | None:
    """A task that the log has not introduced: it still waits, or was cancelled with its array."""
    if array.tasks is None or not holds(array.tasks.pending + array.tasks.dropped, index):
        return None
    dropped = holds(array.tasks.dropped, index)
    return replace(
        array,
        id=f"{array.id}.{index}",
        name=array.name and f"{array.name}[{index}]",
        array=array.id,
        index=index,
        tasks=None,
        key="",
        outcome="cancelled" if dropped else "",
        exit_code=None,
        started_us=None,
        peak_memory_bytes=None,
        cpu_us=None,
    )


def outstanding(state: State, history: LogReader, user: str) -> list[str]:
    """What is unfinished, and the failures that the user's present work has had so far.

    That work begins at their oldest unfinished job, or else at their latest submission. So a
    quick failure counts whether it came just before the question or just after.
    """
    live = [job for job in state.jobs.values() if not job.array]
    starts = [job.seen for job in live if job.user == user]
    ended = history.finished_of(user, min([history.last_submission(user), *starts]))
    retried = {job.spec.retry_of for job in (*live, *ended)}
    failed = [job for job in ended if job.outcome == "failed" and not job.test]
    counted = live + [job for job in failed if job.id not in retried]
    return [job.id for job in sorted(counted, key=lambda job: job.seen)]

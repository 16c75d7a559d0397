"""Finds the jobs that a query is about, in the state and in the log's index."""

from rota_events.errors import BadInput
from rota_events.log.sqlite.reader import LogReader
from rota_events.model.references import resolve, suggest
from rota_events.state import State
from rota_events.state.entities import Job


def look_up(state: State, history: LogReader, ref: str, user: str) -> Job:
    """Return the job that the reference means to this user, or raise BadInput."""
    if match := resolve(state, history.finished, ref, user):
        return match.job
    raise BadInput(f"there is no job {ref[:300]!r}{suggest(ref, state.named)}")


def outstanding(state: State, history: LogReader, user: str) -> list[str]:
    """Return the ids of all unfinished jobs, and of the failures in the user's present work.

    That work begins at the user's oldest unfinished job, or else at their latest submission. So a
    quick failure counts whether it came just before the question or just after.
    """
    live = [job for job in state.jobs.values() if not job.array]
    starts = [job.seen for job in live if job.user == user]
    ended = history.finished_of(user, min([history.last_submission(user), *starts]))
    retried = {job.spec.retry_of for job in (*live, *ended)}
    failed = [job for job in ended if job.outcome == "failed" and not job.test]
    counted = live + [job for job in failed if job.id not in retried]
    return [job.id for job in sorted(counted, key=lambda job: job.seen)]

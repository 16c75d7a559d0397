"""Gives all the details of one job from a log, as data. `rota show` prints them."""

from functools import partial

from rota_events import facts
from rota_events.model.references import retry_key, top_level_id
from rota_events.protocol.details import JobDetails
from rota_events.state import State
from rota_events.state.finished import History, MemoryHistory
from rota_events.state.fold import apply
from rota_replay.inspect.time_travel import LogReplayer, Position
from rota_services.scheduler.details import job_details


def details_of(replayer: LogReplayer, ref: str, now_us: int = 0, user: str = "") -> JobDetails:
    """Return the details of the job that `ref` means to `user`, as of the log's end.

    An attempt that still runs is counted until `now_us`, if that is after the last fact. Raises
    UnknownId if there is no such job.
    """
    state, job = replayer.job(ref, user=user)
    log = replayer.source.log
    history = log if log and log.indexes_jobs else _history_of(replayer, job.id)
    about = partial(replayer.about, upto=Position(seq=state.seq))
    return job_details(state, history, about, job, max(now_us, state.at_us))


def _history_of(replayer: LogReplayer, job: str) -> History:
    """Return the history of a job, its array, its tasks and their retries, for an unindexed log."""
    state, history, whole = State(), MemoryHistory(), top_level_id(job)
    for entry in replayer.entries():
        fact = entry.fact
        if isinstance(fact, facts.Submitted) and top_level_id(fact.key) == retry_key(whole):
            history.add([fact], [])
        ended = apply(state, *entry)
        if ended and whole in (ended.id, ended.array, top_level_id(ended.spec.retry_of)):
            history.add([], [ended])
    return history

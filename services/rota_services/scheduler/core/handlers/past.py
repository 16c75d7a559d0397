"""Finished jobs are not in the state, so what an input needs of them is looked up and logged."""

from msgspec.structs import replace

from rota_events.inputs import AnyInput, JobRequest, Past, Submit
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.finished import History


def attach_past(state: State, each: AnyInput, history: History) -> AnyInput:
    if isinstance(each, Submit):
        refs = [ref for spec in each.jobs for ref in spec.after]
        past = _look_up(state, history, refs, each.user)
        return replace(each, earlier=list(history.keyed(each.user, each.key)), past=past)
    if isinstance(each, JobRequest):
        return replace(each, past=_look_up(state, history, each.jobs, each.user))
    return each


def _look_up(state: State, history: History, refs: list[str], user: str) -> dict[str, Past]:
    unknown = (ref for ref in dict.fromkeys(refs) if ref and ref not in state.jobs)
    found = ((ref, history.finished(ref, user)) for ref in unknown)
    return {ref: past_of(job) for ref, job in found if job}


def past_of(job: Job) -> Past:
    return Past(job=job.id, outcome=job.outcome, user=job.user, seen=job.seen)

"""Finds the jobs that a request names, by the steps in `rota_events.model.references`.

Finished jobs are not in the state, and a decision may read nothing else. So `attach_past` looks
them up beforehand and puts them in the input, where they are logged and `resolve` finds them.
"""

from msgspec.structs import replace

from rota_events.errors import BadInput
from rota_events.inputs import WITHDRAWN, AnyInput, JobRequest, Past, Retry, Submit, Withdraw
from rota_events.model.references import (
    Match,
    finished_match,
    parse_task,
    rank,
    suggest,
    unfinished_matches,
)
from rota_events.model.spec import JobSpec
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.finished import History
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.handlers.retry_plan import with_plan
from rota_services.scheduler.core.lifecycle.arrays import Live


def attach_past(state: State, each: AnyInput, history: History) -> AnyInput:
    """Return the input with the finished jobs that it names, and the ids that its key gave."""
    if isinstance(each, Submit):
        past = _dependencies(state, history, each.jobs, each.user)
        earlier = list(history.keyed(each.user, each.key))
        withdrawn = not earlier and _was_withdrawn(history, each)
        return replace(each, earlier=earlier, past=past, withdrawn=withdrawn)
    if isinstance(each, Withdraw):
        return replace(each, earlier=list(history.keyed(each.owner or each.user, each.key)))
    if isinstance(each, Retry):
        each = with_plan(state, history, each)
        specs = [planned.spec for planned in each.planned if planned.spec]
        return replace(each, past=_dependencies(state, history, specs, each.user))
    if isinstance(each, JobRequest):
        return replace(each, past=_look_up(state, history, each.jobs, each.user))
    return each


def resolve(
    decision: DecisionBuilder, ref: str, past: dict[str, Past], latest_for: str | None = None
) -> tuple[list[Live], list[Past]]:
    """Return the unfinished and the finished jobs that `ref` matches, or raise BadInput.

    The finished ones are those in `past` and those that finished earlier in this decision. With
    `latest_for`, unfinished ones that this user could not mean may be left out.
    """
    state = decision.state
    if job := state.jobs.get(ref):
        return [Live(job)], []
    if job := decision.finished.get(ref):
        return [], [_as_past(job, tasks=True)]
    finished = [past[ref]] if ref in past else []
    if finished and finished[0].job == ref:
        return [], finished
    finished += [_as_past(job, tasks=True) for job in decision.finished_named.get(ref, ())]
    if latest_for is None or parse_task(ref):
        live = [_as_live(match) for match in unfinished_matches(state, ref)]
    else:
        live = _latest_named(state, ref, latest_for)
    if not live and not finished:
        raise BadInput(f"no job is called {ref!r}{suggest(ref, state.named)}")
    return live, finished


def resolve_latest(
    decision: DecisionBuilder, ref: str, past: dict[str, Past], user: str
) -> Live | Past:
    """Return the one job that `ref` means to this user, or raise BadInput."""
    live, finished = resolve(decision, ref, past, user)
    candidates: list[Live | Past] = [*live, *finished]
    return max(
        candidates, key=lambda each: rank(each.job if isinstance(each, Live) else each, user)
    )


def _latest_named(state: State, name: str, user: str) -> list[Live]:
    """Return the user's latest unfinished job of this name, or else anybody's, or nothing.

    The index of names is in first-seen order, except for tasks.
    """
    ids = state.named.get(name, {})
    own = (each for each in reversed(ids) if state.jobs[each].user == user)
    latest = next(own, None) or next(reversed(ids), None)
    return [Live(state.jobs[latest])] if latest else []


def _dependencies(
    state: State, history: History, specs: list[JobSpec], user: str
) -> dict[str, Past]:
    if not (refs := [ref for spec in specs for _, ref in spec.dependencies]):
        return {}
    followed = [ref for spec in specs for ref in spec.after_each]
    past = _look_up(state, history, refs, user)
    return past | _look_up(state, history, followed, user, tasks=True)


def _was_withdrawn(history: History, submit: Submit) -> bool:
    try:
        return history.refusal(submit.user, submit.key) == WITHDRAWN
    except BadInput:  # The refusal is in an archive that is not there, so it was long ago.
        return False


def _look_up(
    state: State, history: History, refs: list[str], user: str, *, tasks: bool = False
) -> dict[str, Past]:
    found = {ref: finished_match(state, history.finished, ref, user) for ref in dict.fromkeys(refs)}
    return {ref: _as_past(match.job, tasks=tasks) for ref, match in found.items() if match}


def _as_live(match: Match[Job]) -> Live:
    return Live(match.array, match.job.index) if match.array else Live(match.job)


def _as_past(job: Job, *, tasks: bool) -> Past:
    past = Past(job=job.id, outcome=job.outcome, user=job.user, seen=job.seen, skipped=job.skipped)
    if tasks and job.tasks:
        return replace(past, indexes=job.tasks.indexes, unsuccessful=job.unsuccessful_tasks)
    return past

"""Submits all that `retry_plan` has planned for a retry, or nothing."""

from msgspec.structs import replace

from rota_events.errors import BadInput
from rota_events.inputs import Past, PlannedRetry, Retry, Submit
from rota_events.model.ranges import size_of
from rota_events.model.references import parse_task_id, retry_key, task_id, top_level_id
from rota_events.model.spec import DEPENDENCY_FIELDS, JobSpec
from rota_events.protocol.messages import MOST_NOTES, Reply
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.handlers.membership import require_test_events
from rota_services.scheduler.core.handlers.references import resolve
from rota_services.scheduler.core.handlers.submissions import (
    admit,
    check_room,
    check_times,
    submit,
)


def retry(decision: DecisionBuilder, request: Retry) -> Reply:
    """Submit each planned job, and answer with the new ids beside the old."""
    if request.refusal:
        raise BadInput(request.refusal)
    _check(decision, request)
    new: dict[str, str] = {}
    made: dict[str, str] = {}
    notes: list[str] = []
    for each in request.planned:
        if each.spec is None:
            new[each.job] = each.earlier[0]
            notes.append(f"{each.job} was already retried, as {each.earlier[0]}")
        else:
            reply = _submit(decision, each, _with_new_ids(each.spec, made), request.past)
            new[each.job] = made[each.job] = reply.jobs[0]
            made |= _tasks_retried_together(each.job, each.spec, reply.jobs[0])
            notes += reply.notes
    old = sorted(new, key=lambda job: (len(new[job]), new[job]))
    notes = request.notes + notes[:MOST_NOTES]
    return Reply(seq=decision.state.seq, jobs=[new[job] for job in old], retry_of=old, notes=notes)


def _check(decision: DecisionBuilder, request: Retry) -> None:
    """Raise BadInput if any of the submissions would."""
    state = decision.state
    specs = {each.job: each.spec for each in request.planned if each.spec}
    check_room(state, len(specs))
    # The plan knows nothing of this decision, and must not repeat a job or a task.
    retried_now = {(user, top_level_id(key)) for user, key in decision.keyed}
    for each in request.planned:
        if each.spec and (each.user, retry_key(top_level_id(each.job))) in retried_now:
            raise BadInput(f"{each.job} is being retried by another request: try again")
    for job, spec in specs.items():
        try:
            if spec.fake is not None:
                require_test_events(state)
            check_times(admit(state, spec, spec.fake is not None, 0), 0)
            for _, ref in spec.dependencies:
                if top_level_id(ref) not in specs:
                    resolve(decision, ref, request.past)
        except BadInput as error:
            raise BadInput(f"{job} cannot be retried, so no job is: {error}") from None


def _tasks_retried_together(old: str, spec: JobSpec, new: str) -> dict[str, str]:
    """Return the new ids by the old, if `new` is the retry of several tasks and not of an array."""
    if not (spec.array and size_of(spec.array.ranges) > 1 and (task := parse_task_id(old))):
        return {}
    return {
        task_id(task.array, index): task_id(new, index)
        for first, last, step in spec.array.ranges
        for index in range(first, last + 1, step)
    }


def _with_new_ids(spec: JobSpec, made: dict[str, str]) -> JobSpec:
    def new_id(ref: str) -> str:
        if ref not in made and (task := parse_task_id(ref)) and task.array in made:
            return task_id(made[task.array], task.task)
        return made.get(ref, ref)

    return replace(spec, **{key: [*map(new_id, getattr(spec, key))] for key in DEPENDENCY_FIELDS})


def _submit(
    decision: DecisionBuilder, each: PlannedRetry, spec: JobSpec, past: dict[str, Past]
) -> Reply:
    known = {ref: past[ref] for _, ref in spec.dependencies if ref in past}
    for _, ref in spec.dependencies:
        # A task of a new array may have been cancelled at once, with no fact of its own.
        if (task := parse_task_id(ref)) and ref not in decision.state.jobs:
            array = decision.state.jobs.get(task.array) or decision.finished.get(task.array)
            if (implied := array and array.implied_task(task.task)) and implied.outcome:
                known[ref] = Past(job=ref, outcome=implied.outcome, skipped=implied.skipped)
    test = spec.fake is not None
    try:
        return submit(
            decision, Submit(jobs=[spec], key=each.key, user=each.user, test=test, past=known)
        )
    except BadInput as error:
        # Others may have been emitted. Any other exception makes the loop throw them away.
        raise RuntimeError(f"{each.job} cannot be retried: {error}") from error

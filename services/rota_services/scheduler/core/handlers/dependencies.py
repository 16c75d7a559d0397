"""Finds what a submission's jobs wait for, and defers them for it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import replace

from rota_events import facts
from rota_events.errors import BadInput
from rota_events.inputs import Past, Submit
from rota_events.model import ranges
from rota_events.model.references import suggest, task_id
from rota_events.model.spec import CONDITIONS, MAX_COUNTERPARTS, IndexRange, JobSpec
from rota_events.model.validation import Invalid
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.handlers.references import resolve_latest
from rota_services.scheduler.core.lifecycle import attempts
from rota_services.scheduler.core.lifecycle.arrays import (
    Live,
    deferral,
    introduce,
    trim,
    trim_followers,
)
from rota_services.scheduler.core.lifecycle.readiness import await_begin

MOST_LISTED_PARENTS = 3
"""A longer list of dependencies that several jobs or tasks share becomes a group."""
MOST_CUTS = 100_000
"""A bound on the work of matching an array with another whose ranges have other steps."""


@dataclass(eq=False)
class _Namesakes:
    """The jobs of a submission that have one name.

    For each field that names them, it has how many jobs do so, and their group once there is one.
    """

    specs: dict[str, JobSpec] = field(default_factory=dict)
    dependants: Counter[str] = field(default_factory=Counter)
    groups: dict[str, str] = field(default_factory=dict)


Parent = _Namesakes | Live | Past
"""Jobs of the same submission, or a job from before."""
Parents = dict[str, list[tuple[str, Parent]]]
"""The dependencies of each new job that has any, each after the field that names it."""


def find_parents(decision: DecisionBuilder, request: Submit, ids: list[str]) -> Parents:
    """Return the dependencies of the jobs that will get these ids, or raise Invalid.

    A name means every job of that name in this submission, or else the user's latest job of that
    name.
    """
    if not any(spec.dependencies for spec in request.jobs):
        return {}
    beside: dict[str, _Namesakes] = defaultdict(_Namesakes)
    for job, spec in zip(ids, request.jobs, strict=True):
        if spec.name:
            beside[spec.name].specs[job] = spec
    earlier: dict[str, Live | Past] = {}
    parents: Parents = {}
    for position, (job, spec) in enumerate(zip(ids, request.jobs, strict=True)):
        for key, ref in dict.fromkeys(spec.dependencies):
            found = parents.setdefault(job, [])
            if ref != spec.name and ref in beside:
                beside[ref].dependants[key] += 1
                found.append((key, beside[ref]))
                continue
            try:
                if ref not in earlier:
                    earlier[ref] = resolve_latest(decision, ref, request.past, request.user)
            except BadInput as error:
                hint = suggest(ref, beside.keys() - {spec.name})
                cause = f"no job is called {ref!r}{hint}" if hint else error
                raise Invalid(f"{key}: {cause}", position, key) from None
            found.append((key, earlier[ref]))
        if spec.after_failed and _contradict(parents[job]):
            cause = "it names a job that must also succeed, so this job could never start"
            raise Invalid(f"after_failed: {cause}", position, "after_failed")
        if spec.after_each and (cause := _mismatch(spec, parents[job])):
            raise Invalid(f"after_each: {cause}", position, "after_each")
    return parents


def _contradict(found: list[tuple[str, Parent]]) -> bool:
    def named_in(wanted: str) -> set[object]:
        return {_identity(parent) for key, parent in found if key == wanted}

    return not named_in("after").isdisjoint(named_in("after_failed"))


def _identity(parent: Parent) -> object:
    if isinstance(parent, Live):
        return parent.job.id if parent.task is None else task_id(parent.job.id, parent.task)
    return parent.job if isinstance(parent, Past) else parent


def _mismatch(spec: JobSpec, found: list[tuple[str, Parent]]) -> str:
    """Return why the array cannot follow those that its `after_each` names, or ""."""
    followed: dict[str, list[IndexRange]] = {}
    for parent in (parent for key, parent in found if key == "after_each"):
        if isinstance(parent, _Namesakes):
            for job, other in islice(parent.specs.items(), MAX_COUNTERPARTS + 1):
                followed[f"{other.name} ({job})"] = other.array.ranges if other.array else []
        elif isinstance(parent, Past):
            followed[parent.job] = parent.indexes
        else:
            tasks = parent.job.tasks if parent.task is None else None
            followed[str(_identity(parent))] = tasks.indexes if tasks else []
    if len(followed) > MAX_COUNTERPARTS:
        return f"it names more than {MAX_COUNTERPARTS} arrays"
    own = spec.array.ranges if spec.array else []
    for called, theirs in followed.items():
        if not theirs:
            return f"{called} is not an array, or is one that Rota 0.1.0 took"
        if ranges.cuts(own, theirs) > MOST_CUTS:
            return f"arrays of this size must count in the same steps, and {called} does not"
        # A retry's counterparts that had succeeded are not in the retry of their array.
        if not spec.retry_of and (unmatched := ranges.without(own, theirs)):
            return f"{called} has no task {unmatched[0][0]}"
    return ""


def defer(decision: DecisionBuilder, ids: list[str], parents: Parents) -> None:
    """Make the new jobs wait for their dependencies and their `begin`, and cancel those that never
    could start.
    """
    jobs = decision.state.jobs
    for job in ids:
        if job in parents:
            _await(decision, job, parents[job])
        if jobs[job].spec.begin and jobs[job].deferred != "dependency":
            await_begin(decision, jobs[job])
    for job, found in parents.items():
        for key, parent in found:
            if job in jobs:
                _cancel_if_doomed(decision, job, key, parent)


def _await(decision: DecisionBuilder, job: str, found: list[tuple[str, Parent]]) -> None:
    awaited: dict[str, str] = {}
    for key, condition in CONDITIONS.items():
        for each in _targets(decision, job, key, [parent for k, parent in found if k == key]):
            if awaited.get(each, "ended") == "ended":  # The stricter condition counts.
                awaited[each] = condition
    followed = [
        each
        for key, parent in found
        if key == "after_each"
        for each in (parent.specs if isinstance(parent, _Namesakes) else [str(_identity(parent))])
    ]
    if awaited or followed:
        fact = deferral(decision.state, job, awaited)
        reason = fact.reason if awaited else "counterparts"
        decision.emit(replace(fact, reason=reason, after_each=list(dict.fromkeys(followed))))


def _targets(decision: DecisionBuilder, job: str, key: str, found: list[Parent]) -> list[str]:
    """Return the unfinished jobs, and the groups, that one field of a job names."""
    listed: list[str] = []
    groups: list[str] = []
    for each in found:
        if isinstance(each, Live):
            listed.append(introduce(decision, each).id)
        elif isinstance(each, Past):
            continue
        elif each.dependants[key] > 1 and len(each.specs) > MOST_LISTED_PARENTS:
            if key not in each.groups:
                each.groups[key] = _form_group(decision, list(each.specs))
            groups.append(each.groups[key])
        else:
            listed += each.specs
    listed = list(dict.fromkeys(listed))
    if decision.state.jobs[job].tasks and len(listed) > MOST_LISTED_PARENTS:
        return [*groups, _form_group(decision, listed)]
    return listed + groups


def _form_group(decision: DecisionBuilder, jobs: list[str]) -> str:
    """Make a group of these jobs, and return its id, which has the `seq` of its fact."""
    group = f"g{decision.state.seq + 1}"
    decision.emit(facts.GroupFormed(group=group, jobs=jobs))
    return group


def _cancel_if_doomed(decision: DecisionBuilder, name: str, key: str, parent: Parent) -> None:
    """Cancel the job, or some of its tasks, if a job from before has already ended wrongly."""
    job = decision.state.jobs[name]
    if isinstance(parent, Past) and (key != "after_each" or parent.skipped):
        if not attempts.meets(CONDITIONS.get(key, "succeeded"), parent.outcome, parent.skipped):
            attempts.cancel_for(decision, job, parent)
    elif key == "after_each" and not isinstance(parent, _Namesakes):
        lost = parent.unsuccessful if isinstance(parent, Past) else parent.job.unsuccessful_tasks
        if doomed := trim(decision, job, lost, str(_identity(parent))):
            for each in (job, *trim_followers(decision, name, doomed)):
                attempts.finish_if_over(decision, each)

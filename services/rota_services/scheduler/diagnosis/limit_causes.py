"""Causes that lie with the caps of a job's queues and user."""

from collections.abc import Iterator

from rota_events.model.resources import describe
from rota_events.state import State
from rota_events.state.cluster import oldest_first
from rota_events.state.entities import Job
from rota_services.scheduler.core.backfill.windows import BackfillWindow, delays_under_limit
from rota_services.scheduler.core.capacity.limits import Limit, limits_of
from rota_services.scheduler.core.placement.claims import claimants
from rota_services.scheduler.diagnosis.cause import (
    Cause,
    Kind,
    counted,
    jobs_called,
    jobs_of,
    users_of,
)
from rota_services.scheduler.diagnosis.node_causes import reservation_of


def kind_of_limit(limit: Limit) -> Kind:
    """Return the kind of cause that a limit is, given that it blocks a job."""
    if limit.full_of_jobs:
        return "max-running"
    return "queue-max" if limit.user is None else "user-max"


def limit_causes(state: State, job: Job, windows: list[BackfillWindow]) -> Iterator[Cause]:
    """Yield a cause for each cap that is reached, or whose room is reserved for another job."""
    for limit in limits_of(state, job):
        if limit.full_of_jobs:
            yield _too_many(state, limit)
        if limit.lacks(job):
            yield _too_much(state, job, limit._replace(max_running=None))
            continue
        for window in windows:
            if delays_under_limit([window], job, limit):
                yield reservation_of(state, window, job, f"under the max of {limit}", [])


def _claimants_under(state: State, limit: Limit) -> list[str]:
    return [e.id for e in claimants(state) if limit.usage in state.charged_to(e.queue, e.user)]


def _too_many(state: State, limit: Limit) -> Cause:
    running, most = limit.usage.jobs, limit.max_running or 0
    jobs = jobs_of(oldest_first(limit.usage.allocations.values())) + _claimants_under(state, limit)
    setting = "max_running" if limit.user is None else "user_max_running"
    return Cause(
        kind="max-running",
        text=f"{limit} may run {counted(most, 'job')} at once, and has {running:,}: "
        + jobs_called(state, jobs),
        remedy=f"the end of {running - most + 1:,} of them, or a {setting} of {running + 1:,}",
        jobs=jobs,
        queue=limit.queue,
        numbers={"running": running, setting: most},
    )


def _too_much(state: State, job: Job, limit: Limit) -> Cause:
    short = limit.lacks(job)
    names, charged = sorted(short), oldest_first(limit.usage.allocations.values())
    claiming = _claimants_under(state, limit)
    who = [users_of(state, charged, names)]
    who += [f"room is claimed by {jobs_called(state, claiming)}"] if claiming else []

    def amounts(of: dict[str, int]) -> str:
        return describe({name: of.get(name, 0) for name in names})

    enough = amounts({name: limit.max[name] + short[name] for name in names})
    setting = "max" if limit.user is None else "user_max"
    return Cause(
        kind=kind_of_limit(limit),
        text=f"it needs {amounts(limit.bounded(job))}, and {limit} uses "
        f"{amounts(limit.usage.used)} of its {setting} of {amounts(limit.max)}: "
        + "; ".join(filter(None, who)),
        remedy=f"{describe(short)} comes free there, or the {setting} rises to {enough}",
        jobs=jobs_of(e for e in charged if e.resources.keys() & short.keys()) + claiming,
        queue=limit.queue,
        numbers=short,
    )

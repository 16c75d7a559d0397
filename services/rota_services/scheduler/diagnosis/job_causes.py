"""Causes that lie with the job itself: it is not ready, or it is already on its way."""

from collections.abc import Iterator

from rota_events.files.begin import begin_us
from rota_events.model.ranges import size_of
from rota_events.state import State
from rota_events.state.cluster import oldest_first
from rota_events.state.entities import Allocation, Job, Pool, SentAhead
from rota_events.state.waiting import arrival_of
from rota_events.times import describe_duration, rfc3339
from rota_services.scheduler.core.capacity.limits import limits_of
from rota_services.scheduler.core.placement.claims import claimed_nodes
from rota_services.scheduler.diagnosis.cause import (
    MOST_NAMED,
    Cause,
    Kind,
    called,
    counted,
    jobs_called,
    jobs_of,
    listed,
    pool_cause,
)

_MUST = {"succeeded": "must succeed", "ended": "must end", "failed": "must fail or be cancelled"}
_DEFERRALS: tuple[Kind, ...] = ("begin", "counterparts", "throttle")


def kind_of_deferral(job: Job) -> Kind:
    """Return the kind of cause for which a job is deferred."""
    usual: Kind = "dependency" if job.backoff_until_us is None else "backoff"
    return next((kind for kind in _DEFERRALS if kind == job.deferred), usual)


def behind_counterparts(array: Job) -> int:
    """Return how many pending tasks wait for counterparts, while others wait for something else."""
    if array.tasks is None or array.held or array.deferred not in ("", "throttle"):
        return 0
    return size_of(array.tasks.pending) - size_of(array.tasks.next_up)


def unreadiness(state: State, job: Job) -> Iterator[Cause]:
    """Yield the causes of a job that is held or deferred."""
    if job.held:
        yield Cause(kind="held", text="it is held", remedy=f"rota resume {job.id}")
    match job.deferred and kind_of_deferral(job):
        case "backoff":
            yield Cause(
                kind="backoff",
                text="it backs off after an attempt that failed",
                remedy=f"it is ready again at {rfc3339(job.backoff_until_us or 0)}",
                until_us=job.backoff_until_us,
            )
        case "begin":
            yield _begin(job.backoff_until_us or 0)
        case "counterparts":
            yield counterparts_cause(state, job)
        case "throttle":
            yield _throttle(state, job)
        case "dependency":
            yield _dependencies(state, job)
            if (
                job.spec.begin
                and (at_us := begin_us(job.spec.begin, job.submitted_us)) > state.at_us
            ):
                yield _begin(at_us)


def _begin(at_us: int) -> Cause:
    text = f"it was submitted to begin no earlier than {rfc3339(at_us)}"
    return Cause(kind="begin", text=text, remedy="that time comes", until_us=at_us)


def _dependencies(state: State, job: Job) -> Cause:
    ids = list(state.dependencies.parents(job))
    parents = [state.jobs[each] for each in ids[:MOST_NAMED] if each in state.jobs]
    told = [f"{called(each)}, which is {_standing(each)}" for each in parents]
    conditions = state.dependencies.parents_by_condition(job).items()
    return Cause(
        kind="dependency",
        text=f"it runs after {listed(told, len(ids))}" if told else f"deferred: {job.deferred}",
        remedy="; ".join(f"{jobs_called(state, some)} {_MUST[each]}" for each, some in conditions),
        jobs=ids,
    )


def counterparts_cause(state: State, job: Job) -> Cause:
    """Return the cause of an array, or of a pending task, that waits for counterparts."""
    ids = list(job.after_each)
    which = "each of its waiting tasks runs after the task with the same index"
    which = which if job.index is None else f"it runs after task {job.index}"
    return Cause(
        kind="counterparts",
        text=f"{which} of {jobs_called(state, ids)}",
        remedy="that task must succeed",
        jobs=ids,
    )


def _throttle(state: State, job: Job) -> Cause:
    most, throttle = job.spec.throttle or 0, state.throttles.get(job.array or job.id)
    ids = [each.id for each in sorted(throttle.active.values(), key=arrival_of)] if throttle else []
    return Cause(
        kind="throttle",
        text=f"its array runs at most {counted(most, 'task')} at once",
        remedy=f"the end of {'one of ' * (len(ids) > 1)}{jobs_called(state, ids)}" if ids else "",
        jobs=ids,
        numbers={"throttle": most},
    )


def _standing(job: Job) -> str:
    return "held" if job.held and not job.locked else job.state


def under_way(state: State, job: Job) -> list[Cause]:
    """Return the causes of a job that is locked or has a claim, but has not started.

    Never empty.
    """
    allocations = state.allocations_of(job)
    if stopping := [each for each in allocations if each.stopping]:
        nodes = _nodes(stopping)
        text = f"its attempt on {listed(nodes)} is being stopped: {stopping[0].stopping}"
        own = Cause(kind="stopping", text=text, remedy="its node confirms the end", nodes=nodes)
        return [own, *out_of_contact(state, nodes)]
    if allocations:
        return list(_starting(state, job, allocations))
    if job.ahead:
        return [_sent_ahead(job, job.ahead), *out_of_contact(state, [job.ahead.node])]
    nodes = list(dict.fromkeys(claimed_nodes(job)))
    coming = [name for name in nodes if name in state.nodes and not state.nodes[name].joined]
    if coming:
        return [*map(pool_cause, blocked_pools(state, coming)), _booting(state, coming)]
    if nodes:
        return [_clearing(state, job, nodes)]
    return [Cause(kind="starting", text="it is locked, and has no allocation yet")]


def _sent_ahead(task: Job, sent: SentAhead) -> Cause:
    text = f"it was sent ahead to {sent.node}"
    remedy = f"a task of {task.array} exits there, or else the node gives it back"
    if sent.recalled:
        text, remedy = f"{text}, and has been recalled", f"{sent.node} says whether it has started"
    return Cause(kind="sent-ahead", text=text, remedy=remedy, nodes=[sent.node])


def _nodes(allocations: list[Allocation]) -> list[str]:
    return list(dict.fromkeys(each.node for each in allocations))


def _starting(state: State, job: Job, allocations: list[Allocation]) -> Iterator[Cause]:
    nodes = _nodes([each for each in allocations if not each.prepared] or allocations)
    if outside := [each for each in allocations if each.waiting or each.dispatched]:
        reason = next((each.waiting for each in outside if each.waiting), "")
        said = f'says "{reason}"' if reason else "has accepted it, and gives no reason"
        text = f"the system behind {listed(_nodes(outside))} {said}"
        yield Cause(kind="outside", text=text, remedy="that system starts it", nodes=nodes)
    elif allocations[0].placeholder:
        ready = sum(each.prepared for each in allocations)
        yield Cause(
            kind="preparing",
            text=f"{ready} of its {job.count} members are prepared, and they start together",
            remedy=f"{listed(nodes)} must prepare",
            nodes=nodes,
            numbers={"prepared": ready, "members": job.count},
        )
    else:
        limit = describe_duration(state.config.start_timeout_us)
        text = f"it was given to {listed(nodes)}, and no start has been reported"
        yield Cause(kind="starting", text=text, remedy=f"a start may take {limit}", nodes=nodes)
    yield from out_of_contact(state, nodes)


def out_of_contact(state: State, nodes: list[str]) -> Iterator[Cause]:
    """Yield a cause if any of the nodes is lost."""
    if lost := [n for n in nodes if n in state.nodes and state.nodes[n].lost_us is not None]:
        remedy = f"it returns, or rota node remove {lost[0]}"
        text = f"contact with {listed(lost)} is lost"
        yield Cause(kind="out-of-service", text=text, remedy=remedy, nodes=lost)


def blocked_pools(state: State, names: list[str]) -> list[Pool]:
    """Return the blocked pools that have yet to create some of these nodes."""
    nodes = (state.nodes[name] for name in names if name in state.nodes)
    pools = dict.fromkeys(node.pool for node in nodes if node.mode == "requested")
    return [
        state.pools[name] for name in pools if name in state.pools and state.pools[name].blocked
    ]


def _booting(state: State, names: list[str]) -> Cause:
    last = max((state.nodes[name] for name in names), key=lambda node: node.since_us)
    pool = state.pools.get(last.pool)
    boot_us = pool.config.boot_time_us if pool and last.mode == "booting" else 0
    doing = "booting" if last.mode == "booting" else "requested, with no answer from the provider"
    if blocked_pools(state, [last.name]):
        doing = "requested, but not created while the pool is blocked"
    return Cause(
        kind="booting",
        text=f"it waits for {listed(names)} of pool {last.pool}: {doing}",
        remedy=f"{last.name} joins"
        + (f", which is expected at {rfc3339(last.since_us + boot_us)}" if boot_us else ""),
        nodes=names,
    )


def _clearing(state: State, job: Job, nodes: list[str]) -> Cause:
    capped = [limit.usage.allocations for limit in limits_of(state, job) if limit.blocks(job)]
    leaving = oldest_first(
        each
        for each in state.allocations.values()
        if each.stopping
        and (each.for_ == job.id or each.node in nodes or any(each.id in one for one in capped))
    )
    victims = jobs_of(leaving)
    graces = [state.jobs[each].spec.grace_us for each in victims if each in state.jobs]
    grace = describe_duration(max(graces, default=0))
    who = jobs_called(state, victims) or "what is there"
    return Cause(
        kind="victims-stopping",
        text=f"it has claimed room on {listed(nodes)}, and {who} must stop first",
        remedy=f"the end of {who}; KILL follows TERM after at most {grace}",
        jobs=victims,
        nodes=nodes,
    )

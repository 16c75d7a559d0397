"""Causes that lie with the job itself: it is not ready, or it is already on its way."""

from collections.abc import Iterator

from rota_events.state import State
from rota_events.state.cluster import oldest_first
from rota_events.state.entities import Allocation, Job, Pool
from rota_events.times import describe_duration, rfc3339
from rota_services.scheduler.core.capacity.limits import limits_of
from rota_services.scheduler.core.placement.claims import claimed_nodes
from rota_services.scheduler.diagnosis.cause import (
    MOST_NAMED,
    Cause,
    called,
    jobs_called,
    jobs_of,
    listed,
    pool_cause,
)


def unreadiness(state: State, job: Job) -> Iterator[Cause]:
    """Yield the causes of a job that is held, backs off or waits for a dependency."""
    if job.held:
        yield Cause(kind="held", text="it is held", remedy=f"rota resume {job.id}")
    if job.backoff_until_us is not None:
        yield Cause(
            kind="backoff",
            text="it backs off after an attempt that failed",
            remedy=f"it is ready again at {rfc3339(job.backoff_until_us)}",
            until_us=job.backoff_until_us,
        )
    elif job.deferred:
        ids = list(state.dependencies.parents(job))
        parents = [state.jobs[each] for each in ids[:MOST_NAMED] if each in state.jobs]
        told = [f"{called(each)}, which is {_standing(each)}" for each in parents]
        yield Cause(
            kind="dependency",
            text=f"it runs after {listed(told, len(ids))}" if told else f"deferred: {job.deferred}",
            remedy=f"{jobs_called(state, ids)} must succeed" if ids else "",
            jobs=ids,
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
    nodes = list(dict.fromkeys(claimed_nodes(job)))
    coming = [name for name in nodes if name in state.nodes and not state.nodes[name].joined]
    if coming:
        return [*map(pool_cause, blocked_pools(state, coming)), _booting(state, coming)]
    if nodes:
        return [_clearing(state, job, nodes)]
    return [Cause(kind="starting", text="it is locked, and has no allocation yet")]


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

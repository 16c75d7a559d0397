"""Works out when a waiting job would start, by running the scheduler ahead on a copy of the state.

Every job is taken to run until its time limit and succeed, and nothing more is submitted. So the
answer counts the jobs ahead, by whatever policy and shares order them.
"""

import msgspec

from rota_events.facts import AllocationMade
from rota_events.inputs import End, Progress, Report, Tick
from rota_events.state import Snapshot, State
from rota_events.state.entities import Allocation, Job
from rota_services.scheduler.core import Scheduler

MOST_JOBS = 5_000
MOST_DECISIONS = 1_000


def expected_start_us(state: State, job: Job) -> int | None:
    """Return when the job would start, or None if time limits do not tell within the bounds."""
    if len(state.jobs) > MOST_JOBS or not (state.time_limits or state.starting):
        return None
    if _names_the_unknown(state):
        return None
    copy = State(msgspec.json.decode(msgspec.json.encode(state.snapshot), type=Snapshot))
    scheduler, now_us = Scheduler(copy), state.at_us
    changed = list(copy.allocations)
    for _ in range(MOST_DECISIONS):
        due = [each for _, each in copy.time_limits.irange(maximum=(now_us + 1, ""))]
        known = filter(None, map(copy.allocations.get, dict.fromkeys([*changed, *due])))
        news = [each for allocation in known if (each := _next_report(copy, allocation, now_us))]
        if not news:
            if (deadline_us := scheduler.next_deadline_us()) is None:
                return None
            if deadline_us > now_us:
                now_us = deadline_us
                continue
        facts = scheduler.decide([*news, Tick()], now_us).facts
        for fact in facts:
            if isinstance(fact, AllocationMade) and job.id in (
                fact.job,
                fact.job.partition(".")[0],
            ):
                return now_us
        changed = [fact.allocation for fact in facts if hasattr(fact, "allocation")]
    return None


def _names_the_unknown(state: State) -> bool:
    """Return whether the log lacks a job, node or pool, so that no scheduler could go on."""
    return any(
        each.job not in state.jobs or each.node not in state.nodes
        for each in state.allocations.values()
    ) or any(node.pool and node.pool not in state.pools for node in state.nodes.values())


def _next_report(state: State, allocation: Allocation, now_us: int) -> Progress | None:
    """Return what a punctual node would report of the allocation now, if anything."""
    node = state.nodes.get(allocation.node)
    ended = allocation.ends_us is not None and allocation.ends_us <= now_us
    begun = allocation.prepared if allocation.placeholder else allocation.started_us is not None
    if (
        node is None
        or node.lost_us is not None
        or (begun and not ended and not allocation.stopping)
    ):
        return None
    end = End(how="exited", exit_code=0) if ended and begun else None
    report = Report(
        allocation=allocation.id,
        token=allocation.token,
        prepared=allocation.placeholder,
        started=not allocation.placeholder,
        end=End(how="stopped") if allocation.stopping else end,
    )
    return Progress(node=node.name, incarnation=node.incarnation, reports=[report])

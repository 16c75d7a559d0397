"""Judges what is left once the faults are over and nothing more is going to happen."""

from collections.abc import Collection, Iterator, Mapping

from rota_events.model.capabilities import outside_queue, pods_on, runs_images
from rota_events.model.config import lineage
from rota_events.model.references import task_id
from rota_events.model.resources import Resources, copies, is_share, scaled
from rota_events.state import State
from rota_events.state.entities import Job
from rota_replay.explore.judges.names import Rejected
from rota_replay.simulator.machine import JudgedMachine
from rota_replay.simulator.world import World


def faults_are_over(world: World) -> bool:
    """Return whether no fault is in force. Only a silence or a quota lasts until it is ended."""
    return not world.network.silent and world.fleet.provider.quota is None


def judge_at_rest(world: World) -> None:
    """Raise Rejected if work is left on a node, a machine has leaked, or something is stuck."""
    fleet = world.fleet
    for judge, problem in left_at_rest(world.leader.state, fleet.machines, fleet.provider.machines):
        raise Rejected(judge, problem)


def left_at_rest(
    state: State, machines: Mapping[str, JudgedMachine], provided: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yield each thing that may not be left, after its judge. `provided` are the pools' nodes."""
    for judge, problems in (
        ("stray-work", _strays(state, machines)),
        ("machine-leaked", _leaks(state, provided)),
        ("stuck", _stuck_nodes(state, machines)),
        ("stuck", _stuck_jobs(state)),
    ):
        for problem in problems:
            yield judge, problem


def _strays(state: State, machines: Mapping[str, JudgedMachine]) -> Iterator[str]:
    for node, machine in machines.items():
        for allocation, order in machine.work.items():
            if allocation not in state.allocations:
                yield f"{node} still holds {allocation} of {order.job}"


def _leaks(state: State, real: Collection[str]) -> Iterator[str]:
    for name in real:
        node = state.nodes.get(name)
        if node is None:
            yield f"the provider still has {name}, which is no longer a node in the log"
        elif node.mode != "held" and not state.allocations_on(name):
            yield f"{name} is {node.state} and idle, and is never shut down"
    for pool in state.pools.values():
        for name in pool.machines:
            if name not in real:
                yield f"{name} counts against the pool's max_nodes, and does not exist"


def _stuck_nodes(state: State, machines: Mapping[str, JudgedMachine]) -> Iterator[str]:
    for name, node in state.nodes.items():
        if node.state in ("lost", "leaving"):
            yield f"{name} is still {node.state}"
        elif name in machines and node.capacity != machines[name].join.capacity:
            yield f"the log never learns the capacity of {name}"
    for name, machine in machines.items():
        if machine.standing != ("member" if name in state.nodes else "removed"):
            yield f"the node-manager of {name} is still {machine.standing}"
    for allocation in state.allocations.values():
        host = machines.get(allocation.node)
        reports = host.backend.reports() if host else []
        runs = any(each.allocation == allocation.id and not each.end for each in reports)
        if allocation.stopping or allocation.started_us is None or not runs:
            yield f"{allocation.id} of {allocation.job} on {allocation.node} is never released"


def _stuck_jobs(state: State) -> Iterator[str]:
    """Describe each job that should have made progress.

    While some job runs for ever, any other may rightly be waiting for it.
    """
    for job in state.jobs.values():
        called = f"{job.name} ({job.id})" if job.name else job.id
        if job.ahead:
            yield f"{called} is still sent ahead to {job.ahead.node}"
        if job.allocations or job.held or job.after or job.after_groups:
            continue
        if job.tasks and job.tasks.live and not job.tasks.pending:
            continue
        if _waits_for_other_tasks(state, job):
            continue
        if not job.waiting:
            if not (job.locked and state.allocations):
                yield f"{called} is still {'cancelling' if job.cancelling else job.state}"
        elif not state.allocations and _within_limits(state, job) and _has_room(state, job):
            yield f"{called} still waits, though the idle cluster could run it"


def _waits_for_other_tasks(state: State, job: Job) -> bool:
    """Return whether the job is rightly kept by its array's throttle, or by its counterparts."""
    if job.deferred == "throttle":
        tasks = [each for each in state.jobs.values() if each.array == (job.array or job.id)]
        return sum(each.locked or each.waiting for each in tasks) == job.spec.throttle
    if job.deferred != "counterparts" or job.tasks is None:
        return False

    def is_unfinished(array: Job, index: int) -> bool:
        task = state.jobs.get(task_id(array.id, index)) or array.implied_task(index)
        return task is not None and not task.outcome

    return all(
        any(is_unfinished(state.jobs[each], index) for each in job.after_each)
        for first, last, step in job.tasks.pending
        for index in range(first, last + 1, step)
    )


def _within_limits(state: State, job: Job) -> bool:
    need = scaled(job.resources, job.count)
    for queue in lineage(job.queue):
        caps = state.queues[queue].settings
        amounts = [*caps.max.items(), *caps.user_max.items()]
        if 0 in (caps.max_running, caps.user_max_running):
            return False
        if any(need.get(name, 0) > most for name, most in amounts):
            return False
    return True


def _has_room(state: State, job: Job) -> bool:
    """Return whether the idle cluster could run the job.

    This shares no code with the scheduler's own test, so that the two can disagree.
    """
    spec = job.spec

    def members(capacity: Resources, labels: Mapping[str, str], left_us: int | None) -> int:
        supervised = spec.when_disconnected == "stop" or is_share(job.resources)
        supervised |= spec.terminal is not None
        direct = supervised or job.count > 1
        suits = spec.labels.items() <= labels.items() and not (direct and outside_queue(labels))
        suits &= not (supervised and pods_on(labels))
        runs_image = not spec.image or runs_images(labels)
        lasts = left_us is None or (spec.time_limit_us or 0) < left_us
        most = 1 if spec.one_per_node else job.count
        return copies(job.resources, capacity, most) if suits and runs_image and lasts else 0

    room = 0
    for node in state.nodes.values():
        if node.in_service and spec.node in ("", node.name):
            left_us = None if node.ends_us is None else node.ends_us - state.at_us
            room += members(node.capacity, node.labels, left_us)
    for pool in state.pools.values():
        if not pool.dropped and not spec.node:
            config = pool.config
            more_nodes = max(config.max_nodes - len(pool.machines), 0)
            room += more_nodes * members(config.capacity, config.labels, config.lifetime_us)
    return room >= job.count

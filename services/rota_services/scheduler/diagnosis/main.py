"""The one cause that matters most, found without a pass and without words."""

from collections import Counter
from itertools import islice

from rota_events.model.ranges import size_of
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.waiting import shape_of
from rota_services.scheduler.core.capacity.eligibility import members_in_pools, never_fits
from rota_services.scheduler.core.capacity.limits import Limit, limits_of
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.placement.claims import claimed_nodes
from rota_services.scheduler.core.placement.node_choice import choose_nodes
from rota_services.scheduler.diagnosis.cause import Kind
from rota_services.scheduler.diagnosis.own import under_way
from rota_services.scheduler.diagnosis.rehearsal import DryRun, rooms_of


def kind_of_limit(limit: Limit) -> Kind:
    if limit.full_of_jobs:
        return "max-running"
    return "queue-max" if limit.user is None else "user-max"


def main_cause(state: State, rooms: NodeIndex, job: Job) -> tuple[Kind, str]:
    """For a job that is not running: the kind, and the limit or the job that it is about."""
    if job.locked or claimed_nodes(job):
        return under_way(state, job)[0].kind, ""
    if job.held:
        return "held", ""
    if job.deferred:
        return "dependency" if job.backoff_until_us is None else "backoff", ""
    shape = shape_of(job)
    blocking = [limit for limit in limits_of(state, job) if limit.blocks(job)]
    if any(limit.never_admits(job) for limit in blocking):
        return "never-fits", ""
    in_pools = members_in_pools(state, job, shape)
    if sum(islice(rooms.capable(shape).values(), job.count)) + in_pools < job.count:
        return "never-fits" if never_fits(state, job) else "out-of-service", ""
    if blocking:
        return kind_of_limit(blocking[0]), str(blocking[0])
    if len(choose_nodes(DryRun(state, state.at_us), rooms, job, shape, [])) < job.count:
        return "pool" if in_pools else "no-room", ""
    return _in_line(state, job)


def _in_line(state: State, job: Job) -> tuple[Kind, str]:
    """There is room for it, so it waits for somebody's sake."""
    job_class = state.waiting.class_of.get(job.id)
    if job_class is None:
        return "nothing", ""
    if job_class.claimants:
        return "ahead", ""
    if state.config.policy == "fifo" and len(state.waiting.by_queue[job_class.queue_key]) > 1:
        return "fifo", ""
    if any(each.test == job.test and each is not job for each in state.reserved.values()):
        return "reservation", ""
    return "nothing" if job_class.head() == job.id else "ahead", ""


def waiting_by_cause(state: State) -> Counter[tuple[str, Kind]]:
    """How many jobs and tasks that have not started stand in each queue for each main cause."""
    rooms = rooms_of(state)
    counts: Counter[tuple[str, Kind]] = Counter()
    of_line: dict[object, Kind] = {}
    for job in state.jobs.values():
        if job.tasks:
            size = size_of(job.tasks.pending)
        else:
            size = job.started_us is None and not job.cancelling
        if not size:
            continue
        alike = job.id if claimed_nodes(job) else state.waiting.class_of.get(job.id, job.id)
        if alike not in of_line:
            of_line[alike] = main_cause(state, rooms, job)[0]
        counts[job.queue, of_line[alike]] += size
    return counts

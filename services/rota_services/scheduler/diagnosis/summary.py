"""Names the main cause of a wait. It is cheap enough to ask after every record of a log."""

from collections import Counter
from collections.abc import Iterable, Iterator

from rota_events.model.ranges import size_of
from rota_events.model.resources import copies
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.waiting import shape_of
from rota_services.scheduler.core.capacity.eligibility import (
    members_in_pools,
    members_on_new_node,
    never_fits,
    nodes_to_avoid,
    suits,
    would_outlast,
)
from rota_services.scheduler.core.capacity.node_index import NodeIndex, index_nodes
from rota_services.scheduler.core.placement.budget import is_spent
from rota_services.scheduler.core.placement.claims import claimed_nodes
from rota_services.scheduler.core.placement.verdicts import Reason, Verdict
from rota_services.scheduler.diagnosis.cause import Kind
from rota_services.scheduler.diagnosis.job_causes import (
    behind_counterparts,
    kind_of_deferral,
    under_way,
)
from rota_services.scheduler.diagnosis.limit_causes import kind_of_limit
from rota_services.scheduler.diagnosis.node_causes import members_but_for_claims
from rota_services.scheduler.diagnosis.preview import verdicts_of

_KINDS: dict[Reason, Kind] = {
    Reason.BEHIND_CLAIMANT: "ahead",
    Reason.BEHIND_HEAD: "fifo",
    Reason.RESERVED: "reservation",
}


def main_cause(state: State, rooms: NodeIndex, job: Job) -> tuple[Kind, str]:
    """Return the kind of the main cause of a job that is not running, and any limit that it is."""
    if kind := _own_kind(state, job):
        return kind, ""
    [verdict] = verdicts_of(state, rooms, [job])
    return _kind_and_limit(state, rooms, verdict)


def main_causes(state: State, jobs: Iterable[Job]) -> Iterator[tuple[Job, Kind, str]]:
    """Yield each job that waits to start, in any order, with what `main_cause` would return.

    Jobs that are alike share one verdict, and all the verdicts come from one pass.
    """
    alike: dict[object, list[Job]] = {}
    for job in jobs:
        if not (job.tasks.pending if job.tasks else job.started_us is None and not job.cancelling):
            continue
        if kind := _own_kind(state, job):
            yield job, kind, ""
        else:
            job_class = state.waiting.class_of[job.id]
            key = job_class, job.id == job_class.next_id, *job.failed_on
            alike.setdefault(key, []).append(job)
    if not alike:
        return
    node_index, groups = index_nodes(state), {each[0].id: each for each in alike.values()}
    for verdict in verdicts_of(state, node_index, [each[0] for each in groups.values()]):
        cause = _kind_and_limit(state, node_index, verdict)
        yield from ((job, *cause) for job in groups[verdict.job.id])


def waiting_by_cause(state: State) -> Counter[tuple[str, Kind]]:
    """Count the jobs and tasks that have not started, by queue and main cause."""
    counts: Counter[tuple[str, Kind]] = Counter()
    for job, kind, _ in main_causes(state, state.jobs.values()):
        if unmatched := behind_counterparts(job):
            counts[job.queue, "counterparts"] += unmatched
        counts[job.queue, kind] += size_of(job.tasks.pending) - unmatched if job.tasks else 1
    return counts


def _kind_and_limit(state: State, node_index: NodeIndex, verdict: Verdict) -> tuple[Kind, str]:
    limit = str(verdict.blocking[0]) if verdict.reason is Reason.LIMIT else ""
    return _kind_of(state, node_index, verdict), limit


def _own_kind(state: State, job: Job) -> Kind | None:
    """Return the cause of a job that no pass considers, as it is not ready or is under way."""
    if job.locked or claimed_nodes(job):
        return under_way(state, job)[0].kind
    if job.held:
        return "held"
    if job.deferred:
        return kind_of_deferral(job)
    return None


def _kind_of(state: State, node_index: NodeIndex, verdict: Verdict) -> Kind:
    job = verdict.job
    if verdict.reason is Reason.FITS:
        job_class = state.waiting.class_of.get(job.id)
        if job_class and job_class.next_id != job.id:
            return "ahead"
        return "burst" if is_spent(state, state.at_us) else "nothing"
    if verdict.reason is Reason.LIMIT:
        return kind_of_limit(verdict.blocking[0])
    if verdict.reason is Reason.IMPOSSIBLE:
        return _why_impossible(state, job)
    if verdict.reason is Reason.NO_ROOM:
        return _why_no_room(state, node_index, job)
    return _KINDS[verdict.reason]


def _why_impossible(state: State, job: Job) -> Kind:
    if never_fits(state, job):
        return "never-fits"
    shape = shape_of(job)
    if any(members_on_new_node(job, shape, pool) for pool in state.pools.values()):
        return "pool"
    away = (node for node in state.nodes.values() if not node.in_service and suits(shape, node))
    lasting = (node for node in away if not would_outlast(job, node, state.at_us))
    large_enough = any(copies(job.resources, node.capacity, 1) for node in lasting)
    return "out-of-service" if large_enough else "unsuitable"


def _why_no_room(state: State, node_index: NodeIndex, job: Job) -> Kind:
    """Return "kept" if the job would fit but for others' claims."""
    shape = shape_of(job)
    if members_in_pools(state, job, shape):
        return "pool"
    if not any(map(claimed_nodes, state.reserved.values())):
        return "no-room"
    avoided = nodes_to_avoid(state, job, state.at_us)
    found = sum(
        members_but_for_claims(state, job, name)
        for name in node_index.capable(shape)
        if name not in avoided and not would_outlast(job, state.nodes[name], state.at_us)
    )
    return "kept" if found >= job.count else "no-room"

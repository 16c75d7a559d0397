"""The views that `jobs`, `nodes`, `queues` and `replay` show, alike for a live cluster
and a log.
"""

from collections.abc import Iterable
from itertools import islice

from msgspec import Struct

from rota_events.model.config import lineage
from rota_events.model.ranges import size_of
from rota_events.model.resources import Resources
from rota_events.state import State
from rota_events.state.entities import Job, Node, Queue
from rota_events.times import DAY, describe_step, from_rfc3339, rfc3339

MOST_NAMED_OF_GROUPS = 10
_SENT_AHEAD = "sent ahead to "


class JobView(Struct, kw_only=True):
    """A job as users see it.

    `reason` says why it ended, or what keeps it from being ready. For an array, `tasks` counts the
    tasks in each state. `own_priority` is given while its `priority` is an inherited one.
    Where causes were asked for, `wait_kind` is the kind of the main cause of its wait, as in
    `rota why`, and `wait_cause` has that in a few words.
    A cancelled job is `skipped` if it was to run only after a failure that did not happen.
    """

    job: str
    name: str
    state: str
    user: str
    queue: str
    priority: int
    resources: Resources
    count: int
    array: str | None
    index: int | None
    tasks: dict[str, int] | None
    held: bool
    attempt: int
    nodes: list[str]
    exit_code: int | None
    reason: str
    submitted: str
    started: str | None
    finished: str | None
    peak_memory_bytes: int | None
    cpu_us: int | None
    test: bool
    seen: int
    own_priority: int | None = None
    time_limit_us: int | None = None
    wait_kind: str = ""
    wait_cause: str = ""
    skipped: bool = False

    def finished_before(self, at_us: int | None) -> bool:
        """Return whether there is a time, and the job had finished before it."""
        return (
            at_us is not None and self.finished is not None and from_rfc3339(self.finished) < at_us
        )

    @property
    def went_well(self) -> bool:
        """Whether the job succeeded, or was not needed."""
        return self.state == "succeeded" or self.skipped

    @property
    def sent_ahead(self) -> bool:
        """Whether this is a task that waits on its node for a slot."""
        return self.state == "locked" and self.reason.startswith(_SENT_AHEAD)


class NodeView(Struct, kw_only=True):
    """A node as users see it. `version` is that of its Rota, if its node-manager says."""

    node: str
    state: str
    capacity: Resources
    allocated: Resources
    jobs: list[str]
    labels: dict[str, str]
    gpus: list[str]
    pool: str | None
    reason: str
    test: bool
    version: str = ""


class QueueView(Struct, kw_only=True):
    """A queue as users see it. `allocated`, `running` and `queued` include the queues below it.

    `past_usage` is the decayed average that its share counts, as of the last fact. Under
    `fair_users`, `past_usage_by_user` has the same for each user.
    """

    queue: str
    state: str
    guaranteed: Resources
    max: Resources
    allocated: Resources
    running: int
    queued: int
    past_usage: Resources = {}
    past_usage_by_user: dict[str, Resources] = {}


class ClusterView(Struct, kw_only=True):
    """The whole cluster as users see it, as of the fact `seq`.

    `clock_set` says how the scheduler's clock was set, if that happened within the last day.
    """

    seq: int
    at: str
    nodes: list[NodeView]
    jobs: list[JobView]
    queues: list[QueueView]
    clock_set: str = ""


def view_cluster(state: State, finished: Iterable[Job] = ()) -> ClusterView:
    """Return the view of the cluster, with its unfinished jobs and those in `finished`."""
    return ClusterView(
        seq=state.seq,
        at=rfc3339(state.at_us),
        nodes=view_nodes(state),
        jobs=view_jobs(state, [*finished, *state.jobs.values()]),
        queues=view_queues(state),
        clock_set=recent_clock_step(state),
    )


def recent_clock_step(state: State) -> str:
    """Return how and when the clock was last set, or nothing if that is more than a day ago."""
    step = state.snapshot.last_step
    if step is None or state.at_us - step.at_us > DAY:
        return ""
    return f"{describe_step(step.by_us)} at {rfc3339(step.at_us)}"


def view_jobs(state: State, jobs: Iterable[Job]) -> list[JobView]:
    return in_order(view_job(state, job) for job in jobs)


def in_order(jobs: Iterable[JobView]) -> list[JobView]:
    """Return the jobs in first-seen order, with each array before its tasks."""
    return sorted(jobs, key=lambda job: (job.seen, job.tasks is None, job.index or 0, job.job))


def view_job(state: State, job: Job) -> JobView:
    return JobView(
        job=job.id,
        name=job.name,
        state=job.state,
        user=job.user,
        queue=job.queue,
        priority=job.priority,
        resources=job.resources,
        count=job.count,
        array=job.array or None,
        index=job.index,
        tasks=count_tasks(state, job),
        held=job.held,
        attempt=job.attempt,
        nodes=list(job.nodes),
        exit_code=job.exit_code,
        reason=_reason(state, job),
        submitted=rfc3339(job.submitted_us),
        started=None if job.started_us is None else rfc3339(job.started_us),
        finished=None if job.finished_us is None else rfc3339(job.finished_us),
        peak_memory_bytes=job.peak_memory_bytes,
        cpu_us=job.cpu_us,
        test=job.test,
        seen=job.seen,
        own_priority=job.raised_from,
        time_limit_us=job.spec.time_limit_us,
        skipped=job.skipped,
    )


def count_tasks(state: State, array: Job) -> dict[str, int] | None:
    """Return how many of an array's tasks are in each state, or None for any other job."""
    tasks = array.tasks
    if tasks is None:
        return None
    dropped = size_of(tasks.dropped)
    counts = {
        "queued": 0,
        "locked": 0,
        "running": 0,
        "succeeded": tasks.succeeded,
        "failed": len(tasks.failed),
        "cancelled": len(tasks.cancelled) + dropped,
    }
    for task in tasks.live:
        if task in state.jobs:
            counts[state.jobs[task].state] += 1
    counts["queued"] += tasks.size - sum(counts.values())
    return counts


def _reason(state: State, job: Job) -> str:
    if job.outcome or job.cancelling:
        return job.reason
    if job.held:
        return "held"
    if job.ahead:
        return _SENT_AHEAD + job.ahead.node
    if job.after or job.after_groups:
        named = list(islice(state.dependencies.parents(job), len(job.after) + MOST_NAMED_OF_GROUPS))
        more = state.dependencies.count_parents(job) - len(named)
        return f"after {', '.join(named)}" + (f" and {more:,} more" if more else "")
    if job.backoff_until_us is not None:
        doing = "begins at" if job.deferred == "begin" else "backing off until"
        return f"{doing} {rfc3339(job.backoff_until_us)}"
    if job.deferred == "throttle":
        return f"throttled to {job.spec.throttle} at once"
    if job.deferred == "counterparts":
        return f"after each task of {', '.join(job.after_each)}"
    return ""


def view_nodes(state: State) -> list[NodeView]:
    return [view_node(state, state.nodes[name]) for name in sorted(state.nodes)]


def view_node(state: State, node: Node) -> NodeView:
    return NodeView(
        node=node.name,
        state=node.state,
        capacity=node.capacity,
        allocated=dict(state.on_node(node.name).used),
        jobs=list(dict.fromkeys(each.job for each in state.allocations_on(node.name))),
        labels=node.labels,
        gpus=node.gpus,
        pool=node.pool or None,
        reason=node.reason,
        test=node.test,
        version=node.version,
    )


def view_queues(state: State) -> list[QueueView]:
    queued: dict[str, int] = {}
    for job in state.jobs.values():
        waiting = size_of(job.tasks.pending) if job.tasks else not job.locked
        queued[job.queue] = queued.get(job.queue, 0) + waiting
    for queue, count in list(queued.items()):
        for parent in lineage(queue)[:-1]:
            queued[parent] = queued.get(parent, 0) + count
    return [
        _view_queue(state, queue, queued.get(name, 0))
        for name, queue in sorted(state.queues.items())
        if not queue.dropped or name in queued or state.in_queue(name).jobs
    ]


def _view_queue(state: State, queue: Queue, queued: int) -> QueueView:
    usage = state.in_queue(queue.name)
    return QueueView(
        queue=queue.name,
        state="draining" if queue.dropped else "open",
        guaranteed=queue.settings.guaranteed,
        max=queue.settings.max,
        allocated=dict(usage.used),
        running=len({allocation.job for allocation in usage.allocations.values()}),
        queued=queued,
        past_usage=state.past_usage(queue.name, None, state.at_us),
        past_usage_by_user={
            user: past
            for user in sorted(queue.users_past if queue.settings.fair_users else ())
            if (past := state.past_usage(queue.name, user, state.at_us))
        },
    )

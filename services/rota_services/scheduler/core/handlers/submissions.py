"""Admits all the jobs of a submission or none, and withdraws submissions."""

from collections.abc import Iterable
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from rota_events import facts
from rota_events.errors import BadInput, did_you_mean
from rota_events.files.begin import begin_us
from rota_events.inputs import WITHDRAWN, Submit, Withdraw
from rota_events.model.capabilities import ignores_memory_limits
from rota_events.model.config import DEFAULT_QUEUE, QueueConfig
from rota_events.model.references import job_id
from rota_events.model.resources import MEMORY
from rota_events.model.spec import JobSpec
from rota_events.model.validation import Invalid, check_jobs
from rota_events.protocol.messages import MOST_NOTES, Reply
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.waiting import shape_of
from rota_events.times import describe_duration
from rota_services.scheduler.core.capacity.eligibility import never_fits, suits
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.handlers.dependencies import defer, find_parents
from rota_services.scheduler.core.lifecycle import attempts


def submit(decision: DecisionBuilder, request: Submit) -> Reply:
    """Admit the submission's jobs, or answer with their ids if its key has been used before."""
    state = decision.state
    if earlier := request.earlier or decision.keyed.get((request.user, request.key)):
        return Reply(seq=state.seq, jobs=earlier, repeat=True)
    if request.withdrawn or (request.user, request.key) in decision.withdrawn:
        raise BadInput(WITHDRAWN)
    check_jobs(request.jobs)
    check_room(state, len(request.jobs))
    specs = [admit(state, spec, request.test, at) for at, spec in enumerate(request.jobs)]
    for position, spec in enumerate(specs):
        if spec.begin or spec.signal:
            check_times(spec, position)
    first = state.snapshot.jobs_numbered + 1
    ids = [job_id(number) for number in range(first, first + len(specs))]
    parents = find_parents(decision, request, ids)

    for job, spec in zip(ids, specs, strict=True):
        decision.emit(_submitted(job, spec, request))
    notes = _unknown_partitions(specs) + start_warnings(state, ids)
    for job, spec in zip(ids, specs, strict=True):
        if spec.hold:
            decision.emit(facts.JobHeld(job=job, user=request.user))
    defer(decision, ids, parents)
    notes = _cancelled_at_once(decision, ids) + notes if parents else notes
    decision.keyed[request.user, request.key] = ids
    return Reply(seq=state.seq, jobs=ids, notes=notes)


def withdraw(decision: DecisionBuilder, request: Withdraw) -> Reply:
    """Refuse the key from here on, or cancel its jobs if it is too late for that."""
    state, owner = decision.state, request.owner or request.user
    if owner != request.user and not request.admin:
        raise BadInput(f"only {owner} or an admin may withdraw a submission of {owner}'s")
    if ids := request.earlier or decision.keyed.get((owner, request.key)):
        live = [state.jobs[job] for job in ids if job in state.jobs]
        for job in live:
            attempts.cancel(decision, job, f"cancelled by {request.user}", user=request.user)
        fate = (
            "its unfinished jobs, which may have started, are cancelled"
            if live
            else "its jobs have finished"
        )
        note = f"the submission had been committed, and {fate}"
        return Reply(seq=state.seq, jobs=[job.id for job in live], notes=[note])
    decision.withdrawn.add((owner, request.key))
    decision.emit(
        facts.InputRefused(input="job.submit", reason=WITHDRAWN, user=owner, key=request.key)
    )
    note = (
        "the submission is withdrawn"
        if request.found
        else f"no submission of {owner}'s with this key is pending; if one comes, it is refused"
    )
    return Reply(seq=state.seq, notes=[note])


def check_room(state: State, more: int) -> None:
    """Raise BadInput if so many more jobs would take the cluster above `max_jobs`."""
    if len(state.jobs) + more > state.config.max_jobs:
        raise BadInput(
            f"the cluster holds {len(state.jobs)} unfinished jobs, and max_jobs is"
            f" {state.config.max_jobs}: wait for some to finish, or submit an array"
        )


def admit(state: State, spec: JobSpec, test: bool, position: int) -> JobSpec:
    """Check the job against its queue, and return it with the queue's time limit if it has none."""
    called = f"job {spec.name!r}" if spec.name else "the job"
    if (spec.fake is not None) != test:
        raise BadInput(f"{called}: test events take fake jobs only, and fakes must be test events")
    if spec.sbatch and spec.queue == DEFAULT_QUEUE and (named := _queue_of_partition(state, spec)):
        spec = replace(spec, queue=named)
    queue = state.queues.get(spec.queue)
    if queue is None or queue.dropped:
        names = sorted(name for name, each in state.queues.items() if not each.dropped)
        problem = "is draining and takes no new jobs" if queue else "does not exist"
        hint = did_you_mean(spec.queue, names) or f" (there are: {', '.join(names[:20])})"
        raise Invalid(f"{called}: queue {spec.queue!r} {problem}{hint}", position, "queue")
    settings = queue.settings
    check_priority(called, spec.priority, spec.queue, settings, position, "priority")
    most_us = settings.max_time_limit_us
    if spec.time_limit_us is None:
        limits = [us for us in (settings.default_time_limit_us, most_us) if us is not None]
        return replace(spec, time_limit_us=min(limits)) if limits else spec
    if most_us is not None and spec.time_limit_us > most_us:
        raise Invalid(
            f"{called}: a time limit of {describe_duration(spec.time_limit_us)} is above"
            f" the {describe_duration(most_us)} that queue {spec.queue!r} allows",
            position,
            "time_limit",
        )
    return spec


def _queue_of_partition(state: State, spec: JobSpec) -> str:
    """Return the first of a Slurm script's partitions that is also a queue, or ""."""
    partitions = spec.sbatch.partitions if spec.sbatch else ()
    return next((name for name in partitions if name in state.queues), "")


def _unknown_partitions(specs: list[JobSpec]) -> list[str]:
    """Return a note for each partition that no queue is named after, since it was passed over."""
    unknown = {
        (",".join(spec.sbatch.partitions), spec.queue): None
        for spec in specs
        if spec.sbatch and spec.sbatch.partitions and spec.queue not in spec.sbatch.partitions
    }
    return [
        f"no queue is named like the partition {names[:80]!r}, so the job waits in {queue!r}"
        for names, queue in list(unknown)[:MOST_NOTES]
    ]


def check_times(spec: JobSpec, position: int) -> None:
    """Raise Invalid unless `begin` is a known time, and `signal` comes within the time limit."""
    if spec.signal and not spec.signal_after_us:
        before = describe_duration(spec.signal.before_us)
        raise Invalid(f"signal: it needs a time limit of more than {before}", position, "signal")
    try:
        begin_us(spec.begin or "now", 0)
    except BadInput as error:
        raise Invalid(f"begin: {error}", position, "begin") from None


def check_priority(
    called: str, priority: int, queue: str, settings: QueueConfig, *path: str | int
) -> None:
    """Raise Invalid if the priority is above the queue's ceiling."""
    if settings.max_priority is not None and priority > settings.max_priority:
        raise Invalid(
            f"{called}: priority {priority} is above the {settings.max_priority}"
            f" that queue {queue!r} allows",
            *path,
        )


def class_of(spec: JobSpec, user: str, test: bool) -> str:
    """Return the hash of what scheduling looks at, besides queue, priority and resources."""
    looked_at = (
        user,
        test,
        spec.time_limit_us,
        spec.labels,
        spec.node,
        bool(spec.image),
        *(["stop"] if spec.on_disconnect == "stop" else []),
        *(["terminal"] if spec.terminal else []),
        *(["recent"] if not test and spec.needs_recent_node else []),
        *(["one-per-node"] if spec.one_per_node and spec.count > 1 else []),
    )
    return sha256(msgspec.json.encode(looked_at, order="sorted")).hexdigest()[:16]


def _submitted(job: str, spec: JobSpec, request: Submit) -> facts.AnyFact:
    fact = facts.JobSubmitted(
        job=job,
        name=spec.name,
        user=request.user,
        queue=spec.queue,
        priority=spec.priority,
        resources={name: amount for name, amount in spec.resources.items() if amount},
        count=spec.count,
        class_=class_of(spec, request.user, request.test),
        key=request.key,
        spec=replace(spec, array=None) if spec.array else spec,
        test=request.test,
    )
    if spec.array is None:
        return fact
    shared = {name: getattr(fact, name) for name in facts.Submitted.__struct_fields__}
    return facts.ArraySubmitted(tasks=spec.array, **shared)


def start_warnings(state: State, ids: list[str]) -> list[str]:
    """Return a note for each class of these jobs that could never start.

    One more says if a job's memory limit may not be enforced.
    """
    firsts = {state.waiting.class_of.get(job, job): state.jobs[job] for job in reversed(ids)}
    notes: list[str] = []
    for job in sorted(firsts.values(), key=lambda job: job.seen):
        if len(notes) < MOST_NOTES and (reason := never_fits(state, job)):
            notes.append(f"{job.id} is queued, but cannot start: {reason}")
    return notes + _unenforced(state, firsts.values())


def _cancelled_at_once(decision: DecisionBuilder, ids: list[str]) -> list[str]:
    """Return a note for each of the first few new jobs that a finished dependency has cancelled."""
    ended = [decision.finished[job] for job in ids if job in decision.finished]
    notes = [f"{job.id} is cancelled and will not run: {job.reason}" for job in ended[:MOST_NOTES]]
    more = len(ended) - MOST_NOTES
    return notes + ([f"and {more:,} more are cancelled"] if more > 0 else [])


def _unenforced(state: State, jobs: Iterable[Job]) -> list[str]:
    limited = [job for job in jobs if job.spec.resources.get(MEMORY) and not job.spec.image]
    if not limited:
        return []
    lax = [node for node in state.nodes.values() if ignores_memory_limits(node.labels)]
    for job in sorted(limited, key=lambda job: job.seen)[:MOST_NOTES]:
        shape = shape_of(job)
        if names := sorted(node.name for node in lax if suits(shape, node)):
            more = f" and {len(names) - 1} more" if names[1:] else ""
            return [f"{job.id}'s memory limit is not enforced on node {names[0]}{more}"]
    return []

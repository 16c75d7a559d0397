"""Judges that decisions are complete, that promises are kept, and that no job starves."""

from collections.abc import Sequence

import msgspec

from rota_events import facts
from rota_events.inputs import Tick
from rota_events.log.record import Record
from rota_events.model.config import lineage
from rota_events.policies import policy_of
from rota_events.state import Snapshot, State
from rota_events.state.entities import Job
from rota_events.state.fold import apply
from rota_events.state.waiting import QueueKey, arrival_of, rank_of, shape_of
from rota_replay.explore.judges.ahead import judge_tasks_ahead
from rota_replay.explore.judges.names import Rejected
from rota_services.scheduler.core import Scheduler
from rota_services.scheduler.core.capacity.limits import limits_of
from rota_services.scheduler.core.capacity.node_index import index_nodes
from rota_services.scheduler.core.capacity.node_types import NodeSet

TURNOVERS_FOR_ONE_JOB = 3
"""What runs must end, then what overtook it meanwhile, and then the job itself."""

_SERVES_OR_UNDOES = (
    facts.JobLocked,
    facts.AllocationMade,
    facts.AllocationStopping,
    facts.JobUnreserved,
)
_CHANGES_THE_CLUSTER = (facts.NodeFact, facts.ConfigApplied, facts.PoolBlocked)


def judge_scheduling(records: Sequence[Record]) -> None:
    """Fold a whole log, and raise Rejected at the first record that a judge objects to."""
    state, promises, starvation = State(), _Promises(), _Starvation()
    for record in records:
        for entry in record.entries():
            promises.before(state, entry.fact)
            apply(state, *entry)
        promises.check_none_has_passed(state)
        starvation.follow(state, record)
        if state.sent_ahead:
            judge_tasks_ahead(state)
        if state.waiting.class_of or state.reserved:
            _check_complete(state)


def _check_complete(state: State) -> None:
    copy = State(msgspec.json.decode(msgspec.json.encode(state.snapshot), type=Snapshot))
    for fact in Scheduler(copy).decide([Tick()], state.at_us).facts:
        if isinstance(fact, _SERVES_OR_UNDOES):
            message = f"after seq {state.seq}, deciding again at the same instant gives {fact}"
            raise Rejected("incomplete-decision", message)


class _Promises:
    """Checks that the cause which a delay names is true, and is one that the manual allows."""

    def __init__(self) -> None:
        self._shrunk_seq = 0
        self._promised_seq: dict[str, int] = {}
        self._reserved_seq: dict[str, int] = {}
        """When each job's last reservation began, even if it has ended. A claim counts as 0."""

    def before(self, state: State, fact: facts.Fact) -> None:
        if isinstance(fact, facts.NodeResized | facts.NodeJoined | facts.ConfigApplied):
            self._shrunk_seq = state.seq + 1
        elif isinstance(fact, facts.JobLocked) and fact.nodes:
            self._reserved_seq[fact.job] = 0
        elif isinstance(fact, facts.JobLocked):
            # A task starts under its array's reservation, which may be replaced in this record.
            if (array := state.jobs[fact.job].array) in self._reserved_seq:
                self._reserved_seq.setdefault(fact.job, self._reserved_seq[array])
        elif isinstance(fact, facts.JobReserved):
            job = state.jobs[fact.job]
            if fact.delay and not self._is_true(state, job, fact):
                message = f"seq {state.seq + 1}: {fact} names a cause that gives no right to delay"
                raise Rejected("promise-broken", message)
            self._promised_seq[job.id] = state.seq
            if fact.kept or job.reservation is None:
                self._reserved_seq[job.id] = 0 if fact.kept else state.seq

    def check_none_has_passed(self, state: State) -> None:
        for job in state.reserved.values():
            promised_us = job.reservation.start_by_us if job.reservation else None
            if promised_us is not None and promised_us < state.at_us:
                waits = any(each.stopping for each in state.allocations.values())
                if not waits and not any(map(_has_claim, state.reserved.values())):
                    message = f"at seq {state.seq}, {job.id} still waits after its promised start"
                    raise Rejected("promise-broken", message)

    def _is_true(self, state: State, job: Job, fact: facts.JobReserved) -> bool:
        if fact.delay == "capacity":
            return self._shrunk_seq > self._promised_seq[job.id]
        if fact.delay != "overtaken":
            return True
        other = state.jobs[fact.cause]
        names = [other.id, other.array]
        if other.tasks:  # It is a task that has just started, for which the array is named.
            names += [name for name in other.tasks.live if _was_just_placed(state, name)]
        seqs = [self._reserved_seq[name] for name in names if name in self._reserved_seq]
        if seqs and min(seqs) < self._reserved_seq[job.id]:
            return True
        if other.queue != job.queue:
            return any(state.queues[name].settings.guaranteed for name in lineage(other.queue))
        by_policy = policy_of(state).reorders and other.priority == job.priority
        return by_policy or rank_of(other) < rank_of(job)


def _was_just_placed(state: State, job: str) -> bool:
    made = (state.allocations[each].made_us for each in state.jobs[job].allocations)
    return state.at_us in made


def _has_claim(job: Job) -> bool:
    return bool(job.reservation and job.reservation.kept)


class _OldestWait:
    """How long one job has been the oldest of its queue, in time and then in turnovers.

    A turnover is over when all that ran at its beginning has ended, so the bound needs no time
    limits.
    """

    def __init__(self, job: str, since_us: int) -> None:
        self.job = job
        self.since_us = since_us
        self.running: set[str] = set()
        self.turnovers_left: int | None = None


class _Starvation:
    """Bounds the wait of a queue's oldest job for each set of nodes, in an unchanging cluster."""

    def __init__(self) -> None:
        self._waits: dict[tuple[QueueKey, NodeSet], _OldestWait] = {}

    def follow(self, state: State, record: Record) -> None:
        changed = any(isinstance(fact, _CHANGES_THE_CLUSTER) for fact in record.facts)
        earlier, self._waits = {} if changed else self._waits, {}
        for step in (fact for fact in record.facts if isinstance(fact, facts.ClockStepped)):
            for each in earlier.values():
                each.since_us += step.by_us
        for want, job in _oldest_jobs(state).items():
            wait = earlier.get(want)
            if wait is None or wait.job != job or job in _served_in(record):
                wait = _OldestWait(job, state.at_us)
            self._waits[want] = wait
            if state.at_us - wait.since_us > state.config.patience_us:
                self._count_turnover(state, wait)

    def _count_turnover(self, state: State, wait: _OldestWait) -> None:
        if not state.allocations or not wait.running.isdisjoint(state.allocations):
            return
        if wait.turnovers_left is None:
            wait.turnovers_left = TURNOVERS_FOR_ONE_JOB * (
                len(state.reserved.keys() - {wait.job}) + 1
            )
        wait.running = set(state.allocations)
        wait.turnovers_left -= 1
        if wait.turnovers_left < 0:
            message = f"at seq {state.seq}, {wait.job} is passed over long after its patience"
            raise Rejected("starved", message)


def _oldest_jobs(state: State) -> dict[tuple[QueueKey, NodeSet], str]:
    """Return, by queue and set of nodes, the oldest job that could start on an idle cluster."""
    if not state.waiting.class_of:
        return {}
    node_index = index_nodes(state)
    oldest: dict[tuple[QueueKey, NodeSet], str] = {}
    for queue_key, classes in state.waiting.by_queue.items():
        for job in sorted((state.jobs[each.next_id] for each in classes), key=arrival_of):
            want = queue_key, node_index.types.reach(shape_of(job))
            if want not in oldest and node_index.could_start(
                job, limits_of(state, job), state.at_us
            ):
                oldest[want] = job.id
    return oldest


def _served_in(record: Record) -> set[str]:
    """Return the jobs, and the arrays of the tasks, that the record locked or gave a claim."""
    served = (
        fact.job
        for fact in record.facts
        if isinstance(fact, facts.JobLocked) or (isinstance(fact, facts.JobReserved) and fact.kept)
    )
    return {name for job in served for name in (job, job.partition(".")[0])}

"""Finds a job's setbacks, and follows each back to the input that began it.

A setback is a lost lock, a bad end, or a stop that is under way. Each type of fact has one
antecedent, which is always earlier in the log, so every chain ends. It ends at a fact that no other
fact led to, and that fact's record says which input it answered.
"""

from itertools import islice

from msgspec import Struct

from rota_events import facts
from rota_events.facts import Entry, Fact
from rota_events.model.config import lineage
from rota_events.model.references import task_id, top_level_id
from rota_events.state.entities import Job
from rota_events.times import rfc3339
from rota_replay.inspect.explain.lookup import FactLookup, FactTypes
from rota_replay.inspect.time_travel import Position
from rota_replay.wording import describe_inputs, sentence

MOST_STEPS = 200
MOST_TASKS_TRACED = 3

_ENABLES_PREEMPTION = (
    facts.Submitted,
    facts.JobReprioritized,
    facts.ArrayReprioritized,
    facts.JobResumed,
    facts.JobUpdated,
    facts.JobUnlocked,
)
_CHANGES_OF_CONTACT = (facts.NodeJoined, facts.NodeLost, facts.NodeReturned)
_CLUSTER_CHANGES = (facts.NodeFact, facts.QueueConfigured, facts.PoolBlocked)


class ChainStep(Struct):
    """One fact of a setback's chain, with its sentence as `text`."""

    seq: int
    at: str
    type: str
    text: str


class Setback(Struct):
    """A setback and what led to it.

    The chain runs backwards from the setback, and `input` is None in a log of facts alone.
    """

    chain: list[ChainStep]
    input: str | None


class SetbackFinder:
    """Finds setbacks and their chains among the facts of a `FactLookup`."""

    def __init__(self, lookup: FactLookup) -> None:
        self._lookup = lookup
        self._replayer = lookup.replayer
        self._last = lookup.last
        self._made = lookup.allocations

    def setbacks_of(self, job: Job) -> list[Entry]:
        """Return the fact of each of the job's setbacks, in the log's order.

        For an array, these include the ends of its first few failed tasks.
        """
        found = [each for each in self._lookup.about(job.id) if self._is_setback(job, each.fact)]
        if job.tasks:
            for index in job.tasks.failed[:MOST_TASKS_TRACED]:
                found += filter(None, [self._last(task_id(job.id, index), facts.JobFinished)])
        elif job.ending and job.locked:
            found += filter(None, [self._first_trouble(job.id, self._lookup.upto.seq + 1)])
        return sorted(found, key=lambda entry: entry.seq)

    def _is_setback(self, job: Job, fact: Fact) -> bool:
        if not isinstance(fact, facts.JobFact) or fact.job != job.id:
            return False
        if job.tasks:
            return isinstance(fact, facts.JobCancelling | facts.ArrayTrimmed)
        failed = isinstance(fact, facts.JobFinished) and fact.outcome != "succeeded"
        return failed or isinstance(fact, facts.JobUnlocked)

    def trace(self, entry: Entry) -> Setback:
        """Return the chain of facts that led to this one, and the input that began the chain."""
        chain = [entry]
        while len(chain) < MOST_STEPS and (earlier := self._antecedent(chain[-1])):
            chain.append(earlier)
        steps = [
            ChainStep(seq, rfc3339(at), fact.type, sentence(fact, self._lookup.name_of, self._made))
            for seq, at, fact in chain
        ]
        return Setback(steps, self._describe_origin(chain[-1].seq))

    def _describe_origin(self, seq: int) -> str | None:
        origin = self._replayer.origin(seq)
        if origin is None:
            return None
        if origin.input is None:
            return f"the scheduler's decision on {describe_inputs(origin.record.inputs)}"
        return describe_inputs([origin.input])

    def _first_trouble(self, job: str, before: int) -> Entry | None:
        """Return the first stop or bad end in the job's last attempt before this `seq`."""
        lock = self._last(job, (facts.JobLocked, facts.JobUnlocked), before)
        troubles = [
            each
            for each in self._lookup.about(job)
            if lock
            and lock.seq < each.seq < before
            and isinstance(each.fact, facts.AllocationStopping | facts.AllocationReleased)
            and each.fact.allocation in self._made
            and self._made[each.fact.allocation].job == job
            and _is_trouble(each.fact)
        ]
        return troubles[0] if troubles else None

    def _antecedent(self, entry: Entry) -> Entry | None:
        """Return the earlier fact that led to this one, or None if no fact did."""
        seq, _, fact = entry
        match fact:
            case facts.Finished():
                return self._before_the_end(fact, seq)
            case facts.JobCancelling():
                return self._last(fact.cause, facts.Finished, seq) if fact.cause else None
            case facts.ArrayTrimmed():
                task = self._last(task_id(fact.cause, fact.indexes[0][0]), facts.Finished, seq)
                return task or self._last(
                    fact.cause, (facts.JobCancelling, facts.ArrayTrimmed), seq
                )
            case facts.JobUnlocked():
                return self._before_the_unlock(fact, entry)
            case facts.AllocationStopping() if fact.allocation in self._made:
                return self._before_the_stop(fact, entry)
            case facts.AllocationReleased() if fact.allocation in self._made:
                types = _BEFORE_A_RELEASE.get(fact.reason, ())
                return self._last(self._made[fact.allocation].node, types, seq) if types else None
            case facts.NodeLeaving():
                contact = self._last(fact.node, _CHANGES_OF_CONTACT, seq)
                return contact if contact and isinstance(contact.fact, facts.NodeLost) else None
            case facts.JobSubmitted() if fact.array:
                return self._last(fact.array, _ENABLES_PREEMPTION, seq)
        return None

    def _before_the_end(self, fact: facts.Finished, seq: int) -> Entry | None:
        if cancelling := self._last(fact.job, facts.JobCancelling, seq):
            return cancelling
        if isinstance(fact, facts.ArrayFinished):
            ends = (
                e
                for e in self._replayer.entries(0, Position(seq))
                if _is_unsuccessful_task(e.fact, fact.job)
            )
            return next(ends, None)
        if fact.cause:
            return self._last(fact.cause, facts.Finished, seq)
        return self._first_trouble(fact.job, seq)

    def _before_the_unlock(self, fact: facts.JobUnlocked, entry: Entry) -> Entry | None:
        if fact.reason == "returned":
            return self._last(fact.job, (facts.JobSent, facts.JobRecalled), entry.seq)
        if trouble := self._first_trouble(fact.job, entry.seq):
            return trouble
        if fact.for_:
            return self._last(fact.for_, _ENABLES_PREEMPTION, entry.seq)
        if fact.reason == "held":
            return self._last(fact.job, facts.JobHeld, entry.seq)
        return self._change_before(entry)

    def _before_the_stop(self, fact: facts.AllocationStopping, entry: Entry) -> Entry | None:
        made, seq = self._made[fact.allocation], entry.seq
        if fact.for_:
            readied = self._last(fact.for_, _ENABLES_PREEMPTION, seq)
            change = self._change_before(entry, facts.QueueConfigured)
            return max(filter(None, [readied, change]), key=lambda e: e.seq, default=None)
        if fact.law == "drain":
            return self._last(made.node, facts.NodeDraining, seq)
        if fact.law == "max" and (submitted := self._lookup.submission(made.job)):
            queues = lineage(getattr(submitted.fact, "queue", ""))
            named = [queue for queue in queues if f" {queue} " in fact.detail] or queues
            return self._last(named[-1], facts.QueueConfigured, seq)
        if fact.reason == "timeout":
            return self._last(fact.allocation, (facts.AllocationStarted, facts.AllocationMade), seq)
        return self._last(made.job, facts.JobCancelling, seq) or self._change_before(entry)

    def _change_before(self, entry: Entry, types: FactTypes = _CLUSTER_CHANGES) -> Entry | None:
        """Return the last change to the cluster that comes before this fact in its own record."""
        origin = self._replayer.origin(entry.seq)
        earlier = islice(origin.record.entries(), entry.seq - origin.record.seq) if origin else ()
        changes = [each for each in earlier if isinstance(each.fact, types)]
        return changes[-1] if changes else None


_BEFORE_A_RELEASE: dict[str, FactTypes] = {
    "node-removed": (facts.NodeLeaving,),
    "lost": (facts.NodeLost, facts.NodeRestarted, facts.NodeLeaving),
    "missing": (facts.NodeObserved,),
}


def _is_trouble(fact: facts.AllocationStopping | facts.AllocationReleased) -> bool:
    clean_exit = fact.reason == "exited" and not getattr(fact, "exit_code", None)
    return fact.reason != "replaced" and not clean_exit


def _is_unsuccessful_task(fact: Fact, array: str) -> bool:
    unsuccessful = isinstance(fact, facts.JobFinished) and fact.outcome != "succeeded"
    return unsuccessful and top_level_id(getattr(fact, "job", "")) == array

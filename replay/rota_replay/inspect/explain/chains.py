"""From a setback back to the input that began it.

Each kind of fact has one antecedent, always earlier in the log, so every walk ends. It ends at a
fact that nothing in the log led to, and the log's record says which input that fact came of.
"""

from collections.abc import Callable, Iterable
from itertools import islice

from msgspec import Struct

from rota_events import facts, inputs
from rota_events.facts import Entry, Fact
from rota_events.model.config import lineage
from rota_events.model.references import task_id, top_level_id
from rota_events.state.entities import Job
from rota_events.times import rfc3339
from rota_replay.inspect.explain.sentences import Narrator
from rota_replay.inspect.time_travel import Position, Timeline

MOST_LINKS = 200
MOST_TASKS_TRACED = 3

Kinds = type[Fact] | tuple[type[Fact], ...]

_WHY_IT_COULD_PREEMPT = (
    facts.Submitted,
    facts.JobReprioritized,
    facts.ArrayReprioritized,
    facts.JobResumed,
    facts.JobUnlocked,
)
_CHANGES = (facts.NodeFact, facts.QueueConfigured, facts.PoolBlocked)


class Link(Struct):
    seq: int
    at: str
    type: str
    text: str


class Setback(Struct):
    """The chain runs from the setback backwards. `input` is None in a log of facts alone."""

    chain: list[Link]
    input: str | None


class Tracer:
    def __init__(self, timeline: Timeline, upto: Position) -> None:
        self.timeline = timeline
        self.upto = upto
        self._stories: dict[str, list[Entry]] = {}
        self._made: dict[str, facts.AllocationMade] = {}
        self._narrator = Narrator(self._called, self._made)

    def story(self, name: str) -> list[Entry]:
        if name not in self._stories:
            story = self._stories[name] = list(self.timeline.about(name, self.upto))
            made = (each.fact for each in story if isinstance(each.fact, facts.AllocationMade))
            self._made.update((fact.allocation, fact) for fact in made)
        return self._stories[name]

    def submission(self, job: str) -> Entry | None:
        story = self._stories.get(job) or self.timeline.about(job, self.upto)
        own = (each for each in story if getattr(each.fact, "job", "") == job)
        return next((each for each in own if isinstance(each.fact, facts.Submitted)), None)

    def hold_on(self, job: Job) -> Entry | None:
        return self._last(job.id, facts.JobHeld)

    def ends_of(self, job: Job) -> list[Entry]:
        """Each time that the job lost its lock or ended badly, and a stop that is under way."""
        found = [each for each in self.story(job.id) if self._is_setback(job, each.fact)]
        if job.tasks:
            for index in job.tasks.failed[:MOST_TASKS_TRACED]:
                found += filter(None, [self._last(task_id(job.id, index), facts.JobFinished)])
        elif job.ending and job.locked:
            found += filter(None, [self._first_trouble(job.id, self.upto.seq + 1)])
        return sorted(found, key=lambda entry: entry.seq)

    def _is_setback(self, job: Job, fact: Fact) -> bool:
        if not isinstance(fact, facts.JobFact) or fact.job != job.id:
            return False
        if job.tasks:
            return isinstance(fact, facts.JobCancelling)
        failed = isinstance(fact, facts.JobFinished) and fact.outcome != "succeeded"
        return failed or isinstance(fact, facts.JobUnlocked)

    def setback(self, entry: Entry) -> Setback:
        chain = [entry]
        while len(chain) < MOST_LINKS and (earlier := self._antecedent(chain[-1])):
            chain.append(earlier)
        links = [Link(seq, rfc3339(at), f.type, self._narrator.tell(f)) for seq, at, f in chain]
        return Setback(links, self._input(chain[-1].seq))

    def _input(self, seq: int) -> str | None:
        cause = self.timeline.cause(seq)
        if cause is None:
            return None
        if cause.input is None:
            return f"the scheduler's decision on {', '.join(_inputs(cause.record.inputs))}"
        return _inputs([cause.input])[0]

    def _called(self, job: str) -> str:
        entry = self.submission(job)
        name = entry.fact.name if entry and isinstance(entry.fact, facts.Submitted) else ""
        return f"{name} ({job})" if name and name != job else job

    def _last(
        self,
        name: str,
        kinds: Kinds,
        before: int | None = None,
        test: Callable[[Fact], bool] = lambda fact: True,
    ) -> Entry | None:
        """Of the facts whose own subject is `name`."""
        for entry in reversed(self.story(name)):
            fact = entry.fact
            if entry.seq < (before or entry.seq + 1) and isinstance(fact, kinds) and test(fact):
                subjects = ("job", "node", "allocation", "queue")
                if any(getattr(fact, each, None) == name for each in subjects):
                    return entry
        return None

    def _first_trouble(self, job: str, before: int) -> Entry | None:
        """The first stop or bad end in the attempt that was the job's last before this `seq`."""
        lock = self._last(job, (facts.JobLocked, facts.JobUnlocked), before)
        troubles = [
            each
            for each in self.story(job)
            if lock
            and lock.seq < each.seq < before
            and isinstance(each.fact, facts.AllocationStopping | facts.AllocationReleased)
            and each.fact.allocation in self._made
            and self._made[each.fact.allocation].job == job
            and _is_trouble(each.fact)
        ]
        return troubles[0] if troubles else None

    def _antecedent(self, entry: Entry) -> Entry | None:
        seq, _, fact = entry
        match fact:
            case facts.Finished():
                return self._before_the_end(fact, seq)
            case facts.JobCancelling():
                return self._last(fact.cause, facts.Finished, seq) if fact.cause else None
            case facts.JobUnlocked():
                return self._before_the_unlock(fact, entry)
            case facts.AllocationStopping() if fact.allocation in self._made:
                return self._before_the_stop(fact, entry)
            case facts.AllocationReleased() if fact.allocation in self._made:
                kinds = _BEFORE_A_RELEASE.get(fact.reason, ())
                return self._last(self._made[fact.allocation].node, kinds, seq) if kinds else None
            case facts.JobSubmitted() if fact.array:
                return self._last(fact.array, _WHY_IT_COULD_PREEMPT, seq)
        return None

    def _before_the_end(self, fact: facts.Finished, seq: int) -> Entry | None:
        if cancelling := self._last(fact.job, facts.JobCancelling, seq):
            return cancelling
        if isinstance(fact, facts.ArrayFinished):
            ends = (e for e in self.timeline.entries(0, Position(seq)) if _spoils(e.fact, fact.job))
            return next(ends, None)
        if fact.cause:
            return self._last(fact.cause, facts.Finished, seq)
        return self._first_trouble(fact.job, seq)

    def _before_the_unlock(self, fact: facts.JobUnlocked, entry: Entry) -> Entry | None:
        if trouble := self._first_trouble(fact.job, entry.seq):
            return trouble
        if fact.for_:
            return self._last(fact.for_, _WHY_IT_COULD_PREEMPT, entry.seq)
        if fact.reason == "held":
            return self._last(fact.job, facts.JobHeld, entry.seq)
        return self._change_before(entry)

    def _before_the_stop(self, fact: facts.AllocationStopping, entry: Entry) -> Entry | None:
        made, seq = self._made[fact.allocation], entry.seq
        if fact.for_:
            readied = self._last(fact.for_, _WHY_IT_COULD_PREEMPT, seq)
            change = self._change_before(entry, facts.QueueConfigured)
            return max(filter(None, [readied, change]), key=lambda e: e.seq, default=None)
        if fact.law == "drain":
            return self._last(made.node, facts.NodeDraining, seq)
        if fact.law == "max" and (submitted := self.submission(made.job)):
            queues = lineage(getattr(submitted.fact, "queue", ""))
            named = [queue for queue in queues if f" {queue} " in fact.detail] or queues
            return self._last(named[-1], facts.QueueConfigured, seq)
        if fact.reason == "timeout":
            return self._last(fact.allocation, (facts.AllocationStarted, facts.AllocationMade), seq)
        return self._last(made.job, facts.JobCancelling, seq) or self._change_before(entry)

    def _change_before(self, entry: Entry, kinds: Kinds = _CHANGES) -> Entry | None:
        """A change to the cluster in the same record."""
        cause = self.timeline.cause(entry.seq)
        earlier = islice(cause.record.entries(), entry.seq - cause.record.seq) if cause else ()
        changes = [each for each in earlier if isinstance(each.fact, kinds)]
        return changes[-1] if changes else None


_BEFORE_A_RELEASE: dict[str, Kinds] = {
    "node-removed": (facts.NodeLeaving,),
    "lost": (facts.NodeLost, facts.NodeRestarted, facts.NodeLeaving),
    "missing": (facts.NodeObserved,),
}


def _is_trouble(fact: facts.AllocationStopping | facts.AllocationReleased) -> bool:
    clean_exit = fact.reason == "exited" and not getattr(fact, "exit_code", None)
    return fact.reason != "replaced" and not clean_exit


def _spoils(fact: Fact, array: str) -> bool:
    unsuccessful = isinstance(fact, facts.JobFinished) and fact.outcome != "succeeded"
    return unsuccessful and top_level_id(getattr(fact, "job", "")) == array


def _inputs(batch: Iterable[inputs.AnyInput]) -> list[str]:
    told: dict[str, None] = {}
    for each in batch:
        if isinstance(each, inputs.Tick):
            told["a deadline"] = None
        elif isinstance(each, inputs.Request):
            told[each.type + (each.user and f" from {each.user}")] = None
        else:
            node = getattr(each, "node", "")
            told[
                each.type
                + (node and f" {'from' if isinstance(each, inputs.FromNode) else 'of'} {node}")
            ] = None
    return list(told)[:5]

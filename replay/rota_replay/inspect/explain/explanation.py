"""Puts together the explanation of one job: its state, its causes, its wait and its setbacks."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rota_events.facts import ArrayTrimmed, Fact, JobHeld, JobUpdated
from rota_events.model import ranges
from rota_events.model.references import Match, task_id
from rota_events.policies.registry import describe_fallback
from rota_events.protocol.views import count_tasks
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.times import describe_duration, rfc3339
from rota_replay.inspect.explain.limits import lowered_maxima
from rota_replay.inspect.explain.lookup import FactLookup
from rota_replay.inspect.explain.setbacks import MOST_TASKS_TRACED, Setback, SetbackFinder
from rota_replay.inspect.explain.unknown_room import (
    causes_without_room,
    has_unsized_nodes,
    wait_without_room,
)
from rota_replay.inspect.explain.waits import TaskWaits, WaitBreakdown, divide_time
from rota_replay.inspect.time_travel import LATEST, LogReplayer, Position
from rota_replay.wording import phrase
from rota_services.scheduler.diagnosis import Cause, called, causes_of, counted
from rota_services.scheduler.diagnosis.job_causes import out_of_contact, under_way, unreadiness

MOST_SETBACKS = 10
MOST_LISTED = 1_000


class Explanation(Struct, kw_only=True):
    """The answer of `rota why`, which is also its JSON.

    `setbacks` holds the latest ones, oldest first, and `earlier_setbacks` counts the rest. `notes`
    add what could not be known, and who lowered a max. `life` divides all the time since the
    submission, of which `wait` is a part. Only an array has `task_waits`.
    """

    job: str
    name: str
    state: str
    seq: int
    at: str
    summary: str
    causes: list[Cause]
    wait: WaitBreakdown
    life: WaitBreakdown
    task_waits: TaskWaits | None
    setbacks: list[Setback]
    earlier_setbacks: int
    notes: list[str] = []


class Standing(NamedTuple):
    """The part of an explanation that rests on the state at the fact `seq`.

    Its jobs are copies, so that state may move on. A task that the log has not introduced shares
    the causes and setbacks of its `array`.
    """

    subject: Job
    array: Job | None
    seq: int
    now_us: int
    summary: str
    causes_by_the_rules: list[Cause]
    fallback: str
    has_unsized_nodes: bool

    @property
    def causes(self) -> list[Cause]:
        """The causes, without those that rest on sizes which the log does not give."""
        causes = self.causes_by_the_rules
        return causes_without_room(causes) if self.has_unsized_nodes else causes


def explain(
    replayer: LogReplayer, ref: str, position: Position = LATEST, now_us: int = 0, user: str = ""
) -> Explanation:
    """Explain the job that `ref` means to `user`, as it stood at the position.

    A wait that is not over is counted until `now_us`, if that is after the last fact.
    """
    found = standing_of(replayer, *replayer.find_job(ref, position, user), now_us)
    return explain_standing(replayer, found)


def standing_of(replayer: LogReplayer, state: State, match: Match[Job], now_us: int) -> Standing:
    """Return what the job is doing in this state, and what keeps it waiting."""
    subject, array = match
    job, index = (array, subject.index) if array else (subject, None)
    now_us = max(now_us, state.at_us)
    lookup = FactLookup(replayer, Position(seq=state.seq))
    causes = [] if subject.outcome else _causes(state, job, index)
    return Standing(
        *msgspec.json.decode(msgspec.json.encode([subject, array]), type=tuple[Job, Job | None]),
        seq=state.seq,
        now_us=now_us,
        summary=f"{called(subject)} {_describe_state(state, subject, now_us)}",
        causes_by_the_rules=[_completed(each, lookup, job) for each in causes],
        fallback=describe_fallback(state),
        has_unsized_nodes=has_unsized_nodes(replayer, lookup.upto),
    )


def explain_standing(replayer: LogReplayer, standing: Standing) -> Explanation:
    """Add where the job's time went and what set it back, which means reading its whole life."""
    subject, array = standing.subject, standing.array
    job, index = (array, subject.index) if array else (subject, None)
    lookup = FactLookup(replayer, Position(seq=standing.seq))
    finder = SetbackFinder(lookup)
    setbacks = [each for each in finder.setbacks_of(job) if _bears_on(each.fact, index)]
    lowered = lowered_maxima(lookup, job, standing.causes_by_the_rules)
    divided = divide_time(lookup, subject, standing.now_us)
    total = len(setbacks) + len(divided.task_unlocks)
    setbacks = sorted([*setbacks, *divided.task_unlocks[-MOST_TASKS_TRACED:]])[-MOST_SETBACKS:]
    notes = [standing.fallback, *_changes(lookup, job), *lowered, *divided.outages]
    return Explanation(
        job=subject.id,
        name=subject.name,
        state=subject.state,
        seq=standing.seq,
        at=rfc3339(standing.now_us),
        summary=standing.summary,
        causes=standing.causes,
        wait=wait_without_room(divided.wait) if standing.has_unsized_nodes else divided.wait,
        life=divided.life,
        task_waits=divided.task_waits,
        setbacks=[finder.trace(each) for each in setbacks],
        earlier_setbacks=total - len(setbacks),
        notes=list(filter(None, notes)),
    )


def _bears_on(fact: Fact, index: int | None) -> bool:
    """Return False if the fact cancels some of an array's tasks, and not the one asked about."""
    return index is None or not isinstance(fact, ArrayTrimmed) or ranges.holds(fact.indexes, index)


def _changes(lookup: FactLookup, job: Job) -> Iterator[str]:
    """Yield a note if the job is a retry, and one for its last update."""
    if job.spec.retry_of:
        yield f"it is a retry of {job.spec.retry_of}"
    entry = lookup.last(job.id, JobUpdated)
    if entry is None and job.array and (introduced := lookup.submission(job.id)):
        entry = lookup.last(job.array, JobUpdated, introduced.seq)
    if entry:
        yield f"at {rfc3339(entry.at_us)} (seq {entry.seq}) it {phrase(entry.fact).text}"


def _causes(state: State, job: Job, index: int | None) -> list[Cause]:
    """Return what keeps an unfinished job from running.

    With `index`, `job` is an array and the causes are those of its waiting task with that index.
    """
    if job.tasks is None:
        if job.started_us is None:
            return causes_of(state, job, look_ahead=True)
        stopping = any(each.stopping for each in state.allocations_of(job))
        return under_way(state, job) if stopping else list(out_of_contact(state, _nodes(job)))
    if not job.tasks.pending:
        tasks = (state.jobs[each] for each in job.tasks.live if each in state.jobs)
        first = next((each for each in tasks if each.started_us is None), None)
        return causes_of(state, first, look_ahead=True) if first else []
    task = None if index is None else job.implied_task(index)
    if task and task.deferred == "counterparts":
        return list(unreadiness(state, task))
    below = [(first, min(last, (index or 0) - 1), step) for first, last, step in job.tasks.next_up]
    ahead = ranges.size_of(below)
    causes = causes_of(state, job, look_ahead=not ahead)
    if ahead:
        text = f"it stands behind {counted(ahead, 'task')} of its own array"
        remedy = f"they start, or rota priority {task_id(job.id, index or 0)} {job.priority + 1}"
        own = Cause(kind="ahead", text=text, remedy=remedy, jobs=[job.id], numbers={"ahead": ahead})
        return [*(each for each in causes if each.kind != "nothing"), own]
    return causes


def _nodes(job: Job) -> list[str]:
    return list(dict.fromkeys(job.nodes))


def _completed(cause: Cause, lookup: FactLookup, job: Job) -> Cause:
    """Return the cause with its lists cut to a bounded length, and with who set a hold.

    Only the log knows who set a hold, so the scheduler's cause does not say.
    """
    if cause.kind == "held" and (hold := lookup.last(job.id, JobHeld)):
        user = getattr(hold.fact, "user", "")
        since = f"since {rfc3339(hold.at_us)} (seq {hold.seq})"
        cause = replace(cause, text=f"{cause.text}{user and f' by {user}'}, {since}")
    return replace(cause, jobs=cause.jobs[:MOST_LISTED], nodes=cause.nodes[:MOST_LISTED])


def _describe_state(state: State, job: Job, now_us: int) -> str:
    """Return what the job is doing or how it ended, as words that follow its name."""
    inherited = _inheritance(state, job)
    if tasks := count_tasks(state, job):
        counts = ", ".join(f"{number:,} {each}" for each, number in tasks.items() if number)
        return f"is an array of {counted(sum(tasks.values()), 'task')}: {counts}{inherited}"
    if job.outcome:
        verb = "was cancelled" if job.outcome == "cancelled" else job.outcome
        when = "" if job.finished_us is None else f" at {rfc3339(job.finished_us)}"
        reason = job.reason or (f"exit code {job.exit_code}" if job.exit_code else "")
        return f"{verb}{when}" + (f": {reason}" if reason not in ("", job.outcome) else "")
    if job.started_us is not None:
        nodes = _nodes(job)
        where = ", ".join(nodes) if len(nodes) < 4 else counted(len(nodes), "node")
        return f"has been running on {where} for {describe_duration(now_us - job.started_us)}"
    if job.locked:
        return "is locked, and has not started"
    return f"is waiting in queue {job.queue}{inherited or f', at priority {job.priority}'}"


def _inheritance(state: State, job: Job) -> str:
    lenders = None if job.raised_from is None else state.best_lenders(job)
    if lenders is None:
        return ""
    lent = f"which it inherits from {lenders.best()} (its own is {job.own_priority})"
    return f", at priority {job.priority}, {lent}"

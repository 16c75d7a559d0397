"""Puts facts and inputs into words, for `rota history`, `rota why` and the timeline page.

`PHRASES` is the one table of what each type of fact says. A phrase leaves out the job or node that
its fact is about, because each reader shows that in its own way: `sentence` writes its name, and
the page makes it a link. A new type of fact needs an entry, or a test fails.

`describe_event` is for places where the exact fields are the evidence, such as a violation. It
lists them as they are, and needs no table.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from rota_events import facts, inputs
from rota_events.facts import Fact
from rota_events.model.ranges import size_of
from rota_events.model.resources import describe
from rota_events.times import describe_duration, describe_step, rfc3339

MAX_VALUE_LENGTH = 120
MOST_LISTED = 5


class Phrase(NamedTuple):
    """What a fact says of its subject: `text`, then the name of the job `other`, then `rest`.

    `other` is the id of the job that the subject made way for or was cancelled because of, if
    there is one.
    """

    text: str
    other: str = ""
    rest: str = ""


def phrase(fact: Fact) -> Phrase:
    """Return what the fact says of its job or node. Any other fact gives a whole sentence."""
    said = PHRASES[type(fact)](fact)
    return Phrase(said) if isinstance(said, str) else said


def sentence(
    fact: Fact, name_of: Callable[[str], str], allocations: Mapping[str, facts.AllocationMade]
) -> str:
    """Return the fact as a sentence, such as `train (j3) on n1 was preempted for urgent (j4)`.

    `name_of` gives a job's name from its id, or "" if none is known. `allocations` tells the job
    and the node of an allocation.
    """

    def called(job: str) -> str:
        name = job and name_of(job)
        return f"{name} ({job})" if name and name != job else job

    subject = ""
    if isinstance(fact, facts.JobFact):
        subject = f"{called(fact.job)} "
    elif isinstance(fact, facts.NodeFact):
        subject = f"node {fact.node} "
    elif isinstance(fact, facts.AllocationFact):
        made = fact if isinstance(fact, facts.AllocationMade) else allocations.get(fact.allocation)
        subject = f"{called(made.job)} on {made.node} " if made else f"{fact.allocation} "
        if made and made is not fact and (made.rank or made.placeholder or made.replaces):
            subject = f"rank {made.rank} of {subject}"
    text, other, rest = phrase(fact)
    return f"{subject}{text}{called(other)}{rest}"


# The words for each type of fact

PHRASES: dict[type[Fact], Callable[[Any], str | Phrase]] = {
    facts.LeaderElected: lambda fact: (
        f"a scheduler began to lead in epoch {fact.epoch}{_if(' as ', fact.scheduler)}"
    ),
    facts.ClockStepped: lambda fact: f"the scheduler's clock was set {describe_step(fact.by_us)}",
    facts.LogRewound: lambda fact: (
        f"the log was found to have gone back, since {fact.node} knew of facts that it lacks"
    ),
    facts.InputRefused: lambda fact: (
        f"{fact.input}{_if(' from ', fact.user)} was refused{_if(': ', fact.reason)}"
    ),
    facts.ConfigApplied: lambda fact: f"a configuration was applied{_if(' by ', fact.user)}",
    facts.QueueConfigured: lambda fact: f"queue {fact.queue} was configured with {_limits(fact)}",
    facts.PolicyFailed: lambda fact: (
        f"the policy {fact.policy} failed, and easy stands in: {fact.detail}"
    ),
    facts.QueueDropped: lambda fact: f"queue {fact.queue} was dropped, and takes no new jobs",
    facts.PoolBlocked: lambda fact: (
        f"pool {fact.pool} was blocked until {_time(fact.until_us)} ({fact.reason})"
        f"{_if(': ', fact.detail)}"
    ),
    facts.PoolCapped: lambda fact: (
        f"pool {fact.pool} was capped at {fact.nodes} for gangs, until {_time(fact.until_us)}"
    ),
    facts.PoolUnblocked: lambda fact: f"pool {fact.pool} was unblocked",
    # Nodes
    facts.NodeRequested: lambda fact: (
        f"was requested from pool {fact.pool}, with {describe(fact.capacity)}"
    ),
    facts.NodeCreated: lambda fact: "was created by its provider, and began to boot",
    facts.NodeAbandoned: lambda fact: (
        f"was given up before it joined ({fact.reason}){_if(': ', fact.detail)}"
    ),
    facts.NodeDestroyed: lambda fact: "was destroyed by its provider",
    facts.NodeJoined: lambda fact: (
        f"joined with {describe(fact.capacity)}{_if(', until ', _time(fact.ends_us))}"
    ),
    facts.NodeResized: lambda fact: f"was resized to {describe(fact.capacity)}",
    facts.NodeRestarted: lambda fact: "came back with a new node-manager",
    facts.NodeHeld: lambda fact: f"was held{_if(': ', fact.reason)}",
    facts.NodeDraining: lambda fact: (
        f"was told to drain{_if(' by ', _time(fact.deadline_us))}{_if(': ', fact.reason)}"
    ),
    facts.NodeResumed: lambda fact: "was resumed",
    facts.NodeLost: lambda fact: f"was lost{_if(': ', fact.reason)}",
    facts.NodeReturned: lambda fact: "returned to service",
    facts.NodeObserved: lambda fact: _observed(fact),
    facts.NodeLeaving: lambda fact: f"began to leave{_if(': ', fact.reason)}",
    facts.NodeRemoved: lambda fact: "was removed",
    # Jobs and arrays
    facts.JobSubmitted: lambda fact: _submitted(fact),
    facts.ArraySubmitted: lambda fact: (
        f"{_submitted(fact)}, as an array of {size_of(fact.tasks.ranges):,}"
    ),
    facts.JobReprioritized: lambda fact: _new_priority(fact),
    facts.ArrayReprioritized: lambda fact: _new_priority(fact),
    facts.JobUpdated: lambda fact: (
        f"was updated{_if(' by ', fact.user)} to {describe(fact.resources)}, with "
        + (
            f"a time limit of {describe_duration(us)}"
            if (us := fact.time_limit_us)
            else "no time limit"
        )
        + f" and {fact.retries} {'retry' if fact.retries == 1 else 'retries'}"
    ),
    facts.JobHeld: lambda fact: f"was held{_if(' by ', fact.user)}",
    facts.JobResumed: lambda fact: f"was resumed{_if(' by ', fact.user)}",
    facts.GroupFormed: lambda fact: f"group {fact.group} was formed of {_some(fact.jobs)}",
    facts.JobDeferred: lambda fact: _deferred(fact),
    facts.ArrayTrimmed: lambda fact: _trimmed(fact),
    facts.JobReady: lambda fact: "became ready to start",
    facts.JobReserved: lambda fact: _reserved(fact),
    facts.JobUnreserved: lambda fact: f"gave up its reservation{_if(': ', fact.reason)}",
    facts.JobLocked: lambda fact: (
        f"was locked with token {fact.token}{_if(', to run on ', _some(fact.nodes))}"
        + (", ahead of others because it was overdue" if fact.overdue else "")
    ),
    facts.JobSent: lambda fact: f"was sent ahead to {fact.node}, to start as a task there exits",
    facts.JobRecalled: lambda fact: _recalled(fact),
    facts.JobUnlocked: lambda fact: _unlocked(fact),
    facts.JobCancelling: lambda fact: _cancelled("was to be cancelled", fact),
    facts.JobFinished: lambda fact: _finished(fact),
    facts.ArrayFinished: lambda fact: _finished(fact),
    # Allocations, whose subject is their job on their node
    facts.AllocationMade: lambda fact: _made(fact),
    facts.AllocationPrepared: lambda fact: "was prepared to start",
    facts.AllocationDispatched: lambda fact: (
        f"was accepted by the outside system{_if(' as ', fact.external)}"
    ),
    facts.AllocationWaiting: lambda fact: (
        f"was waiting in the outside system{_if(': ', fact.reason)}"
    ),
    facts.AllocationStarted: lambda fact: "started",
    facts.AllocationWarned: lambda fact: f"was sent {fact.signal}, ahead of its time limit",
    facts.AllocationStopping: lambda fact: _stopping(fact),
    facts.AllocationSignalled: lambda fact: f"was sent {fact.signal}",
    facts.AllocationReleased: lambda fact: _released(fact),
}

_STOP_REASONS = {
    "preempted": "was preempted",
    "replaced": "was to have its placeholder replaced",
    "timeout": "ran out of time",
    "cancelled": "was told to stop",
}
_VICTIM_RULES = {
    "priority": ", which has a higher priority",
    "guarantee": ", whose queue is below its guarantee",
    "shortfall": ", whose queue is below its guarantee of the resource that is short",
    "node": ", which is tied to that node",
    "max": ", because its queue was above its max",
    "drain": ", because the node was draining",
}
_RELEASE_REASONS = {
    "exited": "exited",
    "node-removed": "was released, because the node was leaving",
    "lost": "was given up for lost",
    "missing": "was released as missing",
    "start-failed": "failed to start",
    "evicted": "was evicted",
    "vanished": "vanished without an exit status",
}


def _limits(fact: facts.QueueConfigured) -> str:
    limits = (("max", fact.max), ("guarantee", fact.guaranteed))
    said = "; ".join(f"{name} {describe(amounts)}" for name, amounts in limits if amounts)
    return said or "no max and no guarantee"


def _observed(fact: facts.NodeObserved) -> str:
    found = f"did not show {_some(fact.absent)}" if fact.absent else "showed nothing missing"
    return f"{found} in a look that began at seq {fact.as_of}{'' if fact.ok else ' and failed'}"


def _submitted(fact: facts.Submitted) -> str:
    members = f"{fact.count} members of " if fact.count > 1 else ""
    return (
        f"was submitted{_if(' by ', fact.user)} to queue {fact.queue},"
        f" for {members}{describe(fact.resources)} at priority {fact.priority}"
    )


_DELAYS = {
    "overtaken": "{} overtook it",
    "claim": "{} claimed the room",
    "reservation": "{} has an older reservation",
    "overrun": "{} started or stopped late",
    "capacity": "a node or a limit shrank",
}


def _reserved(fact: facts.JobReserved) -> str:
    where = _if(" on ", _some(fact.nodes)) or " under its limits"
    when = "" if fact.start_by_us is None else f", to start by {rfc3339(fact.start_by_us)}"
    delay = _DELAYS.get(fact.delay, "").format(fact.cause) or fact.detail or fact.delay
    kind = "claim" if fact.kept else "reservation"
    return f"was given a {kind}{where}{when}{_if(', which is later because ', delay)}"


def _new_priority(fact: facts.JobReprioritized | facts.ArrayReprioritized) -> str:
    if fact.for_:
        return f"inherited priority {fact.priority} from {fact.for_}, which waits for it"
    if fact.own is not None:
        return f"went back to its own priority {fact.priority}"
    return f"was given priority {fact.priority}"


def _deferred(fact: facts.JobDeferred) -> str:
    awaited = (
        _some(fact.after + [f"group {each}" for each in fact.after_groups]),
        _if("the end of ", _some(fact.after_any)),
        _if("the failure of ", _some(fact.after_failed)),
        _if("each task of ", _some(fact.after_each)),
    )
    return (
        f"began to wait ({fact.reason}){_if(' for ', ' and '.join(filter(None, awaited)))}"
        f"{_if(' until ', _time(fact.until_us))}"
    )


def _trimmed(fact: facts.ArrayTrimmed) -> Phrase:
    size = size_of(fact.indexes)
    tasks = f"task {fact.indexes[0][0]}" if size == 1 else f"{size:,} tasks"
    theirs = "its counterpart" if size == 1 else "their counterparts"
    return Phrase(f"had {tasks} cancelled, because {theirs} in ", fact.cause, " did not succeed")


_RECALL_REASONS = {
    "held": "it was held",
    "cancelled": "it was cancelled",
    "changed": "it was changed",
    "node": "its node had changed",
    "config": "the configuration had changed",
    "room": "there was free room for it",
}


def _recalled(fact: facts.JobRecalled) -> Phrase:
    text = "was recalled from its node"
    if fact.for_:
        return Phrase(f"{text}, because ", fact.for_, " could use the room")
    return Phrase(text + _if(", because ", _RECALL_REASONS.get(fact.reason, fact.reason)))


_COSTS = {"start": "counted as a failed start", "node": "counted as a failure of its node"}


def _unlocked(fact: facts.JobUnlocked) -> Phrase:
    if fact.reason == "returned":
        return Phrase(f"came back unstarted from its node to its queue{_if(': ', fact.detail)}")
    text = f"gave up token {fact.token} and went back to its queue ({fact.reason}"
    cost = _COSTS.get(fact.spends) or _if("spent a ", fact.spends)
    rest = f"){_if(', which ', cost)}{_if(': ', fact.detail)}"
    return Phrase(f"{text} for " if fact.for_ else text, fact.for_, rest)


def _cancelled(verb: str, fact: facts.JobCancelling | facts.Finished) -> Phrase:
    if fact.cause:
        return Phrase(f"{verb} because of ", fact.cause, _if(": ", fact.reason))
    if fact.reason == "cancelled" or fact.reason.startswith("cancelled by "):
        return Phrase(verb + fact.reason.removeprefix("cancelled"))
    return Phrase(verb + _if(": ", fact.reason))


def _finished(fact: facts.Finished) -> Phrase:
    if fact.outcome == "cancelled":
        return _cancelled("was cancelled", fact)
    known = fact.outcome in ("succeeded", "failed")
    verb = fact.outcome if known else f"finished ({fact.outcome})"
    reason = _if(": ", fact.reason or (f"exit code {fact.exit_code}" if fact.exit_code else ""))
    return Phrase(f"{verb} because of " if fact.cause else verb, fact.cause, reason)


def _made(fact: facts.AllocationMade) -> str:
    verb = "was given a placeholder of" if fact.placeholder else "was allocated"
    rank = f", as rank {fact.rank}" if fact.rank else ""
    return (
        f"{verb} {describe(fact.resources)} under token {fact.token}{rank}"
        f"{_if(', on GPU ', _some(fact.gpus))}{_if(', in place of ', fact.replaces)}"
        f"{_if(', in the room of ', fact.predecessor)}"
    )


def _stopping(fact: facts.AllocationStopping) -> Phrase:
    verb = _STOP_REASONS.get(fact.reason, f"was told to stop ({fact.reason})")
    rule = _VICTIM_RULES.get(fact.law) or _if(", under the victim rule ", fact.law)
    if fact.law == "max" and fact.detail.endswith("above its max") and not fact.for_:
        return Phrase(verb, "", f", because {fact.detail}")
    return Phrase(
        f"{verb} for " if fact.for_ else verb, fact.for_ or "", rule + _if(": ", fact.detail)
    )


def _released(fact: facts.AllocationReleased) -> str:
    verb = _RELEASE_REASONS.get(fact.reason, f"was released ({fact.reason})")
    code = "" if fact.exit_code is None else f" with code {fact.exit_code}"
    return f"{verb}{code}{_if(': ', fact.detail)}"


def _if(lead: str, text: str | None) -> str:
    """Return the text after its leading words, or nothing if there is no text."""
    return f"{lead}{text}" if text else ""


def _some(names: Sequence[str]) -> str:
    more = len(names) - MOST_LISTED
    return ", ".join(names[:MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _time(at_us: int | None) -> str:
    return "" if at_us is None else describe_value("until_us", at_us)


# Inputs


def describe_inputs(batch: Iterable[inputs.AnyInput]) -> str:
    """Return the first few distinct inputs by type and sender, such as `job.cancel from ann`."""
    return ", ".join(list(dict.fromkeys(map(_describe_input, batch)))[:MOST_LISTED])


def _describe_input(each: inputs.AnyInput) -> str:
    if isinstance(each, inputs.Tick):
        return "a deadline"
    if isinstance(each, inputs.Request):
        return each.type + _if(" from ", each.user)
    lead = " from " if isinstance(each, inputs.FromNode) else " of "
    return each.type + _if(lead, getattr(each, "node", ""))


# Fields as they are

_AMOUNTS = {"resources", "capacity", "allocated", "max", "guaranteed", "user_max"}
_TIMES = {"until_us", "deadline_us", "ends_us", "review_us"}
_BOOKKEEPING = {
    "type",
    "spec",
    "settings",
    "class",
    "key",
    "home",
    "incarnation",
    "batch",
    "boot",
    "booted_us",
    "version",
}


def describe_event(event: Fact | inputs.Input) -> str:
    """Return the type and fields on one line: `allocation.made allocation=a1 job=j1 ...`.

    Fields that only do bookkeeping are left out. The JSON form has them all.
    """
    fields = msgspec.to_builtins(event).items()
    words = [
        f"{name.removesuffix('_us')}={describe_value(name, value)}"
        for name, value in fields
        if name not in _BOOKKEEPING
    ]
    return " ".join([event.type, *words])


def describe_value(name: str, value: Any) -> str:
    """Return the value of the field with this name, with amounts and times as people write them."""
    if name in _AMOUNTS and isinstance(value, dict):
        return f"({describe(value)})"
    if name == "by_us" and isinstance(value, int) and value < 0:
        return f"-{describe_duration(-value)}"
    if name.endswith("_us") and isinstance(value, int) and abs(value) < 2**57:
        return rfc3339(value) if name in _TIMES and value > 0 else describe_duration(value)
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = ",".join(value)
    bare = isinstance(value, str) and value and " " not in value
    text = str(value) if bare else msgspec.json.encode(value).decode()
    return text if len(text) <= MAX_VALUE_LENGTH else f"{text[:MAX_VALUE_LENGTH]}…"

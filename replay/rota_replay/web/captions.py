"""A fact in a few words, without its subject, so that most captions are shared by many facts."""

from rota_events import facts
from rota_events.model.ranges import size_of
from rota_events.model.resources import describe

_PLAIN = {
    facts.JobReady: "ready",
    facts.JobUnreserved: "reservation ended",
    facts.AllocationDispatched: "accepted by the outside system",
    facts.ConfigApplied: "configuration applied",
    facts.LeaderElected: "a scheduler began to lead",
}


def caption(fact: facts.Fact) -> str:
    text = _what(fact)
    if not isinstance(fact, facts.AllocationStopping) and (reason := getattr(fact, "reason", "")):
        text += f": {reason}"
    if (code := getattr(fact, "exit_code", None)) is not None:
        text += f", exit code {code}"
    if law := getattr(fact, "law", ""):
        text += f" by the {law} law"
    if spends := getattr(fact, "spends", ""):
        text += f", spending a {spends}"
    if detail := getattr(fact, "detail", ""):
        text += f" ({detail})"
    return text


def _what(fact: facts.Fact) -> str:
    match fact:
        case facts.ArraySubmitted():
            return f"submitted to {fact.queue} with {size_of(fact.tasks.ranges)} tasks"
        case facts.JobSubmitted():
            return f"submitted to {fact.queue}"
        case facts.JobLocked():
            return f"locked with token {fact.token}"
        case facts.AllocationMade():
            given = "placeholder of" if fact.placeholder else "allocated"
            return f"{given} {describe(fact.resources)}"
        case facts.Finished():
            return fact.outcome
        case facts.AllocationStopping():
            return "preempted" if fact.reason == "preempted" else f"stopping: {fact.reason}"
        case facts.AllocationSignalled():
            return f"sent {fact.signal}"
        case facts.JobReprioritized() | facts.ArrayReprioritized():
            return f"priority set to {fact.priority}"
        case facts.JobReserved():
            return f"room {'kept' if fact.kept else 'reserved'} on {', '.join(fact.nodes)}"
        case facts.NodeJoined() | facts.NodeResized() | facts.NodeRequested():
            return f"{fact.type.removeprefix('node.')} with {describe(fact.capacity)}"
        case facts.NodeObserved():
            found = f"absent: {', '.join(fact.absent) or 'none'}" if fact.ok else "the look failed"
            return f"looked at as of seq {fact.as_of}; {found}"
        case facts.QueueConfigured():
            limits = {"guaranteed": fact.guaranteed, "max": fact.max}
            said = [f"{name} {describe(amounts)}" for name, amounts in limits.items() if amounts]
            return f"queue {fact.queue}: {'; '.join(said) or 'no limits'}"
        case facts.QueueDropped():
            return f"queue {fact.queue} dropped"
        case facts.PoolBlocked() | facts.PoolUnblocked():
            return f"pool {fact.pool} {fact.type.removeprefix('pool.')}"
        case facts.InputRefused():
            return f"{fact.input} refused"
    return _PLAIN.get(type(fact)) or fact.type.partition(".")[2]

"""The facts of a chain, each as a sentence."""

from collections.abc import Callable, Mapping

from rota_events import facts
from rota_events.model.resources import describe
from rota_events.times import rfc3339
from rota_replay.wording import describe_event

LAWS = {
    "priority": "which has a higher priority",
    "guarantee": "whose queue is below its guarantee",
    "node": "which is tied to that node",
}
STOPS = {"preempted": "was preempted", "timeout": "ran out of time", "cancelled": "was stopped"}
RELEASES = {
    "node-removed": "was released, because the node was leaving",
    "lost": "was given up for lost",
    "missing": "was released as missing",
    "start-failed": "failed to start",
    "vanished": "vanished, and its exit status with it",
}


def _with(text: str, detail: str) -> str:
    return f"{text}: {detail}" if detail else text


class Narrator:
    def __init__(
        self, called: Callable[[str], str], made: Mapping[str, facts.AllocationMade]
    ) -> None:
        self._called = called
        self._made = made

    def tell(self, fact: facts.Fact) -> str:
        told = ""
        if isinstance(fact, facts.JobFact):
            told = self._of_job(fact)
            told = told and f"{self._called(fact.job)} {told}"
        elif isinstance(fact, facts.AllocationFact) and (made := self._made.get(fact.allocation)):
            told = self._of_allocation(fact)
            told = told and f"{self._called(made.job)} on {made.node} {told}"
        elif isinstance(fact, facts.NodeFact):
            told = _of_node(fact)
            told = told and f"node {fact.node} {told}"
        elif isinstance(fact, facts.QueueConfigured):
            limits = (("max", fact.max), ("guarantee", fact.guaranteed))
            said = "; ".join(f"{name} {describe(amounts)}" for name, amounts in limits if amounts)
            told = _with(f"queue {fact.queue} was configured", said)
        return told or describe_event(fact)

    def _of_job(self, fact: facts.JobFact) -> str:
        match fact:
            case facts.Submitted():
                whom = fact.user and f" by {fact.user}"
                asked = f"{describe(fact.resources)} at priority {fact.priority}"
                return f"was submitted{whom} to queue {fact.queue}, for {asked}"
            case facts.JobReprioritized() | facts.ArrayReprioritized():
                return f"was given priority {fact.priority}"
            case facts.JobHeld() | facts.JobResumed():
                return f"was {fact.type.partition('.')[2]}" + (fact.user and f" by {fact.user}")
            case facts.JobUnlocked():
                whom = fact.for_ and f" for {self._called(fact.for_)}"
                spent = ", which spent a retry" if fact.spends == "retry" else ""
                return f"went back to its queue ({fact.reason}{whom}){spent}"
            case facts.JobCancelling() if fact.reason.startswith("cancelled by "):
                return f"was to be {fact.reason}"
            case facts.JobCancelling():
                return _with("was to be cancelled", fact.reason.removeprefix("cancelled").strip())
            case facts.Finished() if fact.outcome == "cancelled":
                return "was cancelled"
            case facts.Finished():
                code = f"exit code {fact.exit_code}" if fact.exit_code else ""
                return _with(fact.outcome, fact.reason or code)
        return ""

    def _of_allocation(self, fact: facts.AllocationFact) -> str:
        match fact:
            case facts.AllocationStopping():
                whom = f" for {self._called(fact.for_)}" if fact.for_ else ""
                law = f", {LAWS[fact.law]}" if fact.law in LAWS else ""
                return _with(STOPS.get(fact.reason, fact.reason) + whom + law, fact.detail)
            case facts.AllocationReleased():
                exited = fact.reason == "exited" and f"exited with code {fact.exit_code}"
                said = exited or RELEASES.get(fact.reason, f"was released ({fact.reason})")
                return _with(said, fact.detail)
            case facts.AllocationStarted():
                return "started"
            case facts.AllocationMade():
                return "was given its room"
        return ""


def _of_node(fact: facts.NodeFact) -> str:
    match fact:
        case facts.NodeLeaving():
            return _with("began to leave", fact.reason)
        case facts.NodeLost():
            return _with("was lost", fact.reason)
        case facts.NodeRestarted():
            return "came back with a new node-manager, which did not have it"
        case facts.NodeDraining():
            deadline = "" if fact.deadline_us is None else f" by {rfc3339(fact.deadline_us)}"
            return _with(f"was to drain{deadline}", fact.reason)
        case facts.NodeObserved():
            look = f"a look that began at seq {fact.as_of}{'' if fact.ok else ', and failed'}"
            return f"did not show {', '.join(fact.absent[:5])} in {look}"
        case facts.NodeResized():
            return f"was resized to {describe(fact.capacity)}"
    return ""

"""Turns facts into the lines that the page shows, in which jobs and nodes are links."""

from msgspec import Struct

from rota_events import facts
from rota_events.facts import Entry, Fact
from rota_events.state import State
from rota_replay.inspect.explain.lookup import FactLookup
from rota_replay.inspect.history import FactFilter
from rota_replay.inspect.time_travel import LATEST, LogReplayer
from rota_replay.wording import phrase

is_notable = FactFilter(notable=True).keeps


def is_preemption(fact: Fact) -> bool:
    return isinstance(fact, facts.AllocationStopping) and fact.reason == "preempted"


class FactLine(Struct, kw_only=True):
    """A fact in words: its job or node, then `text`, then the job `other`, then `rest`.

    `broken` names the rules that the fact breaks.
    """

    seq: int
    at_us: int
    type: str
    job: str
    job_name: str
    node: str
    allocation: str
    text: str
    other: str
    other_name: str
    rest: str
    notable: bool
    broken: list[str] = []


class LineWriter:
    """Writes lines, for which it must know each job's name and each allocation's job and node.

    It looks in the facts that it has followed, then in the state, and only then in the log.
    """

    def __init__(self, replayer: LogReplayer, state: State | None = None) -> None:
        self._lookup, self._state = FactLookup(replayer, LATEST), state or State()
        self._names = {"": ""}
        self._places: dict[str, tuple[str, str]] = {}

    def follow(self, fact: Fact) -> None:
        if isinstance(fact, facts.Submitted):
            self._names[fact.job] = fact.name
        elif isinstance(fact, facts.AllocationMade):
            self._places[fact.allocation] = fact.job, fact.node

    def write(self, entry: Entry) -> FactLine:
        seq, at_us, fact = entry
        self.follow(fact)
        job, node = getattr(fact, "job", ""), getattr(fact, "node", "")
        allocation = getattr(fact, "allocation", "")
        if isinstance(fact, facts.AllocationFact):
            job, node = self._place(allocation)
        text, other, rest = phrase(fact)
        return FactLine(
            seq=seq,
            at_us=at_us,
            type=fact.type,
            job=job,
            job_name=self._name(job),
            node=node,
            allocation=allocation,
            text=text,
            other=other,
            other_name=self._name(other),
            rest=rest,
            notable=is_notable(entry),
        )

    def _name(self, job: str) -> str:
        if job not in self._names:
            known = self._state.jobs.get(job)
            self._names[job] = known.name if known else self._lookup.name_of(job)
        return self._names[job]

    def _place(self, allocation: str) -> tuple[str, str]:
        if known := self._state.allocations.get(allocation):
            return known.job, known.node
        if allocation not in self._places:
            named = (entry.fact for entry in self._lookup.replayer.about(allocation))
            made = next((each for each in named if isinstance(each, facts.AllocationMade)), None)
            self._places[allocation] = (made.job, made.node) if made else ("", "")
        return self._places[allocation]

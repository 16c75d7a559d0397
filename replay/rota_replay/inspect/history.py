"""Lists the facts about one id or about the whole cluster, each with its origin."""

from collections.abc import Iterable, Iterator
from heapq import merge
from typing import NamedTuple

import msgspec

from rota_events import facts
from rota_events.errors import BadInput, did_you_mean
from rota_events.facts import AllocationMade, Entry, JobFact, Submitted
from rota_events.inputs import FromNode, Request
from rota_events.log.citations import citation_of
from rota_events.model.references import parse_task, suggest
from rota_events.state import State
from rota_events.times import describe_duration, rfc3339
from rota_replay.inspect.config_changes import describe_config_change
from rota_replay.inspect.time_travel import LATEST, LogReplayer, Origin, Position, UnknownId
from rota_replay.wording import sentence

_NODE_TROUBLES = (facts.NodeLost, facts.NodeReturned, facts.NodeRestarted, facts.NodeLeaving)
_ALWAYS_NOTABLE = (
    facts.LeaderElected,
    facts.ClockStepped,
    facts.LogRewound,
    facts.InputRefused,
    facts.PolicyFailed,
    facts.ConfigApplied,
    facts.QueueConfigured,
    facts.QueueDropped,
    facts.PoolBlocked,
    facts.PoolCapped,
    facts.NodeLost,
    facts.NodeReturned,
    facts.NodeRestarted,
    facts.NodeResized,
    facts.NodeHeld,
    facts.NodeDraining,
    facts.NodeResumed,
    facts.JobHeld,
    facts.JobResumed,
    facts.JobUpdated,
    facts.JobCancelling,
    facts.ArrayTrimmed,
)


class FactHistory(NamedTuple):
    """The facts about one id, or about the whole cluster if `id` is empty.

    `origins` is keyed by `seq`, and is empty for a log of facts alone. `sentences` has one sentence
    for each fact.
    """

    id: str
    entries: list[Entry]
    origins: dict[int, Origin]
    sentences: list[str]


class FactFilter(NamedTuple):
    """Which facts to list: those from `since` on, of one of the `types`, and `notable` ones."""

    since: Position | None = None
    types: frozenset[str] = frozenset()
    notable: bool = False

    def keeps(self, entry: Entry) -> bool:
        return (not self.types or entry.fact.type in self.types) and (
            not self.notable or _is_notable(entry.fact)
        )


EVERYTHING = FactFilter()


def parse_types(texts: Iterable[str]) -> frozenset[str]:
    """Return the types of fact that the texts name, such as `node.lost,job.finished` or `node`."""
    found: set[str] = set()
    for name in (each.strip() for text in texts for each in text.split(",")):
        family = name.removesuffix("*").removesuffix(".") + "."
        if not (types := [e for e in facts.FACT_TYPES if e == name or e.startswith(family)]):
            families = sorted({each.partition(".")[0] for each in facts.FACT_TYPES})
            hint = did_you_mean(name[:80], [*facts.FACT_TYPES, *families])
            known = f" (the families are {', '.join(families)})"
            raise BadInput(f"--type: no fact is called {name[:80]!r}{hint or known}")
        found.update(types)
    return frozenset(found)


def _is_notable(fact: facts.Fact) -> bool:
    """Return whether the fact is a trouble, or a person's change to the cluster or to a job."""
    match fact:
        case facts.NodeLeaving() | facts.NodeAbandoned():
            return fact.reason not in ("idle", "unneeded")
        case facts.AllocationStopping():
            return fact.reason not in ("replaced", "cancelled")
        case facts.AllocationReleased():
            return fact.reason not in ("exited", "replaced", "cancelled", "preempted", "timeout")
        case facts.JobUnlocked():
            return bool(fact.spends)
        case facts.JobReprioritized() | facts.ArrayReprioritized():
            return fact.own is None
        case facts.Finished():
            return fact.outcome == "failed"
    return isinstance(fact, _ALWAYS_NOTABLE)


def cluster_history(
    replayer: LogReplayer, upto: Position = LATEST, chosen: FactFilter = EVERYTHING
) -> FactHistory:
    """Return the chosen facts of the whole cluster."""
    state = _state_before(replayer, chosen.since, upto)
    narrator = _Narrator(state)
    return _select(replayer, "", replayer.entries(state.seq, upto), chosen, narrator)


def _state_before(replayer: LogReplayer, since: Position | None, upto: Position) -> State:
    """Return the state before the first fact that is at or after `since`."""
    if since is None:
        return State()
    if since.seq != LATEST.seq:
        state = replayer.state_at(Position(seq=max(since.seq - 1, 0)))
    else:
        state = replayer.state_at(replayer.at_time(since.at_us - 1))
    if state.seq > upto.seq or (state.seq and upto.at_us < since.at_us < LATEST.at_us):
        raise BadInput("--since is after --until")
    return state


def _select(
    replayer: LogReplayer,
    ref: str,
    entries: Iterable[Entry],
    chosen: FactFilter,
    narrator: "_Narrator",
    after: int = 0,
) -> FactHistory:
    kept, sentences = [], []
    for entry in entries:
        if entry.seq > after and chosen.keeps(entry):
            kept.append(entry)
            sentences.append(narrator.tell(entry))
        else:
            narrator.follow(entry)
    return FactHistory(ref, kept, replayer.origins(entry.seq for entry in kept), sentences)


class _Narrator:
    """Puts facts into sentences, with what the state and the facts before them have said."""

    def __init__(self, state: State) -> None:
        self._config = state.config
        self._names = {job.id: job.name for job in state.jobs.values()}
        self._made = {
            each.id: AllocationMade(
                allocation=each.id,
                job=each.job,
                token=each.token,
                node=each.node,
                resources=each.resources,
                placeholder=each.placeholder,
                replaces=each.replaces,
                rank=each.rank,
            )
            for each in state.allocations.values()
        }
        self._lost_us = {n.name: n.lost_us for n in state.nodes.values() if n.lost_us is not None}

    def follow(self, entry: Entry) -> None:
        _, at_us, fact = entry
        if isinstance(fact, Submitted):
            self._names[fact.job] = fact.name
        elif isinstance(fact, AllocationMade):
            self._made[fact.allocation] = fact
        elif isinstance(fact, facts.ConfigApplied):
            self._config = fact.config
        elif isinstance(fact, facts.NodeLost):
            self._lost_us.setdefault(fact.node, at_us)
        elif isinstance(fact, facts.NodeReturned | facts.NodeRemoved):
            self._lost_us.pop(fact.node, None)

    def tell(self, entry: Entry) -> str:
        """Follow the fact, and return its sentence."""
        _, at_us, fact = entry
        remark = ""
        if isinstance(fact, facts.NodeReturned | facts.NodeLeaving) and fact.node in self._lost_us:
            length = describe_duration(at_us - self._lost_us[fact.node])
            remark = f", after it had been lost for {length}"
        elif isinstance(fact, facts.LeaderElected) and fact.epoch > 1:
            remark = ", after a restart or a takeover"
        elif isinstance(fact, facts.ConfigApplied):
            remark = describe_config_change(self._config, fact.config)
        self.follow(entry)
        return sentence(fact, lambda job: self._names.get(job, ""), self._made) + remark


def history_of(
    replayer: LogReplayer,
    ref: str,
    upto: Position = LATEST,
    user: str = "",
    chosen: FactFilter = EVERYTHING,
) -> FactHistory:
    """Return the facts about the thing with this id, or else about the job that `ref` means.

    A task that the log has not introduced has no facts of its own, so it is given its array's.
    A job's history also has the changes of scheduler in its life, and the troubles of its nodes.
    """
    # A fact may name a task that is not introduced, so a task always goes through the resolver.
    entries = [] if parse_task(ref) else list(replayer.about(ref, upto))
    if not entries:
        try:
            job, array = replayer.find_job(ref, upto, user)[1]
        except UnknownId:
            entries = _facts_about_other(replayer, ref, upto)
        else:
            ref, entries = job.id, list(replayer.about(job.id, upto))
            if array:
                shared = (e for e in replayer.about(array.id, upto) if _is_about(e, array.id))
                entries = sorted({each.seq: each for each in (*entries, *shared)}.values())
    if any(isinstance(each.fact, Submitted) and _is_about(each, ref) for each in entries):
        entries = sorted(
            {each.seq: each for each in (*entries, *_around(replayer, ref, entries, upto))}.values()
        )
    after = _state_before(replayer, chosen.since, upto).seq
    return _select(replayer, ref, entries, chosen, _Narrator(State()), after)


def _around(replayer: LogReplayer, job: str, own: list[Entry], upto: Position) -> Iterator[Entry]:
    """Yield each change of scheduler in the job's life, and each trouble of its nodes."""
    nodes: dict[str, str] = {}
    first = next(each.seq for each in own if _is_about(each, job))
    ends = (e.seq for e in own if isinstance(e.fact, facts.Finished) and e.fact.job == job)
    last = next(ends, None) or replayer.seq_at(upto)
    others = replayer.entries_of((facts.LeaderElected, *_NODE_TROUBLES), first, last)
    for entry in merge(own, others, key=lambda each: each.seq):
        fact = entry.fact
        if isinstance(fact, AllocationMade) and fact.job == job:
            nodes[fact.allocation] = fact.node
        elif isinstance(fact, facts.AllocationReleased):
            nodes.pop(fact.allocation, None)
        elif isinstance(fact, facts.LeaderElected) or (
            isinstance(fact, _NODE_TROUBLES) and fact.node in nodes.values()
        ):
            yield entry


def _facts_about_other(replayer: LogReplayer, ref: str, upto: Position) -> list[Entry]:
    """Return the facts about something that is not a job, or raise UnknownId if there is none."""
    if entries := list(replayer.about(ref, upto)):
        return entries
    state = replayer.state_at(upto)
    if ref in state.queues:
        return []
    hint = suggest(ref, [*state.nodes, *state.queues, *state.named])
    raise UnknownId(f"{replayer.source.name} names no job, node, allocation or queue {ref!r}{hint}")


def _is_about(entry: Entry, job: str) -> bool:
    return isinstance(entry.fact, JobFact) and entry.fact.job == job


def sender_of(origin: Origin) -> dict[str, str]:
    """Return the type of the input that caused a fact, and who sent it.

    The input itself is left out, because it may hold thousands of jobs.
    """
    if origin.input is None:
        return {"input": "scheduler"}
    if isinstance(origin.input, FromNode):
        return {"input": origin.input.type, "from": origin.input.node}
    if isinstance(origin.input, Request) and origin.input.user:
        return {"input": origin.input.type, "from": origin.input.user}
    return {"input": origin.input.type}


def fields_of(entry: Entry, origin: Origin | None) -> dict[str, object]:
    """Return a fact as it stands in the JSON of a history."""
    fact = msgspec.to_builtins(entry.fact)
    if citation := citation_of(entry):
        fact |= citation.fields()
    return {
        "seq": entry.seq,
        "at": rfc3339(entry.at_us),
        **fact,
        "caused_by": origin and sender_of(origin),
    }

"""Lists the facts about one job, node, allocation, queue or pool, each with its origin."""

from collections.abc import Iterator
from typing import NamedTuple

from rota_events import facts
from rota_events.facts import AllocationMade, Entry, JobFact, Submitted
from rota_events.model.references import parse_task, suggest
from rota_events.times import describe_duration
from rota_replay.inspect.time_travel import LATEST, LogReplayer, Origin, Position, UnknownId
from rota_replay.wording import sentence

_NODE_TROUBLES = (facts.NodeLost, facts.NodeReturned, facts.NodeRestarted, facts.NodeLeaving)


class FactHistory(NamedTuple):
    """The facts about one id.

    `origins` is keyed by `seq`, and is empty for a log of facts alone.
    """

    id: str
    entries: list[Entry]
    origins: dict[int, Origin]

    def sentences(self) -> list[str]:
        """Return each fact as a sentence. A job is named only if it was submitted among them."""
        told = [entry.fact for entry in self.entries]
        names = {fact.job: fact.name for fact in told if isinstance(fact, Submitted)}
        made = {fact.allocation: fact for fact in told if isinstance(fact, AllocationMade)}
        lost_us: dict[str, int] = {}
        sentences = []
        for _, at_us, fact in self.entries:
            text = sentence(fact, lambda job: names.get(job, ""), made)
            if isinstance(fact, facts.NodeLost):
                lost_us.setdefault(fact.node, at_us)
            elif isinstance(fact, facts.NodeReturned | facts.NodeLeaving) and fact.node in lost_us:
                text += (
                    f", after it had been lost for {describe_duration(at_us - lost_us[fact.node])}"
                )
            if isinstance(fact, facts.NodeReturned | facts.NodeRemoved):
                lost_us.pop(fact.node, None)
            sentences.append(text)
        return sentences


def history_of(
    replayer: LogReplayer, ref: str, upto: Position = LATEST, user: str = ""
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
    return FactHistory(ref, entries, replayer.origins(entry.seq for entry in entries))


def _around(replayer: LogReplayer, job: str, own: list[Entry], upto: Position) -> Iterator[Entry]:
    """Yield each change of scheduler in the job's life, and each trouble of its nodes."""
    nodes: dict[str, str] = {}
    for entry in replayer.entries(next(e.seq for e in own if _is_about(e, job)), upto):
        fact = entry.fact
        if isinstance(fact, AllocationMade) and fact.job == job:
            nodes[fact.allocation] = fact.node
        elif isinstance(fact, facts.AllocationReleased):
            nodes.pop(fact.allocation, None)
        elif isinstance(fact, facts.LeaderElected) or (
            isinstance(fact, _NODE_TROUBLES) and fact.node in nodes.values()
        ):
            yield entry
        elif isinstance(fact, facts.Finished) and fact.job == job:
            return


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

"""Lists the facts about one job, node, allocation, queue or pool, each with its origin."""

from typing import NamedTuple

from rota_events.facts import AllocationMade, Entry, JobFact, Submitted
from rota_events.model.references import parse_task, suggest
from rota_replay.inspect.time_travel import LATEST, LogReplayer, Origin, Position, UnknownId
from rota_replay.wording import sentence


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
        return [sentence(fact, lambda job: names.get(job, ""), made) for fact in told]


def history_of(
    replayer: LogReplayer, ref: str, upto: Position = LATEST, user: str = ""
) -> FactHistory:
    """Return the facts about the thing with this id, or else about the job that `ref` means.

    A task that the log has not introduced has no facts of its own, so it is given its array's.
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
    return FactHistory(ref, entries, replayer.origins(entry.seq for entry in entries))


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

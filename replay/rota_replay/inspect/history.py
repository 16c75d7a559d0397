"""The story of one job, node, allocation, queue or pool: its facts, each with its cause."""

from typing import NamedTuple

from rota_events.facts import Entry, JobFact
from rota_events.model.references import parse_task, suggest
from rota_replay.inspect.time_travel import LATEST, Cause, Position, Timeline, UnknownId


class Story(NamedTuple):
    """`causes` is by `seq`, and empty for a log of facts alone."""

    id: str
    entries: list[Entry]
    causes: dict[int, Cause]


def history_of(timeline: Timeline, ref: str, upto: Position = LATEST, user: str = "") -> Story:
    """Return the facts about the thing with this id, or else about the job that `ref` means.

    A task that the log has not introduced has no facts of its own, so it is given its array's.
    """
    # A fact may name a task that is not introduced, so a task always goes through the resolver.
    entries = [] if parse_task(ref) else list(timeline.about(ref, upto))
    if not entries:
        try:
            job, array = timeline.find_job(ref, upto, user)[1]
        except UnknownId:
            entries = _facts_about_other(timeline, ref, upto)
        else:
            ref, entries = job.id, list(timeline.about(job.id, upto))
            if array:
                shared = (e for e in timeline.about(array.id, upto) if _is_about(e, array.id))
                entries = sorted({each.seq: each for each in (*entries, *shared)}.values())
    return Story(ref, entries, timeline.causes(entry.seq for entry in entries))


def _facts_about_other(timeline: Timeline, ref: str, upto: Position) -> list[Entry]:
    """Return the facts about something that is not a job, or raise UnknownId if there is none."""
    if entries := list(timeline.about(ref, upto)):
        return entries
    state = timeline.state_at(upto)
    if ref in state.queues:
        return []
    hint = suggest(ref, [*state.nodes, *state.queues, *state.named])
    raise UnknownId(f"{timeline.source.name} names no job, node, allocation or queue {ref!r}{hint}")


def _is_about(entry: Entry, job: str) -> bool:
    return isinstance(entry.fact, JobFact) and entry.fact.job == job

"""The story of one job, node, allocation, queue or pool: its facts, each with its cause."""

from typing import NamedTuple

from rota_events.facts import Entry
from rota_replay.inspect.time_travel import LATEST, Cause, Position, Timeline, UnknownId


class Story(NamedTuple):
    """`causes` is by `seq`, and empty for a log of facts alone."""

    id: str
    entries: list[Entry]
    causes: dict[int, Cause]


def history_of(timeline: Timeline, ref: str, upto: Position = LATEST) -> Story:
    """`ref` is an id; failing that, the name of a job, which means the last seen with it."""
    entries = list(timeline.about(ref, upto))
    if not entries:
        try:
            ref = timeline.job(ref, upto)[1].id
        except UnknownId:
            state = timeline.state_at(upto)
            if ref not in state.queues:
                what = f"{timeline.source.name} names no job, node, allocation or queue {ref!r}"
                raise UnknownId(what, ref, [*state.nodes, *state.queues, *state.named]) from None
        entries = list(timeline.about(ref, upto))
    return Story(ref, entries, timeline.causes(entry.seq for entry in entries))

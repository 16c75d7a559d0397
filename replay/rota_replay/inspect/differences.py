"""What changed in a cluster between two positions, in the terms that `replay` shows."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, structs

from rota_events.errors import BadInput
from rota_events.protocol.views import view_cluster
from rota_replay.inspect.time_travel import Position, Timeline


class Change(Struct, kw_only=True):
    """Only the fields that differ. A side is None where the thing was not there."""

    kind: str
    id: str
    name: str
    before: dict[str, Any] | None
    after: dict[str, Any] | None


class Changes(Struct, kw_only=True):
    since: int
    seq: int
    changes: list[Change]


def changes_between(timeline: Timeline, since: Position, until: Position) -> Changes:
    before = view_cluster(timeline.state_at(since))
    after = view_cluster(*timeline.moment(until, after=before.seq))
    if after.seq < before.seq:
        raise BadInput(f"the first position (seq {before.seq}) is after the second ({after.seq})")
    changes = [
        *_compare("node", before.nodes, after.nodes),
        *_compare("queue", before.queues, after.queues),
        *_compare("job", before.jobs, after.jobs),
    ]
    return Changes(since=before.seq, seq=after.seq, changes=changes)


def _compare(kind: str, before: Iterable[Struct], after: Iterable[Struct]) -> Iterator[Change]:
    olds, news = ({getattr(v, kind): structs.asdict(v) for v in side} for side in (before, after))
    for key, fields in (olds | news).items():
        old, new = olds.get(key), news.get(key)
        if old == new:
            continue
        if old and new:
            differing = [field for field in new if old[field] != new[field]]
            old, new = ({field: side[field] for field in differing} for side in (old, new))
        yield Change(kind=kind, id=key, name=fields.get("name", ""), before=old, after=new)

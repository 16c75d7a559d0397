"""Finds what changed in a cluster between two positions, in the fields that `rota replay` shows."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, structs

from rota_events.errors import BadInput
from rota_events.protocol.views import view_cluster
from rota_replay.inspect.time_travel import LogReplayer, Position


class Change(Struct, kw_only=True):
    """The fields that differ in one node, queue or job.

    A side is None if the thing did not exist then.
    """

    kind: str
    id: str
    name: str
    before: dict[str, Any] | None
    after: dict[str, Any] | None


class Changes(Struct, kw_only=True):
    """Everything that differs between the state at `since` and the state at `seq`."""

    since: int
    seq: int
    changes: list[Change]


def changes_between(replayer: LogReplayer, since: Position, until: Position) -> Changes:
    """Return the nodes, queues and jobs that differ between the two positions."""
    before = view_cluster(replayer.state_at(since))
    after = view_cluster(*replayer.state_and_finished(until, after=before.seq))
    if after.seq < before.seq:
        raise BadInput(f"the first position (seq {before.seq}) is after the second ({after.seq})")
    changes = [
        *_compare("node", before.nodes, after.nodes),
        *_compare("queue", before.queues, after.queues),
        *_compare("job", before.jobs, after.jobs),
    ]
    return Changes(since=before.seq, seq=after.seq, changes=changes)


def _compare(kind: str, before: Iterable[Struct], after: Iterable[Struct]) -> Iterator[Change]:
    olds, unread = ({getattr(v, kind): structs.asdict(v) for v in side} for side in (before, after))
    for key, fields in (olds | unread).items():
        old, new = olds.get(key), unread.get(key)
        if old == new:
            continue
        if old and new:
            differing = [field for field in new if old[field] != new[field]]
            old, new = ({field: side[field] for field in differing} for side in (old, new))
        yield Change(kind=kind, id=key, name=fields.get("name", ""), before=old, after=new)

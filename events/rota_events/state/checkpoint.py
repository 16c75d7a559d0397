"""Takes a state back to an earlier fact, which the fold cannot do.

Most of a restore's time goes into decoding and linking every job and allocation. Two states a few
facts apart share nearly all of them, so only those whose bytes differ are decoded and linked again.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec
from msgspec.structs import replace

from rota_events.state.cluster import Snapshot, State
from rota_events.state.dependencies import Dependencies, discard
from rota_events.state.entities import Allocation, Job, Node

_Entity = TypeVar("_Entity")

_encode = msgspec.json.Encoder().encode


class Checkpoint:
    """A copy in memory of a state as it was at the fact `seq`."""

    def __init__(self, state: State) -> None:
        self.seq = state.seq
        self._nodes = _EncodedTable(state.nodes, Node)
        self._jobs = _EncodedTable(state.jobs, Job)
        self._allocations = _EncodedTable(state.allocations, Allocation)
        self._rest = _encode(replace(state.snapshot, nodes={}, jobs={}, allocations={}))

    def restore(self, state: State) -> None:
        """Change the state into this one. The checkpoint can be used again."""
        self._allocations.remove_changed(state.allocations, state.link_allocation)
        for job in self._jobs.remove_changed(state.jobs, state.link_job):
            discard(state.named, job.name, job.id)
        self._nodes.remove_changed(state.nodes, state.link_node)

        kept = state.snapshot = msgspec.json.decode(self._rest, type=Snapshot)
        state.queues, state.pools = kept.queues, kept.pools
        kept.nodes, kept.jobs, kept.allocations = state.nodes, state.jobs, state.allocations
        self._nodes.add_lacking(state.nodes, state.link_node)
        names = {job.name for job in self._jobs.add_lacking(state.jobs, state.link_job)}
        self._allocations.add_lacking(state.allocations, state.link_allocation)

        # The `link_*` methods do not keep these indexes.
        state.index_queues()
        state.dependencies = Dependencies(state.jobs, kept.groups)
        for name in names:
            state.named.pop(name, None)
        for job in state.jobs.values():
            if job.name in names:
                state.name_job(job)
            if job.after or job.after_groups or job.after_each:
                state.dependencies.inheritance.link(job, 1)


class _EncodedTable(Generic[_Entity]):
    """The bytes of each entity in one of a state's tables."""

    def __init__(self, table: dict[str, _Entity], kind: type[_Entity]) -> None:
        self._encoded = dict(zip(table, map(_encode, table.values()), strict=True))
        self._decode = msgspec.json.Decoder(kind).decode

    def remove_changed(
        self, table: dict[str, _Entity], link: Callable[[_Entity, int], None]
    ) -> list[_Entity]:
        """Unlink and return what is not as it was kept."""
        kept = self._encoded.get
        keys = [key for key, each in table.items() if _encode(each) != kept(key)]
        changed = list(map(table.pop, keys))
        for each in changed:
            link(each, -1)
        return changed

    def add_lacking(
        self, table: dict[str, _Entity], link: Callable[[_Entity, int], None]
    ) -> list[_Entity]:
        """Link and return what the table lacks, and put the table in the order that was kept."""
        kept = self._encoded
        lacking = {key: self._decode(each) for key, each in kept.items() if key not in table}
        if lacking:
            table.update(lacking)
            entities = list(map(table.__getitem__, kept))
            table.clear()
            table.update(zip(kept, entities, strict=True))
        for each in lacking.values():
            link(each, 1)
        return list(lacking.values())

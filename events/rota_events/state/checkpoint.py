"""Takes a state back to an earlier fact, which the fold cannot do.

Most of a restore's time goes into linking every job and allocation. Two states a few facts apart
share nearly all of them, so only those that differ are linked again.
"""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from rota_events.state.cluster import Snapshot, State
from rota_events.state.dependencies import Dependencies

_Entity = TypeVar("_Entity")

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Snapshot).decode


class Checkpoint:
    """A copy in memory of a state as it was at the fact `seq`."""

    def __init__(self, state: State) -> None:
        self.seq = state.seq
        self._encoded = _encode(state.snapshot)

    @cached_property
    def _snapshot(self) -> Snapshot:
        encoded, self._encoded = self._encoded, b""
        return _decode(encoded)

    def restore(self, state: State) -> None:
        """Change the state into this one. The checkpoint can be used again."""
        kept = self._snapshot
        differing = replace(
            kept,
            allocations=_unlink_changed(state.allocations, kept.allocations, state.link_allocation),
            jobs=_unlink_changed(state.jobs, kept.jobs, state.link_job),
            nodes=_unlink_changed(state.nodes, kept.nodes, state.link_node),
        )
        copy = state.snapshot = _decode(_encode(differing))
        state.queues, state.pools = copy.queues, copy.pools
        state.nodes = copy.nodes = _link(copy.nodes, state.nodes, kept.nodes, state.link_node)
        state.jobs = copy.jobs = _link(copy.jobs, state.jobs, kept.jobs, state.link_job)
        state.allocations = copy.allocations = _link(
            copy.allocations, state.allocations, kept.allocations, state.link_allocation
        )
        # The `link_*` methods do not keep these indexes, which are quick to build.
        state.named, state.dependencies = {}, Dependencies(copy.jobs, copy.groups)
        for job in copy.jobs.values():
            state.name_job(job)
            if job.after or job.after_groups or job.after_each:
                state.dependencies.inheritance.link(job, 1)


def _unlink_changed(
    present: dict[str, _Entity], kept: dict[str, _Entity], link: Callable[[_Entity, int], None]
) -> dict[str, _Entity]:
    """Remove from `present` what is not as it was kept, and return what it then lacks."""
    for key in [key for key, each in present.items() if each != kept.get(key)]:
        link(present.pop(key), -1)
    return {key: each for key, each in kept.items() if key not in present}


def _link(
    lacking: dict[str, _Entity],
    present: dict[str, _Entity],
    kept: dict[str, _Entity],
    link: Callable[[_Entity, int], None],
) -> dict[str, _Entity]:
    """Link what was lacking, and return it with what is present, in the order of `kept`."""
    for each in lacking.values():
        link(each, 1)
    return kept | present | lacking

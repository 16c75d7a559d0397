"""Finds the queues from which another may reclaim, without comparing every pair of queues."""

from collections.abc import Iterator

from rota_events.model.config import lineage
from rota_events.state import State
from rota_events.state.waiting import QueueKey
from rota_services.scheduler.core.capacity.limits import settled_usage
from rota_services.scheduler.core.capacity.shares import diverging_queues


class Borrowers:
    """The queues whose preemptible work lies above a guarantee. Call `forget` after any charge.

    A queue that is within its guarantee shields all below it from the queues outside it. So each
    queue is filed under the nearest that shields it, and may be taken from by those under that one.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._filed: dict[str | None, dict[str, list[QueueKey]]] = {}
        """For one resource, or with None for all together. Those that nothing shields are at ""."""

    def forget(self) -> None:
        self._filed.clear()

    def with_spare(self, queue: str) -> Iterator[QueueKey]:
        """Yield the queues on whose side, as seen from `queue`, none uses only its guarantee."""
        return self._unshielded(queue, None)

    def of_resource(self, queue: str, name: str) -> Iterator[QueueKey]:
        """Yield the queues where `shortfall` may find more of a resource than `guarantee` does."""
        for other in self._unshielded(queue, name):
            ours, theirs = diverging_queues(queue, other.queue)
            guarantees = [self._state.queues[each].settings.guaranteed for each in ours + theirs]
            if any(each.keys() - {name} for each in guarantees) and any(
                name in each for each in guarantees[: len(ours)]
            ):
                yield other

    def _unshielded(self, queue: str, name: str | None) -> Iterator[QueueKey]:
        if (filed := self._filed.get(name)) is None:
            filed = self._filed[name] = {}
            for other, running in self._state.preemptible.items():
                if running:
                    shields = (e for e in reversed(lineage(other.queue)) if self._shields(e, name))
                    filed.setdefault(next(shields, ""), []).append(other)
        for above in ("", *lineage(queue)):
            yield from (other for other in filed.get(above, ()) if other.queue != queue)

    def _shields(self, queue: str, name: str | None) -> bool:
        guaranteed, usage = (
            self._state.queues[queue].settings.guaranteed,
            self._state.in_queue(queue),
        )
        names = [each for each in guaranteed if each in usage.used] if name is None else [name]
        return bool(names) and all(settled_usage(usage, e) <= guaranteed.get(e, 0) for e in names)

"""Finds the queues from which another may reclaim, without comparing every pair of queues."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from rota_events.model.config import lineage
from rota_events.model.resources import COUNTLESS, Resources
from rota_events.state import State
from rota_events.state.entities import Allocation
from rota_events.state.preemptible import ByPreference, PreemptibleAllocations
from rota_events.state.waiting import QueueKey
from rota_services.scheduler.core.capacity.limits import settled_usage
from rota_services.scheduler.core.capacity.shares import diverging_queues
from rota_services.scheduler.core.preemption.victims import Budget


def spare(state: State, queue: str, name: str) -> int:
    """Return by how much the queue is above its guarantee of a resource, or below if negative."""
    guaranteed = state.queues[queue].settings.guaranteed.get(name, 0)
    return settled_usage(state.in_queue(queue), name) - guaranteed


def draws_on(state: State, queue: str, victim: Allocation, counted: Iterable[str]) -> Budget | None:
    """Return what taking the victim draws on one queue's spare, or None if that is too little."""
    guaranteed = state.queues[queue].settings.guaranteed
    spares = {name: spare(state, queue, name) for name in counted if name in guaranteed}
    met = [name for name, amount in spares.items() if amount >= 0]
    if spares and (not met or any(victim.resources[name] > spares[name] for name in met)):
        return None
    return {(queue, name): victim.resources[name] for name in met}


class Borrowers:
    """The queues whose preemptible work lies above a guarantee. Call `forget` after any charge.

    A queue with too little above its guarantee *shields* the work below it from the queues outside
    it. So each queue is filed under the nearest that shields it, which may be itself, and only
    those under that one may take from it.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._filed: dict[str | None, dict[str, list[QueueKey]]] = {}
        """For one resource, or with None for all together. Those that nothing shields are at ""."""

    def forget(self) -> None:
        self._filed.clear()

    def with_spare(self, queue: str) -> Iterator[QueueKey]:
        """Yield the queues from which `guarantee` may be able to take for `queue`."""
        return self._unshielded(queue, None)

    def of_resource(self, queue: str, name: str) -> Iterator[QueueKey]:
        """Yield the queues where `shortfall` may find more of a resource than `guarantee` does."""
        for other in self._unshielded(queue, name) if self._guaranteed - {name} else ():
            ours, theirs = diverging_queues(queue, other.queue)
            guarantees = [self._state.queues[each].settings.guaranteed for each in ours + theirs]
            if any(each.keys() - {name} for each in guarantees) and any(
                name in each for each in guarantees[: len(ours)]
            ):
                yield other

    def most_to_lose(self) -> dict[QueueKey, Resources]:
        """Return every queue that another may take from, with any known bounds on how much.

        `shortfall` may push a queue below its guarantees of the other resources, and the queues
        below a parent may take from its own jobs. There no bound is known.
        """
        state, several = self._state, len(self._guaranteed) > 1
        parents = {name.rpartition(".")[0] for name in state.queues}

        def bounds(queue: str) -> Resources:
            names = () if several or queue in parents else state.queues[queue].settings.guaranteed
            return {name: spare(state, queue, name) for name in names}

        return {
            other: bounds(other.queue)
            for name in (None, *(self._guaranteed if several else ()))
            for shield, others in self._by_shield(name).items()
            for other in others
            if shield != other.queue or shield in parents
        }

    @cached_property
    def _guaranteed(self) -> set[str]:
        """The resources of which any queue has a guarantee."""
        return {
            name for each in self._state.preempting.values() for name in each.settings.guaranteed
        }

    def _unshielded(self, queue: str, name: str | None) -> Iterator[QueueKey]:
        filed = self._by_shield(name)
        for above in ("", *lineage(queue)):
            yield from (other for other in filed.get(above, ()) if other.queue != queue)

    def _by_shield(self, name: str | None) -> dict[str, list[QueueKey]]:
        if (filed := self._filed.get(name)) is None:
            filed = self._filed[name] = {}
            for other, running in self._state.preemptible.items():
                if running:
                    upwards = reversed(lineage(other.queue))
                    shield = next((e for e in upwards if self._shields(e, running, name)), "")
                    filed.setdefault(shield, []).append(other)
        return filed

    def _shields(self, queue: str, running: PreemptibleAllocations, name: str | None) -> bool:
        state = self._state
        if name is not None:
            return spare(state, queue, name) <= 0
        used = state.queues[queue].settings.guaranteed.keys() & state.in_queue(queue).used.keys()
        return bool(used) and (
            all(spare(state, queue, each) <= 0 for each in used)
            or not any(self._can_spare_any(queue, each) for each in running.by_size.values())
        )

    def _can_spare_any(self, queue: str, alike: ByPreference) -> bool:
        """Return whether the queue can spare the whole job of any of these of one size."""
        state, one = self._state, alike[0]
        if (draws := draws_on(state, queue, one, one.resources)) is None:
            return False
        most = min((spare(state, *key) // n for key, n in draws.items() if n), default=COUNTLESS)
        jobs = (state.jobs[each.job] for each in alike)
        return any(min(job.count, len(job.allocations)) <= most for job in jobs)

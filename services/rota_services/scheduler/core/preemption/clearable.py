"""Shows, without a search for victims, that no node could be cleared for a job.

A search that fails has gone over every queue that has borrowed. If hundreds of queues are owed room
that cannot be cleared, each would do so again in every decision. This test rules out only jobs
whose search would fail, so it changes no decision to preempt.
"""

from collections import defaultdict
from collections.abc import Iterable

from rota_events.model.resources import Resources, add, fits
from rota_events.state import State
from rota_events.state.entities import Allocation
from rota_events.state.waiting import Shape
from rota_services.scheduler.core.capacity.limits import room_after_stops
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.preemption.borrowers import Borrowers


class ClearableRoom:
    """The room on each node if all were stopped that any untied job may take.

    It costs about as much to work out as a search that fails, and holds until anything is charged.
    """

    def __init__(self, state: State, node_index: NodeIndex, borrowers: Borrowers) -> None:
        self._node_index = node_index
        self._holds: dict[Shape, bool] = {}
        self._rooms: dict[str, Resources] = {
            name: {
                resource: room_after_stops(state.on_node(name), amount, resource)
                for resource, amount in node.capacity.items()
            }
            for name, node in state.nodes.items()
        }
        most_to_lose = borrowers.most_to_lose()
        for key, running in state.preemptible.items():
            if state.queues[key.queue].settings.preempt_lower_priority:
                self._add(running.together, {})
            elif key in most_to_lose:
                self._add(running.together, most_to_lose[key])

    def _add(self, victims: Iterable[Allocation], most: Resources) -> None:
        """Add what one queue's victims hold on each node, up to the `most` that it may lose."""
        held: dict[str, Resources] = defaultdict(dict)
        for each in victims:
            add(held[each.node], each.resources)
        for node, amounts in held.items():
            freed = {name: min(amount, most.get(name, amount)) for name, amount in amounts.items()}
            add(self._rooms.setdefault(node, {}), freed)

    def could_hold(self, shape: Shape) -> bool:
        """Return False if no node could take even one member of this shape."""
        if shape not in self._holds:
            capable = self._node_index.capable(shape)
            self._holds[shape] = any(fits(shape.need, self._rooms[name]) for name in capable)
        return self._holds[shape]

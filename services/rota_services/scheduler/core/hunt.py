"""Which nodes to try for a preemption, and in what order."""

from collections.abc import Iterator
from itertools import chain

from rota_events.entities import Job
from rota_events.waiting import Shape
from rota_services.scheduler.core.fitness import nodes_to_avoid, would_outlast
from rota_services.scheduler.core.laws import Laws, preference
from rota_services.scheduler.core.rooms import Rooms
from rota_services.scheduler.core.turn import Turn


class Hunt:
    """Shared by the jobs of one line in one pass, in which victims only get fewer.

    A node on which one of them found no plan is `barren` for the rest. Without that, a queue that
    reclaims a thousand nodes would search the same ones a thousand times.
    """

    def __init__(self, turn: Turn, rooms: Rooms, shape: Shape) -> None:
        self._turn = turn
        self._rooms = rooms
        self._shape = shape
        self._barren_up_to: tuple[int, int] | None = None
        self.barren: set[str] = set()

    def nodes(self, job: Job, laws: Laws, first: list[str]) -> Iterator[str]:
        """Those that may need no victim, and then by their most preferred victim."""
        state, rooms = self._turn.state, self._rooms
        capable = rooms.capable(self._shape)
        free = (node.name for node in rooms.fitting(self._shape, job.resources))
        seen = set(nodes_to_avoid(state, job, self._turn.now_us))
        for name in chain(first, free, rooms.clearing(job.resources), self._occupied(laws, seen)):
            if name in capable and name not in seen:
                seen.add(name)
                if not would_outlast(job, state.nodes[name], self._turn.now_us):
                    yield name

    def _occupied(self, laws: Laws, seen: set[str]) -> Iterator[str]:
        capable = self._rooms.capable(self._shape)
        all_barren = True
        for each in laws.exposed(after=self._barren_up_to):
            name = each.node
            useful = name in capable and name not in self.barren
            if useful and name not in seen and (useful := bool(laws.law_for(each))):
                yield name
            all_barren = all_barren and (not useful or name in self.barren)
            if all_barren:
                self._barren_up_to = preference(each)

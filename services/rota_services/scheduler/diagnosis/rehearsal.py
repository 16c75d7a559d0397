"""The real pass, run so that it changes nothing, to see what stands before one job's turn."""

from rota_events.facts import AnyFact
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.waiting import Lane, Line
from rota_services.scheduler.core.backfill.windows import Hold
from rota_services.scheduler.core.capacity.limits import Limit
from rota_services.scheduler.core.capacity.node_index import Rooms
from rota_services.scheduler.core.decision import Turn
from rota_services.scheduler.core.placement.ordering import Cursor, first_other
from rota_services.scheduler.core.placement.placement_pass import Pass


def rooms_of(state: State) -> Rooms:
    """An index of one's own. It leaves the state's news of nodes for the scheduler's."""
    news, state.changed_nodes = state.changed_nodes, dict.fromkeys(state.nodes)
    rooms = Rooms(state, on_change=lambda name: None)
    rooms.catch_up()
    state.changed_nodes = news
    return rooms


class DryTurn(Turn):
    def emit(self, fact: AnyFact) -> None:
        pass


class Rehearsal(Pass):
    """Nobody is served, as in the pass that left the job waiting.

    `before` are the lines considered before the job's, `binding` the holds that it must fit around,
    and `head` the job at which its queue stopped, if its turn never came.
    """

    def __init__(self, turn: DryTurn, rooms: Rooms, job: Job) -> None:
        super().__init__(turn, rooms)
        self._job = job
        self._reached = False
        self.before: dict[Line, None] = {}
        self.binding: list[Hold] = []
        self.head: Job | None = None
        self.run()
        if not self._reached:
            self.binding = self._holds.binding(job)

    def _consider(self, cursor: Cursor) -> None:
        if cursor.next is None or self._reached:
            cursor.next = None
            return
        line = cursor.next[1]
        if line is self._state.waiting.line_of.get(self._job.id):
            self._reached, self.head = True, None
            self.binding = self._holds.binding(self._job)
            return
        self.before[line] = None
        was_backfilling = cursor.backfilling
        super()._consider(cursor)
        ours = line.lane == Lane(self._job.queue, self._job.test)
        if ours and cursor.backfilling and not was_backfilling:
            self.head = first_other(self._state, line)

    def _surely_waits(self, cursor: Cursor, line: Line) -> bool:
        return False

    def _start(self, job: Job, line: Line, limits: list[Limit]) -> bool:
        return False

    def _preempt(self, cursor: Cursor, job: Job, line: Line, limits: list[Limit]) -> bool:
        return False

    def _is_hopeless(self, job: Job, line: Line, blocking: list[Limit]) -> bool:
        if hopeless := super()._is_hopeless(job, line, blocking):
            del self.before[line]
        return hopeless

    def _might_be_served(self, lane: Lane) -> set[Line]:
        return set(self._state.waiting.lanes[lane].values())

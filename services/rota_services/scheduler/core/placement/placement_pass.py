"""One pass over the waiting work.

Jobs with room kept for them go first. Then the queues take turns by share, each offering its
lines in order. A job starts if it can; else it is promised a pool's node; else it preempts; and
else, if it is its queue's head, it holds its place while later jobs backfill around it.
"""

from collections.abc import Hashable
from itertools import islice

from rota_events.state.entities import Job
from rota_events.state.waiting import Lane, Line
from rota_services.scheduler.core.backfill.windows import Holds, held_back_by
from rota_services.scheduler.core.capacity.eligibility import members_in_pools, would_outlast
from rota_services.scheduler.core.capacity.limits import Limit, limits_of
from rota_services.scheduler.core.capacity.node_index import Rooms
from rota_services.scheduler.core.capacity.shares import Shares
from rota_services.scheduler.core.decision import Turn
from rota_services.scheduler.core.lifecycle.dispatch import start
from rota_services.scheduler.core.placement import scale_up as pools
from rota_services.scheduler.core.placement.claims import may_start_now, serve_kept
from rota_services.scheduler.core.placement.node_choice import choose_nodes
from rota_services.scheduler.core.placement.ordering import Cursor, first_other, whose_turn
from rota_services.scheduler.core.preemption.candidates import Hunt, Yields
from rota_services.scheduler.core.preemption.enforcement import enforce_maxes
from rota_services.scheduler.core.preemption.planner import Planner, carry_out
from rota_services.scheduler.core.preemption.rules import Laws, may_preempt_from, may_preempt_now

PREEMPTORS_TRIED = 8
"""Lines of one queue for which a pass looks for victims in vain before it gives up."""


def place(turn: Turn, rooms: Rooms) -> int | None:
    """Returns when placing could next turn out differently though nothing else has changed."""
    wakes = list(enforce_maxes(turn))
    while True:
        rooms.catch_up()
        if turn.state.reserved:
            serve_kept(turn, rooms)
        current = Pass(turn, rooms)
        if current.run():
            return min(wakes + current.wakes, default=None)


class Pass:
    def __init__(self, turn: Turn, rooms: Rooms) -> None:
        self._turn = turn
        self._state = turn.state
        self._rooms = rooms
        self._shares = Shares(turn.state)
        self._holds = Holds(turn, rooms)
        self._hopeful: dict[Lane, list[Line]] | None = None
        self._hunts: dict[tuple[Line, Hashable], Hunt] = {}
        self._yields = Yields(turn.state, rooms)
        self._preempting: dict[Lane, bool] = {}
        self._claimed_free_room = False
        self.wakes: list[int] = []

    def run(self) -> bool:
        """False if it must be run again, because it changed what it had already gone past."""
        state, turn = self._state, self._turn
        cursors = [
            Cursor(state, lane, self._shares, turn.now_us)
            for lane, lines in state.waiting.lanes.items()
            if lines
        ]
        unlocks = turn.unlocks
        while cursors := [cursor for cursor in cursors if cursor.next]:
            cursor = whose_turn(cursors, self._shares)
            self._consider(cursor)
            if turn.unlocks != unlocks or self._claimed_free_room:
                return False
            while cursor.backfilling and cursor.next and self._surely_waits(cursor, cursor.next[1]):
                cursor.advance(cursor.next[1], served=False)
        return not self._holds.close()

    def _surely_waits(self, cursor: Cursor, line: Line) -> bool:
        """A short cut past lines that considering would leave as they are. Room only shrinks."""
        if self._state.pools or self._tries_preempting(cursor, line):
            return False
        few = self._rooms.few_that_may_fit(line.shape)
        return few is not None and (
            not few or self._holds.shut_out(first_other(self._state, line), few)
        )

    def _consider(self, cursor: Cursor) -> None:
        if cursor.next is None:
            return
        line = cursor.next[1]
        job = first_other(self._state, line)
        limits = limits_of(self._state, job)
        blocking = [limit for limit in limits if limit.blocks(job)]
        may_start = not blocking and not line.claimants
        if (may_start and self._start(job, line, limits)) or self._preempt(
            cursor, job, line, limits
        ):
            self._rooms.catch_up()
            self._shares.forget(line.lane)
            self._preempting.clear()
            cursor.advance(line, served=True)
        elif cursor.backfilling or self._is_hopeless(job, line, blocking):
            cursor.advance(line, served=False)
        elif blocking and blocking[0].user is not None:
            if not blocking[0].full_of_jobs:
                self._holds.add(job, blocking[:1], with_nodes=False)
            cursor.advance(line, served=False)
        elif any(limit.full_of_jobs for limit in blocking):
            cursor.next = None
        elif self._holds.yields_to_elder(job):
            cursor.advance(line, served=False)
        else:
            self._holds.add(job, limits, with_nodes=not blocking)
            self._wake_when_outlasted(job, line)
            cursor.backfill(line, self._might_be_served)

    def _start(self, job: Job, line: Line, limits: list[Limit]) -> bool:
        turn, rooms, shape = self._turn, self._rooms, line.shape
        in_pools = bool(self._state.pools) and members_in_pools(self._state, job, shape) > 0
        if not in_pools and not rooms.fits_anywhere(shape):
            return False
        binding = self._holds.binding(job)
        if binding and any(held_back_by(binding, job, limit) for limit in limits):
            return False
        nodes = choose_nodes(turn, rooms, job, shape, binding)
        if len(nodes) == job.count:
            start(turn, job, nodes)
        elif not (in_pools and pools.promise(turn, rooms, job, shape, nodes)):
            return False
        self._holds.served(job, nodes, binding, limits)
        return True

    def _preempt(self, cursor: Cursor, job: Job, line: Line, limits: list[Limit]) -> bool:
        state, turn = self._state, self._turn
        if not self._tries_preempting(cursor, line):
            return False
        if any(limit.never_admits(job) for limit in limits):
            return False
        if not self._rooms.capable(line.shape):
            return False
        cursor.plans_failed += 1
        laws = Laws(state, job)
        if not any(laws.candidates()):
            return False
        due_us = may_preempt_from(state, job)
        if due_us > turn.now_us:
            self.wakes.append(due_us)
            return False
        binding = self._holds.binding(job)
        if (key := (line, laws.reach)) not in self._hunts:
            self._hunts[key] = Hunt(turn, self._rooms, self._yields, line.shape)
        plan = Planner(state, self._hunts[key], job, laws, limits, binding).plan()
        if plan is None:
            return False
        cursor.plans_failed -= 1
        claimant = carry_out(turn, job, plan)
        self._rooms.catch_up()
        self._holds.served(job, [], [], [])
        self._claimed_free_room = not plan.victims and may_start_now(state, self._rooms, claimant)
        return True

    def _tries_preempting(self, cursor: Cursor, line: Line) -> bool:
        return bool(line.shape.node) or (
            cursor.plans_failed < PREEMPTORS_TRIED and self._may_preempt(line.lane)
        )

    def _may_preempt(self, lane: Lane) -> bool:
        if lane not in self._preempting:
            highest = -self._state.waiting.lanes[lane].peekitem(0)[0][0]
            self._preempting[lane] = may_preempt_now(self._state, lane, highest)
        return self._preempting[lane]

    def _is_hopeless(self, job: Job, line: Line, blocking: list[Limit]) -> bool:
        """A job that could not start even on an idle cluster blocks nobody."""
        if any(limit.never_admits(job) for limit in blocking):
            return True
        capable = self._rooms.capable(line.shape)
        nodes, now_us = self._state.nodes, self._turn.now_us
        lasting = (n for name, n in capable.items() if not would_outlast(job, nodes[name], now_us))
        room = sum(islice(lasting, job.count))
        return room < job.count and members_in_pools(self._state, job, line.shape) < job.count

    def _wake_when_outlasted(self, job: Job, line: Line) -> None:
        """A head that waits for a node must let go once that has too little life left for it."""
        capable, limit_us = self._rooms.capable(line.shape), job.spec.time_limit_us or 0
        times = (us - limit_us + 1 for name, us in self._rooms.ends_us.items() if name in capable)
        self.wakes += (at_us for at_us in times if at_us > self._turn.now_us)

    def _might_be_served(self, lane: Lane) -> set[Line]:
        """The lines behind a blocked head that are worth a look."""
        state, rooms = self._state, self._rooms
        if self._hopeful is None:
            self._hopeful = {}
            for shape, lines in state.waiting.shapes.items():
                if shape.node or state.pools or rooms.fits_anywhere(shape):
                    for line in lines:
                        self._hopeful.setdefault(line.lane, []).append(line)
        found = set(self._hopeful.get(lane, ()))
        if self._may_preempt(lane):
            found.update(islice(state.waiting.lanes[lane].values(), PREEMPTORS_TRIED))
        return found

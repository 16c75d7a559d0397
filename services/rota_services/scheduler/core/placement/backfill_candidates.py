"""Finds the classes behind a line's blocked head that might start or preempt, and no others."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from rota_events.model.resources import fits
from rota_events.policies import policy_of
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.waiting import JobClass, Shape
from rota_services.scheduler.core.backfill.reservations import Reservations
from rota_services.scheduler.core.backfill.windows import BackfillWindow
from rota_services.scheduler.core.capacity.limits import Limit
from rota_services.scheduler.core.capacity.lines import ClassesBySize, Group, Line
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.preemption.preemptor import PREEMPTORS_TRIED, Preemptor
from rota_services.scheduler.core.preemption.rules import may_clear_their_node

MOST_LISTED = 128
"""Where more classes of a group have room, it is quicker to go through the group in order."""


def admits_any(limit: Limit, classes: ClassesBySize) -> bool:
    """Return False if the limit blocks every one of the classes."""
    return not limit.full_of_jobs and any(classes.that_fit(lambda shape: limit.admits(shape.need)))


class BackfillCandidates:
    """The candidates of one placement pass. Call `forget` after anything is charged."""

    def __init__(
        self, state: State, node_index: NodeIndex, reservations: Reservations, preemptor: Preemptor
    ) -> None:
        self._state = state
        self._node_index = node_index
        self._reservations = reservations
        self._preemptor = preemptor
        self.unlisted: dict[Group, Callable[[Shape], bool]] = {}
        """The groups whose candidates are too many to list, each with the test of a candidate."""

    def forget(self) -> None:
        """Drop the unlisted groups in which nothing has room any more."""
        for group, is_candidate in list(self.unlisted.items()) if self.unlisted else ():
            if not any(group.by_size.that_fit(is_candidate)):
                del self.unlisted[group]

    def behind(self, head: Job, line: Line, blocking: list[Limit]) -> list[JobClass]:
        """Return the line's candidates, given its head and the limits that block that."""
        preempts = self._state.preempting or self._node_index.lines.tied
        found = list(self._may_preempt(line)) if preempts else []
        for group in line.groups.values():
            if blocking or self._state.pools:
                found += self._listed(group, lambda s: all(e.admits(s.need) for e in blocking))
                continue
            has_room: Callable[[Shape], bool] = self._node_index.fits_anywhere
            if len(group.by_rank) >= MOST_LISTED and (shortest := group.shortest()):
                windows = self._reservations.binding_all_behind(head, self._state.jobs[shortest[3]])
                has_room = partial(self._has_room_around, windows)
            found += filter(self._is_let_in, self._listed(group, has_room))
        return found

    def _listed(self, group: Group, is_candidate: Callable[[Shape], bool]) -> list[JobClass]:
        """Return the group's candidates, or none if it is left `unlisted`."""
        most = MOST_LISTED if policy_of(self._state).backfills_by_arrival else None
        candidates = list(islice(group.by_size.that_fit(is_candidate), most))
        if len(candidates) != most:
            return candidates
        self.unlisted[group] = is_candidate
        return []

    def _has_room_around(self, windows: list[BackfillWindow], shape: Shape) -> bool:
        return self._node_index.fits_anywhere(shape) and any(
            all(fits(shape.need, each.spare_on[name]) for each in windows if name in each.spare_on)
            for name in self._node_index.names_fitting(shape)
        )

    def any_left(self) -> bool:
        """Return False if no job of any line has room or a victim."""
        with_room = self._node_index.lines.by_size.that_fit(self._node_index.fits_anywhere)
        return bool(self._state.pools) or any(with_room) or self._any_may_preempt()

    def any_under(self, limit: Limit) -> bool:
        """Return False if the limit admits no job of any line, and none has a victim."""
        return admits_any(limit, self._node_index.lines.by_size) or self._any_may_preempt()

    def _any_may_preempt(self) -> bool:
        state, tied = self._state, self._node_index.lines.tied
        clearing = (any(may_clear_their_node(state, group)) for group in tied)
        queues = state.waiting.by_queue if state.preempting else ()
        return any(map(self._preemptor.has_victims, queues)) or any(clearing)

    def _is_let_in(self, job_class: JobClass) -> bool:
        """Return False if reservations keep the class from every node on which it has room."""
        if job_class.rank is None:
            return False
        nodes = self._node_index.names_fitting(job_class.shape)
        return not self._reservations.shut_out(self._state.jobs[job_class.next_id], nodes)

    def _may_preempt(self, line: Line) -> Iterator[JobClass]:
        state, lines = self._state, self._node_index.lines
        if has_victims := self._preemptor.has_victims(line.queue_key):
            first = islice(state.waiting.ranked(line.queue_key).values(), PREEMPTORS_TRIED)
            yield from (each for each in first if lines.is_in(line, each))
        for group in line.groups.values() if lines.tied else ():
            if group.node and has_victims:
                yield from (each for _, each in group.by_rank)
            elif group.node:
                yield from may_clear_their_node(state, group)

"""Gets verdicts from the placement pass, without changing the state."""

from collections.abc import Collection, Iterator

from rota_events.facts import AnyFact
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.waiting import JobClass
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.placement.placement_pass import PlacementPass
from rota_services.scheduler.core.placement.verdicts import Reason, Verdict, judge


class UnloggedDecision(DecisionBuilder):
    """A decision at the time of the state's last fact, whose own facts are thrown away."""

    def __init__(self, state: State) -> None:
        super().__init__(state, state.at_us)

    def emit(self, fact: AnyFact) -> None:
        pass


def passes_before(
    state: State, node_index: NodeIndex, jobs: Collection[Job]
) -> Iterator[tuple[Job, PlacementPass]]:
    """Yield each job with a pass that stands just before it, or has ended without reaching it."""
    walk = PlacementPass(UnloggedDecision(state), node_index)
    left: dict[JobClass | None, list[Job]] = {}
    for job in jobs:
        left.setdefault(state.waiting.class_of.get(job.id), []).append(job)
    for verdict in walk.preview() if left else ():
        for job in left.pop(state.waiting.class_of[verdict.job.id], ()):
            yield job, walk
        if not left:
            return
    yield from ((job, walk) for rest in left.values() for job in rest)


def verdicts_of(state: State, node_index: NodeIndex, jobs: Collection[Job]) -> Iterator[Verdict]:
    """Yield the jobs' verdicts, in any order. Queues are walked only for jobs with room."""
    decision, with_room = UnloggedDecision(state), []
    for job in jobs:
        verdict = judge(decision, node_index, job)
        if verdict.reason is Reason.FITS:
            with_room.append(job)
        else:
            yield verdict
    if with_room:
        yield from (walk.verdict_of(j) for j, walk in passes_before(state, node_index, with_room))

"""The real pass, run so that it changes nothing, to see what stands before one job's turn."""

from rota_events.facts import AnyFact
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.state.waiting import JobClass, QueueKey
from rota_services.scheduler.core.backfill.windows import BackfillWindow
from rota_services.scheduler.core.capacity.limits import Limit
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.placement.ordering import QueueCursor, next_job
from rota_services.scheduler.core.placement.placement_pass import PlacementPass


def rooms_of(state: State) -> NodeIndex:
    """An index of one's own. It leaves the state's news of nodes for the scheduler's."""
    news, state.changed_nodes = state.changed_nodes, dict.fromkeys(state.nodes)
    node_index = NodeIndex(state, on_change=lambda name: None)
    node_index.refresh()
    state.changed_nodes = news
    return node_index


class DryRun(DecisionBuilder):
    def emit(self, fact: AnyFact) -> None:
        pass


class Rehearsal(PlacementPass):
    """Nobody is served, as in the pass that left the job waiting.

    `before` are the lines considered before the job's, `binding` the holds that it must fit around,
    and `head` the job at which its queue stopped, if its turn never came.
    """

    def __init__(self, decision: DryRun, node_index: NodeIndex, job: Job) -> None:
        super().__init__(decision, node_index)
        self._job = job
        self._reached = False
        self.before: dict[JobClass, None] = {}
        self.binding: list[BackfillWindow] = []
        self.head: Job | None = None
        self.run()
        if not self._reached:
            self.binding = self._windows.binding(job)

    def _consider(self, cursor: QueueCursor) -> None:
        if cursor.next is None or self._reached:
            cursor.next = None
            return
        job_class = cursor.next[1]
        if job_class is self._state.waiting.class_of.get(self._job.id):
            self._reached, self.head = True, None
            self.binding = self._windows.binding(self._job)
            return
        self.before[job_class] = None
        was_backfilling = cursor.backfilling
        super()._consider(cursor)
        ours = job_class.queue_key == QueueKey(self._job.queue, self._job.test)
        if ours and cursor.backfilling and not was_backfilling:
            self.head = next_job(self._state, job_class)

    def _surely_waits(self, cursor: QueueCursor, job_class: JobClass) -> bool:
        return False

    def _start(self, job: Job, job_class: JobClass, limits: list[Limit]) -> bool:
        return False

    def _preempt(
        self, cursor: QueueCursor, job: Job, job_class: JobClass, limits: list[Limit]
    ) -> bool:
        return False

    def _is_hopeless(self, job: Job, job_class: JobClass, blocking: list[Limit]) -> bool:
        if hopeless := super()._is_hopeless(job, job_class, blocking):
            del self.before[job_class]
        return hopeless

    def _might_be_served(self, queue_key: QueueKey) -> set[JobClass]:
        return set(self._state.waiting.by_queue[queue_key].values())

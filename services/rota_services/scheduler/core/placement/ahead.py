"""Decides which tasks are sent ahead to their nodes, and when they are recalled.

A slot that is refilled only after an exit has been committed stands idle for longer than a short
task runs. So once an array has proved short, a node that runs its tasks is sent the next ones too.
That takes no decision away from placing, since it is done only while those tasks are all that could
have the room. They are recalled in the very decision in which that stops being so.
"""

from collections import Counter
from collections.abc import Iterator

from rota_events import facts
from rota_events.model.resources import GPU, fits
from rota_events.state import State
from rota_events.state.cluster import in_sent_order
from rota_events.state.entities import Job, Node
from rota_events.state.waiting import arrival_of, class_key_of, shape_of
from rota_events.times import MINUTE
from rota_services.scheduler.core.capacity.eligibility import suits, would_outlast
from rota_services.scheduler.core.capacity.limits import limits_of
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle import ahead

RUNS_TO_PROVE_SHORT = 32
SENT_FOR_EACH_EXIT = 4
"""A node reports once it has used half of its tasks, so it gets twice as many if it had too few."""
MOST_SENT = 256
"""To one node, unless it runs more tasks than that at once."""
LEAST_LIFETIME_US = MINUTE

_CHANGES_OF_A_JOB: dict[type[facts.Fact], str] = {
    facts.JobHeld: "held",
    facts.JobCancelling: "cancelled",
    facts.JobUpdated: "changed",
    facts.JobReprioritized: "changed",
}
_CHANGES_OF_A_NODE = frozenset(
    (
        *(facts.NodeHeld, facts.NodeDraining, facts.NodeLeaving),
        *(facts.NodeLost, facts.NodeResized, facts.NodeRestarted),
    )
)
_CHANGES = {*_CHANGES_OF_A_JOB, *_CHANGES_OF_A_NODE, facts.ConfigApplied}


class AheadSender:
    """Sends and recalls tasks during one decision. Call `review` after each round of placing."""

    __slots__ = ("_decision", "_node_index", "_reviewed")

    def __init__(self, decision: DecisionBuilder, node_index: NodeIndex) -> None:
        self._decision = decision
        self._node_index = node_index
        self._reviewed = 0

    def review(self) -> None:
        """Recall what must come back, and replenish the nodes on which short tasks have ended."""
        decision, state = self._decision, self._decision.state
        if state.unrecalled:
            for fact in decision.facts[self._reviewed :]:
                if type(fact) in _CHANGES:
                    self._recall_after(fact)
            for array in sorted(map(state.jobs.__getitem__, state.unrecalled), key=arrival_of):
                if rival := min(self._rivals(array), key=arrival_of, default=None):
                    self._recall_array(array.id, "contested", rival.id)
                elif self._has_room(array):
                    self._recall_array(array.id, "room")
        self._reviewed = len(decision.facts)
        exits = [
            (task.array, task.nodes[0])
            for task in decision.finished.values()
            if task.array and task.nodes and _has_proved_short(state.jobs.get(task.array))
        ]
        for (array_id, name), count in Counter(exits).items() if exits else ():
            if (node := state.nodes.get(name)) and node.takes_ahead:
                self._replenish(state.jobs[array_id], node, count)

    def _recall_after(self, fact: facts.Fact) -> None:
        decision, state = self._decision, self._decision.state
        if isinstance(fact, facts.JobFact):
            reason = _CHANGES_OF_A_JOB[type(fact)]
            self._recall_array(fact.job, reason)
            if task := state.jobs.get(fact.job):
                ahead.recall(decision, task, reason)
        elif isinstance(fact, facts.NodeFact):
            for task, _ in state.sent_to(fact.node):
                ahead.recall(decision, task, "node")
        else:
            for array in sorted(state.unrecalled):
                self._recall_array(array, "config")

    def _recall_array(self, array: str, reason: str, for_: str = "") -> None:
        for task, _ in in_sent_order(self._decision.state.unrecalled.get(array, {}).values()):
            ahead.recall(self._decision, task, reason, for_)

    def _rivals(self, array: Job) -> Iterator[Job]:
        """Yield the jobs that could use room which the array's tasks leave, in no order."""
        state, reach = self._decision.state, self._node_index.types.reach
        own, is_limited = reach(shape_of(array)), bool(limits_of(state, array))
        yield from (job for job in state.reserved.values() if job is not array)
        for shape, classes in state.waiting.by_shape.items():
            if reach(shape) & own or (is_limited and (reach(shape) or state.pools)):
                heads = (state.jobs[each.head()] for each in classes)
                yield from (job for job in heads if not _is_in_line_with(array, job))

    def _has_room(self, array: Job) -> bool:
        """Return whether one of the array's tasks could start in room that is free."""
        return self._node_index.fits_anywhere(shape_of(array)) and not any(
            limit.blocks(array) for limit in limits_of(self._decision.state, array)
        )

    def _replenish(self, array: Job, node: Node, exits: int) -> None:
        """Send the node enough tasks to last until its next report has been answered."""
        decision, state = self._decision, self._decision.state
        sent = state.sent_ahead.get(node.name, {}).values()
        if not (_is_next(state, array) and _may_be_sent(state, array, node, decision.now_us)):
            return
        if any(self._rivals(array)) or self._has_room(array):
            return
        if any(task.ahead and task.ahead.recalled for task in sent):
            return
        running = (state.jobs[each.job] for each in state.on_node(node.name).allocations.values())
        slots = sum(task.array == array.id and task.spec == array.spec for task in running)
        wanted = max(slots, min(exits * SENT_FOR_EACH_EXIT, MOST_SENT)) if slots else 0
        for _ in range(wanted - len(sent)):
            if array.waiting:
                ahead.send(decision, array, node.name)


def _has_proved_short(array: Job | None) -> bool:
    return bool(array and array.tasks and array.tasks.short_runs >= RUNS_TO_PROVE_SHORT)


def _is_in_line_with(array: Job, job: Job) -> bool:
    """Return whether the job is of the array's class, and is the array, its task or a later job."""
    return job.seen >= array.seen and class_key_of(job) == class_key_of(array)


def _is_next(state: State, array: Job) -> bool:
    """Return whether the first job of the array's class is a task that has never been tried.

    So a task that has come back is placed as any other, and is never sent ahead a second time.
    """
    job_class = state.waiting.class_of.get(array.id)
    return job_class is not None and not job_class.claimants and job_class.next_id == array.id


def _may_be_sent(state: State, array: Job, node: Node, now_us: int) -> bool:
    """Return whether one task's room on the node is all that the next task needs to start."""
    spec, shape = array.spec, shape_of(array)
    if shape.direct or shape.image or GPU in array.resources or spec.throttle or spec.after_each:
        return False
    if state.dependencies.followers.get(array.id):  # Each exit would make a rival ready.
        return False
    for limit in limits_of(state, array):
        above = any(limit.usage.used.get(name, 0) > most for name, most in limit.max.items())
        if above or limit.max_running is not None:
            return False
    return (
        node.in_service
        and suits(shape, node)
        and fits(state.on_node(node.name).used, node.capacity)
        and not would_outlast(array, node, now_us + LEAST_LIFETIME_US)
    )

"""Judges that a task stays sent ahead only while nothing better could be done with it or its room.

This shares no code with the scheduler's own test, so that the two can disagree.
"""

from rota_events.model.resources import add, fits
from rota_events.state import State
from rota_events.state.entities import Job, Node
from rota_events.state.waiting import shape_of
from rota_replay.explore.judges.names import Rejected
from rota_services.scheduler.core.capacity.eligibility import suits
from rota_services.scheduler.core.capacity.limits import limits_of


def judge_tasks_ahead(state: State) -> None:
    """Raise Rejected if a record has left a task with its node that it should have recalled."""
    for task in state.jobs.values():
        if task.ahead and not task.ahead.recalled and (why := _why_recall(state, task)):
            message = f"at seq {state.seq}, {task.id} is left on {task.ahead.node}, although {why}"
            raise Rejected("left-ahead", message)


def _why_recall(state: State, task: Job) -> str:
    assert task.ahead
    its_node = state.nodes[task.ahead.node]
    for job in state.jobs.values():
        if job.waiting and _could_hold(its_node, job):
            is_alike = (job.queue, job.class_) == (task.queue, task.class_)
            is_behind = job.priority <= task.priority and job.seen >= task.seen
            if not (is_alike and job.resources == task.resources and is_behind):
                return f"{job.id} waits"
    if any(limit.blocks(task) for limit in limits_of(state, task)):
        return ""
    for node in state.nodes.values():
        used = dict(state.on_node(node.name).used)
        add(used, task.resources)
        if node.in_service and _could_hold(node, task) and fits(used, node.capacity):
            return f"{node.name} has room for it"
    return ""


def _could_hold(node: Node, job: Job) -> bool:
    return suits(shape_of(job), node) and fits(job.resources, node.capacity)

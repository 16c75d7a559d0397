"""Sends a task ahead to a node, and follows it until it has an allocation or is back in its queue.

Such a task is locked, and nothing is charged for it. Its node starts it in the room of a task like
it that has exited, and says so in the report of that exit. So one decision releases the one and
allocates the other, and the room is never seen to be free.

Only the node knows whether the task has started. It therefore stays locked, even when it is
recalled, until the node answers or the scheduler gives the node's work up.
"""

from rota_events import facts
from rota_events.model.resources import fits, plus
from rota_events.protocol.messages import Discard, Recall
from rota_events.state import State
from rota_events.state.entities import Allocation, Job, SentAhead
from rota_services.scheduler.core.capacity.limits import limits_of
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle import attempts
from rota_services.scheduler.core.lifecycle.arrays import next_to_run
from rota_services.scheduler.core.orders import ahead_order


def send(decision: DecisionBuilder, array: Job, node: str) -> None:
    """Lock the array's next task, and send it ahead to the node."""
    state, task = decision.state, next_to_run(decision, array)
    allocation = f"a{state.snapshot.allocations_numbered + 1}"
    decision.emit(facts.JobLocked(job=task.id, token=task.token + 1))
    decision.emit(facts.JobSent(job=task.id, node=node, allocation=allocation))
    decision.order(node, ahead_order(state, task, allocation))


def recall(decision: DecisionBuilder, task: Job, reason: str, for_: str = "") -> None:
    """Ask for the task back, if it has been sent ahead and not yet recalled."""
    if (sent := task.ahead) and not sent.recalled:
        decision.emit(facts.JobRecalled(job=task.id, reason=reason, for_=for_))
        # It goes before any order to stop, or the task could take the slot of one that just exited.
        order = Recall(allocation=sent.allocation, token=task.token)
        decision.orders.setdefault(sent.node, []).insert(0, order)


def allocate(
    decision: DecisionBuilder, task: Job, sent: SentAhead, predecessor: str = ""
) -> Allocation:
    """Charge a task that its node has started, and stop it if it is no longer wanted there."""
    state = decision.state
    decision.emit(
        facts.AllocationMade(
            allocation=sent.allocation,
            job=task.id,
            token=task.token,
            node=sent.node,
            resources=task.resources,
            predecessor=predecessor,
            adopted=not (predecessor and _has_room(state, task, sent.node)),
        )
    )
    if task.cancelling:
        attempts.stop(decision, task, "cancelled")
    elif state.nodes[sent.node].mode == "leaving":
        attempts.stop(decision, task, "cancelled", detail=f"node {sent.node} is leaving")
    return state.allocations[sent.allocation]


def _has_room(state: State, task: Job, name: str) -> bool:
    """Return whether the node is in service, and the task within its capacity and its limits."""
    node, used = state.nodes[name], plus(state.on_node(name).used, task.resources)
    lacking = (limits := limits_of(state, task)) and any(limit.lacks(task) for limit in limits)
    return node.in_service and fits(used, node.capacity) and not lacking


def take_back(
    decision: DecisionBuilder, task: Job, sent: SentAhead, reason: str, detail: str = ""
) -> None:
    """Queue the task again, at no cost, and do to it what was asked while it was away."""
    attempts.unlock(decision, task, reason, detail=detail)
    array = decision.state.jobs[task.array]
    if task.cancelling:
        attempts.finish_cancelled(decision, task)
    elif task.spec != array.spec:
        decision.emit(
            facts.JobUpdated(
                job=task.id,
                resources=array.resources,
                class_=array.class_,
                time_limit_us=array.spec.time_limit_us,
                retries=array.spec.retries,
            )
        )
    attempts.remove_if_emptied(decision, sent.node)


def give_up(
    decision: DecisionBuilder, task: Job, sent: SentAhead, reason: str, detail: str = ""
) -> None:
    """Take the task back although its node has not said that it never started."""
    decision.order(sent.node, Discard(allocation=sent.allocation))
    take_back(decision, task, sent, reason, detail)

"""Locks a job and gives it its allocations."""

from collections.abc import Sequence

from rota_events import facts
from rota_events.model.resources import GPU, MILLI
from rota_events.state import State
from rota_events.state.entities import Allocation, Job
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle.arrays import next_to_run
from rota_services.scheduler.core.orders import start_order


def start(decision: DecisionBuilder, waiting: Job, nodes: list[str], *, overdue: str = "") -> None:
    """Lock the job, or an array's next task, and allocate it on `nodes`."""
    job = next_to_run(decision, waiting)
    decision.emit(facts.JobLocked(job=job.id, token=job.token + 1, overdue=overdue))
    allocate(decision, job, nodes)


def allocate(
    decision: DecisionBuilder, job: Job, nodes: list[str], replacing: Sequence[Allocation] = ()
) -> None:
    """Make one allocation on each of `nodes`, by rank. A gang gets placeholders first."""
    state = decision.state
    for rank, node in enumerate(nodes):
        decision.emit(
            facts.AllocationMade(
                allocation=f"a{state.snapshot.allocations_numbered + 1}",
                job=job.id,
                token=job.token,
                node=node,
                resources=job.resources,
                placeholder=job.count > 1 and not replacing,
                replaces=replacing[rank].id if replacing else None,
                rank=rank,
                gpus=_free_gpus(state, node, job.resources.get(GPU, 0) // MILLI),
            )
        )
    for allocation in state.allocations_of(job):
        decision.order(allocation.node, start_order(state, allocation))


def _free_gpus(state: State, node: str, count: int) -> list[str]:
    if not count:
        return []
    taken = {gpu for each in state.on_node(node).allocations.values() for gpu in each.gpus}
    return [gpu for gpu in state.nodes[node].gpus if gpu not in taken][:count]

"""Locks a job and gives it its allocations."""

from collections.abc import Mapping, Sequence

from rota_events import facts
from rota_events.model.resources import Resources
from rota_events.state.entities import Allocation, Job
from rota_services.scheduler.core.capacity.devices import choose_gpus
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle.arrays import next_to_run
from rota_services.scheduler.core.orders import gang_members, start_order

Spare = Sequence[Mapping[str, Resources]]
"""The room on nodes that each reservation leaves to a job."""


def start(
    decision: DecisionBuilder,
    waiting: Job,
    nodes: list[str],
    spare: Spare = (),
    *,
    overdue: str = "",
) -> list[Allocation]:
    """Lock the job, or an array's next task, and allocate it on `nodes`."""
    job = next_to_run(decision, waiting)
    decision.emit(facts.JobLocked(job=job.id, token=job.token + 1, overdue=overdue))
    return allocate(decision, job, nodes, spare)


def allocate(
    decision: DecisionBuilder,
    job: Job,
    nodes: list[str],
    spare: Spare = (),
    replacing: Sequence[Allocation] = (),
) -> list[Allocation]:
    """Make one allocation on each of `nodes`, by rank. A gang gets placeholders first."""
    state = decision.state
    gpus = [each.gpus for each in replacing] if replacing else choose_gpus(state, job, nodes, spare)
    made = []
    for rank, node in enumerate(nodes):
        name = f"a{state.snapshot.allocations_numbered + 1}"
        decision.emit(
            facts.AllocationMade(
                allocation=name,
                job=job.id,
                token=job.token,
                node=node,
                resources=job.resources,
                placeholder=job.count > 1 and not replacing,
                replaces=replacing[rank].id if replacing else None,
                rank=rank,
                gpus=gpus[rank] if gpus else [],
            )
        )
        made.append(state.allocations[name])
    members = gang_members(state, job) if job.count > 1 else None
    for allocation in made:
        decision.order(allocation.node, start_order(state, allocation, members))
    return made

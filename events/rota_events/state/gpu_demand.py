"""Remembers what jobs have asked of GPUs, in bounded space, so that `pack` leaves useful room."""

from rota_events.model.resources import CPU, GPU, MEMORY
from rota_events.state.entities import GpuDemand, Job

MOST_SIZES = 32
MOST_JOBS = 4096
"""At this many, all that is remembered counts half. So the memory follows a changing workload."""


def remember(demand: GpuDemand, job: Job) -> None:
    """Count a job that asks for GPUs. A gang counts as one member."""
    need = job.resources
    if need[GPU] not in demand and len(demand) >= MOST_SIZES:
        del demand[min(demand, key=lambda size: (demand[size][0], size))]
    jobs, cpu, memory = demand.get(need[GPU], (0, 0, 0))
    demand[need[GPU]] = jobs + 1, cpu + need.get(CPU, 0), memory + need.get(MEMORY, 0)
    if sum([each[0] for each in demand.values()]) < MOST_JOBS:
        return
    for size, (jobs, cpu, memory) in list(demand.items()):
        if half := jobs // 2:
            demand[size] = half, cpu * half // jobs, memory * half // jobs
        else:
            del demand[size]

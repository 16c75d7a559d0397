"""Works out the `SLURM_*` variables of a script that was written for Slurm.

They follow the job's present resources, so they stay right after `rota retry --cpu`. start.sh adds
those that only the machine which runs the job knows.
"""

from itertools import groupby

from rota_events.model.resources import CPU, GPU, MEMORY, MILLI
from rota_events.protocol.messages import Start
from rota_services.slurm.requests import MEBIBYTE, whole

INDEX_DIGITS = 7
"""Slurm allows no index above 4,000,000."""


def array_number(job: str) -> str:
    """Return the number in a job's id, or in that of a task's array: 7 for `j7` and `j7.3`."""
    return job.partition(".")[0].removeprefix("j")


def job_number(order: Start) -> str:
    """Return a number that only this job or task has: 7 for `j7`, and 70000003 for `j7.3`."""
    index = "" if order.index is None else f"{order.index:0{INDEX_DIGITS}}"
    return array_number(order.job) + index


def cores_of(order: Start) -> int:
    """Return the whole cores that the job has on each of its nodes."""
    return max(1, whole(order.resources.get(CPU, 0), MILLI))


def gpus_of(order: Start) -> int:
    return whole(order.resources.get(GPU, 0), MILLI)


def cores_per_task(order: Start) -> int:
    """Return the cores of one of a Slurm script's tasks, or of the whole of any other job."""
    tasks = order.spec.sbatch.tasks if order.spec.sbatch else 0
    return max(1, cores_of(order) // max(1, whole(tasks, order.spec.count)))


def slurm_variables(order: Start) -> dict[str, str]:
    spec = order.spec
    if spec.sbatch is None:
        return {}
    cores, asked = cores_of(order), spec.sbatch.env
    values: dict[str, object] = {
        **asked,
        "SLURM_CLUSTER_NAME": "rota",
        "SLURM_JOB_NAME": spec.name,
        "SLURM_JOB_USER": order.user,
        "SLURM_JOB_PARTITION": spec.queue,
        "SLURM_JOB_NUM_NODES": spec.count,
        "SLURM_NNODES": spec.count,
        "SLURM_NODEID": order.rank,
        "SLURM_PROCID": 0,
        "SLURM_LOCALID": 0,
        "SLURM_CPUS_ON_NODE": cores,
        "SLURM_JOB_CPUS_PER_NODE": _compressed([cores] * spec.count),
        "SLURM_TASKS_PER_NODE": _compressed(_tasks_by_node(order)),
    }
    if "SLURM_CPUS_PER_TASK" in asked:
        values["SLURM_CPUS_PER_TASK"] = cores_per_task(order)
    if mebibytes := order.resources.get(MEMORY, 0) // MEBIBYTE:
        if "SLURM_MEM_PER_CPU" in asked:
            values["SLURM_MEM_PER_CPU"] = mebibytes // cores
        else:
            values["SLURM_MEM_PER_NODE"] = mebibytes
    if gpus := gpus_of(order):
        values["SLURM_GPUS_ON_NODE"] = gpus
    if order.index is not None:
        values["SLURM_ARRAY_JOB_ID"] = array_number(order.job)
        values["SLURM_ARRAY_TASK_ID"] = order.index
    if order.attempt > 1:
        values["SLURM_RESTART_COUNT"] = order.attempt - 1
    if order.nodes:
        hosts = [
            address or node for address, node in zip(order.addresses, order.nodes, strict=True)
        ]
        values["SLURM_JOB_NODELIST"] = ",".join(hosts)
        values["SLURMD_NODENAME"] = hosts[order.rank]
    return {name: str(value) for name, value in values.items()}


def _tasks_by_node(order: Start) -> list[int]:
    nodes = order.spec.count
    tasks = max(order.spec.sbatch.tasks if order.spec.sbatch else 0, nodes)
    return [tasks // nodes + (rank < tasks % nodes) for rank in range(nodes)]


def _compressed(counts: list[int]) -> str:
    """Write a count for each node as Slurm does: `2(x3),1`."""
    runs = ((count, len(list(run))) for count, run in groupby(counts))
    return ",".join(f"{count}(x{times})" if times > 1 else str(count) for count, times in runs)

"""Says which nodes are scarce, and how much of a node's free GPUs the usual work could use."""

from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate

from rota_events.model.resources import CPU, GPU, MEMORY, MILLI, Resources, free_gpus
from rota_events.state import State
from rota_events.state.entities import GpuDemand, Node
from rota_services.scheduler.core.capacity.by_free_capacity import Scarcity


def scarcity_of(state: State, node: Node) -> Scarcity:
    """Return what ranks the node: its rare resources, its price, and then its memory.

    `pack` weighs the memory of nodes with GPUs in `UsableGpus` instead.
    """
    weighed = state.config.placement == "pack" and node.capacity.get(GPU)
    memory = 0 if weighed else memory_size(node.capacity)
    return *rare_resources(node.capacity), price_of(state, node), memory


def rare_resources(capacity: Resources) -> tuple[int, int]:
    """Return whether there are GPUs, and how many resources besides cores and memory."""
    rare = [name for name, amount in capacity.items() if amount and name not in (CPU, MEMORY)]
    return GPU in rare, len(rare)


def memory_size(capacity: Resources) -> int:
    """Return the power of two nearest to the memory, so that nodes that are alike rank alike."""
    return (capacity.get(MEMORY, 0) ** 2).bit_length() // 2


def price_of(state: State, node: Node) -> int:
    """Return the price of the node's pool. A node of no pool costs nothing more for being used."""
    pool = state.pools.get(node.pool)
    return pool.config.price_micro if pool else 0


def usable_gpus(demand: GpuDemand) -> "UsableGpus":
    """Return the measure for this demand. It is kept until the demand changes."""
    return _usable_gpus(tuple(demand.items()))


@lru_cache(maxsize=2)
def _usable_gpus(demand: tuple[tuple[int, tuple[int, int, int]], ...]) -> "UsableGpus":
    return UsableGpus(dict(demand))


class UsableGpus:
    """Measures a node's free GPUs by how much of them jobs like those seen so far could use.

    Free GPU counts once for each job that fits in it and in the node's cores and memory. In all, it
    counts only as far as the node has the cores and memory that jobs ask for with so much GPU.
    """

    def __init__(self, demand: GpuDemand) -> None:
        self._sizes = sorted(demand)
        rows = [demand[size] for size in self._sizes]
        self._means = [(jobs, cpu // jobs, memory // jobs) for jobs, cpu, memory in rows]
        jobs, self._cpu, self._memory = map(sum, zip((0, 0, 0), *rows, strict=True))
        self._scale = jobs * sum([size * row[0] for size, row in demand.items()])
        self._jobs_up_to: dict[tuple[int, int], list[int]] = {}
        self._cpus, self._memories = (sorted(mean[n] for mean in self._means) for n in (1, 2))

    def lost(self, room: Resources, need: Resources) -> int:
        """Return by how much the usable GPUs fall if a job takes `need` out of this room."""
        cpu, memory, gpu = room.get(CPU, 0), room.get(MEMORY, 0), need.get(GPU, 0)
        whole, parts = free_gpus(room)
        before = self._usable(cpu, memory, [whole, *parts])
        if part := min([each for each in parts if each >= gpu], default=0):
            parts[parts.index(part)] -= gpu
        else:
            parts.append(-gpu % MILLI)
            whole -= gpu + parts[-1]
        cpu, memory = cpu - need.get(CPU, 0), memory - need.get(MEMORY, 0)
        return before - self._usable(cpu, memory, [whole, *parts])

    def _usable(self, cpu: int, memory: int, amounts: list[int]) -> int:
        level = bisect_right(self._cpus, cpu), bisect_right(self._memories, memory)
        if (jobs_up_to := self._jobs_up_to.get(level)) is None:
            fitting = [jobs if c <= cpu and m <= memory else 0 for jobs, c, m in self._means]
            jobs_up_to = self._jobs_up_to[level] = [0, *accumulate(fitting)]
        usable = 0
        for amount in amounts:
            usable += amount * jobs_up_to[bisect_right(self._sizes, amount)]
        if self._cpu:
            usable = min(usable, cpu * self._scale // self._cpu)
        return min(usable, memory * self._scale // self._memory) if self._memory else usable

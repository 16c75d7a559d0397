"""Gets a job nodes that do not exist yet, from pools.

Booting nodes are packed first, and then the cheapest type that fits is requested. Where no more can
be had, a job that is locked to a booting node makes way, but only for a strictly higher priority.
Among equals nobody is unlocked, so locks cannot flap.
"""

from itertools import count
from typing import NamedTuple

from rota_events import facts
from rota_events.model.resources import Resources, copies, fits
from rota_events.state import State
from rota_events.state.entities import Job, Pool
from rota_events.state.waiting import Shape
from rota_services.scheduler.core.capacity.devices import settled_room
from rota_services.scheduler.core.capacity.eligibility import members_on_new_node, suits
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.capacity.scarcity import memory_size, rare_resources, scarcity_of
from rota_services.scheduler.core.decision import DecisionBuilder
from rota_services.scheduler.core.lifecycle import attempts
from rota_services.scheduler.core.lifecycle.arrays import next_to_run
from rota_services.scheduler.core.lifecycle.pools import can_grow, nodes_left
from rota_services.scheduler.core.placement.claims import claimants, claimed_nodes
from rota_services.scheduler.core.placement.costs import CostComparison, is_stalled


class ScaleUp(NamedTuple):
    """Where a job's missing members can go, once the jobs `making_way` are unlocked.

    `booting` is the room on nodes already requested. `offers` are the pools that can grow, the
    cheapest first, each with the members that one of its nodes holds and the nodes it has left.
    """

    booting: dict[str, Resources]
    offers: list[tuple[Pool, int, int]]
    making_way: list[Job]


def plan_scale_up(
    decision: DecisionBuilder, node_index: NodeIndex, job: Job, shape: Shape, at_hand: list[str]
) -> ScaleUp | None:
    """Return how pools could hold the members that the nodes `at_hand` do not, or None."""
    if not decision.may_claim(job):
        return None
    booting, offers = _supply(decision, node_index, job, shape)
    wanted = job.count - len(at_hand) - sum(members * left for _, members, left in offers)
    making_way = _making_way(decision.state, job, booting, wanted)
    return None if making_way is None else ScaleUp(booting, offers, making_way)


def lock_to_new_nodes(
    decision: DecisionBuilder, waiting: Job, at_hand: list[str], plan: ScaleUp, *, overdue: str
) -> None:
    """Request the plan's nodes, and lock the job, or an array's next task, to them."""
    booting, offers, making_way = plan
    job = next_to_run(decision, waiting)
    for other in making_way:
        attempts.unlock(decision, other, "displaced", for_=job.id)
    nodes = [*at_hand, *_pack(job, booting)][: job.count]
    for pool, members, left in offers:
        for _ in range(left):
            if len(nodes) >= job.count:
                break
            nodes += [_request(decision, pool)] * members
    decision.emit(
        facts.JobLocked(job=job.id, token=job.token + 1, nodes=nodes[: job.count], overdue=overdue)
    )


def _supply(
    decision: DecisionBuilder, node_index: NodeIndex, job: Job, shape: Shape
) -> tuple[dict[str, Resources], list[tuple[Pool, int, int]]]:
    """Return the `booting` and `offers` of a `ScaleUp`."""
    state, costs = decision.state, CostComparison(decision, node_index, job, shape)
    per_node = {n: members_on_new_node(job, shape, pool) for n, pool in state.pools.items()}
    offers = [
        (pool, per_node[pool.name], nodes_left(pool, job, decision.now_us))
        for pool in sorted(state.pools.values(), key=_price)
        if per_node[pool.name] and can_grow(pool)
    ]
    coming = sorted(
        map(state.nodes.__getitem__, node_index.booting),
        key=lambda n: (scarcity_of(state, n), n.since_us, n.name),
    )
    booting = {
        node.name: settled_room(state, node.name)
        for node in coming
        # A node keeps the labels that it was requested with, whatever its pool's are now.
        if suits(shape, node)
        if per_node.get(node.pool) and not (is_stalled(state, node) and (offers or job.count > 1))
    }
    for name, room in list(booting.items()):
        if fits(job.resources, room) and costs.is_too_costly(state.nodes[name]):
            del booting[name]
    return booting, offers


def _price(pool: Pool) -> tuple[int, tuple[int, int], int, str]:
    """Order pools by price, and those of one price by how scarce their nodes are."""
    capacity = pool.config.capacity
    return pool.config.price_micro, rare_resources(capacity), memory_size(capacity), pool.name


def _pack(job: Job, booting: dict[str, Resources]) -> list[str]:
    nodes: list[str] = []
    for name, room in booting.items():
        nodes += [name] * copies(
            job.resources, room, min(job.count - len(nodes), job.most_per_node)
        )
    return nodes


def _making_way(
    state: State, job: Job, booting: dict[str, Resources], wanted: int
) -> list[Job] | None:
    """Return who must be unlocked for `wanted` members to fit, and add their room to `booting`."""
    leaving: dict[str, list[Job]] = {}

    def enough() -> bool:
        return len(_pack(job, booting)) >= wanted

    def give_room(other: Job, sign: int) -> None:
        for name in booting.keys() & claimed_nodes(other):
            there = leaving.setdefault(name, [])
            (there.append if sign > 0 else there.remove)(other)
            booting[name] = settled_room(state, name, without=there)

    if enough():
        return []
    chosen = []
    for other in reversed(claimants(state) if booting else []):
        # It makes way a second time only for a job that has come since, or its lock could flap.
        if other.locked and outranks(job, other) and other.displaced_seq < job.seen:
            give_room(other, 1)
            chosen.append(other)
            if enough():
                break
    else:
        return None
    for other in reversed(chosen[:-1]):
        give_room(other, -1)
        if enough():
            chosen.remove(other)
        else:
            give_room(other, 1)
    return chosen


def outranks(job: Job, other: Job) -> bool:
    return job.priority > other.priority


def _request(decision: DecisionBuilder, pool: Pool) -> str:
    state = decision.state
    names = (f"{pool.name}-{number}" for number in count(pool.requested + 1))
    name = next(n for n in names if n not in state.nodes and n not in state.snapshot.removed)
    config = pool.config
    decision.emit(
        facts.NodeRequested(
            node=name,
            pool=pool.name,
            capacity=config.capacity,
            labels=config.labels,
            test=config.test,
        )
    )
    return name

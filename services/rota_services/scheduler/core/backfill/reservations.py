"""Chooses the nodes that a blocked job waits for."""

from itertools import islice

from rota_events import facts
from rota_events.state.entities import Job
from rota_events.state.waiting import Shape
from rota_events.times import HOUR
from rota_services.scheduler.core.capacity.eligibility import nodes_to_avoid, would_outlast
from rota_services.scheduler.core.capacity.forecast import NEVER, node_forecast
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.decision import DecisionBuilder

NODES_COMPARED = 16
FIRST_REVIEW_US = HOUR


def reserve(
    decision: DecisionBuilder,
    node_index: NodeIndex,
    job: Job,
    shape: Shape,
    taken: set[str],
    *,
    with_nodes: bool,
) -> list[str]:
    """Return the job's reserved nodes, and log them if they have changed.

    A job keeps its nodes while they still serve, so that its start only comes nearer. Where nobody
    can say when a node will clear, a job that never ends might sit on it. So the reservation moves
    on at each review, and each stay is twice as long as the one before. Any job that does end is
    then outlasted, and no node is blocked for ever.
    """
    state, now_us, current = decision.state, decision.now_us, job.reservation
    capable = node_index.capable(shape) if with_nodes else {}
    avoided = nodes_to_avoid(state, job, now_us)

    def serves(name: str) -> bool:
        usable = name in capable and name not in avoided
        return usable and not would_outlast(job, state.nodes[name], now_us)

    had = current.nodes if current else []
    sound = len(had) == job.count and all(
        serves(name) and had.count(name) <= capable[name] for name in dict.fromkeys(had)
    )
    if current and sound and (current.review_us or 0) > now_us:
        return had

    few = len(capable) <= 4 * NODES_COMPARED
    candidates = filter(serves, sorted(capable) if few else node_index.emptiest())
    nodes, known = _soonest(
        decision,
        job,
        list(candidates if few else islice(candidates, NODES_COMPARED + job.count)),
        capable,
        taken,
    )
    if sound and not known:
        after = sorted(filter(serves, capable), key=lambda name: (name <= max(had), name))
        slots = (name for name in after for _ in range(min(capable[name], job.count)))
        nodes = sorted(islice(slots, job.count))
    if current is None or nodes != had or sound:
        waited_us = now_us - current.since_us if current else 0
        review_us = now_us + max(FIRST_REVIEW_US, waited_us)
        decision.emit(facts.JobReserved(job=job.id, nodes=nodes, review_us=review_us))
    return nodes


def _soonest(
    decision: DecisionBuilder, job: Job, names: list[str], capable: dict[str, int], taken: set[str]
) -> tuple[list[str], bool]:
    """Return the nodes that will have room soonest, and whether that time is known.

    Where it is not, nodes with young work are preferred, since that is the likeliest to end.
    """
    state = decision.state
    slots = []
    for name in names:
        expected = node_forecast(state, name, decision.now_us)
        running = state.on_node(name).allocations.values()
        oldest_us = min((each.made_us for each in running), default=decision.now_us)
        for members in range(1, min(capable[name], job.count) + 1):
            at_us = expected.when(job.resources, members)
            slots.append((name in taken, at_us, -oldest_us, len(running), name))
    best = sorted(slots)[: job.count]
    return sorted(slot[-1] for slot in best), all(slot[1] != NEVER for slot in best)

"""Builds what nodes and providers are told. Orders derive from the state, so they can be resent."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from rota_events.model.node_memory import LogPosition
from rota_events.protocol.messages import AnyOrder, Discard, Orders, PoolOrder, Recall, Start, Stop
from rota_events.state import State
from rota_events.state.entities import Allocation, Job
from rota_events.state.waiting import rank_of
from rota_events.times import SECOND
from rota_services.scheduler.core.decision import DecisionBuilder, Notice

TOO_OLD = (
    "echo 'rota: this node runs an older Rota, which has no script, output, error or env_file'; "
    "exit 126"
)
"""What a node runs in place of such a job, if it has gone back to 0.1.0 since it was chosen."""


AHEAD_WITHIN_US = 2 * SECOND
"""How long a node keeps a task that was sent ahead, before it gives it back unstarted."""


class GangMembers(NamedTuple):
    """The node and address of each member of a gang, by rank. All its orders share these lists."""

    nodes: list[str]
    addresses: list[str]


def gang_members(state: State, job: Job) -> GangMembers:
    """Return where the job's members run. It is empty for all but a gang that has them."""
    started = job.count > 1 and not state.allocations[job.allocations[0]].placeholder
    nodes = list(job.nodes) if started else []
    return GangMembers(nodes, [state.nodes[e].address if e in state.nodes else "" for e in nodes])


def start_order(state: State, allocation: Allocation, members: GangMembers | None = None) -> Start:
    """Return the order that starts the allocation, or prepares for it if it is a placeholder."""
    job = state.jobs[allocation.job]
    order = _start(state, job, allocation.id, job.attempt + allocation.placeholder)
    if job.count == 1 and not allocation.gpus:
        return order
    nodes, addresses = members or gang_members(state, job)
    return replace(
        order,
        gpus=allocation.gpus,
        rank=allocation.rank,
        nodes=nodes,
        addresses=addresses,
        placeholder=allocation.placeholder,
        replaces=allocation.replaces,
        port=job.port if nodes else 0,
    )


def ahead_order(state: State, task: Job, allocation: str) -> Start:
    """Return the order that sends a task ahead."""
    order = _start(state, task, allocation, task.attempt + 1)
    return replace(order, ahead=True, within_us=AHEAD_WITHIN_US)


def _start(state: State, job: Job, allocation: str, attempt: int) -> Start:
    array = state.jobs.get(job.array)
    lines, launched = array.tasks.lines if array and array.tasks else [], job.spec.needs_launcher
    return Start(
        allocation=allocation,
        job=job.id,
        token=job.token,
        attempt=attempt,
        user=job.user,
        priority=job.priority,
        resources=job.resources,
        spec=replace(job.spec, command=TOO_OLD) if launched else job.spec,
        command=job.spec.command if launched else None,
        within_us=state.snapshot.config.start_timeout_us,
        index=job.index,
        line=lines[job.index] if lines and job.index is not None else None,
    )


def envelope(
    state: State,
    notice: Notice,
    orders: list[AnyOrder],
    acked: list[int],
    beat: int | None = None,
    jobs_known: int | None = None,
) -> Orders:
    """Wrap one node's orders and receipts in a message that is stamped with the log's position."""
    follows = None
    if state.snapshot.terms:
        last = state.snapshot.terms[-1]
        follows = LogPosition(leader=last.leader, epoch=last.epoch, seq=last.seq)
    return Orders(
        cluster=state.snapshot.cluster,
        epoch=state.snapshot.epoch,
        seq=state.snapshot.seq,
        incarnation=notice.incarnation,
        node_timeout_us=state.snapshot.config.node_timeout_us,
        standing=notice.standing,
        detail=notice.detail,
        acked=acked,
        beat=beat,
        orders=orders,
        leader=state.snapshot.leader,
        follows=follows,
        rewound=notice.rewound,
        jobs_known=jobs_known,
    )


def orders_by_node(decision: DecisionBuilder) -> dict[str, Orders]:
    """Return the decision's one message for each node.

    If a member and another process share a name, the member's message is the one that is sent.
    """
    state = decision.state
    messages = {}
    for name in {**decision.receipts, **decision.orders, **decision.notices}:
        orders = list(_still_wanted(decision, name)) if name in decision.orders else []
        acked = decision.receipts.get(name, [])
        node = state.nodes.get(name)
        if node and (orders or acked):
            member, jobs_known = (
                Notice(node.incarnation, "member", ""),
                decision.jobs_known.get(name),
            )
            messages[name] = envelope(state, member, orders, acked, jobs_known=jobs_known)
        elif name in decision.notices:
            messages[name] = envelope(state, decision.notices[name], [], [] if node else acked)
    return messages


def _still_wanted(decision: DecisionBuilder, node: str) -> Iterator[AnyOrder]:
    """Yield the node's orders, but for those that the same decision went on to overtake.

    Those are the starts of what it stopped, and the stops of what it learnt had ended.
    """
    for order in decision.orders[node]:
        if order.allocation in decision.reported_ended and isinstance(order, Stop | Recall):
            continue
        allocation = decision.state.allocations.get(order.allocation)
        if (allocation and not allocation.stopping) or not isinstance(order, Start) or order.ahead:
            yield order
        elif order.replaces:  # Only the start would have told the node to drop the placeholder.
            yield Discard(allocation=order.replaces)


def pool_orders(state: State) -> list[PoolOrder]:
    """Return every order that a provider has yet to answer.

    They are in the order of the jobs that wait for them, so the last of a quota goes to the first
    job.
    """
    orders = []
    for name, pool in sorted(state.pools.items()):
        for machine in pool.machines:
            node = state.nodes.get(machine)
            if node is None or (node.mode == "requested" and not pool.blocked):
                orders.append(
                    PoolOrder(
                        action="destroy" if node is None else "create",
                        cluster=state.snapshot.cluster,
                        epoch=state.snapshot.epoch,
                        node=machine,
                        pool=name,
                        config=pool.config,
                    )
                )
    positions: dict[str, int] = {}
    locked = (job for job in state.reserved.values() if job.locked)
    for position, job in enumerate(sorted(locked, key=rank_of) if orders else ()):
        for machine in job.reservation.nodes if job.reservation else ():
            positions.setdefault(machine, position)
    return sorted(orders, key=lambda order: positions.get(order.node, -1))

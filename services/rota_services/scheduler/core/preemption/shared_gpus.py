"""Chooses the devices to clear where GPUs are shared, so that victims free room that adds up."""

from collections.abc import Callable, Iterator

from rota_events.model.resources import (
    COUNTLESS,
    DEVICE,
    GPU,
    MILLI,
    Resources,
    add,
    copies,
    is_share,
    plus,
)
from rota_events.state import State
from rota_events.state.entities import Allocation, Job, Node
from rota_services.scheduler.core.capacity.devices import charge_of, settled_room
from rota_services.scheduler.core.preemption.victims import Victim, cost_of

WHOLE_DEVICES = DEVICE
"""Stands, beside the entries of shared devices, for those that victims have to themselves."""


def freed_by(node: Node, allocation: Allocation) -> Resources:
    """Return what the allocation's end frees on its node, in the terms of `short_on_devices`."""
    charge = charge_of(node, allocation)
    unshared = GPU in charge and len(charge) == len(allocation.resources)
    return {**charge, WHOLE_DEVICES: charge[GPU]} if unshared else charge


def short_on_devices(
    state: State,
    name: str,
    job: Job,
    members: int,
    victim_of: Callable[[Allocation], Victim | None],
    *,
    reserved: bool,
) -> Resources:
    """Return what must be freed on which of the node's devices, the cheapest to clear first.

    It is empty where the node's totals tell all. Free room that is `reserved` does not count.
    """
    node, usage, need = state.nodes[name], state.on_node(name), {GPU: job.resources.get(GPU, 0)}
    shared = is_share(need) or usage.fractions or usage.share_claims
    if not (need[GPU] and shared) or node.capacity[GPU] < MILLI:
        return {}
    room, short = settled_room(state, name), Resources()
    wanted = members + (copies(need, room, COUNTLESS) if reserved else 0)
    if copies(need, room, wanted) == wanted:
        return {}
    holders: dict[str, list[tuple[Victim, Allocation]]] = {}
    for each in usage.allocations.values():
        if GPU in each.resources and (victim := victim_of(each)):
            entry = next(key for key in freed_by(node, each) if key.startswith(DEVICE))
            holders.setdefault(entry, []).append((victim, each))
    for held in holders.values():
        held.sort(key=lambda pair: (pair[0].job.priority, pair[0].work, -pair[1].made_seq))

    def options() -> Iterator[tuple[str, int]]:
        """Yield each entry whose first so many holders would make more room."""
        for entry, held in holders.items():
            after = dict(room)
            for count, (_, each) in enumerate(held, 1):
                add(after, charge_of(node, each))
                if entry == WHOLE_DEVICES or not after.get(entry) or _gains(need, room, after):
                    yield entry, count
                    break

    while copies(need, room, wanted) < wanted:
        cheapest = min(
            options(),
            key=lambda o: (cost_of(victim for victim, _ in holders[o[0]][: o[1]]), o[0]),
            default=None,
        )
        if cheapest is None:
            return {WHOLE_DEVICES: COUNTLESS}
        entry, count = cheapest
        for _, each in holders[entry][:count]:
            add(room, charge_of(node, each))
            add(short, {entry: freed_by(node, each)[entry]})
        del holders[entry][:count]
    return _without_surplus(short, need, wanted, room)


def _gains(need: Resources, before: Resources, after: Resources) -> bool:
    return copies(need, after, COUNTLESS) > copies(need, before, COUNTLESS)


def _without_surplus(short: Resources, need: Resources, wanted: int, room: Resources) -> Resources:
    """Return `short` less what the last victims free beyond the need, so that others might do."""
    for entry in sorted(short):
        step = MILLI if entry == WHOLE_DEVICES else (MILLI + room.get(entry, 0)) % need[GPU]
        taken = {GPU: step} if entry == WHOLE_DEVICES else {GPU: step, entry: step}
        while (
            0 < step < short[entry]
            and copies(need, less := plus(room, taken, -1), wanted) == wanted
        ):
            room = less
            short[entry] -= step
    return short

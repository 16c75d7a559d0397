"""Chooses the devices to clear where GPUs are shared, so that victims free room that adds up."""

from collections.abc import Callable, Iterator
from operator import itemgetter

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
from rota_services.scheduler.core.preemption.victims import Cost, Victim, cost_of

WHOLE_DEVICES = DEVICE
"""Stands, beside the entries of shared devices, for those that victims have to themselves."""
_Holder = tuple[tuple[int, int, int], Victim, Resources]
"""A victim on a device, after what orders it there, and with what it takes of its node."""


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
    holders: dict[str, list[_Holder]] = {}
    for each in usage.allocations.values():
        if GPU in each.resources and (victim := victim_of(each)):
            charge = charge_of(node, each)
            entry = WHOLE_DEVICES if len(charge) == len(each.resources) else next(reversed(charge))
            order = victim.job.priority, victim.work, -each.made_seq
            holders.setdefault(entry, []).append((order, victim, charge))
    for held in holders.values():
        held.sort(key=itemgetter(0))

    def options() -> Iterator[tuple[Cost, str, int]]:
        """Yield each entry whose first so many holders would make more room, after their cost."""
        before = copies(need, room, COUNTLESS)
        for entry, held in holders.items():
            after = dict(room)
            for count, (_, _, charge) in enumerate(held, 1):
                add(after, charge)
                if (
                    entry == WHOLE_DEVICES
                    or not after.get(entry)
                    or copies(need, after, COUNTLESS) > before
                ):
                    yield cost_of([victim for _, victim, _ in held[:count]]), entry, count
                    break

    while copies(need, room, wanted) < wanted:
        if (cheapest := min(options(), default=None)) is None:
            return {WHOLE_DEVICES: COUNTLESS}
        _, entry, count = cheapest
        for _, _, charge in holders[entry][:count]:
            add(room, charge)
            short[entry] = short.get(entry, 0) + charge[entry if entry != WHOLE_DEVICES else GPU]
        del holders[entry][:count]
    return _without_surplus(short, need, wanted, room)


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

"""Says what room a node has, device by device, and which GPUs a job gets there.

A whole GPU is as good as any other, so whole GPUs are only counted. A device that holds shares has
an entry of its own in the node's room, as `rota_events.model.resources` describes. A share that has
not started yet, because it is reserved or claimed, gets the device that it fills most. If that is
an idle one, the entry is named after the job, since any idle device will do.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, count

from msgspec import Struct

from rota_events.model.resources import (
    DEVICE,
    GPU,
    MILLI,
    Resources,
    add,
    copies,
    fits,
    free_gpus,
    is_share,
    plus,
    scaled,
)
from rota_events.state import State
from rota_events.state.entities import Allocation, Job, Node
from rota_events.state.waiting import rank_of
from rota_services.scheduler.core.capacity.limits import room_after_stops, room_now


def charge_of(node: Node, allocation: Allocation) -> Resources:
    """Return what the allocation takes of its node's room, with the device that it shares."""
    if not allocation.resources.get(GPU, 0) % MILLI:
        return allocation.resources
    return plus(allocation.resources, _beyond_totals(node, allocation))


def _beyond_totals(node: Node, allocation: Allocation) -> Resources:
    """Return a share's entry. A fraction on no device of the node closes a whole device."""
    amount, capacity = allocation.resources[GPU], node.capacity.get(GPU, 0)
    gpus = allocation.gpus
    if amount < MILLI and gpus and (gpus[0] in node.gpus or has_gpus_of(node, allocation)):
        return {DEVICE + gpus[0]: amount}
    return {} if capacity % MILLI else {GPU: -amount % MILLI}


def has_gpus_of(node: Node, allocation: Allocation) -> bool:
    """Return False if the node has stopped offering a GPU that the allocation was given."""
    unnamed = len(node.gpus) * MILLI < node.capacity.get(GPU, 0)
    return unnamed or set(allocation.gpus).issubset(node.gpus)


def _take(room: Resources, amounts: Mapping[str, int], times: int = 1) -> None:
    for name, amount in amounts.items():
        room[name] = room.get(name, 0) - amount * times


def unused_room(state: State, name: str) -> Resources:
    """Return what no allocation has on the node. Claims are ignored."""
    node, usage = state.nodes[name], state.on_node(name)
    if "unused" not in usage.cache:
        room = {each: most - usage.used.get(each, 0) for each, most in node.capacity.items()}
        for each in usage.fractions.values():
            _take(room, _beyond_totals(node, each))
        usage.cache["unused"] = room
    return dict(usage.cache["unused"])


def free_room(state: State, name: str) -> Resources:
    """Return what a new job may take on the node now."""
    usage, capacity = state.on_node(name), state.nodes[name].capacity
    if not (usage.allocations or usage.claimed):
        return dict(capacity)
    room = {}
    for each, most in capacity.items():
        room[each] = left if (left := room_now(usage, most, each)) > 0 else 0
    if usage.fractions or usage.share_claims:
        unused = unused_room(state, name)
        if usage.claimed:
            gpus = _common_gpus([unused, settled_room(state, name)])
        else:
            gpus = {e: n for e, n in unused.items() if e == GPU or e.startswith(DEVICE)}
        room |= gpus if free_gpus(gpus)[0] >= 0 else {GPU: 0}
    return room


def settled_room(state: State, name: str, without: Collection[Job] = ()) -> Resources:
    """Return what will be left once all that is stopping has gone and every claim is taken up.

    The claims of the jobs `without` are left out.
    """
    return _settle(state, name, without).room if without else dict(_settled(state, name).room)


class _Settled(Struct):
    """A node's settled room, and the entry of each member of the claimants of shares."""

    room: Resources
    entries: dict[str, list[str]]


def _settled(state: State, name: str) -> _Settled:
    cache = state.on_node(name).cache
    found: _Settled | None = cache.get(_Settled)
    if found is None:
        found = cache[_Settled] = _settle(state, name, ())
    return found


def _settle(state: State, name: str, without: Collection[Job]) -> _Settled:
    node, usage = state.nodes[name], state.on_node(name)
    room = {each: room_after_stops(usage, most, each) for each, most in node.capacity.items()}
    for each in usage.fractions.values():
        if not each.stopping:
            _take(room, _beyond_totals(node, each))
    for job in without:
        _take(room, job.resources, -_members_claimed(job, name))
    if not usage.share_claims:
        return _Settled(room, {})
    left_out = {job.id for job in without}
    by_rank = sorted((e for e in usage.share_claims.values() if e.id not in left_out), key=rank_of)
    members = {job.id: _members_claimed(job, name) for job in by_rank}
    _take(room, {GPU: sum(job.resources[GPU] * members[job.id] for job in by_rank)}, -1)
    largest_first = sorted(by_rank, key=lambda job: -job.resources[GPU])
    # The shares fitted in the order of their claims, and start in the order of their ranks.
    for order in (by_rank, sorted(by_rank, key=_claimed_at), largest_first):
        left = dict(room)
        entries = {job.id: _fill(left, job, members[job.id]) for job in order}
        if _is_possible(left):
            break
    return _Settled(left, entries)


def _claimed_at(job: Job) -> tuple[int, int]:
    return (job.reservation.since_us, job.reservation.chosen_seq) if job.reservation else (0, 0)


def _members_claimed(job: Job, node: str) -> int:
    return job.reservation.nodes.count(node) if job.reservation else 0


def _is_possible(room: Resources) -> bool:
    """Return whether the room's GPUs are not overdrawn, in all or on any device."""
    whole, parts = free_gpus(room)
    return whole >= 0 and min(parts, default=0) >= 0


def _shared(room: Resources) -> dict[str, int]:
    """Return the free part of each device that holds shares, by its entry."""
    return {name: MILLI + n for name, n in room.items() if n and name.startswith(DEVICE)}


def _fill(room: Resources, job: Job, members: int) -> list[str]:
    """Take the members' shares out of the room, and return the entry of each.

    A share that fits nowhere overdraws the emptiest device. The entry is "" on a test node that has
    less than a device left.
    """
    share, entries = job.resources[GPU], []
    for member in range(members):
        parts = sorted((part, name) for name, part in _shared(room).items())
        entry = next((name for part, name in parts if part >= share), None)
        if entry is None and share <= (whole := free_gpus(room)[0]) < MILLI:
            entry = ""
        elif entry is None:
            entry = parts[-1][1] if parts and whole < MILLI else f"{DEVICE}for {job.id} {member}"
        _take(room, dict.fromkeys(filter(None, (GPU, entry)), share))
        entries.append(entry)
    return entries


def taken_by(job: Job, members: int, room: Resources) -> Resources:
    """Return what so many of the job's members would take out of this room of a node."""
    if not is_share(job.resources):
        return scaled(job.resources, members)
    return _with_entries(job, members, _fill(dict(room), job, members))


def _with_entries(job: Job, members: int, entries: list[str]) -> Resources:
    taken = scaled(job.resources, members)
    for entry in filter(None, entries):
        add(taken, {entry: job.resources[GPU]})
    return taken


def shortfall(need: Resources, members: int, room: Resources) -> Resources:
    """Return how much must come free, at the least, for so many members to fit in a node's room."""
    short = {name: amount * members - room.get(name, 0) for name, amount in need.items()}
    if gpu := need.get(GPU):
        whole, parts = free_gpus(room)
        if gpu >= MILLI:
            devices = -(-(gpu * members - whole) // MILLI)
            gaps = sorted(MILLI - part for part in parts)
        else:
            devices = members - copies({GPU: gpu}, room, members)
            gaps = sorted(gpu - part % gpu for part in parts)
        gaps = gaps[: max(devices, 0)]
        short[GPU] = sum(gaps) + (devices - len(gaps)) * min(gpu, MILLI)
    return {name: amount for name, amount in short.items() if amount > 0}


def common_room(rooms: Sequence[Resources]) -> Resources:
    """Return room that a job may take out of each of these rooms of one node or limit."""
    if len(rooms) == 1:
        return rooms[0]
    names = (name for name in rooms[0] if not name.startswith(DEVICE))
    least = {name: min(room.get(name, 0) for room in rooms) for name in names}
    return least | _common_gpus(rooms) if any(map(_shared, rooms)) else least


def _common_gpus(rooms: Sequence[Resources]) -> Resources:
    """Return the GPUs that are free in every room.

    Where a room has no entry for a shared device, it must have an idle device to spare for it.
    """
    shared, wholes = list(map(_shared, rooms)), [free_gpus(room)[0] for room in rooms]
    common = {GPU: min(wholes)}
    to_spare = [(whole - min(wholes)) // MILLI for whole in wholes]
    parts = {name: min(each.get(name, MILLI) for each in shared) for name in chain(*shared)}
    for name in sorted(parts, key=lambda name: (-parts[name], name)):
        without = [position for position, each in enumerate(shared) if name not in each]
        if all(to_spare[position] for position in without):
            for position in without:
                to_spare[position] -= 1
            common[GPU] += parts[name]
            common[name] = parts[name] - MILLI
    return common


def claim_can_be_met(state: State, job: Job, name: str) -> bool:
    """Return whether the node will have enough for all its claims, of what the job needs."""
    return _covers(_settled(state, name).room, job) and fits(
        job.resources, state.nodes[name].capacity
    )


def claim_is_clear(state: State, job: Job, name: str, members: int) -> bool:
    """Return whether the room that the job has claimed on the node is free now."""
    entries = _settled(state, name).entries.get(job.id, []) if is_share(job.resources) else []
    room = unused_room(state, name)
    _take(room, _with_entries(job, members, entries))
    return _covers(room, job)


def _covers(left: Resources, job: Job) -> bool:
    enough = all(left.get(name, 0) >= 0 for name in job.resources)
    return enough and (GPU not in job.resources or _is_possible(left))


def members_by_node(nodes: list[str]) -> dict[str, int]:
    """Return how many members each node has. Most jobs have one, for which `Counter` is slow."""
    return {nodes[0]: 1} if len(nodes) == 1 else Counter(nodes)


def choose_gpus(
    state: State, job: Job, nodes: list[str], spare: Sequence[Mapping[str, Resources]]
) -> list[list[str]]:
    """Return the GPUs of each member, within the `spare` room that reservations leave on nodes.

    It is empty for a job that needs none.
    """
    if not job.resources.get(GPU):
        return []
    on_node = {
        name: _gpus_on(state, job, name, members, [each[name] for each in spare if name in each])
        for name, members in members_by_node(nodes).items()
    }
    return [next(on_node[name]) for name in nodes]


def _gpus_on(
    state: State, job: Job, name: str, members: int, spare: list[Resources]
) -> Iterator[list[str]]:
    node, usage = state.nodes[name], state.on_node(name)
    held = {gpu for each in usage.allocations.values() for gpu in each.gpus}
    if not is_share(job.resources):
        idle, each = [gpu for gpu in node.gpus if gpu not in held], job.resources[GPU] // MILLI
        yield from (idle[member * each : (member + 1) * each] for member in range(members))
        return
    entries = _settled(state, name).entries.get(job.id, [])
    if len(entries) != members or not claim_is_clear(state, job, name, members):
        room = common_room([free_room(state, name), *spare])
        if copies(job.resources, room, members) < members:  # It takes over an equal job's claim.
            room = unused_room(state, name)
        entries = _fill(room, job, members)
    # A test node may offer more GPUs than it names.
    unheld = (gpu for gpu in chain(node.gpus, map(str, count())) if gpu not in held)
    names = {entry: entry.removeprefix(DEVICE) for entry in _shared(unused_room(state, name))}
    for entry in entries:
        if entry and entry not in names:
            names[entry] = next(unheld)
            held.add(names[entry])
        yield [names[entry]] if entry else []

"""Causes that lie with the nodes. Each node falls in one group, and each group is one cause."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from rota_events.model.capabilities import outside_queue, runs_images
from rota_events.model.resources import (
    GPU,
    MILLI,
    Resources,
    add,
    copies,
    describe,
    describe_amount,
    fits,
    free_gpus,
    is_share,
    plus,
)
from rota_events.policies import policy_of
from rota_events.state import State
from rota_events.state.entities import Allocation, Job, Node, Pool
from rota_events.state.waiting import shape_of
from rota_events.times import rfc3339
from rota_services.scheduler.core.backfill.windows import BackfillWindow, members_now
from rota_services.scheduler.core.capacity import forecast
from rota_services.scheduler.core.capacity.devices import charge_of, shortfall, unused_room
from rota_services.scheduler.core.capacity.eligibility import (
    members_on_new_node,
    nodes_to_avoid,
    suits,
    why_node_refuses,
    would_outlast,
)
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.placement.claims import claimants, claimed_nodes
from rota_services.scheduler.diagnosis.cause import (
    Cause,
    called,
    counted,
    jobs_called,
    jobs_of,
    listed,
    pool_cause,
    users_of,
)

ROOM_BY = "; time limits make room there by "


def resource_name(name: str) -> str:
    return describe_amount(name, 0).rpartition(" ")[0]


def reservation_of(
    state: State, window: BackfillWindow, job: Job, where: str, nodes: list[str]
) -> Cause:
    """Return the cause for a job that would delay the window's job."""
    known = window.until_us != forecast.NEVER
    when = f"can start from {rfc3339(window.until_us)}" if known else "has no known start time"
    ends = "it has no time limit" if job.spec.time_limit_us is None else "it could run past that"
    remedy = f"{called(window.job)} starts"
    may_backfill = known and policy_of(state).backfills
    return Cause(
        kind="reservation",
        text=f"the free room {where} is reserved for {called(window.job)}, which {when}"
        + (f"; {ends}" if may_backfill else ""),
        remedy=remedy + (", or it gets a time limit that ends by then" if may_backfill else ""),
        jobs=[window.job.id],
        nodes=nodes,
        until_us=window.until_us if known else None,
    )


def members_but_for_claims(state: State, job: Job, node: str) -> int:
    """Return how many of the job's members would fit on the node now, if nobody had a claim."""
    return copies(job.resources, unused_room(state, node), job.most_per_node)


class NodeSurvey:
    """Sorts the nodes into groups, for a job that does not find room for all of its members."""

    def __init__(
        self, state: State, node_index: NodeIndex, job: Job, binding: list[BackfillWindow]
    ) -> None:
        now_us = state.at_us
        self._state, self._node_index, self._job, self._now_us = state, node_index, job, now_us
        self._binding = binding
        self._unsuitable: dict[str, list[str]] = defaultdict(list)
        self._away: list[Node] = []
        self._usable: dict[str, int] = {}
        """With how many members each has free room for."""
        shape, avoided = shape_of(job), nodes_to_avoid(state, job, now_us)
        for name, node in sorted(state.nodes.items()):
            if node.test != job.test or shape.node not in ("", name):
                continue
            pool = state.pools.get(node.pool)
            if not node.joined and pool and members_on_new_node(job, shape, pool):
                continue  # Its pool's cause covers it.
            if not suits(shape, node) or not fits(job.resources, node.capacity):
                self._unsuitable[lack_of(job, node)].append(name)
            elif would_outlast(job, node, now_us):
                self._unsuitable["would be gone before its time limit"].append(name)
            elif name in avoided:
                self._unsuitable["failed to start it before"].append(name)
            elif not node.in_service:
                self._away.append(node)
            else:
                self._usable[name] = copies(job.resources, node_index.free[name], job.most_per_node)

    def causes(self) -> Iterator[Cause]:
        yield from self._busy()
        yield from self._reserved()
        yield from self._out_of_service()
        yield from self._pools()
        if self._unsuitable:
            groups = sorted(self._unsuitable.items(), key=lambda group: -len(group[1]))
            told = [f"{listed(names)} {lack}" for lack, names in groups]
            nodes = [name for _, names in groups for name in names]
            text = f"{counted(len(nodes), 'node')} cannot take it: {'; '.join(told[:6])}"
            yield Cause(kind="unsuitable", text=text, nodes=nodes)

    def _short(self, name: str, members: int) -> Resources:
        return shortfall(self._job.resources, members, self._node_index.free[name])

    def _busy(self) -> Iterator[Cause]:
        state, job = self._state, self._job
        found = sum(self._usable.values())
        wanted = self._nearest(job.count - found)
        if not wanted:
            return
        first = next(iter(wanted))
        short = self._short(first, wanted[first])
        blockers = [each for name in wanted for each in self._blockers(name, wanted[name])]
        if blockers:
            free = {name: self._node_index.free[first].get(name, 0) for name in short}
            using = users_of(state, state.allocations_on(first), sorted(short))
            text = f"{self._overview(found)} has {describe(free)} free"
            text += self._in_parts(first) if GPU in short else ""
            text += using and f": {using}"
            ends_us = max(
                forecast.node_forecast(self._state, name, self._now_us).when(job.resources, members)
                for name, members in wanted.items()
            )
            known = self._now_us < ends_us < forecast.NEVER
            ending = jobs_of(blockers)
            if stopping := jobs_of(each for each in blockers if each.stopping):
                text += f"; already being stopped: {jobs_called(state, stopping)}"
            yield Cause(
                kind="no-room",
                text=text,
                remedy=f"the end of {jobs_called(state, ending)} on {listed(list(wanted))}"
                + (f"{ROOM_BY}{rfc3339(ends_us)}" if known else ""),
                jobs=ending,
                nodes=list(wanted),
                numbers={"nodes": len(self._usable), "members_with_room": found, **short},
                until_us=ends_us if known else None,
            )
        nodes = [
            name
            for name, room in self._usable.items()
            if state.on_node(name).claimed
            and (name in wanted or members_but_for_claims(state, job, name) > room)
        ]
        if nodes:
            owners = [each.id for each in claimants(state) if set(nodes) & set(claimed_nodes(each))]
            who = jobs_called(state, owners)
            text = f"room on {listed(nodes)} is claimed by {who}, for which it was cleared or made"
            remedy = f"{who} must start first"
            yield Cause(kind="kept", text=text, remedy=remedy, jobs=owners, nodes=nodes)

    def _in_parts(self, name: str) -> str:
        """Return how the node's free GPU is divided, if any of it is on shared devices."""
        whole, parts = free_gpus(self._node_index.free[name])
        if not any(parts):
            return ""
        idle = counted(whole // MILLI, "GPU") if whole >= MILLI else "no GPU"
        return f", but {idle} idle and at most {max(parts) / MILLI:g} on a shared one"

    def _overview(self, found: int) -> str:
        job = self._job
        first = next(iter(self._nearest(1)))
        need = f"it needs {describe(job.resources)}"
        if job.count > 1:
            apart = " on separate nodes" if job.spec.one_per_node else ""
            need += f" for each of {job.count} members{apart}, with room for {found} now"
        if len(self._usable) == 1:
            return f"{need}, and {first}"
        lacks = Counter(
            each for name, room in self._usable.items() for each in self._short(name, room + 1)
        )
        told = ", ".join(
            f"{n:,} {'lacks' if n == 1 else 'lack'} free {resource_name(each)}"
            for each, n in lacks.most_common()
        )
        nodes = f"the {len(self._usable):,} nodes that could hold it"
        return f"{need}; of {nodes}, {told}; the nearest, {first},"

    def _nearest(self, missing: int) -> dict[str, int]:
        """Return the nodes that lack least for the missing members, with how many each holds."""
        job, slots = self._job, []
        for name, room in self._usable.items() if missing > 0 else ():
            most = copies(
                job.resources,
                self._state.nodes[name].capacity,
                min(room + missing, job.most_per_node),
            )
            for members in range(room + 1, most + 1):
                short = self._short(name, members).items()
                slots.append((sum(1000 * a // job.resources[n] for n, a in short), name, members))
        return {name: members for _, name, members in sorted(slots)[:missing]}

    def _blockers(self, name: str, members: int) -> list[Allocation]:
        """Return enough work to make room: first what is stopping, ends soonest, or is large."""
        need = self._job.resources
        room, node = unused_room(self._state, name), self._state.nodes[name]

        def soonest(each: Allocation) -> tuple[bool, int, list[int]]:
            sizes = [-each.resources.get(resource, 0) for resource in sorted(need)]
            return not each.stopping, each.ends_us or forecast.NEVER, sizes

        ending = []
        for each in sorted(self._state.allocations_on(name), key=soonest):
            if shortfall(need, members, room).keys() & each.resources.keys():
                add(room, charge_of(node, each))
                ending.append(each)
        # The end of a share helps only if its device is among those that come free.
        for each in [each for each in reversed(ending) if is_share(each.resources)]:
            if not shortfall(need, members, rest := plus(room, charge_of(node, each), -1)):
                room = rest
                ending.remove(each)
        return ending

    def _reserved(self) -> Iterator[Cause]:
        for window in self._binding:
            nodes = [
                name
                for name in sorted(window.spare_on)
                if (room := self._usable.get(name, 0))
                and members_now([window], self._job, name, self._node_index.free[name]) < room
            ]
            if nodes:
                yield reservation_of(self._state, window, self._job, f"on {listed(nodes)}", nodes)

    def _out_of_service(self) -> Iterator[Cause]:
        groups: dict[str, list[Node]] = defaultdict(list)
        for node in self._away:
            groups[node.state].append(node)
        for standing, nodes in sorted(groups.items()):
            names = [node.name for node in nodes]
            reasons = listed(list(dict.fromkeys(node.reason for node in nodes if node.reason)))
            resume = f"rota node resume {names[0]}"
            remedies = {"held": resume, "draining": resume, "leaving": ""}
            yield Cause(
                kind="out-of-service",
                text=f"{listed(names)} could hold it, but {'is' if len(names) == 1 else 'are'} "
                + standing
                + (reasons and f" ({reasons})"),
                remedy=remedies.get(standing, f"{names[0]} is heard from"),
                nodes=names,
            )

    def _pools(self) -> Iterator[Cause]:
        for _, pool in sorted(self._state.pools.items()):
            if members_on_new_node(self._job, shape_of(self._job), pool):
                capped = self._job.count > 1 and self._now_us < pool.capped_until_us
                yield _capped(pool) if capped and not pool.blocked else pool_cause(pool)


def _capped(pool: Pool) -> Cause:
    return Cause(
        kind="pool",
        text=f"pool {pool.name} could not give a gang all its nodes, and has granted {pool.cap}",
        remedy=f"its provider is asked for more at {rfc3339(pool.capped_until_us)}",
        numbers={"nodes": len(pool.machines), "max_nodes": pool.config.max_nodes},
        until_us=pool.capped_until_us,
    )


def lack_of(job: Job, node: Node) -> str:
    """Return what an unsuitable node lacks for the job, as words that follow its name."""
    spec = job.spec
    for key, value in sorted(spec.labels.items()):
        if node.labels.get(key) != value:
            return f"would need the label {key}={value}"
    if spec.image and not runs_images(node.labels):
        return "would need a container runtime"
    if (outside := outside_queue(node.labels)) and shape_of(job).direct:
        return f"would need a back end other than {outside}"
    if refusal := why_node_refuses(job, node):
        return refusal
    needs = job.resources.items()
    return f"would need {describe({n: a for n, a in needs if a > node.capacity.get(n, 0)})}"

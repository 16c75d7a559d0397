"""Turns what another scheduler's log says into well-formed facts.

Such a log has no locks or tokens, reuses its keys, and often begins mid-stream. The translator
supplies what is missing in the form that claims least, so that it breaks no rule by itself. It
never repairs what the log does say: a second stop or a second release is passed on as it is.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from rota_events import facts
from rota_events.facts import Entry, Fact
from rota_events.files.units import MAX_AMOUNT
from rota_events.log.citations import Citation, cited
from rota_events.log.formats.timestamps import parse_timestamp
from rota_events.model.config import DEFAULT_QUEUE
from rota_events.model.resources import Resources
from rota_events.model.spec import JobSpec
from rota_replay.importers.amounts import Amounts, to_resources
from rota_replay.importers.lines import Line
from rota_replay.importers.used_ids import UsedIds

UNKNOWN_NODE = "(unknown)"


@dataclass(slots=True)
class _Job:
    """An unfinished job. `spent` says that its current lock has had its allocations."""

    id: str
    resources: Resources
    token: int = 0
    locked: bool = False
    spent: bool = False
    reserved: bool = False


@dataclass(slots=True)
class _Allocation:
    id: str
    node: str
    stopping: str = ""


@dataclass(slots=True)
class _Node:
    """A node that has not been removed. `state` is booting, open, held, draining or leaving."""

    state: str
    capacity: Resources = field(default_factory=dict)


class Translator:
    """The methods by which a reader says what a line means.

    Jobs and nodes go by the log's own keys, and a job's allocations go by the job's key. Amounts
    are mappings such as `{"cpu": 2, "memory": "4Gi"}` or `{"vcore": 2000}`.
    """

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.understood = False
        self.limits: dict[str, tuple[str, ...]] = {}
        """What the log cannot show, with the rules that it therefore cannot break."""
        self.assumed: Counter[str] = Counter()
        """How many nodes, jobs and allocations the log mentioned without introducing them."""
        self.ordered = False
        self._line: Line | None = None
        self._citation: Citation | None = None
        self._seq = self._at_us = 0
        self._jobs: dict[str, _Job] = {}
        self._allocations: dict[str, list[_Allocation]] = {}
        self._nodes: dict[str, _Node] = {}
        self._on_node: dict[str, dict[str, None]] = {}
        self._job_ids, self._allocation_ids, self._node_ids = UsedIds(), UsedIds(), UsedIds()

    def close(self) -> None:
        for ids in (self._job_ids, self._allocation_ids, self._node_ids):
            ids.close()

    def begin(self, line: Line) -> None:
        """Start on a line, which the facts from here on cite."""
        self._line, self._citation, self.understood = line, None, line.routine
        if line.at_us is not None and line.at_us > self._at_us:
            self._at_us = line.at_us

    @contextmanager
    def citing(self, line: Line) -> Iterator[None]:
        """Cite another line meanwhile, which is being read out of its turn."""
        before = self._line, self._citation
        self._line, self._citation = line, None
        try:
            yield
        finally:
            self._line, self._citation = before

    def at(self, time: str | float) -> None:
        """Give the line's time, as a date or as a number. Time never goes back."""
        self._at_us = max(self._at_us, parse_timestamp(time))

    def ignore(self) -> None:
        """Say that the line is known, and means nothing to the rules."""
        self.understood = True

    def cannot_show(self, what: str, *rules: str) -> None:
        """Tell the user what the log cannot show, and list these rules as not exercised."""
        self.limits[what] = rules

    def emit(self, fact: Fact) -> None:
        """Add a fact of `rota_events.facts` as it is."""
        if self._citation is None and self._line:
            self._citation = self._line.citation()
        self._seq += 1
        self.understood = True
        self.entries.append(cited(Entry(self._seq, self._at_us, fact), self._citation))

    def is_live(self, job: str) -> bool:
        """Return whether the job has been submitted and has not finished."""
        return job in self._jobs

    def is_locked(self, job: str) -> bool:
        """Return whether the job is locked."""
        return job in self._jobs and self._jobs[job].locked

    def has_seen(self, job: str) -> bool:
        """Return whether the log has had a job with this key, finished or not."""
        return job in self._jobs or bool(self._job_ids.latest(job))

    def nodes_of(self, job: str) -> list[str]:
        """Return the nodes of the job's unreleased allocations."""
        return [each.node for each in self._allocations.get(job, ())]

    def stopping_as(self, job: str) -> str:
        """Return the first reason for which the job's allocation was told to stop, or ""."""
        return next((each.stopping for each in self._allocations.get(job, ())), "")

    def jobs_on(self, node: str | None = None) -> list[str]:
        """Return the jobs that have an unreleased allocation on the node, or else anywhere."""
        return list(self._allocations if node is None else self._on_node.get(node, ()))

    def nodes(self) -> list[str]:
        """Return the nodes that have not been removed."""
        return list(self._nodes)

    def state_of(self, node: str) -> str:
        """Return booting, open, held, draining or leaving, or "" if there is no such node now."""
        return self._nodes[node].state if node in self._nodes else ""

    def queue_configured(
        self, queue: str, max: Amounts | None = None, guaranteed: Amounts | None = None
    ) -> None:
        """A queue has these limits from now on."""
        most, least = to_resources(max) or None, to_resources(guaranteed) or None
        self.emit(facts.QueueConfigured(queue=queue, max=most, guaranteed=least))

    def node_booting(self, node: str) -> None:
        """A node exists, and takes no work until it has joined."""
        self.understood = True
        if node not in self._nodes:
            self._nodes[node] = _Node("booting")
            self._node_ids.fresh(node)
            self.emit(facts.NodeRequested(node=node, pool="", capacity={}))

    def node_joined(self, node: str, capacity: Amounts | None = None, known: bool = True) -> None:
        """A node has joined. Without a capacity, or if that is not `known`, it cannot be overfull.

        A node that was removed comes back empty, and one that is already here is only resized.
        """
        if self.state_of(node) not in ("", "booting", "leaving"):
            self.node_resized(node, capacity, known)
            return
        for job in self.jobs_on(node):
            self.released(job, "lost")
        self._node_ids.fresh(node)
        amounts, unknown = to_resources(capacity), capacity is None or not known
        self._nodes[node] = _Node("open", amounts)
        self.emit(facts.NodeJoined(node=node, capacity=amounts, capacity_unknown=unknown))

    def node_resized(self, node: str, capacity: Amounts | None, known: bool = True) -> None:
        """A node has a new capacity, or with None, one that the log does not give."""
        if found := self._node(node):
            found.capacity = found.capacity if capacity is None else to_resources(capacity)
            unknown = capacity is None or not known
            self.emit(
                facts.NodeResized(node=node, capacity=found.capacity, capacity_unknown=unknown)
            )

    def node_held(self, node: str, reason: str = "") -> None:
        """A node takes no new work until it is resumed, as after a cordon."""
        if self._move(node, "held", ("open", "draining")):
            self.emit(facts.NodeHeld(node=node, reason=reason))

    def node_draining(self, node: str, reason: str = "") -> None:
        """A node is being drained."""
        if self._move(node, "draining", ("open", "held")):
            self.emit(facts.NodeDraining(node=node, reason=reason))

    def node_resumed(self, node: str) -> None:
        """A node that was held or draining takes work again."""
        if self._move(node, "open", ("held", "draining")):
            self.emit(facts.NodeResumed(node=node))

    def node_leaving(self, node: str, reason: str = "removed") -> None:
        """A node's removal has begun."""
        if self._move(node, "leaving", ("open", "held", "draining")):
            self.emit(facts.NodeLeaving(node=node, reason=reason))

    def node_removed(self, node: str) -> None:
        """A node's capacity has left the cluster."""
        if self._node(node):
            if self._nodes.pop(node).state == "booting":
                self.emit(facts.NodeAbandoned(node=node, reason="gone"))
            else:
                self.emit(facts.NodeRemoved(node=node))

    def _node(self, node: str) -> _Node | None:
        """Return the node, which joins now if it is new to the log, or None if it was removed."""
        self.understood = True
        if node not in self._nodes and not self._node_ids.latest(node):
            self.assumed["node"] += 1
            self.node_joined(node)
        return self._nodes.get(node)

    def _move(self, node: str, state: str, allowed_from: tuple[str, ...]) -> bool:
        found = self._node(node)
        if found is None or found.state not in allowed_from:
            return False
        found.state = state
        return True

    def submitted(
        self,
        job: str,
        resources: Amounts | None = None,
        *,
        queue: str = DEFAULT_QUEUE,
        priority: int = 0,
        name: str = "",
        user: str = "",
        count: int = 1,
        time_limit_us: int | None = None,
        in_order: bool = False,
    ) -> None:
        """A job has arrived, unless it is already live. A finished job's key gets a new id.

        Give `in_order` if the scheduler promises to serve equal jobs in the order of arrival.
        """
        self.understood = True
        if job in self._jobs:
            return
        amounts = to_resources(resources)
        if abs(priority) > MAX_AMOUNT:
            raise ValueError(f"the priority {priority} is too large")
        new = self._jobs[job] = _Job(self._job_ids.fresh(job), amounts)
        self.ordered |= in_order
        self.emit(
            facts.JobSubmitted(
                job=new.id,
                queue=queue,
                priority=priority,
                resources=amounts,
                name=name,
                user=user,
                count=count,
                class_=None if in_order else new.id,  # Alone in its class, it is in no order.
                spec=JobSpec(time_limit_us=time_limit_us) if time_limit_us else None,
            )
        )

    def _job(self, job: str, resources: Amounts | None = None) -> _Job | None:
        """Return the job, which arrives now if it is new to the log, or None if it has finished."""
        self.understood = True
        if not self.has_seen(job):
            self.assumed["job"] += 1
            self.submitted(job, resources)
        return self._jobs.get(job)

    def _id_of(self, job: str) -> str:
        return self._jobs[job].id if job in self._jobs else self._job_ids.latest(job) or job

    def held(self, job: str) -> None:
        """A job may not start until it is resumed."""
        if found := self._job(job):
            self.emit(facts.JobHeld(job=found.id))

    def resumed(self, job: str) -> None:
        """A job's hold has ended."""
        if found := self._job(job):
            self.emit(facts.JobResumed(job=found.id))

    def reserved(self, job: str, node: str | None) -> None:
        """Room on the node is set aside for a waiting job, or with None, no longer is."""
        found = self._jobs.get(job)
        self.understood = True
        if found and not found.locked and (node or found.reserved):
            found.reserved = bool(node)
            if node and self._node(node):
                self.emit(facts.JobReserved(job=found.id, nodes=[node]))
            elif not node:
                self.emit(facts.JobUnreserved(job=found.id))

    def locked(self, job: str) -> None:
        """The scheduler has committed to an attempt. Only a log with its own locks needs this."""
        found = self._job(job) or _Job(self._id_of(job), {})
        found.token, found.locked = found.token + 1, True
        found.spent = found.reserved = False
        self.emit(facts.JobLocked(job=found.id, token=found.token))

    def unlocked(self, job: str, reason: str, for_: str = "") -> None:
        """A locked job is queued again, perhaps to make way for the job `for_`."""
        self.understood = True
        if (found := self._jobs.get(job)) and found.locked:
            found.locked = False
            other = for_ and self._id_of(for_)
            self.emit(facts.JobUnlocked(job=found.id, token=found.token, reason=reason, for_=other))

    def allocated(
        self,
        job: str,
        node: str | Mapping[str, Amounts],
        resources: Amounts | None = None,
        *,
        placeholder: bool = False,
        replaces: str = "",
        adopted: bool = False,
    ) -> None:
        """A job has been given room on a node, and starts there. It is locked first if need be.

        For several nodes, give each one's amounts. `replaces` is the job whose placeholder it takes
        over. It is `adopted` if it was found running, so that nobody chose its room here.
        """
        given = {node: resources} if isinstance(node, str) else node
        shares = {name: to_resources(amounts) for name, amounts in given.items()}
        found = self._job(job, resources) or _Job(self._id_of(job), {}, locked=True)
        if found.spent and job not in self._allocations:
            self.unlocked(job, "exited")
        if not found.locked or found.spent:
            self.locked(job)
        found.spent = True
        made = []
        for rank, (name, amounts) in enumerate(shares.items()):
            self._node(name)
            made.append(_Allocation(self._allocation_ids.fresh(job), name))
            self._on_node.setdefault(name, {})[job] = None
            self.emit(
                facts.AllocationMade(
                    allocation=made[-1].id,
                    job=found.id,
                    token=found.token,
                    node=name,
                    resources=amounts or found.resources,
                    placeholder=placeholder,
                    replaces=(replaces and self._allocation_ids.latest(replaces)) or None,
                    rank=rank,
                    adopted=adopted,
                )
            )
        self._allocations.setdefault(job, []).extend(made)
        for each in () if placeholder else made:
            self.emit(facts.AllocationStarted(allocation=each.id))

    def _ids_of(self, job: str) -> Iterable[str]:
        """Return the job's unreleased allocations, or else its last one, if it has had any."""
        self.understood = True
        live = [each.id for each in self._allocations.get(job, ())]
        return live or filter(None, [self._allocation_ids.latest(job)])

    def stopping(self, job: str, reason: str, for_: str = "", detail: str = "") -> None:
        """The scheduler has decided to stop a job: preempted, replaced, cancelled or timeout."""
        if not self.has_seen(job):
            self.allocated(job, UNKNOWN_NODE, adopted=True)
        for each in self._allocations.get(job, ()):
            each.stopping = each.stopping or reason
        other = self._id_of(for_) if for_ else None
        for name in self._ids_of(job):
            self.emit(
                facts.AllocationStopping(allocation=name, reason=reason, for_=other, detail=detail)
            )

    def signalled(self, job: str, signal: str | int) -> None:
        """A job's process has been sent a signal."""
        for name in self._ids_of(job):
            self.emit(facts.AllocationSignalled(allocation=name, signal=signal))

    def released(
        self, job: str, reason: str = "exited", exit_code: int | None = None, detail: str = ""
    ) -> None:
        """A job's room is free again. Follow it with `finished` or `unlocked` if the log says so.

        The release of something that was allocated before the log began is only counted.
        """
        names = list(self._ids_of(job))
        self.assumed["allocation"] += not names
        for each in self._allocations.pop(job, ()):
            if (jobs := self._on_node.get(each.node)) is not None:
                jobs.pop(job, None)
                if not jobs:
                    del self._on_node[each.node]
        for name in names:
            self.emit(
                facts.AllocationReleased(
                    allocation=name, reason=reason, exit_code=exit_code, detail=detail
                )
            )

    def finished(
        self, job: str, outcome: str = "succeeded", reason: str = "", exit_code: int | None = None
    ) -> None:
        """A job has ended for good: succeeded, failed or cancelled."""
        self.understood = True
        if not self.has_seen(job):
            self.assumed["job"] += 1
            return
        name = self._id_of(job)
        self._jobs.pop(job, None)
        self.emit(facts.JobFinished(job=name, outcome=outcome, reason=reason, exit_code=exit_code))

    def restarted(self) -> None:
        """The scheduler has started afresh, and has yet to learn again what runs."""
        self.understood = True
        for job in self.jobs_on():
            self.released(job, "lost", detail="the scheduler restarted")
            self.unlocked(job, "lost")

"""A decision, and the builder that collects it."""

from collections import defaultdict
from typing import Literal

from msgspec import Struct

from rota_events import facts
from rota_events.facts import AnyFact
from rota_events.protocol.messages import AnyOrder, Orders, PoolOrder, Reply
from rota_events.state import State
from rota_events.state.entities import Job, Node
from rota_events.state.fold import apply

Standing = Literal["member", "unknown", "removed", "refused"]


class Notice(Struct, frozen=True):
    """Tells a node-manager how it stands, mostly that it is not a member."""

    incarnation: int
    standing: Standing
    detail: str
    rewound: bool = False


class DecisionBuilder:
    """Collects one decision's facts and messages, and applies each fact as it is emitted."""

    def __init__(self, state: State, now_us: int, step_us: int = 0) -> None:
        self.state = state
        self.previous_us = state.snapshot.at_us + step_us
        """The time of the record before, by the clock as it is after a step of `step_us`."""
        self.now_us = max(now_us, self.previous_us)
        self.facts: list[AnyFact] = []
        self.orders: dict[str, list[AnyOrder]] = {}
        self.receipts: dict[str, list[int]] = {}
        self.reported_ended: set[str] = set()
        """The allocations that their nodes forget once they have those receipts."""
        self.notices: dict[str, Notice] = {}
        self.jobs_known: dict[str, int] = {}
        """For the receipt of each join: see `Orders`."""
        self.finished: dict[str, Job] = {}
        """These have left the state, and the log's index does not have them yet."""
        self.finished_named: dict[str, list[Job]] = {}
        self.withdrawn: set[tuple[str, str]] = set()
        self.keyed: dict[tuple[str, str], list[str]] = {}
        self.claims_lost: dict[str, int] = defaultdict(int)
        self.overtakers: dict[str, str] = {}
        """For a job with a reservation, the last job to be given room that it was waiting for."""
        self.unlocks = 0

    def emit(self, fact: AnyFact) -> None:
        """Add a fact to the decision, and fold it into the state."""
        self.facts.append(fact)
        state = self.state
        if job := apply(state, state.snapshot.seq + 1, self.now_us, fact):
            self.finished[job.id] = job
            if job.name:
                self.finished_named.setdefault(job.name, []).append(job)

    def may_claim(self, job: Job) -> bool:
        """Return False once the job has lost two claims, or that could go on for ever."""
        return self.claims_lost[job.id] <= 1

    def order(self, node: str, order: AnyOrder) -> None:
        """Add an order for a node. It is sent after the commit."""
        self.orders.setdefault(node, []).append(order)

    def dismiss(self, node: Node) -> None:
        """Tell the node's manager that its node has been removed."""
        self.notices[node.name] = Notice(node.incarnation, "removed", node.reason)


class Decision(Struct, kw_only=True):
    """What the scheduler made of one batch of inputs.

    With no facts, nothing changed and there is nothing to log, but the messages still go out.
    """

    at_us: int
    seq: int
    facts: list[facts.AnyFact]
    caused: list[int]
    replies: list[Reply | None]
    orders: dict[str, Orders]
    pool_orders: list[PoolOrder]
    finished: list[Job]

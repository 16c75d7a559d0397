"""The core's entry point: inputs and a time go in, and facts, replies and orders come out."""

from collections.abc import Sequence

from rota_events import facts, inputs
from rota_events.log.chain import Head
from rota_events.log.record import FORMAT, Record
from rota_events.state import State
from rota_events.times import earliest
from rota_services.scheduler.core.capacity.node_index import NodeIndex
from rota_services.scheduler.core.deadlines import Deadlines
from rota_services.scheduler.core.decision import Decision, DecisionBuilder
from rota_services.scheduler.core.handlers.routing import handle
from rota_services.scheduler.core.lifecycle.priorities import inherit
from rota_services.scheduler.core.lifecycle.readiness import review_changed
from rota_services.scheduler.core.orders import orders_by_node, pool_orders
from rota_services.scheduler.core.placement.ahead import AheadSender
from rota_services.scheduler.core.placement.placement_pass import place

# These neither free room nor change who waits, so at one instant they call for no placing.
_QUIET = frozenset(
    (
        facts.AllocationStarted,
        facts.AllocationSignalled,
        facts.AllocationWarned,
        facts.AllocationDispatched,
        facts.AllocationWaiting,
        facts.AllocationPrepared,
        facts.ClockStepped,
        facts.InputRefused,
    )
)
_POOL_NEWS = frozenset(
    (facts.NodeRequested, facts.NodeAbandoned, facts.NodeRemoved, facts.PoolUnblocked)
)


class Scheduler:
    """Makes decisions on one state, which it changes as it goes."""

    def __init__(self, state: State | None = None) -> None:
        self.state = state or State()
        self._index()

    def _index(self) -> None:
        """Build afresh all that is derived from the state."""
        self.state.changed_nodes.update(dict.fromkeys(self.state.nodes))
        self.state.dependencies.inheritance.mark_all()
        self._deadlines = Deadlines(self.state)
        self._node_index = NodeIndex(self.state, on_change=self._deadlines.node_changed)
        self._node_index.refresh()
        self._placement_us = self._deadlines.next_placement_us(self._node_index, after_us=-1)
        """Cached, since it changes only in decisions that place jobs."""

    def decide(self, batch: Sequence[inputs.AnyInput], now_us: int) -> Decision:
        """Answer the inputs, fire the deadlines that are due, and place waiting jobs."""
        state = self.state
        step_us = batch[0].by_us if batch and type(batch[0]) is inputs.StepClock else 0
        decision = DecisionBuilder(state, now_us, step_us)
        first_seq = state.snapshot.seq + 1
        # Shares, waits and backfill windows all change with time alone.
        may_have_changed = decision.now_us > decision.previous_us and bool(state.waiting.class_of)
        caused, replies = [], []
        for each in batch:
            before = len(decision.facts)
            replies.append(handle(decision, each))
            caused.append(len(decision.facts) - before)

        if step_us:
            self._index()
        self._node_index.refresh()
        self._deadlines.fire_before_placing(decision)
        if (
            may_have_changed
            or not _QUIET.issuperset(map(type, decision.facts))
            or inputs.Tick in map(type, batch)
        ):
            self._place(decision)
            self._placement_us = self._deadlines.next_placement_us(
                self._node_index, decision.now_us
            )

        pool_news = state.pools and not _POOL_NEWS.isdisjoint(map(type, decision.facts))
        return Decision(
            at_us=decision.now_us,
            seq=first_seq,
            facts=decision.facts,
            caused=caused,
            replies=replies,
            orders=orders_by_node(decision),
            pool_orders=pool_orders(state) if pool_news else [],
            finished=list(decision.finished.values()),
        )

    def _place(self, decision: DecisionBuilder) -> None:
        """Place jobs, and again if that changes which nodes, priorities or tasks there are."""
        inherit(decision)
        review_changed(decision)
        sender = AheadSender(decision, self._node_index)
        while True:
            place(decision, self._node_index)
            self._node_index.refresh()
            placed = len(decision.facts)
            self._deadlines.fire_after_placing(decision)
            inherit(decision)
            review_changed(decision)
            sender.review()
            if len(decision.facts) == placed:
                return

    def record(self, batch: list[inputs.AnyInput], decision: Decision, head: Head) -> Record:
        """Return the decision just made as the next record of a log that ends at `head`."""
        snapshot = self.state.snapshot
        return Record(
            format=FORMAT,
            cluster=snapshot.cluster,
            epoch=snapshot.epoch,
            number=head.number + 1,
            seq=decision.seq,
            at_us=decision.at_us,
            previous=head.hash,
            inputs=batch,
            caused=decision.caused,
            facts=decision.facts,
        )

    def next_deadline_us(self) -> int | None:
        """Return when to decide on a `Tick`. Other inputs may leave a passed deadline unmet."""
        return earliest(self._deadlines.next_us(), self._placement_us)

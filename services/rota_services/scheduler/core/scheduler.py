"""The entry point: inputs and a time go in; facts, replies and orders come out."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rota_events import facts, inputs
from rota_events.errors import BadInput
from rota_events.log.chain import Head
from rota_events.log.record import FORMAT, Record
from rota_events.model.validation import Invalid
from rota_events.protocol.messages import Orders, PoolOrder, Reply
from rota_events.state import State
from rota_events.state.entities import Job
from rota_events.times import SECOND
from rota_services.scheduler.core.capacity.node_index import Rooms
from rota_services.scheduler.core.deadlines import Deadlines
from rota_services.scheduler.core.decision import Turn
from rota_services.scheduler.core.handlers import (
    configuration,
    job_control,
    membership,
    node_control,
    providers,
    reports,
    submissions,
)
from rota_services.scheduler.core.orders import address_orders, pool_orders
from rota_services.scheduler.core.placement.placement_pass import place


class Decision(Struct, kw_only=True):
    """With no facts, nothing changed and there is nothing to log; the messages still go out."""

    at_us: int
    seq: int
    facts: list[facts.AnyFact]
    caused: list[int]
    replies: list[Reply | None]
    orders: dict[str, Orders]
    pool_orders: list[PoolOrder]
    finished: list[Job]


MOST_EPOCHS_A_SECOND = 10
MOST_ALLOCATIONS_A_SECOND = 10_000


def _lead(turn: Turn, lead: inputs.Lead) -> None:
    """A rewound log skips every number that its forgotten part could have used.

    Otherwise a node would ignore it as stale, or take an old job's run for a new job's.
    """
    snapshot = turn.state.snapshot
    rewound = lead.rewound and snapshot.epoch
    forgotten_s = (turn.now_us - snapshot.at_us) // SECOND + 1 if rewound else 0
    turn.emit(
        facts.LeaderElected(
            cluster=snapshot.cluster or lead.cluster,
            epoch=snapshot.epoch + 1 + forgotten_s * MOST_EPOCHS_A_SECOND,
            scheduler=lead.scheduler,
            allow_test_events=lead.allow_test_events,
            allocations_skipped=forgotten_s * MOST_ALLOCATIONS_A_SECOND,
        )
    )


def _reject(turn: Turn, reject: inputs.Reject) -> Reply:
    turn.emit(
        facts.InputRefused(
            input=reject.input, reason=reject.reason, user=reject.user, key=reject.key
        )
    )
    return Reply(seq=turn.state.seq, error=reject.reason)


# A handler raises BadInput only before it has emitted anything.
_HANDLERS: dict[type[inputs.Input], Callable[[Turn, Any], Reply | None]] = {
    inputs.Lead: _lead,
    inputs.Tick: lambda turn, tick: None,
    inputs.Reject: _reject,
    inputs.Submit: submissions.submit,
    inputs.Cancel: job_control.cancel,
    inputs.Hold: job_control.hold,
    inputs.Resume: job_control.resume,
    inputs.Reprioritize: job_control.reprioritize,
    inputs.Configure: configuration.configure,
    inputs.HoldNode: node_control.hold,
    inputs.DrainNode: node_control.drain,
    inputs.ResumeNode: node_control.resume,
    inputs.RemoveNode: node_control.remove,
    inputs.Join: membership.join,
    inputs.LoseNode: membership.lose,
    inputs.ReturnNode: membership.take_back,
    inputs.Progress: reports.progress,
    inputs.Observe: reports.observe,
    inputs.Provided: providers.provided,
}

# These neither free room nor change who waits, so they call for no placing.
_QUIET = frozenset(
    (
        facts.AllocationStarted,
        facts.AllocationSignalled,
        facts.AllocationDispatched,
        facts.AllocationWaiting,
        facts.AllocationPrepared,
        facts.InputRefused,
    )
)
_POOL_NEWS = frozenset(
    (facts.NodeRequested, facts.NodeAbandoned, facts.NodeRemoved, facts.PoolUnblocked)
)


class Scheduler:
    def __init__(self, state: State | None = None) -> None:
        self.state = state or State()
        self.state.changed_nodes.update(dict.fromkeys(self.state.nodes))
        self._deadlines = Deadlines(self.state)
        self._rooms = Rooms(self.state, on_change=self._deadlines.node_changed)
        self._wake_us: int | None = None

    def decide(self, batch: Sequence[inputs.AnyInput], now_us: int) -> Decision:
        state = self.state
        turn = Turn(state, max(now_us, state.at_us))
        first_seq = state.seq + 1
        caused, replies = [], []
        for each in batch:
            before = len(turn.facts)
            replies.append(_answer(turn, each))
            caused.append(len(turn.facts) - before)

        self._rooms.catch_up()
        self._deadlines.fire_before_placing(turn)
        if any(type(fact) not in _QUIET for fact in turn.facts) or any(
            type(each) is inputs.Tick for each in batch
        ):
            self._wake_us = place(turn, self._rooms)
            self._rooms.catch_up()
            self._deadlines.fire_after_placing(turn)
            self._rooms.catch_up()

        pool_news = state.pools and any(type(fact) in _POOL_NEWS for fact in turn.facts)
        return Decision(
            at_us=turn.now_us,
            seq=first_seq,
            facts=turn.facts,
            caused=caused,
            replies=replies,
            orders=address_orders(turn),
            pool_orders=pool_orders(state) if pool_news else [],
            finished=list(turn.finished.values()),
        )

    def record(self, batch: list[inputs.AnyInput], decision: Decision, head: Head) -> Record:
        """The decision just made, as the next record of a log that ends at `head`."""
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
        """When to decide on a `Tick`, if no other input comes first."""
        times = [self._wake_us, self._deadlines.next_us()]
        return min((time for time in times if time is not None), default=None)


def _answer(turn: Turn, each: inputs.AnyInput) -> Reply | None:
    try:
        if isinstance(each, inputs.Request) and each.test:
            membership.require_test_events(turn.state)
        return _HANDLERS[type(each)](turn, each)
    except BadInput as error:
        user = each.user if isinstance(each, inputs.Request) else ""
        key = each.key if isinstance(each, inputs.Submit) else ""
        reply = _reject(turn, inputs.Reject(input=each.type, reason=str(error), user=user, key=key))
        return replace(reply, culprit=list(error.path)) if isinstance(error, Invalid) else reply

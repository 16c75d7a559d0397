"""The scheduler's process: the real core, and what its shell does around it, on a virtual clock."""

from collections.abc import Callable
from functools import partial

from rota_events.inputs import AnyInput, Lead, Tick
from rota_events.log.chain import Link, seal
from rota_events.messages import Heartbeat, Reply
from rota_events.record import FORMAT, Record
from rota_events.state import State
from rota_replay.simulator.fleet import Fleet
from rota_replay.simulator.network import Network
from rota_replay.simulator.store import Store
from rota_services.scheduler.core import Decision, Liveness, Scheduler, attach_past, pool_orders

CLUSTER = "simulated"

OnReply = Callable[[Reply], None]


class Leader:
    """Whatever arrives while it is down is lost, and so is whatever it had not answered."""

    def __init__(self, network: Network, store: Store, heartbeats: bool) -> None:
        self.fleet = Fleet(self, network, CLUSTER, heartbeats)
        self.core = Scheduler()
        self.liveness = Liveness()
        self.up = False
        self.inbox: list[tuple[AnyInput, OnReply | None]] = []
        self.skew_us = 0
        """How far its own clock is ahead."""
        self._clock = network.clock
        self._store = store
        self._appending: Decision | None = None
        self._beats: list[Heartbeat] = []
        self._deadline_us: int | None = None

    @property
    def state(self) -> State:
        return self.core.state

    @property
    def seq(self) -> int:
        return self._store.head.seq

    @property
    def ready(self) -> bool:
        """It is up, and its state is all committed."""
        return self.up and self._appending is None

    def allocations_on(self, node: str) -> list[str]:
        return [allocation.id for allocation in self.state.allocations_on(node)]

    def start(self) -> None:
        self.stop()
        self.core, self.liveness, self.up = Scheduler(self._store.restore()), Liveness(), True
        self.receive(Lead(cluster=CLUSTER, scheduler=CLUSTER, allow_test_events=True))
        self.turn()

    def stop(self) -> None:
        self.up, self._appending = False, None
        self.inbox, self._beats = [], []

    def receive(self, message: AnyInput | Heartbeat, on_reply: OnReply | None = None) -> None:
        if not self.up:
            return
        if not isinstance(message, Heartbeat):
            self.inbox.append((message, on_reply))
        elif self.ready:
            self._hear(message)
        else:
            self._beats.append(message)

    def _hear(self, beat: Heartbeat) -> None:
        orders, conclusions = self.liveness.heard(self.state, beat, self._clock.now_us)
        self.fleet.order(beat.node, orders)
        self.inbox += ((each, None) for each in conclusions)

    def check_liveness(self) -> None:
        if self.ready:
            self.inbox += (
                (each, None) for each in self.liveness.tick(self.state, self._clock.now_us)
            )

    def repeat_pool_orders(self) -> None:
        for order in pool_orders(self.state) if self.ready else ():
            self.fleet.order_from_pool(order)

    def next_us(self) -> int | None:
        if self._deadline_us is None or not self.ready:
            return None
        return self._deadline_us - self.skew_us

    def turn(self) -> bool:
        """Decide on all that has arrived, and then on any deadline. Says whether it had any."""
        if not self.ready:
            return False
        now_us = self._clock.now_us + self.skew_us
        overdue = self._deadline_us is not None and self._deadline_us <= now_us
        if not self.inbox and not overdue:
            return False
        batch, self.inbox = self.inbox or [(Tick(), None)], []
        inputs = [attach_past(self.state, each, self._store.history) for each, _ in batch]
        decision = self._appending = self.core.decide(inputs, now_us)
        self._deadline_us = self.core.next_deadline_us()
        done = partial(self._committed, decision, [on_reply for _, on_reply in batch])
        if decision.facts:
            self._store.append(self._link(decision, inputs), decision.finished, done)
        elif self._deadline_us is not None and self._deadline_us <= now_us:
            raise RuntimeError(f"the scheduler does nothing about its deadline {self._deadline_us}")
        else:
            done()
        return True

    def _link(self, decision: Decision, inputs: list[AnyInput]) -> Link:
        head, snapshot = self._store.head, self.state.snapshot
        record = Record(
            format=FORMAT,
            cluster=snapshot.cluster,
            epoch=snapshot.epoch,
            number=head.number + 1,
            seq=decision.seq,
            at_us=decision.at_us,
            previous=head.hash,
            inputs=inputs,
            caused=decision.caused,
            facts=decision.facts,
        )
        return seal(record)

    def _committed(self, decision: Decision, askers: list[OnReply | None]) -> None:
        if self._appending is not decision:
            return  # The process that waited for this has died.
        self._appending = None
        for on_reply, reply in zip(askers, decision.replies, strict=True):
            if on_reply and reply:
                on_reply(reply)
        for node, orders in decision.orders.items():
            self.fleet.order(node, orders)
        for order in decision.pool_orders:
            self.fleet.order_from_pool(order)
        while self._beats:
            self._hear(self._beats.pop(0))

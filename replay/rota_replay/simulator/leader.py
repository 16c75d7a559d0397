"""The scheduler's process: the real core, and what its shell does around it, on a virtual clock."""

from collections.abc import Callable
from functools import partial
from itertools import chain, groupby

from rota_events.inputs import AnyInput, Lead, Tick
from rota_events.log.chain import Link, chain_error, seal
from rota_events.protocol.messages import Heartbeat, Reply
from rota_events.state import State
from rota_replay.scenario.model import AppendFails, AppendIsSlow
from rota_replay.simulator.clock import Callback
from rota_replay.simulator.fleet import Fleet
from rota_replay.simulator.network import Network
from rota_replay.simulator.races import RacePlanner
from rota_replay.simulator.store import Store
from rota_services.scheduler.core import Decision, Liveness, Scheduler, attach_past, pool_orders

CLUSTER = "simulated"

OnReply = Callable[[Reply], None]
Asked = tuple[AnyInput, OnReply | None]


class SimulatedLeader:
    """Whatever arrives while it is down is lost, and so is whatever it had not answered."""

    def __init__(self, network: Network, store: Store, heartbeats: bool) -> None:
        self.fleet = Fleet(self, network, CLUSTER, heartbeats)
        self.core = Scheduler()
        self.liveness = Liveness()
        self.up = False
        self.inbox: list[Asked] = []
        self.races = RacePlanner()
        self.append_faults: list[AppendIsSlow | AppendFails] = []
        self.on_start: Callback = lambda: None
        """Told when a process has taken the place of one that crashed."""
        self.skew_us = 0
        """How far its own clock is ahead."""
        self._network = network
        self._clock = network.clock
        self._paused_until_us = 0
        self._opening: list[Asked] = []
        self._records_due: list[list[Asked]] = []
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
        """It is running, and its state is all committed."""
        return self.up and self._appending is None and self._clock.now_us >= self._paused_until_us

    def allocations_on(self, node: str) -> list[str]:
        return [allocation.id for allocation in self.state.allocations_on(node)]

    def start(self, *opening: Asked) -> None:
        """`opening` comes first in the record after its own, whatever else has arrived."""
        self.core, self.liveness, self.up = Scheduler(self._store.restore()), Liveness(), True
        self.receive(Lead(cluster=CLUSTER, scheduler=CLUSTER, allow_test_events=True))
        self._deadline_us = None
        self.turn()
        self._opening += opening

    def crash(self, down_for_us: int) -> None:
        if self.up:
            self.up, self._appending, self._paused_until_us = False, None, 0
            self.inbox, self._beats, self._records_due, self._opening = [], [], [], []
            self._clock.after(down_for_us, self._restart)

    def _restart(self) -> None:
        self.start()
        self.on_start()

    def pause(self, for_us: int) -> None:
        self._paused_until_us = max(self._paused_until_us, self._clock.now_us + for_us)
        self._clock.at(self._paused_until_us, self._hear_backlog)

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

    def _hear_backlog(self) -> None:
        while self._beats and self.ready:
            self._hear(self._beats.pop(0))

    def check_liveness(self) -> None:
        if self.ready and not self._network.down:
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
        if leaps := self.liveness.read_clocks(self.state, now_us, self._clock.now_us):
            self._opening += ((each, None) for each in leaps)
        overdue = self._deadline_us is not None and self._deadline_us <= now_us
        if not (self.inbox or overdue or self._records_due or self._opening):
            return False
        batch = self._next_batch(overdue)
        inputs = [attach_past(self.state, each, self._store.history) for each, _ in batch]
        decision = self._appending = self.core.decide(inputs, now_us)
        self._deadline_us = self.core.next_deadline_us()
        done = partial(self._committed, decision, [on_reply for _, on_reply in batch])
        if decision.facts:
            self._append(self._link(decision, inputs), decision, done)
        elif Tick() in inputs and self._deadline_us is not None and self._deadline_us <= now_us:
            raise RuntimeError(f"the scheduler does nothing about its deadline {self._deadline_us}")
        else:
            done()
        return True

    def _next_batch(self, overdue: bool) -> list[Asked]:
        if not self._records_due:
            waiting, self.inbox = [*self.inbox, (Tick(), None)] if overdue else self.inbox, []
            self._records_due = self._race(waiting, overdue) if len(waiting) > 1 else [waiting]
        opening, self._opening = self._opening, []
        return opening + self._records_due.pop(0)

    def _race(self, waiting: list[Asked], overdue: bool) -> list[list[Asked]]:
        """Inputs that share an answer came in one message, and cannot be parted."""
        messages = [list(each) for _, each in groupby(waiting, lambda asked: asked[1] or id(asked))]
        if len(messages) == 1:
            return messages
        records = self.races.records(self._clock.now_us, messages, overdue)
        return [list(chain.from_iterable(record)) for record in records]

    def _append(self, link: Link, decision: Decision, done: Callback) -> None:
        fault = self.append_faults.pop(0) if self.append_faults else None
        if isinstance(fault, AppendIsSlow):
            self._network.faults_hit.add("append delayed")
            self._clock.after(fault.by_us, partial(self._land, link, decision, done))
            return
        if fault:
            self._network.faults_hit.add(f"append unknown, {'' if fault.stored else 'not '}stored")
            self.crash(fault.down_for_us)
        if fault is None or fault.stored:
            self._land(link, decision, done)

    def _land(self, link: Link, decision: Decision, done: Callback) -> None:
        """A dead process's record may still be on its way. Of two for one place, the first wins."""
        if not chain_error(self._store.head, link.record):
            self._store.append(link, decision.finished, done)
            return
        self._network.faults_hit.add("append beaten")
        if self._appending is decision:
            self.crash(0)

    def _link(self, decision: Decision, inputs: list[AnyInput]) -> Link:
        return seal(self.core.record(inputs, decision, self._store.head))

    def _committed(self, decision: Decision, askers: list[OnReply | None]) -> None:
        if self._appending is not decision:
            return  # The process that waited for this has died.
        if self._clock.now_us < self._paused_until_us:
            self._clock.at(self._paused_until_us, partial(self._committed, decision, askers))
            return
        self._appending = None
        for on_reply, reply in zip(askers, decision.replies, strict=True):
            if on_reply and reply:
                on_reply(reply)
        for node, orders in decision.orders.items():
            self.fleet.order(node, orders)
        for order in decision.pool_orders:
            self.fleet.order_from_pool(order)
        self._hear_backlog()

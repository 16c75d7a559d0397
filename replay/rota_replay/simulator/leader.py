"""Drives the scheduler's loop on the virtual clock, as a process that can crash, pause and lag."""

from collections.abc import Callable
from functools import partial

from rota_events.inputs import AnyInput, Lead, Provided, Submit, Tick
from rota_events.log.chain import Link, chain_error
from rota_events.policies.registry import LOADED
from rota_events.protocol.messages import Heartbeat, Orders, PoolOrder, Start
from rota_events.state import State
from rota_replay.scenario.model import AppendFails, AppendIsSlow
from rota_replay.simulator.clock import Callback
from rota_replay.simulator.fleet import Fleet
from rota_replay.simulator.network import Network
from rota_replay.simulator.races import RacePlanner
from rota_replay.simulator.store import Store
from rota_services.scheduler.loop import InputBatch, SchedulerLoop, Uncommitted, Undecidable

CLUSTER = "simulated"
RESTORE_TAKES_US = 1_000


class SimulatedLeader:
    """Plays the scheduler's process, and each one that takes its place after a crash.

    Whatever arrives while it is down is lost, and so is whatever it had not answered. Virtual time
    is its steady clock.
    """

    def __init__(self, network: Network, store: Store, heartbeats: bool) -> None:
        self.fleet = Fleet(self, network, CLUSTER, heartbeats)
        self.up = False
        self.races = RacePlanner(network.clock)
        self.append_faults: list[AppendIsSlow | AppendFails] = []
        self.on_start: Callback = lambda: None
        """Is called when a process has taken the place of one that crashed."""
        self.on_decided: Callable[[Link], None] = lambda link: None
        self.skew_us = 0
        """How far its wall clock is ahead of virtual time."""
        self._network = network
        self._clock = network.clock
        self._store = store
        self._kept_store: Store | None = None
        self.forgetting = False
        """Whether the records that it writes will be forgotten."""
        self.charged_at_copy: set[str] = set()
        """The allocations whose later history the log may have forgotten."""
        self.forgotten_starts: list[Start] = []
        """The orders that it has sent for allocations that the log forgets altogether."""
        self._paused_until_us = 0
        self._appending: Uncommitted | None = None
        self._unheard: list[Heartbeat] = []
        self.loop = self._new_loop(State())

    @property
    def state(self) -> State:
        return self.loop.state

    @property
    def seq(self) -> int:
        """The last fact that will be remembered. A poll carries no mark of the log that it saw."""
        return (self._kept_store or self._store).head.seq

    @property
    def ready(self) -> bool:
        """Whether the process is running, and all of its state is committed."""
        return self.up and self._appending is None and self._clock.now_us >= self._paused_until_us

    def begin_forgetting(self) -> None:
        """Write to a copy of the log, which nobody follows. Call it only while it is idle."""
        self._kept_store, self._store = self._store, self._store.copy()
        self.forgetting = True
        self.charged_at_copy.update(self.state.allocations, *self.state.sent_ahead.values())

    def go_back(self) -> None:
        """Restart from the log as it was at `begin_forgetting`."""
        self._store, self._kept_store = self._kept_store or self._store, None
        self.forgetting = False
        self.crash(RESTORE_TAKES_US)

    def allocations_on(self, node: str) -> list[str]:
        return [allocation.id for allocation in self.state.allocations_on(node)]

    def start(self, *opening: InputBatch) -> None:
        """Start a process, which takes the lead. `opening` comes first in the record after that."""
        self.loop, self.up = self._new_loop(self._store.restore()), True
        self.receive(
            Lead(
                cluster=CLUSTER, scheduler=CLUSTER, allow_test_events=True, policies=sorted(LOADED)
            )
        )
        self.decide()
        for batch in opening:
            self.loop.add(batch, first=True)

    def crash(self, down_for_us: int) -> None:
        if self.up:
            self.up, self._appending, self._paused_until_us, self._unheard = False, None, 0, []
            self._clock.after(down_for_us, self._restart)

    def pause(self, for_us: int) -> None:
        self._paused_until_us = max(self._paused_until_us, self._clock.now_us + for_us)
        self._clock.at(self._paused_until_us, self._hear_backlog)

    def set_clock(self, by_us: int) -> None:
        """Set the wall clock, which like a real one cannot be set to before 1970."""
        self.skew_us = max(self.skew_us + by_us, -self._clock.now_us)

    def receive(self, message: AnyInput | InputBatch | Heartbeat) -> None:
        if not self.up or (self.forgetting and isinstance(message, Provided)):
            return
        if self.forgetting and isinstance(message, InputBatch):
            # Nobody is answered, so each request comes again once the log has gone back.
            submissions: list[AnyInput] = [e for e in message.inputs if isinstance(e, Submit)]
            if not submissions:
                return
            message = InputBatch(submissions)
        if not isinstance(message, Heartbeat):
            self.loop.add(message if isinstance(message, InputBatch) else InputBatch([message]))
        elif self.ready:
            self._hear(message)
        else:
            self._unheard.append(message)

    def check_nodes(self) -> None:
        if self.ready:
            self.loop.check_nodes(self._clock.now_us, connected=not self._network.down)

    def resend_pool_orders(self) -> None:
        if self.ready:
            self.send_pool_orders(self.loop.pool_orders_due(self._clock.now_us))

    def send_pool_orders(self, orders: list[PoolOrder]) -> None:
        for order in () if self.forgetting else orders:
            self.fleet.order_from_pool(order)

    def next_us(self) -> int | None:
        """Return the virtual time of the next deadline, or None if it has none or is not ready."""
        left_us = self._until_deadline_us() if self.ready else None
        return None if left_us is None else self._clock.now_us + left_us

    def decide(self) -> bool:
        """Make the loop's next decision and begin its commit. Return whether there was one."""
        if not self.ready:
            return False
        now_us = self._clock.now_us
        try:
            uncommitted = self.loop.decide(self._store.head, now_us + self.skew_us, now_us)
        except Undecidable as error:
            # A simulation is there to find such a fault, so it does not recover from it.
            raise error.__cause__ or error from None
        if uncommitted is None:
            return False
        self._appending = uncommitted
        if uncommitted.link:
            self.on_decided(uncommitted.link)
            self._append(uncommitted.link, uncommitted)
            return True
        left_us = self._until_deadline_us()
        if left_us is not None and left_us <= 0 and Tick() in uncommitted.inputs:
            deadline_us = now_us + self.skew_us + left_us
            raise RuntimeError(f"the scheduler does nothing about its deadline {deadline_us}")
        self._committed(uncommitted)
        return True

    def _new_loop(self, state: State) -> SchedulerLoop:
        # Reading each record back would slow every simulation, and no real log is at stake.
        history = self._store.history
        return SchedulerLoop(state, history, read_back=False, regroup=self.races.regroup)

    def _restart(self) -> None:
        self.start()
        self.on_start()

    def _until_deadline_us(self) -> int | None:
        return self.loop.until_deadline_us(self._clock.now_us + self.skew_us, self._clock.now_us)

    def _hear(self, beat: Heartbeat) -> None:
        self._order(beat.node, self.loop.hear(beat, self._clock.now_us))

    def _order(self, node: str, orders: Orders) -> None:
        if self.forgetting:
            if orders.standing == "removed":
                return  # Only a person could undo that, by restarting the node-manager.
            starts = (each for each in orders.orders if isinstance(each, Start))
            self.forgotten_starts += (s for s in starts if s.allocation not in self.charged_at_copy)
        self.fleet.order(node, orders)

    def _hear_backlog(self) -> None:
        while self._unheard and self.ready:
            self._hear(self._unheard.pop(0))

    def _append(self, link: Link, uncommitted: Uncommitted) -> None:
        fault = self.append_faults.pop(0) if self.append_faults else None
        if isinstance(fault, AppendIsSlow):
            self._network.faults_hit.add("append delayed")
            self._clock.after(
                fault.by_us, partial(self._reach_store, self._store, link, uncommitted)
            )
            return
        if fault:
            self._network.faults_hit.add(f"append unknown, {'' if fault.stored else 'not '}stored")
            self.crash(fault.down_for_us)
        if fault is None or fault.stored:
            self._reach_store(self._store, link, uncommitted)

    def _reach_store(self, store: Store, link: Link, uncommitted: Uncommitted) -> None:
        """Store a record, unless another has taken its place in the log.

        A dead process's record may still be on its way, and of two for one place the first wins.
        """
        if not chain_error(store.head, link.record):
            done = partial(self._committed, uncommitted)
            store.append(link, uncommitted.decision.finished, done)
            return
        self._network.faults_hit.add("append beaten")
        if self._appending is uncommitted:
            self.crash(0)

    def _committed(self, uncommitted: Uncommitted) -> None:
        if self._appending is not uncommitted:
            return  # The process that waited for this has died.
        if self._clock.now_us < self._paused_until_us:
            self._clock.at(self._paused_until_us, partial(self._committed, uncommitted))
            return
        self._appending = None
        outgoing = self.loop.committed(uncommitted)
        for on_replies, replies in outgoing.replies:
            on_replies(replies)
        for node, orders in outgoing.orders.items():
            self._order(node, orders)
        self.send_pool_orders(outgoing.pool_orders)
        self._hear_backlog()

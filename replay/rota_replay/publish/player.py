"""Runs a scenario's script and its fake nodes, on a virtual clock that follows real time.

The clock stands still until the cluster has answered all of an instant, and never skips one. So a
slow cluster stretches a scenario, but keeps its order.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count

import msgspec

from rota_events.bus import Message
from rota_events.clocks import steady_us
from rota_events.errors import BadInput
from rota_events.facts import AllocationMade, Entry, NodeJoined, Submitted
from rota_events.inputs import Configure, Request
from rota_events.protocol import subjects
from rota_events.protocol.messages import Orders, PoolOrder, Reply
from rota_events.protocol.wire import decode
from rota_events.times import SECOND
from rota_replay.publish.remote import RemoteCluster, is_played
from rota_replay.scenario import model
from rota_replay.scenario.model import Step
from rota_replay.scenario.script import Script
from rota_replay.simulator.clock import Clock
from rota_replay.simulator.fleet import Fleet
from rota_replay.simulator.network import Network

LONGEST_PAUSE_US = SECOND // 4
QUIET_US = SECOND

_ORDERS = msgspec.json.Decoder(Orders)
_POOL_ORDER = msgspec.json.Decoder(PoolOrder)


class ScenarioPlayer:
    def __init__(self, remote: RemoteCluster) -> None:
        self.clock = Clock()
        self.fleet = Fleet(remote, Network(self.clock), remote.run, heartbeats=True)
        self.script = Script([])
        self.refusals: list[str] = []
        self._remote = remote
        self._keys = count(1)
        self._began_us = steady_us()
        self._last_sent_us = 0
        self._pausing = False
        self._introductions: list[Entry] = []
        self.fleet.on_lifetime_end = lambda request: self.act(Step(action=request))

    def begin(self, steps: list[Step]) -> None:
        """Start a new script, whose times count from now."""
        self._began_us = steady_us() - self.clock.now_us
        self.script = Script(steps, self.clock.now_us, self._introductions)

    async def play(self, over: Callable[[], bool]) -> None:
        """Play one instant after another, until `over` returns True."""
        while True:
            await self._play_instant()
            if over():
                return
            await self._pause()

    def act(self, step: Step) -> None:
        if isinstance(step.action, Request):
            request = model.as_played(step.action, f"{self._remote.run}-{next(self._keys)}")
            self._remote.outbox.append((request, partial(self._note_reply, step)))
        elif refusal := self.fleet.attempt(step):
            self.refusals.append(refusal)

    def see(self, entries: list[Entry]) -> None:
        self._wake()
        self.script.see(entries, self.clock.now_us)
        self._introductions += filter(self._introduces_a_fake, entries)

    def _introduces_a_fake(self, entry: Entry) -> bool:
        """Return whether a later script needs this fact, to know a fake by its name."""
        fact, state = entry.fact, self._remote.state
        if isinstance(fact, AllocationMade | NodeJoined):
            return fact.node in self.fleet.machines
        if isinstance(fact, Submitted):
            job = state.jobs.get(getattr(fact, "array", "") or fact.job)
            return job is not None and is_played(job, self._remote.run)
        return False

    def quiet_for(self, duration_us: int) -> bool:
        """Return whether the fakes have sent nothing but heartbeats for this long."""
        return self.clock.now_us - self._last_sent_us >= duration_us

    def on_orders(self, message: Message) -> None:
        with suppress(BadInput):
            node = subjects.speaker(message.subject)
            if node in self.fleet.machines:
                self._wake()
                self.fleet.order(node, decode(message.data, _ORDERS))

    def on_pool_order(self, message: Message) -> None:
        with suppress(BadInput):
            order = decode(message.data, _POOL_ORDER)
            if order.config.test:
                self._wake()
                self.fleet.order_from_pool(order)

    def is_stuck(self) -> bool:
        """Return whether the fakes are idle, agree with the log, and have no deadline ahead."""
        remote, fleet = self._remote, self.fleet
        if not self.quiet_for(QUIET_US) or fleet.busy:
            return False
        for node in remote.fake_nodes():
            machine = fleet.machines.get(node.name)
            silent = node.name in fleet.network.silent
            if machine is None or machine.core is None or silent != (node.lost_us is not None):
                return False
            if not silent and set(machine.work) != set(remote.allocations_on(node.name)):
                return False
        return not remote.fakes_have_a_deadline()

    async def _play_instant(self) -> None:
        now_us = self.clock.now_us
        while True:
            self.clock.run_due()
            for step in self.script.due(now_us):
                self.act(step)
                self.clock.run_due()
            if self._remote.outbox:
                self._last_sent_us = now_us
                await self._remote.flush()
            elif not self.script.settle(now_us):
                break
        self.fleet.set_timers()

    async def _pause(self) -> None:
        self._pausing = True
        self._remote.changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout((self._next_us() - self._wall_us()) / SECOND):
                await self._remote.changed.wait()
        self._wake()

    def _wake(self) -> None:
        if self._pausing:
            self._pausing = False
            self.clock.now_us = max(self.clock.now_us, min(self._wall_us(), self._next_us()))
        self._remote.changed.set()

    def _wall_us(self) -> int:
        return steady_us() - self._began_us

    def _next_us(self) -> int:
        times = (self.clock.next_us(), self.script.next_us(), self.clock.now_us + LONGEST_PAUSE_US)
        return min(each for each in times if each is not None)

    def _note_reply(self, step: Step, reply: Reply) -> None:
        """Note a refused step.

        A refused configuration ends the run, since the scenario would mean something else without
        it.
        """
        if reply.error and isinstance(step.action, Configure):
            raise BadInput(model.refusal(step, reply.error))
        if reply.error:
            self.refusals.append(model.refusal(step, reply.error))

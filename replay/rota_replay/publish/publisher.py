"""One run of `rota publish`: take the turn, play the scenario, and clear the fakes away.

The scenario's clock follows the wall clock, but stands still until the cluster has answered all
of an instant, and never skips one. So a slow cluster stretches a scenario and keeps its order.
"""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, aclosing, suppress
from functools import partial
from itertools import count
from time import monotonic_ns

import msgspec
from msgspec import Struct

from rota_events import subjects
from rota_events.bus import Bus, Message
from rota_events.errors import BadInput, RotaError, Unreachable
from rota_events.inputs import Cancel, Configure, RemoveNode, Request
from rota_events.log.chain import Link
from rota_events.messages import Orders, PoolOrder, Reply
from rota_events.publishing import TURN_US
from rota_events.times import SECOND
from rota_events.wire import decode, encode
from rota_replay.check import Checker, Violation
from rota_replay.publish.remote import RUN_PREFIX, Call, NotOurTurn, Remote
from rota_replay.scenario import model
from rota_replay.scenario.model import Scenario, Step
from rota_replay.scenario.script import Script
from rota_replay.simulator.clock import Clock
from rota_replay.simulator.fleet import Fleet
from rota_replay.simulator.network import Network
from rota_services.scheduler.core import Scheduler

ASK_FOR_TURN_S = 0.2
QUIET_US = 2 * SECOND
CLEARING_US = 30 * SECOND

_ORDERS = msgspec.json.Decoder(Orders)
_POOL_ORDER = msgspec.json.Decoder(PoolOrder)


class Publication(Struct):
    """The run's facts are those from `first_seq` to `last_seq`, among any of real work."""

    first_seq: int = 0
    last_seq: int = 0
    unfinished: list[str] = []
    refused: list[str] = []
    unmet: list[str] = []
    violations: list[Violation] = []
    interrupted: bool = False


class Publisher:
    def __init__(self, bus: Bus, call: Call, note: Callable[[str], None]) -> None:
        self._bus = bus
        self._call = call
        self._note = note
        self._run = f"{RUN_PREFIX}{os.urandom(6).hex()}"
        self._remote = Remote(bus, call, self._run)
        self._clock = Clock()
        self._fleet = Fleet(self._remote, Network(self._clock), self._run, heartbeats=True)
        self._script = Script([])
        self._checker = Checker()
        self._result = Publication()
        self._keys = count(1)
        self._began_us = self._last_fact_us = 0

    def interrupt(self) -> None:
        """End the scenario here. The fakes are still cleared away."""
        self._result.interrupted = True
        self._remote.stirred.set()

    async def publish(
        self, scenario: Scenario, links: AsyncGenerator[Link], wait: bool
    ) -> Publication:
        """`links` follows the cluster's log from its first record."""
        for step in scenario.steps:
            if isinstance(step.action, model.Crash):
                raise BadInput(f"{step.place}: only `rota simulate` can crash a worker")
        seq = await self._take_turn()
        if seq is None:
            return self._result
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._give_up_turn)
            stack.callback(await self._bus.subscribe(subjects.ALL_ORDERS, self._on_orders))
            stack.callback(await self._bus.subscribe(subjects.ALL_PROVIDE, self._on_pool_order))
            chores = (self._perform(scenario, seq, wait), self._follow(links), self._hold_turn())
            tasks = [asyncio.create_task(chore) for chore in chores]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
        return self._result

    async def _take_turn(self) -> int | None:
        for attempt in count():
            try:
                return await self._remote.keep_turn()
            except NotOurTurn as error:
                if not attempt:
                    self._note(f"{error}; waiting for it to end")
            await asyncio.sleep(ASK_FOR_TURN_S)
            if self._result.interrupted:
                break
        return None

    async def _hold_turn(self) -> None:
        while True:
            await asyncio.sleep(TURN_US / SECOND / 5)
            await self._remote.keep_turn()

    async def _give_up_turn(self) -> None:
        with suppress(RotaError, TimeoutError):  # The turn then lapses by itself.
            async with asyncio.timeout(2):
                await self._remote.keep_turn(last=True)

    async def _follow(self, links: AsyncGenerator[Link]) -> None:
        async with aclosing(links):
            async for link in links:
                entries = self._remote.fold(link.record)
                found = [each for entry in entries for each in self._checker.feed(entry)]
                if self._result.first_seq:
                    self._result.violations += found
                self._last_fact_us = self._elapsed_us
                self._script.see(entries, self._clock.now_us)

    async def _perform(self, scenario: Scenario, seq: int, wait: bool) -> None:
        await self._remote.caught_up(seq)
        self._refuse_real_nodes(scenario)
        self._began_us = _steady_us()
        await self._clear()  # After a run that was killed.
        self._result.first_seq = self._remote.seq + 1
        try:
            if scenario.config is not None:
                self._act(Step(action=Configure(config=scenario.config), place="config"))
                await self._remote.flush()
            self._script = Script(scenario.steps, self._clock.now_us)
            self._began_us = _steady_us() - self._clock.now_us
            await self._play(lambda: self._result.interrupted or self._is_over(wait))
            self._result.unfinished = [job.name or job.id for job in self._remote.fake_jobs()]
            self._result.unmet = [] if self._result.interrupted else self._script.failures()
        finally:
            await self._clear()
            self._result.last_seq = self._remote.seq

    def _refuse_real_nodes(self, scenario: Scenario) -> None:
        for step in (leaf for each in scenario.steps for leaf in each.leaves()):
            node = self._remote.state.nodes.get(getattr(step.action, "node", ""))
            if node and not node.test:
                raise BadInput(f"{step.place}: {node.name} is a real node of this cluster")

    async def _play(self, over: Callable[[], bool]) -> None:
        while True:
            await self._play_instant()
            if over():
                return
            self._remote.stirred.clear()
            pause_us = min(self._next_us(), self._elapsed_us + QUIET_US) - self._elapsed_us
            with suppress(TimeoutError):
                async with asyncio.timeout(max(pause_us, 0) / SECOND):
                    await self._remote.stirred.wait()
            self._clock.now_us = max(self._clock.now_us, min(self._elapsed_us, self._next_us()))

    async def _play_instant(self) -> None:
        while True:
            self._clock.run_due()
            for step in self._script.due(self._clock.now_us):
                self._act(step)
                self._clock.run_due()
            if self._remote.outbox:
                await self._remote.flush()
            elif not self._script.settle(self._clock.now_us):
                break
        self._fleet.rest()

    @property
    def _elapsed_us(self) -> int:
        return _steady_us() - self._began_us

    def _next_us(self) -> int:
        times = (self._clock.next_us(), self._script.next_us())
        return min((each for each in times if each is not None), default=2**62)

    def _act(self, step: Step) -> None:
        if isinstance(step.action, Request):
            request = model.as_played(step.action, f"{self._run}-{next(self._keys)}")
            self._remote.outbox.append((request, partial(self._note_reply, step)))
        elif reason := self._fleet.attempt(step):
            self._result.refused.append(reason)

    def _note_reply(self, step: Step, reply: Reply) -> None:
        if reply.error and isinstance(step.action, Configure):
            raise BadInput(model.refusal(step, reply.error))
        if reply.error:
            self._result.refused.append(model.refusal(step, reply.error))

    def _is_over(self, wait: bool) -> bool:
        script, now_us = self._script, self._clock.now_us
        if script.next_us() is not None or now_us < script.judged_at_us:
            return False
        if not wait and not script.watches:
            return True
        if not self._remote.fake_jobs() and not script.failures():
            return True
        return now_us - self._last_fact_us >= QUIET_US and self._is_stuck()

    def _is_stuck(self) -> bool:
        """Whether nothing more can happen: no timer runs, and the log agrees with the fakes."""
        if self._fleet.busy or Scheduler(self._remote.state).next_deadline_us() is not None:
            return False
        for node in self._remote.fake_nodes():
            machine = self._fleet.machines.get(node.name)
            silent = node.name in self._fleet.network.silent
            if machine is None or silent != (node.lost_us is not None) or machine.core is None:
                return False
            if not silent and set(machine.work) != set(self._remote.allocations_on(node.name)):
                return False
        return True

    async def _clear(self) -> None:
        self._script = Script([])
        self._remote.outbox.clear()
        self._fleet.shut_down()
        give_up_us = self._elapsed_us + CLEARING_US
        while leftovers := self._ask_to_clear():
            if self._elapsed_us > give_up_us:
                raise Unreachable(f"the cluster did not let go of {', '.join(leftovers)}")
            await self._play_instant()
            await self._restore_config()
            await self._play(partial(self._cleared_or_later, self._clock.now_us + SECOND))
        await self._restore_config()

    def _leftovers(self) -> list[str]:
        pools = (pool for pool in self._remote.state.pools.values() if pool.config.test)
        return [
            *(job.id for job in self._remote.fake_jobs()),
            *(node.name for node in self._remote.fake_nodes()),
            *(machine for pool in pools for machine in pool.machines),
        ]

    def _cleared_or_later(self, later_us: int) -> bool:
        return not self._leftovers() or self._clock.now_us >= later_us

    def _ask_to_clear(self) -> list[str]:
        outbox = self._remote.outbox
        if jobs := [job.id for job in self._remote.fake_jobs() if not job.cancelling]:
            outbox.append((Cancel(jobs=jobs, test=True), None))
        for node in self._remote.fake_nodes():
            removal = RemoveNode(node=node.name, reason="the test is over", force=True, test=True)
            outbox.append((removal, None))
        return self._leftovers()

    async def _restore_config(self) -> None:
        """As a test event if it can be. Real work that came meanwhile must not prevent it."""
        remote = self._remote
        if remote.state.config != remote.real_config:
            remote.outbox.append((Configure(config=remote.real_config, test=True), None))
            await remote.flush()
        if remote.state.config != remote.real_config:
            request = encode(Configure(config=remote.real_config))
            reply = msgspec.json.decode(
                await self._call(subjects.admin(self._bus.user), request), type=Reply
            )
            if reply.error:
                raise BadInput(f"the earlier configuration could not be put back: {reply.error}")
            await remote.caught_up(reply.seq)

    def _on_orders(self, message: Message) -> None:
        with suppress(BadInput):
            node = subjects.speaker(message.subject)
            if node in self._fleet.machines:
                self._fleet.order(node, decode(message.data, _ORDERS))
                self._remote.stirred.set()

    def _on_pool_order(self, message: Message) -> None:
        with suppress(BadInput):
            order = decode(message.data, _POOL_ORDER)
            if order.config.test:
                self._fleet.order_from_pool(order)
                self._remote.stirred.set()


def _steady_us() -> int:
    return monotonic_ns() // 1000

"""One run of `rota publish`: take the turn, play the scenario, and clear the fakes away."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, aclosing, suppress
from itertools import count

from msgspec import Struct

from rota_events.bus import Bus
from rota_events.errors import BadInput, RotaError
from rota_events.inputs import Configure
from rota_events.log.chain import Link
from rota_events.protocol import subjects
from rota_events.protocol.publishing import TURN_US
from rota_events.times import SECOND
from rota_replay.check import Checker, Violation
from rota_replay.publish.clearing import clear
from rota_replay.publish.remote import Call, NotOurTurn, Remote
from rota_replay.publish.stage import Stage
from rota_replay.scenario import model
from rota_replay.scenario.model import Scenario, Step

ASK_FOR_TURN_S = 0.2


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
        self._note = note
        self._remote = Remote(bus, call)
        self._stage = Stage(self._remote)
        self._result = Publication(refused=self._stage.refusals)

    def interrupt(self) -> None:
        """End the scenario here. The fakes are still cleared away."""
        self._result.interrupted = True
        self._remote.stirred.set()

    async def publish(
        self, scenario: Scenario, links: AsyncGenerator[Link], wait: bool
    ) -> Publication:
        """`links` follows the cluster's log from its first record."""
        for step in scenario.steps:
            if isinstance(step.action, model.Simulated):
                raise BadInput(f"{step.place}: only `rota simulate` can play {step.action.type}")
        seq = await self._take_turn()
        if seq is None:
            return self._result
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._give_up_turn)
            stack.callback(await self._bus.subscribe(subjects.ALL_ORDERS, self._stage.on_orders))
            stack.callback(
                await self._bus.subscribe(subjects.ALL_PROVIDE, self._stage.on_pool_order)
            )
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
        checker = Checker()
        async with aclosing(links):
            async for link in links:
                entries = self._remote.fold(link.record)
                found = [each for entry in entries for each in checker.feed(entry)]
                if self._result.first_seq:
                    self._result.violations += found
                self._stage.see(entries)

    async def _perform(self, scenario: Scenario, seq: int, wait: bool) -> None:
        await self._remote.caught_up(seq)
        self._refuse_real_nodes(scenario)
        await clear(self._remote, self._stage)
        self._result.first_seq = self._remote.seq + 1
        try:
            await self._play(scenario, wait)
        except BadInput:
            await clear(self._remote, self._stage)
            raise
        await clear(self._remote, self._stage)
        self._result.last_seq = self._remote.seq

    def _refuse_real_nodes(self, scenario: Scenario) -> None:
        for step in (leaf for each in scenario.steps for leaf in each.leaves()):
            node = self._remote.state.nodes.get(getattr(step.action, "node", ""))
            if node and not node.test:
                raise BadInput(f"{step.place}: {node.name} is a real node of this cluster")

    async def _play(self, scenario: Scenario, wait: bool) -> None:
        stage, result = self._stage, self._result
        if scenario.config is not None:
            stage.act(Step(action=Configure(config=scenario.config), place="config"))
            await self._remote.flush()
        stage.begin(scenario.steps)
        await stage.play(lambda: result.interrupted or self._is_over(wait))
        result.unfinished = [job.name or job.id for job in self._remote.fake_jobs()]
        if not result.interrupted:
            result.unmet = stage.script.failures()
            result.refused += stage.fleet.unspent()

    def _is_over(self, wait: bool) -> bool:
        script = self._stage.script
        if script.next_us() is not None or self._stage.clock.now_us < script.judged_at_us:
            return False
        if not wait and not script.watches:
            return True
        return not (self._remote.fake_jobs() or script.failures()) or self._stage.is_stuck()

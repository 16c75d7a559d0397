"""Runs one `rota publish`: takes the test-event lease, plays the scenario and cleans up."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import AsyncExitStack, aclosing, suppress
from itertools import count

from msgspec import Struct

from rota_events.bus import Bus
from rota_events.errors import BadInput, RotaError
from rota_events.inputs import Configure
from rota_events.log.chain import Link
from rota_events.protocol import subjects
from rota_events.protocol.publishing import TEST_EVENT_LEASE_US
from rota_events.times import SECOND
from rota_replay.check import Checker, Rule, Violation
from rota_replay.publish.cleanup import clear
from rota_replay.publish.player import ScenarioPlayer
from rota_replay.publish.remote import Call, LeaseTaken, RemoteCluster
from rota_replay.scenario import model
from rota_replay.scenario.model import Scenario, Step

ASK_FOR_LEASE_S = 0.2
POLL_SCHEDULER_S = 0.25


class Publication(Struct):
    """Holds a run's result.

    Its facts are those from `first_seq` to `last_seq`, among any of real work.
    """

    first_seq: int = 0
    last_seq: int = 0
    unfinished: list[str] = []
    refused: list[str] = []
    unmet: list[str] = []
    violations: list[Violation] = []
    interrupted: bool = False


class Publisher:
    def __init__(
        self, bus: Bus, call: Call, note: Callable[[str], None], rules: Iterable[Rule] = ()
    ) -> None:
        self._checker = Checker(rules)
        self._bus = bus
        self._note = note
        self._remote = RemoteCluster(bus, call)
        self._player = ScenarioPlayer(self._remote)
        self._result = Publication(refused=self._player.refusals)

    def interrupt(self) -> None:
        """End the scenario here. The fakes are still removed."""
        self._result.interrupted = True
        self._remote.changed.set()

    async def publish(
        self, scenario: Scenario, links: AsyncGenerator[Link], wait: bool
    ) -> Publication:
        """Play the scenario and return the result.

        `links` follows the log from its first record.
        """
        for step in scenario.steps:
            if isinstance(step.action, model.Simulated):
                raise BadInput(f"{step.place}: only `rota simulate` can play {step.action.type}")
        seq = await self._take_lease()
        if seq is None:
            return self._result
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._release_lease)
            stack.callback(await self._bus.subscribe(subjects.ALL_ORDERS, self._player.on_orders))
            stack.callback(
                await self._bus.subscribe(subjects.ALL_PROVIDE, self._player.on_pool_order)
            )
            coroutines = (
                self._run(scenario, seq, wait),
                self._follow(links),
                self._keep_renewing_lease(),
                self._keep_polling(),
            )
            tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
        return self._result

    async def _take_lease(self) -> int | None:
        """Wait for the lease, and return the log's last `seq`, or None if interrupted."""
        for attempt in count():
            try:
                return await self._remote.renew_lease()
            except LeaseTaken as error:
                if not attempt:
                    self._note(f"{error}; waiting for it to end")
            await asyncio.sleep(ASK_FOR_LEASE_S)
            if self._result.interrupted:
                break
        return None

    async def _keep_renewing_lease(self) -> None:
        while True:
            await asyncio.sleep(TEST_EVENT_LEASE_US / SECOND / 5)
            await self._remote.renew_lease()

    async def _keep_polling(self) -> None:
        while True:
            await asyncio.sleep(POLL_SCHEDULER_S)
            await self._remote.poll_scheduler()

    async def _release_lease(self) -> None:
        with suppress(RotaError, TimeoutError):  # The lease then lapses by itself.
            async with asyncio.timeout(2):
                await self._remote.renew_lease(last=True)

    async def _follow(self, links: AsyncGenerator[Link]) -> None:
        async with aclosing(links):
            async for link in links:
                entries = self._remote.fold(link.record)
                found = [each for entry in entries for each in self._checker.feed(entry)]
                if self._result.first_seq:
                    self._result.violations += found
                self._player.see(entries)

    async def _run(self, scenario: Scenario, seq: int, wait: bool) -> None:
        await self._remote.caught_up(seq)
        self._refuse_real_nodes(scenario)
        await clear(self._remote, self._player)
        self._result.first_seq = self._remote.seq + 1
        try:
            await self._play(scenario, wait)
        except BadInput:
            await clear(self._remote, self._player)
            raise
        await clear(self._remote, self._player)
        self._result.last_seq = self._remote.seq

    def _refuse_real_nodes(self, scenario: Scenario) -> None:
        for step in (leaf for each in scenario.steps for leaf in each.leaves()):
            node = self._remote.state.nodes.get(getattr(step.action, "node", ""))
            if node and not node.test:
                raise BadInput(f"{step.place}: {node.name} is a real node of this cluster")

    async def _play(self, scenario: Scenario, wait: bool) -> None:
        player, result = self._player, self._result
        if scenario.config is not None:
            player.act(Step(action=Configure(config=scenario.config), place="config"))
            await self._remote.flush()
        player.begin(scenario.steps)
        await player.play(lambda: result.interrupted or self._is_over(wait))
        result.unfinished = [job.name or job.id for job in self._remote.fake_jobs()]
        if not result.interrupted:
            result.unmet = player.script.failures()
            result.refused += player.fleet.unused_faults()

    def _is_over(self, wait: bool) -> bool:
        script = self._player.script
        if script.next_us() is not None or self._player.clock.now_us < script.judged_at_us:
            return False
        if not wait and not script.watches:
            return True
        return not (self._remote.fake_jobs() or script.failures()) or self._player.is_stuck()

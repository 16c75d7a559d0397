"""Runs one `rota publish`: takes the test-event lease, plays the scenario and cleans up."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable
from contextlib import AsyncExitStack, aclosing, suppress
from functools import partial
from itertools import count
from typing import Any

from msgspec import Struct

from rota_events.bus import Bus, Handler
from rota_events.errors import BadInput, RotaError
from rota_events.inputs import Configure
from rota_events.log.chain import Link
from rota_events.protocol import subjects
from rota_events.protocol.publishing import RUN_PREFIX, TEST_EVENT_LEASE_US
from rota_events.times import SECOND
from rota_replay.check import Checker, Rule, Violation
from rota_replay.publish.cleanup import clear, leftovers
from rota_replay.publish.player import ScenarioPlayer
from rota_replay.publish.remote import Call, LeaseTaken, RemoteCluster
from rota_replay.scenario import model
from rota_replay.scenario.model import Scenario, Step

ASK_FOR_LEASE_S = 0.2
POLL_SCHEDULER_S = 0.25


class Publication(Struct):
    """Holds a run's result.

    Its facts are those from `first_seq` to `last_seq`, among any of real work. `kept` names the
    fakes that are still there, and `cleared` those of earlier runs that it removed.
    """

    first_seq: int = 0
    last_seq: int = 0
    unfinished: list[str] = []
    refused: list[str] = []
    unmet: list[str] = []
    violations: list[Violation] = []
    interrupted: bool = False
    kept: list[str] = []
    cleared: list[str] = []


def refuse_simulated_steps(scenario: Scenario) -> None:
    """Raise BadInput if the scenario has a step that cannot be played on a live cluster."""
    for step in scenario.steps:
        if isinstance(step.action, model.Simulated):
            raise BadInput(f"{step.place}: only `rota simulate` can play {step.action.type}")


class PublishRun:
    """The base of the runs that have the test-event lease, follow the log and play the fakes.

    `links` follows the log from its first record.
    """

    prefix = RUN_PREFIX
    renew_every_s = TEST_EVENT_LEASE_US / SECOND / 5

    def __init__(
        self, bus: Bus, call: Call, links: AsyncGenerator[Link], note: Callable[[str], None]
    ) -> None:
        self._bus = bus
        self._links = links
        self._note = note
        self._remote = RemoteCluster(bus, call, self.prefix)
        self._player = ScenarioPlayer(self._remote)
        self._interrupted = False

    def interrupt(self) -> None:
        """End the run here. The fakes are still removed."""
        self._interrupted = True
        self._remote.changed.set()

    async def _with_lease(
        self, work: Callable[[], Coroutine[Any, Any, None]], clearing: bool = False
    ) -> None:
        """Do the work once this run has the lease and has read the log, unless interrupted."""
        seq = await self._take_lease(clearing)
        if seq is None:
            return

        async def once_caught_up() -> None:
            await self._remote.caught_up(seq)
            await work()

        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._release_lease)
            for pattern, handler in self._handlers().items():
                stack.callback(await self._bus.subscribe(pattern, handler))
            coroutines = (
                once_caught_up(),
                self._follow(),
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

    def _handlers(self) -> dict[str, Handler]:
        """Return what to listen to while this run has the lease, by subject."""
        player = self._player
        return {subjects.ALL_ORDERS: player.on_orders, subjects.ALL_PROVIDE: player.on_pool_order}

    async def _take_lease(self, clearing: bool) -> int | None:
        """Wait for the lease, and return the log's last `seq`, or None if interrupted."""
        for attempt in count():
            try:
                return await self._remote.renew_lease(clear=clearing)
            except LeaseTaken as error:
                if not attempt:
                    self._note(f"{error}; waiting for it to end")
            await asyncio.sleep(ASK_FOR_LEASE_S)
            if self._interrupted:
                break
        return None

    async def _keep_renewing_lease(self) -> None:
        while True:
            await asyncio.sleep(self.renew_every_s)
            await self._remote.renew_lease()

    async def _keep_polling(self) -> None:
        while True:
            await asyncio.sleep(POLL_SCHEDULER_S)
            await self._remote.poll_scheduler()

    async def _release_lease(self) -> None:
        with suppress(RotaError, TimeoutError):  # The lease then lapses by itself.
            async with asyncio.timeout(2):
                await self._remote.renew_lease(last=True)

    async def _follow(self) -> None:
        async with aclosing(self._links) as links:
            async for link in links:
                self._on_link(link)

    def _on_link(self, link: Link) -> None:
        self._player.see(self._remote.fold(link.record))

    async def _clear(self) -> list[str]:
        """Remove the fakes, and return those that there were."""
        found = list(dict.fromkeys(leftovers(self._remote)))
        await clear(self._remote, self._player)
        return found

    def _refuse_real_nodes(self, scenario: Scenario) -> None:
        for step in (leaf for each in scenario.steps for leaf in each.leaves()):
            node = self._remote.state.nodes.get(getattr(step.action, "node", ""))
            if node and not node.test:
                raise BadInput(f"{step.place}: {node.name} is a real node of this cluster")

    async def _begin(self, scenario: Scenario) -> None:
        if scenario.config is not None:
            self._player.act(Step(action=Configure(config=scenario.config), place="config"))
            await self._remote.flush()
        self._player.begin(scenario.steps)

    def _has_steps_left(self) -> bool:
        script = self._player.script
        return script.next_us() is not None or self._player.clock.now_us < script.judged_at_us

    def _has_settled(self, jobs_too: bool) -> bool:
        """Return whether the script is satisfied and any jobs have finished, or never will."""
        unfinished = jobs_too and self._remote.fake_jobs()
        return not (unfinished or self._player.script.failures()) or self._player.is_stuck()


class Publisher(PublishRun):
    """Plays one scenario, or none, and leaves no fake behind."""

    def __init__(
        self,
        bus: Bus,
        call: Call,
        links: AsyncGenerator[Link],
        note: Callable[[str], None],
        rules: Iterable[Rule] = (),
    ) -> None:
        super().__init__(bus, call, links, note)
        self._checker = Checker(rules)
        self._result = Publication(refused=self._player.refusals)

    async def publish(self, scenario: Scenario, wait: bool) -> Publication:
        """Play the scenario and return the result."""
        refuse_simulated_steps(scenario)
        await self._with_lease(partial(self._run, scenario, wait))
        self._result.interrupted = self._interrupted
        return self._result

    async def clear(self) -> Publication:
        """Remove the fakes of any earlier run, even those that are kept."""

        async def work() -> None:
            self._result.first_seq = self._remote.seq + 1
            self._result.cleared = await self._clear()
            self._result.last_seq = self._remote.seq

        await self._with_lease(work, clearing=True)
        self._result.interrupted = self._interrupted
        return self._result

    def _on_link(self, link: Link) -> None:
        super()._on_link(link)
        found = [each for entry in link.record.entries() for each in self._checker.feed(entry)]
        if self._result.first_seq:
            self._result.violations += found

    async def _run(self, scenario: Scenario, wait: bool) -> None:
        self._refuse_real_nodes(scenario)
        self._result.cleared = await self._clear()
        self._result.first_seq = self._remote.seq + 1
        try:
            await self._play(scenario, wait)
        except BadInput:
            await self._clear()
            raise
        await self._clear()
        self._result.last_seq = self._remote.seq

    async def _play(self, scenario: Scenario, wait: bool) -> None:
        player, result = self._player, self._result
        await self._begin(scenario)
        await player.play(lambda: self._interrupted or self._is_over(wait))
        result.unfinished = [job.name or job.id for job in self._remote.fake_jobs()]
        if not self._interrupted:
            result.unmet = player.script.failures()
            result.refused += player.fleet.unused_faults()

    def _is_over(self, wait: bool) -> bool:
        if self._has_steps_left():
            return False
        return not (wait or self._player.script.watches) or self._has_settled(jobs_too=True)

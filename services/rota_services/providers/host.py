"""Runs a controller for every real pool of a cluster, beside a queue-watcher.

An order only wakes a controller. What is obeyed is the list of orders that the leader gives when it
is asked just then. So an order does nothing if it comes late, or from a replaced leader.
"""

import asyncio
import socket
from collections import Counter
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from rota_events.bus import Message, NoAnswer, decode, encode
from rota_events.bus.nats import NatsBus
from rota_events.errors import BadInput, RotaError
from rota_events.protocol import subjects
from rota_events.protocol.messages import PoolOrder
from rota_events.protocol.queries import Answer, Pools, PoolView, ViewPools
from rota_services.monitoring.metrics import counter
from rota_services.monitoring.monitor import MONITOR
from rota_services.providers.core import EpochFence

if TYPE_CHECKING:
    from rota_services.providers.controller import PoolController

ANSWER_TIMEOUT_S = 10
LOOK_FOR_POOLS_S = 5
ASK_AGAIN_S = 0.5

_ORDER = msgspec.json.Decoder(PoolOrder)
_POOLS = msgspec.json.Decoder(Answer[Pools])


class ProviderHost:
    def __init__(self, bus: NatsBus, folder: Path) -> None:
        self._bus = bus
        self._folder = folder
        self._epochs = EpochFence()
        self._new_pool = asyncio.Event()
        self._controllers: dict[tuple[str, str], tuple[PoolController, asyncio.Task[None]]] = {}
        self._failures: Counter[tuple[str, ...]] = Counter()

    async def beside(self, work: Awaitable[None]) -> None:
        """Serve the pools for as long as `work` goes on."""
        hosting = asyncio.create_task(self._run())
        try:
            await work
        finally:
            hosting.cancel()
            await asyncio.wait([hosting])

    async def _run(self) -> None:
        meaning = "Times that a provider could not create, list or destroy."
        MONITOR.collectors["providers"] = lambda: [
            counter("provider_failures", meaning, self._failures, ("pool", "action"))
        ]
        unsubscribe = await self._bus.subscribe(subjects.ALL_PROVIDE, self._on_order)
        try:
            while True:
                self._new_pool.clear()
                try:
                    await self._update_controllers(await self._pools())
                except (RotaError, OSError):
                    await asyncio.sleep(ASK_AGAIN_S)
                    continue
                with suppress(TimeoutError):
                    async with asyncio.timeout(LOOK_FOR_POOLS_S):
                        await self._new_pool.wait()
        finally:
            unsubscribe()
            await self._stop_controllers(set(self._controllers))

    def _on_order(self, message: Message) -> None:
        with suppress(BadInput):
            order = decode(message.data, _ORDER)
            if self._epochs.is_current(order.cluster, order.epoch) and not order.config.test:
                kept = self._controllers.get((order.cluster, order.pool))
                (kept[0].wake if kept else self._new_pool).set()

    async def _pools(self) -> Pools:
        subject = subjects.query(self._bus.user)
        data = await self._bus.request(subject, encode(ViewPools()), ANSWER_TIMEOUT_S)
        answer = decode(data, _POOLS)
        if answer.value is None:
            raise NoAnswer(answer.error)
        if not self._epochs.is_current(answer.value.cluster, answer.value.epoch):
            raise NoAnswer("the scheduler that answered has been replaced")
        return answer.value

    async def _pool(self, cluster: str, name: str) -> PoolView:
        view = await self._pools()
        if view.cluster != cluster or name not in view.pools:
            raise NoAnswer("the scheduler that answered has another log")
        return view.pools[name]

    async def _update_controllers(self, view: Pools) -> None:
        """Start a controller for each pool that needs one, and stop those of any other cluster.

        A pool that has left the configuration has one only if this process saw it in use.
        """
        await self._stop_controllers({key for key in self._controllers if key[0] != view.cluster})
        for name, pool in view.pools.items():
            needed = not pool.config.test and (pool.machines or not pool.dropped)
            if needed and (view.cluster, name) not in self._controllers:
                self._start_controller(view.cluster, name)

    def _start_controller(self, cluster: str, pool: str) -> None:
        from rota_services.providers.controller import PoolController  # most clusters have no pool
        from rota_services.providers.provider import WatcherSite

        site = WatcherSite(
            f"{socket.gethostname()}:{self._folder}", self._folder, self._bus.connection
        )
        view = partial(self._pool, cluster, pool)
        controller = PoolController(self._bus, site, cluster, view, self._failures, pool)
        self._controllers[cluster, pool] = controller, asyncio.create_task(controller.run())

    async def _stop_controllers(self, keys: set[tuple[str, str]]) -> None:
        tasks = [self._controllers.pop(key)[1] for key in sorted(keys)]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

"""Manages the nodes of `rota up`: `local-1` and so on, each with a folder that it keeps."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec

from rota_events.bus import Bus, Message, NoAnswer
from rota_events.errors import BadInput
from rota_events.inputs import Configure, DrainNode, RemoveNode, ResumeNode
from rota_events.model.config import Config
from rota_events.protocol import subjects
from rota_events.protocol.messages import Orders
from rota_events.protocol.wire import decode
from rota_services.launch.cluster_calls import list_nodes, send, wait_for_nodes

LOOK_AGAIN_S = 0.05
REFUSAL_STANDS_S = 3
"""A node whose folder is new is refused until it has looked for the old folder's jobs."""
SURPLUS = "`rota up` was started with fewer nodes"

_ORDERS = msgspec.json.Decoder(Orders)


class LocalNodes:
    def __init__(self, bus: Bus, folder: Path, count: int) -> None:
        self._folder = folder
        self._bus = bus
        self._names = [f"local-{number}" for number in range(1, count + 1)]
        self._known: set[str] = set()

    async def choose(self) -> list[str]:
        """Return the nodes to start, once the scheduler answers.

        Extra nodes from an earlier, larger cluster get no more work. One that still has some is
        started too, so that its jobs are taken back.
        """
        nodes = await wait_for_nodes(self._bus)
        self._known = {name for name, node in nodes.items() if not node.test}
        asked = list(self._names)
        for name, node in nodes.items():
            if name in asked:
                if node.reason == SURPLUS:
                    await send(self._bus, ResumeNode(node=name))
            elif name.startswith("local-") and "/" not in name and (self._folder / name).is_dir():
                await send(self._bus, DrainNode(node=name, reason=SURPLUS))
                if (await wait_for_nodes(self._bus)).get(name, node).jobs:
                    self._names.append(name)
                else:
                    await send(self._bus, RemoveNode(node=name, reason=SURPLUS, force=True))
        return self._names

    async def configure(self, config: Config) -> None:
        if refusal := (await send(self._bus, Configure(config=config))).error:
            raise BadInput(refusal)

    @asynccontextmanager
    async def joining(
        self, names: list[str], note: Callable[[str], None]
    ) -> AsyncIterator[asyncio.Future[None]]:
        """Give a future that is done once these nodes have joined.

        It listens for the scheduler's answers to them, since the log already lists a returning
        node. If such a node is refused, as on a head that was restored, the cluster starts without
        it, since it may be accepted later and only a running cluster can remove the old one.
        """
        joined: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        left = set(names)

        def on_orders(name: str, message: Message) -> None:
            orders = decode(message.data, _ORDERS)
            if orders.standing == "member" and orders.acked:
                stop_waiting(name)
            elif orders.standing == "refused" and name in self._known:
                words = f"node {name} has not joined yet, and keeps trying: {orders.detail}"
                timer = joined.get_loop().call_later(REFUSAL_STANDS_S, stop_waiting, name, words)
                stack.callback(timer.cancel)
            elif orders.standing == "refused" and not joined.done():
                joined.set_exception(BadInput(f"node {name} was refused: {orders.detail}"))

        def stop_waiting(name: str, words: str = "") -> None:
            if name in left and words:
                note(words)
            left.discard(name)
            if not left and not joined.done():
                joined.set_result(None)

        if not left:
            joined.set_result(None)
        with ExitStack() as stack:
            for name in names:
                listener = partial(on_orders, name)
                stack.callback(await self._bus.subscribe(subjects.orders(name), listener))
            yield joined

    async def wanted(self, child: str) -> bool:
        """Return whether a child should be restarted. A node that somebody removed should not."""
        with suppress(NoAnswer):
            return child not in self._names or child in await list_nodes(self._bus)
        return True

    async def is_leaving(self, name: str) -> bool:
        node = (await wait_for_nodes(self._bus)).get(name)
        return node is not None and node.state == "leaving"

    async def left(self, name: str) -> None:
        while await self.is_leaving(name):
            await asyncio.sleep(LOOK_AGAIN_S)

    async def remove(self) -> None:
        for name in self._names:
            await send(self._bus, RemoveNode(node=name, reason="`rota up` stopped"))

    async def emptied(self) -> None:
        while await self.count_jobs():
            await asyncio.sleep(LOOK_AGAIN_S)

    async def count_jobs(self) -> int:
        nodes = await list_nodes(self._bus)
        return len({job for name in self._names if name in nodes for job in nodes[name].jobs})

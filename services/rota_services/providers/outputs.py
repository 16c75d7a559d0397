"""Answering `rota logs` for a pool's nodes that have gone, from the folders that they left."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from rota_events.bus import Bus, Message, encode
from rota_events.protocol import subjects
from rota_services.node_manager.output.server import OutputServer
from rota_services.providers.provider import Provider

MAX_NODES = 2_000


class LeftOutputs:
    """One subscription a node: with a wildcard, nobody would learn that a live node is down."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._served: dict[Path, list[Callable[[], None]]] = {}

    async def serve(self, provider: Provider, wanted: list[str]) -> None:
        """For the latest of the pool's nodes that are not `wanted`."""
        folder, names = provider.folder / "nodes", []
        with suppress(OSError):
            names = [name for name in os.listdir(folder) if provider.is_own(unquote(name))]
        names.sort(key=lambda name: (len(name), name))
        left = dict.fromkeys(folder / each for each in names if unquote(each) not in wanted)
        latest = list(left)[-MAX_NODES:]
        for home in self._served.keys() - set(latest):
            self._drop(home)
        for home in latest:
            if home not in self._served:
                server = OutputServer(home, provider.site.connection.enrolled)
                answer = partial(self._answer, server, provider.cluster)
                patterns = [subjects.all_output(unquote(home.name), each) for each in (False, True)]
                self._served[home] = [await self._bus.subscribe(each, answer) for each in patterns]

    def close(self) -> None:
        for home in list(self._served):
            self._drop(home)

    def _drop(self, home: Path) -> None:
        for unsubscribe in self._served.pop(home):
            unsubscribe()

    def _answer(self, server: OutputServer, cluster: str, message: Message) -> None:
        self._bus.answer(message, encode(server.answer(message, cluster)))

"""Answers `rota logs` for a pool's nodes that have gone, from the folders that they left."""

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


class GoneNodeOutputs:
    """Serves the output of one pool's former nodes.

    Each has its own subscriptions. With a wildcard, nobody would learn that a live node is down.
    """

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._served: dict[Path, list[Callable[[], None]]] = {}

    async def serve(self, provider: Provider, wanted: list[str]) -> None:
        """Serve the latest of the pool's nodes that are not `wanted`, and no others."""
        folder, names = provider.folder / "nodes", []
        with suppress(OSError):
            names = [name for name in os.listdir(folder) if provider.is_own(unquote(name))]
        names.sort(key=lambda name: (len(name), name))
        left = dict.fromkeys(folder / each for each in names if unquote(each) not in wanted)
        latest = list(left)[-MAX_NODES:]
        for path in sorted(self._served.keys() - set(latest)):
            self._drop(path)
        for path in latest:
            if path not in self._served:
                server = OutputServer(path, provider.site.connection.enrolled)
                answer = partial(self._answer, server, provider.cluster)
                patterns = [subjects.all_output(unquote(path.name), each) for each in (False, True)]
                self._served[path] = [await self._bus.subscribe(each, answer) for each in patterns]

    def close(self) -> None:
        for path in list(self._served):
            self._drop(path)

    def _drop(self, path: Path) -> None:
        for unsubscribe in self._served.pop(path):
            unsubscribe()

    def _answer(self, server: OutputServer, cluster: str, message: Message) -> None:
        self._bus.answer(message, encode(server.answer(message, cluster)))

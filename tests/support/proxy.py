"""A way to NATS servers on loopback, which a test can cut."""

import asyncio
from contextlib import suppress
from functools import partial

from tests.support.replicas import urls

HOST = "127.0.0.1"


class Proxy:
    """`async with Proxy(ports) as proxy`, and give the worker `proxy.url`."""

    def __init__(self, ports):
        self._ports = ports
        self._servers = []
        self._writers = set()
        self._flowing = asyncio.Event()
        self._refusing = False

    async def __aenter__(self):
        for port in self._ports:
            self._servers.append(await asyncio.start_server(partial(self._serve, port), HOST, 0))
        self.url = urls(server.sockets[0].getsockname()[1] for server in self._servers)
        self.mend()
        return self

    async def __aexit__(self, *_):
        for server in self._servers:
            server.close()
        self.cut()
        self._flowing.set()
        await asyncio.sleep(0)

    def cut(self):
        """Reset every connection, and refuse new ones."""
        self._refusing = True
        for writer in self._writers:
            writer.transport.abort()

    def stall(self):
        """Hold every byte, both ways, and deliver it late."""
        self._flowing.clear()

    def mend(self):
        self._refusing = False
        self._flowing.set()

    async def _serve(self, port, reader, writer):
        ends = {writer}
        with suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection(HOST, port)
            ends.add(far_writer)
            self._writers |= ends
            if not self._refusing:
                await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))
        self._writers -= ends
        for end in ends:
            end.close()

    async def _pump(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                await self._flowing.wait()
                writer.write(data)
                await writer.drain()
        writer.close()

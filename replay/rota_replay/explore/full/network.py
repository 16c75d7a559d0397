"""Simulates the TCP connections from processes to the NATS server.

As with TCP, bytes arrive in order or not at all. A partition holds them back, and they arrive when
it ends, even if their sender has given the connection up meanwhile.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from rota_events.times import SECOND
from rota_replay.explore.full.kernel import EventLoop, Host, Kernel
from rota_replay.explore.full.nats_server import Peer, SimulatedNats

FASTEST_US = 100


class _Pipe:
    """Carries one direction of a connection. An empty chunk is its end."""

    def __init__(
        self,
        network: "TcpNetwork",
        blocked_until_us: Callable[[], int],
        receive: Callable[[bytes, int], None],
    ) -> None:
        self.chunks: deque[tuple[bytes, int]] = deque()
        self._network, self._kernel = network, network.kernel
        self._blocked_until_us = blocked_until_us
        self._receive = receive

    def send(self, data: bytes) -> None:
        self.chunks.append((data, self._kernel.now_us))
        if len(self.chunks) == 1:
            self._kernel.after(self._network.latency_us(), self._arrive)

    def _arrive(self) -> None:
        until_us = max(self._blocked_until_us(), self._network.frozen_until_us)
        if until_us > self._kernel.now_us:
            wait_us = until_us - self._kernel.now_us + self._network.latency_us()
            self._kernel.after(wait_us, self._arrive)
            return
        while self.chunks:
            self._receive(*self.chunks.popleft())


class Socket(asyncio.Transport):
    """A process's end of a connection."""

    def __init__(self, network: "TcpNetwork", loop: EventLoop, protocol: asyncio.Protocol) -> None:
        super().__init__()
        self.host = host = loop.host
        self._network, self._loop, self._protocol = network, loop, protocol
        self._closed = False
        self._up = _Pipe(network, lambda: host.mute_until_us, self._to_server)
        self._down = _Pipe(network, lambda: host.deaf_until_us, self._to_client)
        self._peer = Peer(self._down.send)
        network.sockets[self] = None
        network.server.greet(self._peer)
        loop.process.on_exit.append(self.close)
        protocol.connection_made(self)

    def write(self, data: Any) -> None:
        if data and not self._closed:
            self._up.send(bytes(data))

    def writelines(self, list_of_data: Iterable[Any]) -> None:
        self.write(b"".join(list_of_data))

    def is_closing(self) -> bool:
        return self._closed

    def close(self) -> None:
        if not self._closed:
            self._up.send(b"")
            self._lose(None)

    abort = close

    def pause_reading(self) -> None:
        """Do nothing, since the simulation has no flow control."""

    resume_reading = pause_reading

    def get_write_buffer_size(self) -> int:
        return 0

    def reset(self) -> None:
        """Break the connection, and lose what is on its way."""
        self._up.chunks.clear()
        self._down.chunks.clear()
        self._to_server(b"", 0)
        self._down.send(b"")

    def _lose(self, error: Exception | None) -> None:
        self._closed = True
        self._loop.call_soon(self._protocol.connection_lost, error)

    def _to_server(self, data: bytes, sent_us: int) -> None:
        if self not in self._network.sockets:
            return
        if data:
            self._network.server.receive(self._peer, data, sent_us)
        else:
            del self._network.sockets[self]
            self._network.server.forget(self._peer)

    def _to_client(self, data: bytes, _: int) -> None:
        if not self._closed:
            self._loop.call_soon(self._read, data)

    def _read(self, data: bytes) -> None:
        if self._closed:
            return
        if data:
            self._protocol.data_received(data)
        else:
            self._lose(ConnectionResetError("connection reset by peer"))


class TcpNetwork:
    """Leads every address to `server`. Each `_until_us` is the end of a fault of the server."""

    def __init__(self, kernel: Kernel, server: SimulatedNats, slowest_us: int = 1000) -> None:
        self.kernel = kernel
        self.server = server
        self.sockets: dict[Socket, None] = {}
        self.frozen_until_us = self.down_until_us = 0
        self._spread_us = slowest_us - FASTEST_US

    def latency_us(self) -> int:
        return FASTEST_US + int(self.kernel.random() * self._spread_us)

    async def connect(
        self, loop: EventLoop, limit: int
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Open a connection, as `asyncio.open_connection` does."""
        await asyncio.sleep(self.latency_us() / SECOND)
        host, kernel = loop.host, self.kernel
        while (left_us := max(host.mute_until_us, host.deaf_until_us) - kernel.now_us) > 0:
            await asyncio.sleep(left_us / SECOND)
        if kernel.now_us < self.down_until_us:
            raise ConnectionRefusedError("connection refused")
        reader = asyncio.StreamReader(limit)
        protocol = asyncio.StreamReaderProtocol(reader)
        socket = Socket(self, loop, protocol)
        return reader, asyncio.StreamWriter(socket, protocol, reader, asyncio.get_running_loop())

    def reset(self, host: Host | None = None) -> None:
        """Break the connections of one host, or of all."""
        for socket in list(self.sockets):
            if host in (None, socket.host):
                socket.reset()

    def restart_server(self, down_for_us: int) -> None:
        self.reset()
        self.down_until_us = max(self.down_until_us, self.kernel.now_us + down_for_us)

"""Serves /healthz and /metrics on the worker's own event loop, so a stuck worker gives no answer.

h11 reads and writes the HTTP. This module only bounds how many clients may wait, and for how long.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing, suppress
from http import HTTPStatus
from pathlib import Path

import h11
import structlog

from rota_events.errors import BadInput
from rota_events.protocol.wire import encode
from rota_services.monitoring.addresses import announced, parse_address, url_of
from rota_services.monitoring.metrics import CONTENT_TYPE, exposition
from rota_services.monitoring.monitor import MONITOR

log = structlog.get_logger()

MAX_REQUEST_BYTES = 16 << 10
MAX_CLIENTS = 64
CLIENT_TIMEOUT_S = 10


@asynccontextmanager
async def serving(worker: str, listen: str | None, folder: Path) -> AsyncIterator[None]:
    """Serve while the block runs. With no `listen`, a free port on loopback is used."""
    with ExitStack() as stack:
        if listen != "off":
            server = await _bind(_HttpHandler(worker), *parse_address(listen or "0"))
            stack.callback(server.close)
            MONITOR.served = True
            url = url_of(*server.sockets[0].getsockname()[:2])
            log.info("listening", url=url)
            try:
                stack.enter_context(announced(folder, worker, url))
            except OSError as error:  # a full disk must not keep a worker down
                log.warning(
                    "cannot record where this worker listens",
                    dir=str(folder),
                    reason=error.strerror,
                )
        yield


async def _bind(handler: "_HttpHandler", host: str, port: int) -> asyncio.Server:
    try:
        return await asyncio.start_server(handler.handle, host, port)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise BadInput(f"cannot listen on {host}:{port}: {reason}") from None


class _HttpHandler:
    def __init__(self, worker: str) -> None:
        self._worker = worker
        self._clients: dict[asyncio.StreamWriter, None] = {}

    async def handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answer one request and close the connection.

        The oldest idle client makes way if need be.
        """
        if len(self._clients) >= MAX_CLIENTS:
            oldest = next(iter(self._clients))
            del self._clients[oldest]
            oldest.transport.abort()
        self._clients[writer] = None
        # A cancellation is the worker's own end; Python 3.11 would print it as an error.
        gone = (OSError, h11.ProtocolError, asyncio.CancelledError)
        with closing(writer), suppress(*gone):
            async with asyncio.timeout(CLIENT_TIMEOUT_S):
                writer.write(await self._response(reader))
                await writer.drain()
        self._clients.pop(writer, None)

    async def _response(self, reader: asyncio.StreamReader) -> bytes:
        """Read one request, and return the response to it."""
        http = h11.Connection(h11.SERVER, MAX_REQUEST_BYTES)
        method = b""
        try:
            while (request := http.next_event()) is h11.NEED_DATA:
                http.receive_data(await reader.read(MAX_REQUEST_BYTES))
            if not isinstance(request, h11.Request):  # The client left without asking.
                return b""
            method = request.method
            path = request.target.partition(b"?")[0]
            async with AsyncExitStack() as stack:
                for lock in list(MONITOR.locks.values()) if path == b"/metrics" else ():
                    await stack.enter_async_context(lock)
                status, kind, body = self._route(method, path)
        except h11.RemoteProtocolError as error:
            status, kind, body = HTTPStatus(error.error_status_hint), "text/plain", b"bad request\n"
        headers = [
            ("Content-Type", kind),
            ("Content-Length", str(len(body))),
            ("Allow", "GET, HEAD"),
            ("Connection", "close"),
        ]
        head = http.send(h11.Response(status_code=status, reason=status.phrase, headers=headers))
        return head if method == b"HEAD" else head + http.send(h11.Data(body))

    def _route(self, method: bytes, path: bytes) -> tuple[HTTPStatus, str, bytes]:
        if method not in (b"GET", b"HEAD"):
            return HTTPStatus.METHOD_NOT_ALLOWED, "text/plain", b"use GET\n"
        if path == b"/metrics":
            return HTTPStatus.OK, CONTENT_TYPE, exposition(MONITOR.metrics(self._worker))
        if path == b"/healthz":
            health = MONITOR.health(self._worker)
            status = HTTPStatus.OK if health.well else HTTPStatus.SERVICE_UNAVAILABLE
            return status, "application/json", encode(health) + b"\n"
        return (
            HTTPStatus.NOT_FOUND,
            "text/plain",
            b"this worker serves only /healthz and /metrics\n",
        )

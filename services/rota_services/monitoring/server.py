"""/healthz and /metrics, served by the worker's own loop: a stuck worker gives no answer."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from http import HTTPStatus
from pathlib import Path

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
    """With no `listen`, on a free port of the loopback address."""
    with ExitStack() as stack:
        if listen != "off":
            server = await _bind(_HttpHandler(worker), *parse_address(listen or "0"))
            stack.callback(server.close)
            url = url_of(*server.sockets[0].getsockname()[:2])
            log.info("listening", url=url)
            try:
                stack.enter_context(announced(folder, worker, url))
            except OSError as error:  # a full disk must not keep a worker down
                log.warning("address not saved", dir=str(folder), reason=error.strerror)
        yield


async def _bind(handler: "_HttpHandler", host: str, port: int) -> asyncio.Server:
    try:
        return await asyncio.start_server(handler.handle, host, port, limit=MAX_REQUEST_BYTES)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise BadInput(f"cannot listen on {host}:{port}: {reason}") from None


class _HttpHandler:
    def __init__(self, worker: str) -> None:
        self._worker = worker
        self._clients: dict[asyncio.StreamWriter, None] = {}

    async def handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """One request a connection. Idle clients make way, oldest first, for new ones."""
        if len(self._clients) >= MAX_CLIENTS:
            oldest = next(iter(self._clients))
            del self._clients[oldest]
            oldest.transport.abort()
        self._clients[writer] = None
        # A cancellation is the worker's own end; Python 3.11 would print it as an error.
        gone = (OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError)
        with closing(writer), suppress(*gone):
            async with asyncio.timeout(CLIENT_TIMEOUT_S):
                writer.write(self._respond(await reader.readuntil(b"\r\n\r\n")))
                await writer.drain()
        self._clients.pop(writer, None)

    def _respond(self, request: bytes) -> bytes:
        method, _, rest = request.partition(b" ")
        status, kind, body = self._look_up(method, rest.partition(b" ")[0].partition(b"?")[0])
        head = (
            f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: {kind}\r\n"
            f"Content-Length: {len(body)}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n"
        )
        return head.encode() + (b"" if method == b"HEAD" else body)

    def _look_up(self, method: bytes, path: bytes) -> tuple[HTTPStatus, str, bytes]:
        if method not in (b"GET", b"HEAD"):
            return HTTPStatus.METHOD_NOT_ALLOWED, "text/plain", b"use GET\n"
        if path == b"/metrics":
            return HTTPStatus.OK, CONTENT_TYPE, exposition(MONITOR.metrics(self._worker))
        if path == b"/healthz":
            health = MONITOR.health(self._worker)
            status = HTTPStatus.OK if health.well else HTTPStatus.SERVICE_UNAVAILABLE
            return status, "application/json", encode(health) + b"\n"
        return HTTPStatus.NOT_FOUND, "text/plain", b"there are /healthz and /metrics\n"

"""The bus over NATS.

Each connection is used until it breaks, and then replaced. Left to itself, nats-py would give
up in the end, stay closed after some server errors, and send late what was published meanwhile.

A request names its inbox in a header too, since an import from one account to another replaces
the reply subject with one that takes a single message, and only for a while.
"""

import asyncio
import os
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from itertools import cycle
from math import ceil
from typing import Any, Self

from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from rota_events.bus import (
    MAX_MESSAGE_BYTES,
    Bus,
    Delivery,
    Handler,
    Message,
    NoAnswer,
    NobodyListening,
)
from rota_events.bus.connection import Connection
from rota_events.bus.login import denial, denied_subject, explain, is_refusal, login_options
from rota_events.bus.parts import PartJoiner, split
from rota_events.bus.work_queue import NATS_ERRORS, REPLY_HEADER, Consumer, store
from rota_events.errors import BadInput, Unreachable

PART_HEADER = "Rota-Part"
KNOCK_HEADER = "Rota-Knock"
HEADER_ROOM_BYTES = 4096
CONNECT_TIMEOUT_S = 5
RECONNECT_S = 0.2
RETRY_REFUSED_S = 2
KNOCK_FOR_S = 5
KNOCK_EVERY_S = 0.25
PING_S = 3
# With another server to go to, one that is silent is not waited for as long.
HASTY_S = 1
MAX_UNANSWERED_PINGS = 3

Note = Callable[..., Any]
"""Takes an event and keyword details, as a structlog method does."""


async def flush_fully(client: Client, timeout_s: int) -> None:
    """nats-py writes a flush's PING ahead of what it has buffered, so it takes two."""
    await client.flush(timeout_s)
    await client.flush(timeout_s)


class Refused(Unreachable):
    """The server is there, and did not accept the secret."""


class _Listener:
    def __init__(self, pattern: str, callback: Callable[[Msg], Awaitable[None]]) -> None:
        self.pattern = pattern
        self.callback = callback
        self.subscription: Subscription | None = None

    async def attach(self, client: Client) -> None:
        self.subscription = await client.subscribe(
            self.pattern, cb=self.callback, pending_bytes_limit=MAX_MESSAGE_BYTES
        )

    async def detach(self) -> None:
        if self.subscription:
            with suppress(*NATS_ERRORS):
                await self.subscription.unsubscribe()


class NatsBus(Bus):
    """`client` is the current connection, for JetStream's API. It changes on reconnecting."""

    def __init__(self, connection: Connection, note: Note) -> None:
        super().__init__(connection.user)
        self.connection = connection
        self.client = Client()
        self._servers = cycle(connection.servers)
        self._note = note
        self._login = login_options(connection)
        self._patient = False
        self._refusal: Refused | None = None
        self._asking: dict[asyncio.Timeout, str] = {}
        self._broken = asyncio.Event()
        self._last_error: Exception | None = None
        self._listeners = [_Listener(f"{self._inbox}.>", self._on_answer)]
        self._joiner = PartJoiner()
        self._outbox: deque[Message] = deque()
        self._outbox_bytes = 0
        self._posted = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._consumer = Consumer(lambda: self.client, self.publish, note)

    @classmethod
    async def connect(
        cls, connection: Connection, *, wait: bool = False, note: Note = lambda *_, **__: None
    ) -> Self:
        """Raises Unreachable unless told to `wait`. Once made, a bus reconnects for ever."""
        bus = cls(connection, note)
        bus._patient = wait
        await (bus._open_patiently() if wait else bus._open())
        bus._spawn(bus._stay_connected())
        bus._spawn(bus._send_for_ever())
        return bus

    @property
    def connected(self) -> bool:
        return self.client.is_connected

    @property
    def queue_problem(self) -> str:
        return self._consumer.problem

    @property
    def part_bytes(self) -> int:
        """The largest body that this server takes, with room left for headers."""
        limit = self.client.max_payload
        return max(limit - HEADER_ROOM_BYTES, limit // 2)

    def publish(self, subject: str, data: bytes, reply: str = "") -> None:
        if not self.connected:
            return
        if self._outbox_bytes + len(data) > MAX_MESSAGE_BYTES:
            self._note("message dropped", subject=subject, bytes=len(data))
            return
        self._outbox.append(Message(subject, data, reply))
        self._outbox_bytes += len(data)
        self._posted.set()

    async def subscribe(self, pattern: str, handler: Handler) -> Callable[[], None]:
        async def receive(received: Msg) -> None:
            headers = received.headers or {}
            reply = headers.get(REPLY_HEADER, received.reply)
            if KNOCK_HEADER in headers:
                self.answer(Message(received.subject, b"", reply), b"")
            elif (data := self._rejoin(received)) is not None:
                handler(Message(received.subject, data, reply))

        def unsubscribe() -> None:
            self._listeners.remove(listener)
            self._spawn(listener.detach())

        listener = _Listener(pattern, receive)
        self._listeners.append(listener)
        if self.connected:
            with suppress(*NATS_ERRORS):
                await listener.attach(self.client)
                await flush_fully(self.client, CONNECT_TIMEOUT_S)
        return unsubscribe

    async def request(self, subject: str, data: bytes, timeout: float) -> bytes:
        async with self._unless_denied(subject):
            if self._misses_absence:
                await self._knock(subject, min(timeout, KNOCK_FOR_S))
            return await super().request(subject, data, timeout)

    async def enqueue(self, message: Message) -> None:
        async with self._unless_denied(message.subject):
            may_create = self.connection.role in (None, "worker")
            await store(self.client, message, self.part_bytes, may_create)

    async def consume(self, handler: Callable[[Delivery], None]) -> None:
        await self._consumer.run(handler)

    def settle(self, position: int) -> None:
        self._consumer.settle(position)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        with suppress(*NATS_ERRORS):
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                await self._send_posted()
                await self.client.close()

    @property
    def _misses_absence(self) -> bool:
        """Across accounts, an older server does not say when a request reached nobody."""
        if not self.connected or not self.connection.enrolled or self.connection.role == "worker":
            return False
        version = self.client.connected_server_version
        return (version.major, version.minor, version.patch) < (2, 10, 27)

    async def _knock(self, subject: str, timeout: float) -> None:
        """The listener's bus answers this itself, so it can be repeated, and does nothing."""
        with self.expecting(subject) as (reply, answer), suppress(*NATS_ERRORS):
            headers = {REPLY_HEADER: reply, KNOCK_HEADER: "1"}
            for _ in range(ceil(timeout / KNOCK_EVERY_S)):
                await self.client.publish(subject, b"", headers=headers)
                await asyncio.wait([answer], timeout=KNOCK_EVERY_S)
                if answer.done():
                    return
        raise NobodyListening("nobody is listening")

    @asynccontextmanager
    async def _unless_denied(self, subject: str) -> AsyncIterator[None]:
        """The server tells of a denial apart from the request, which would only time out."""
        if self._refusal and not self._patient:
            raise self._refusal
        scope = asyncio.timeout(None)
        try:
            async with scope:
                self._asking[scope] = subject.lower()
                yield
        except TimeoutError:
            if scope.expired():
                raise denial(subject, self.connection) from None
            raise
        finally:
            self._asking.pop(scope, None)

    def _on_denial(self, denied: str) -> None:
        if denied.startswith("rota.part."):
            denied = f"rota.submit.{denied.rpartition('.')[2]}"
        for scope, subject in self._asking.items():
            if subject == denied and not scope.expired():
                scope.reschedule(0)

    def _spawn(self, work: Awaitable[None]) -> None:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _open(self) -> None:
        failures = []
        count = len(self.connection.servers)
        for timeout in [HASTY_S] * count * (count > 1) + [CONNECT_TIMEOUT_S] * count:
            server = next(self._servers)  # in turn, so that one that froze is tried last
            try:
                client = await self._log_in(server, timeout)
            except Unreachable as error:
                failures.append(error)
                continue
            self._broken.clear()
            self._refusal = None
            self.client = client
            self.connections += 1
            for listener in list(self._listeners):
                await listener.attach(client)
            return
        self._refusal = next((each for each in failures if isinstance(each, Refused)), None)
        raise self._refusal or failures[-1]

    async def _log_in(self, server: str, timeout: int) -> Client:
        client = Client()
        try:
            await self._dial(client, server, timeout)
        except NATS_ERRORS as error:
            cause = self._last_error if isinstance(error, errors.NoServersError) else error
            with suppress(*NATS_ERRORS, AssertionError):
                await client.close()
            if "invalid" in str(error) and "url" in str(error):
                raise BadInput(f"{self.connection!r} is not a NATS address") from None
            kind = Refused if is_refusal(cause) else Unreachable
            reason = explain(cause, self.connection)
            raise kind(f"cannot reach NATS at {self.connection!r}: {reason}") from None
        return client

    async def _dial(self, client: Client, server: str, timeout: int) -> None:
        async def on_error(error: Exception) -> None:
            self._last_error = error
            self._on_denial(denied_subject(error))
            if client.is_connected and not isinstance(error, errors.UnexpectedEOF):
                self._note("bus error", error=repr(error))

        async def on_closed() -> None:
            if client is self.client:
                self._broken.set()

        await client.connect(
            server,
            **self._login,
            inbox_prefix=self._inbox.encode() + b"-api",
            allow_reconnect=False,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            connect_timeout=timeout,
            ping_interval=HASTY_S if len(self.connection.servers) > 1 else PING_S,
            max_outstanding_pings=MAX_UNANSWERED_PINGS,
            error_cb=on_error,
            closed_cb=on_closed,
        )

    async def _open_patiently(self) -> None:
        said = ""
        while True:
            try:
                return await self._open()
            except (Unreachable, *NATS_ERRORS) as error:
                if said != str(error):
                    self._note("waiting for NATS", reason=(said := str(error)))
                await asyncio.sleep(RETRY_REFUSED_S if self._refusal else RECONNECT_S)

    async def _stay_connected(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(PING_S):
                    await self._broken.wait()
            if not self.connected:  # not every way of closing reaches the callback
                self._give_up_requests()
                self._outbox.clear()
                self._outbox_bytes = 0
                await self._open_patiently()
                self._note("reconnected")
            self._broken.clear()

    async def _send_for_ever(self) -> None:
        while True:
            await self._posted.wait()
            self._posted.clear()
            await self._send_posted()

    async def _send_posted(self) -> None:
        while self._outbox:
            message = self._outbox.popleft()
            self._outbox_bytes -= len(message.data)
            try:
                await self._send(self.client, message)
            except NATS_ERRORS as error:
                if self.connected:
                    self._note("message dropped", subject=message.subject, error=repr(error))

    async def _send(self, client: Client, message: Message) -> None:
        subject, data, reply = message
        size = self.part_bytes
        headers = {REPLY_HEADER: reply} if reply else {}
        if len(data) <= size:
            await client.publish(subject, data, reply, headers or None)
            return
        whole, total = os.urandom(8).hex(), -(-len(data) // size)
        for index, part in enumerate(split(data, size)):
            label = {PART_HEADER: f"{whole} {index} {total}"}
            await client.publish(subject, part, reply, headers | label)

    def _rejoin(self, received: Msg) -> bytes | None:
        if received.headers and (label := received.headers.get(PART_HEADER)):
            return self._joiner.add(received.subject, label, received.data)
        return received.data

    async def _on_answer(self, received: Msg) -> None:
        result: bytes | NoAnswer | None
        if received.headers and received.headers.get("Status") == "503":
            result = NobodyListening("nobody is listening")
        else:
            result = self._rejoin(received)
        if result is not None:
            self._resolve(received.subject, result)

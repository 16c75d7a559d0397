"""The bus over NATS.

Each connection is used until it breaks, and then replaced. Left to itself, nats-py would give
up in the end, stay closed after some server errors, and send late what was published meanwhile.

A request names its inbox in a header too, since an import from one account to another replaces
the reply subject with one that takes a single message, and only for a while.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from itertools import cycle
from math import ceil
from typing import Self

import rota_events.bus.nats_import  # noqa: F401

# isort: split
from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from rota_events.bus.base import (
    MAX_MESSAGE_BYTES,
    Bus,
    Delivery,
    Handler,
    Message,
    NoAnswer,
    NobodyListening,
    Note,
)
from rota_events.bus.connection import Connection
from rota_events.bus.login import SHORT_WAIT_S, Connector, Refused
from rota_events.bus.outbox import Outbox
from rota_events.bus.pages import MORE_HEADER, NEXT_HEADER, PAGE_BYTES, Pager, takes_pages
from rota_events.bus.parts import (
    PART_HEADER,
    REPLY_HEADER,
    Packet,
    PartJoiner,
    named_inbox,
    part_size,
    to_packets,
)
from rota_events.bus.permissions import DenialWatcher
from rota_events.bus.work_queue import NATS_ERRORS, Consumer, has_queued, store
from rota_events.errors import Unreachable
from rota_events.protocol import subjects
from rota_events.protocol.messages import OversizedAnswer
from rota_events.protocol.wire import encode

PROBE_HEADER = "Rota-Knock"
CONNECT_TIMEOUT_S = 5
RECONNECT_S = 0.2
CHECK_CONNECTION_S = 0.5
RETRY_REFUSED_S = 2
PROBE_FOR_S = 5
PROBE_EVERY_S = 0.25


async def flush_fully(client: Client, timeout_s: int) -> None:
    """Wait until the server has received everything that was published.

    It flushes twice, since nats-py writes a flush's PING ahead of what it has buffered.
    """
    await client.flush(timeout_s)
    await client.flush(timeout_s)


class _Listener:
    """A subscription that is made again on each new connection."""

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
    """A bus over NATS, made by `connect`.

    `client` is the current connection, for JetStream's API. It changes on reconnecting.
    """

    def __init__(self, connection: Connection, note: Note) -> None:
        super().__init__(connection.user)
        self.connection = connection
        self.client = Client()
        self._servers = cycle(connection.servers)
        self._note = note
        self._connector = Connector(connection, self._inbox, self._on_error, self._on_closed)
        self._denials = DenialWatcher(connection)
        self._waits_for_server = False
        self._refusal: Refused | None = None
        self._broken = asyncio.Event()
        self._listeners = [_Listener(f"{self._inbox}.>", self._on_answer)]
        self._joiner = PartJoiner()
        self.outbox = Outbox(note)
        self._pager = Pager(self.outbox)
        self._tasks: set[asyncio.Task[None]] = set()
        self._consumer = Consumer(lambda: self.client, self.publish, note)

    @classmethod
    async def connect(
        cls, connection: Connection, *, wait: bool = False, note: Note = lambda *_, **__: None
    ) -> Self:
        """Connect, and return a bus that from then on reconnects for ever.

        Raises Unreachable if no server can be reached, unless told to `wait` for one.
        """
        bus = cls(connection, note)
        bus._waits_for_server = wait
        await (bus._open_with_retries() if wait else bus._open())
        bus._spawn(bus._stay_connected())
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
        return part_size(self.client.max_payload)

    def publish(self, subject: str, data: bytes, reply: str = "") -> None:
        if self.connected:
            self.outbox.add(to_packets(Message(subject, data, reply), self.part_bytes))

    def answer(self, request: Message, data: bytes) -> None:
        if len(data) > self.part_bytes and subjects.is_plain_inbox(request.reply):
            error = "the request was carried out, but its answer does not fit in one message"
            super().answer(request, encode(OversizedAnswer(error=error, oversized=len(data))))
        elif len(data) <= PAGE_BYTES or not takes_pages(request.reply):
            super().answer(request, data)
        elif self.connected and subjects.may_answer(request.subject, request.reply):
            packets = to_packets(Message(request.reply, data), self.part_bytes)
            self._pager.begin(request.subject, packets)

    async def subscribe(self, pattern: str, handler: Handler) -> Callable[[], None]:
        async def receive(received: Msg) -> None:
            headers = received.headers or {}
            reply = named_inbox(headers) or received.reply
            if PROBE_HEADER in headers:
                self.answer(Message(received.subject, b"", reply), b"")
            elif NEXT_HEADER in headers:
                self._pager.send_next(received.subject, headers[NEXT_HEADER])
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
            if self._needs_probe and subject != subjects.fakes(self.user):  # no other account's
                await self._probe(subject, min(timeout, PROBE_FOR_S))
            return await super().request(subject, data, timeout)

    async def enqueue(self, message: Message) -> None:
        async with self._unless_denied(message.subject):
            may_create = self.connection.role in (None, "worker")
            await store(self.client, message, self.part_bytes, may_create)

    async def has_queued(self, subject: str) -> bool:
        return await has_queued(self.client, subject)

    async def consume(self, handler: Callable[[Delivery], None]) -> None:
        await self._consumer.run(handler)

    def settle(self, position: int) -> None:
        self._consumer.settle(position)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        with suppress(*NATS_ERRORS):
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                await self.outbox.send_waiting(self.client)
                await self.client.close()

    @property
    def _needs_probe(self) -> bool:
        """Whether the server would stay silent if a request reached nobody.

        An older server does so across accounts.
        """
        if not self.connected or not self.connection.enrolled or self.connection.role == "worker":
            return False
        version = self.client.connected_server_version
        return (version.major, version.minor, version.patch) < (2, 10, 27)

    async def _probe(self, subject: str, timeout: float) -> None:
        """Raise NobodyListening unless something listens on the subject.

        The listener's bus answers a probe itself, so a probe has no effect and can be repeated.
        """
        with self.expecting(subject) as (reply, answer), suppress(*NATS_ERRORS):
            headers = {REPLY_HEADER: reply, PROBE_HEADER: "1"}
            for _ in range(ceil(timeout / PROBE_EVERY_S)):
                await self.client.publish(subject, b"", headers=headers)
                await asyncio.wait([answer], timeout=PROBE_EVERY_S)
                if answer.done():
                    return
        raise NobodyListening("nobody is listening")

    def _unless_denied(self, subject: str) -> AbstractAsyncContextManager[None]:
        """Fail a request whose subject is denied, or whose sender the server no longer accepts."""
        if self._refusal and not self._waits_for_server:
            raise self._refusal
        return self._denials.watching(subject)

    def _on_error(self, client: Client, error: Exception) -> None:
        self._denials.on_error(error)
        if client.is_connected and not isinstance(error, errors.UnexpectedEOF):
            self._note("bus error", error=repr(error))

    def _on_closed(self, client: Client) -> None:
        if client is self.client:
            self._broken.set()

    def _spawn(self, work: Awaitable[None]) -> None:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _open(self) -> None:
        """Connect to the first server that answers, and subscribe again on it."""
        failures = []
        count = len(self.connection.servers)
        for timeout in [SHORT_WAIT_S] * count * (count > 1) + [CONNECT_TIMEOUT_S] * count:
            server = next(self._servers)  # in turn, so that one that froze is tried last
            try:
                client = await self._connector.connect(server, timeout)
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

    async def _open_with_retries(self) -> None:
        last_reason = ""
        while True:
            try:
                return await self._open()
            except Exception as error:
                if not self.connections and not isinstance(error, (Unreachable, *NATS_ERRORS)):
                    raise  # Once the bus is in use, nobody would hear of it.
                if last_reason != str(error):
                    self._note("waiting for NATS", reason=(last_reason := str(error)))
                await asyncio.sleep(RETRY_REFUSED_S if self._refusal else RECONNECT_S)

    async def _stay_connected(self) -> None:
        while True:
            await self._send_while_connected()
            self._give_up_requests()
            self.outbox.clear()
            await self._open_with_retries()
            self._note("reconnected")

    async def _send_while_connected(self) -> None:
        """Run a sender that ends with its connection, so that it cannot hold up the next one."""
        sender = asyncio.create_task(self.outbox.run(self.client))
        try:
            while self.connected:  # not every way of closing reaches the callback
                with suppress(TimeoutError):
                    async with asyncio.timeout(CHECK_CONNECTION_S):
                        await self._broken.wait()
                self._broken.clear()
        finally:
            sender.cancel()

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
        elif request := self._requests.get(received.subject):
            request.restart_timeout()
            if MORE_HEADER in (received.headers or {}):
                # No reply subject: "nobody is listening" would call the request safe to repeat.
                self.outbox.add([Packet(request.subject, b"", "", {NEXT_HEADER: received.subject})])

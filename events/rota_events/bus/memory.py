"""A bus within one event loop, which all the workers and clients of a process share."""

import asyncio
from collections.abc import Callable
from itertools import count

from rota_events.bus.base import (
    MAX_QUEUED_SUBMISSIONS,
    Bus,
    Delivery,
    Handler,
    Message,
    NobodyListening,
    QueueFull,
)
from rota_events.bus.connection import local_user


class MemoryBus(Bus):
    def __init__(self, user: str | None = None) -> None:
        super().__init__(user or local_user())
        self._handlers: dict[str, list[Handler]] = {}
        self._queued: dict[int, Message] = {}
        self._positions = count(1)
        self._consumer: Callable[[Delivery], None] | None = None
        self._consuming = asyncio.Lock()
        self._closed = False

    @property
    def connected(self) -> bool:
        return not self._closed

    def publish(self, subject: str, data: bytes, reply: str = "") -> None:
        if self._closed:
            return
        if subject in self._awaited:
            self._resolve(subject, data)
            return
        wildcard = f"{subject.rpartition('.')[0]}.*"
        handlers = [*self._handlers.get(subject, ()), *self._handlers.get(wildcard, ())]
        for handler in handlers:
            asyncio.get_running_loop().call_soon(handler, Message(subject, data, reply))
        if not handlers:
            self._resolve(reply, NobodyListening("nobody is listening"))

    async def subscribe(self, pattern: str, handler: Handler) -> Callable[[], None]:
        """Subscribe as `Bus.subscribe` does, except that only the last token may be `*`."""
        handlers = self._handlers.setdefault(pattern, [])
        handlers.append(handler)
        return lambda: handlers.remove(handler)

    async def enqueue(self, message: Message) -> None:
        if len(self._queued) >= MAX_QUEUED_SUBMISSIONS:
            raise QueueFull
        position = next(self._positions)
        self._queued[position] = message
        if self._consumer:
            self._consumer(Delivery(position, message))

    async def consume(self, handler: Callable[[Delivery], None]) -> None:
        async with self._consuming:
            self._consumer = handler
            try:
                for position, message in list(self._queued.items()):
                    handler(Delivery(position, message))
                await asyncio.Event().wait()
            finally:
                self._consumer = None

    def settle(self, position: int) -> None:
        self._queued.pop(position, None)

    async def close(self) -> None:
        self._closed = True

"""The messages that wait to be sent to NATS, so that publishing never blocks its caller."""

import asyncio
import os
from collections import deque
from collections.abc import Callable

from nats.aio.client import Client

from rota_events.bus.base import MAX_MESSAGE_BYTES, Message, Note
from rota_events.bus.parts import PART_HEADER, part_size, split
from rota_events.bus.work_queue import NATS_ERRORS, REPLY_HEADER


class Outbox:
    """Sends messages in order, on whichever connection `client` returns at the time."""

    def __init__(self, client: Callable[[], Client], note: Note) -> None:
        self._client = client
        self._note = note
        self._messages: deque[Message] = deque()
        self._bytes = 0
        self._added = asyncio.Event()

    def add(self, message: Message) -> None:
        """Queue the message, or drop it if too many bytes are waiting already."""
        if self._bytes + len(message.data) > MAX_MESSAGE_BYTES:
            self._note("message dropped", subject=message.subject, bytes=len(message.data))
            return
        self._messages.append(message)
        self._bytes += len(message.data)
        self._added.set()

    def clear(self) -> None:
        self._messages.clear()
        self._bytes = 0

    async def run(self) -> None:
        """Send messages as they are added, until cancelled."""
        while True:
            await self._added.wait()
            self._added.clear()
            await self.send_waiting()

    async def send_waiting(self) -> None:
        """Send every message that waits. One that cannot be sent is dropped."""
        while self._messages:
            message = self._messages.popleft()
            self._bytes -= len(message.data)
            try:
                await _send(self._client(), message)
            except NATS_ERRORS as error:
                if self._client().is_connected:
                    self._note("message dropped", subject=message.subject, error=repr(error))


async def _send(client: Client, message: Message) -> None:
    subject, data, reply = message
    size = part_size(client.max_payload)
    headers = {REPLY_HEADER: reply} if reply else {}
    if len(data) <= size:
        await client.publish(subject, data, reply, headers or None)
        return
    whole, total = os.urandom(8).hex(), -(-len(data) // size)
    for index, part in enumerate(split(data, size)):
        label = {PART_HEADER: f"{whole} {index} {total}"}
        await client.publish(subject, part, reply, headers | label)

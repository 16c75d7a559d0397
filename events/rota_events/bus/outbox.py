"""The messages that wait to be sent to NATS, so that publishing never blocks its caller.

The outbox is the only place that waits for a connection to take bytes. nats-py's own wait for that
has no end if the connection closes meanwhile, so `login` turns it off.
"""

import asyncio
from collections import deque

from nats import errors
from nats.aio.client import Client

from rota_events.bus.base import MAX_MESSAGE_BYTES, Note
from rota_events.bus.parts import Packet

MAX_BUFFERED_BYTES = 1 << 20
STALLED_S = 3
BURST = "(many)"
"""Stands as the subject of a packet that holds many messages, in NATS's wire format."""


class Outbox:
    """Sends packets in order.

    `stalled` says that the server has stopped taking them, and `dropped` counts the messages that
    were given up.
    """

    def __init__(self, note: Note) -> None:
        self.waiting_bytes = 0
        self.dropped = 0
        self.stalled = False
        self._note = note
        self._packets: deque[Packet] = deque()
        self._added = asyncio.Event()

    def add(self, packets: list[Packet]) -> None:
        """Queue the packets of one message, or drop them if too many bytes are waiting already."""
        size = sum(len(packet.data) for packet in packets)
        if self.waiting_bytes + size > MAX_MESSAGE_BYTES:
            self.drop(packets[0].subject, bytes=size)
            return
        self._packets += packets
        self.waiting_bytes += size
        self._added.set()

    def add_burst(self, messages: list[tuple[str, bytes]]) -> None:
        """Queue many small messages by subject and body, for a fraction of the work of each alone.

        Nothing is checked, so each subject must be valid and each body must fit in one packet.
        """
        frames = [b"PUB %b %d\r\n%b\r\n" % (to.encode(), len(data), data) for to, data in messages]
        self.add([Packet(BURST, b"".join(frames), "", {})])

    def drop(self, subject: str, **details: object) -> None:
        """Count and log a message that will not be sent."""
        self.dropped += 1
        self._note("message dropped", subject=subject, **details)

    def clear(self) -> None:
        self._packets.clear()
        self.waiting_bytes, self.stalled = 0, False

    async def run(self, client: Client) -> None:
        """Send packets on this connection as they are added, until cancelled."""
        while True:
            self._added.clear()
            await self.send_waiting(client)
            await self._added.wait()

    async def send_waiting(self, client: Client) -> None:
        """Send every packet that waits. One that cannot be sent is dropped."""
        while self._packets:
            subject, data, reply, headers = self._packets.popleft()
            self.waiting_bytes -= len(data)
            try:
                if subject is BURST:  # nats-py has no public call that sends several messages.
                    await client._send_command(bytes(data))
                    await client._flush_pending()
                else:
                    await client.publish(subject, bytes(data), reply, headers or None)
                if client.pending_data_size > MAX_BUFFERED_BYTES:
                    await self._wait_for_server(client)
            except Exception as error:  # whatever is wrong with one packet, the next must go out
                if client.is_connected:
                    self.drop(subject, error=repr(error))

    async def _wait_for_server(self, client: Client) -> None:
        """Wait until the server answers a ping. Unanswered pings end the connection."""
        while True:
            try:
                await client.flush(STALLED_S)
            except errors.FlushTimeoutError:
                self.stalled = True
            else:
                self.stalled = False
                return

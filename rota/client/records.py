"""Reads and follows the log over the bus.

The scheduler publishes each record as it is committed. A reader that has missed some asks the
scheduler for them.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress

from rota.client.session import Session
from rota_events.bus import Message
from rota_events.errors import BadInput
from rota_events.log.chain import Head, Link, decode_link, extend
from rota_events.protocol import subjects
from rota_events.protocol.queries import ReadRecords, Records

SOURCE = "the cluster's log"
QUIET_S = 2.0
MAX_BUFFERED = 256


async def read_links(session: Session, start: ReadRecords, follow: bool) -> AsyncGenerator[Link]:
    """Yield the records in order and once each, checking each against the hash before it."""
    published: asyncio.Queue[bytes] = asyncio.Queue(MAX_BUFFERED)

    def buffer(message: Message) -> None:
        with suppress(asyncio.QueueFull):
            published.put_nowait(message.data)

    unsubscribe = await session.bus.subscribe(subjects.RECORDS, buffer) if follow else None
    try:
        page = await session.ask(start, Records)
        end, wanted = page.last_number, page.first
        head = Head() if wanted == 1 else None
        while True:
            for stored in page.stored:
                if not follow and wanted > end:
                    return
                link = decode_link(SOURCE, wanted, stored)
                head = extend(SOURCE, head, link) if head else link.head
                wanted += 1
                yield link
            if not follow and wanted > end:
                return
            while wanted > page.last_number and head and (fresh := await _next(published, head)):
                head, wanted = fresh.head, wanted + 1
                yield fresh
            if head is None and wanted > page.last_number:
                await _receive(published)
            ask = session.ask_until_answered if follow else session.ask
            page = await ask(ReadRecords(number=wanted), Records)
            if head and page.last_number < head.number:
                raise BadInput(f"{SOURCE} now ends before record {head.number}: it was replaced")
    finally:
        if unsubscribe:
            unsubscribe()


async def _receive(published: asyncio.Queue[bytes]) -> bytes | None:
    """Return the next published record, or None if none arrives within QUIET_S."""
    with suppress(TimeoutError):
        async with asyncio.timeout(QUIET_S):
            return await published.get()
    return None


async def _next(published: asyncio.Queue[bytes], head: Head) -> Link | None:
    """Return the published record after `head`, or None if it is time to ask the scheduler."""
    while (stored := await _receive(published)) is not None:
        try:
            link = decode_link(SOURCE, head.number + 1, stored)
            extend(SOURCE, head, link)
        except BadInput:
            if published.empty():
                return None
        else:
            return link
    return None

"""Sends a long answer a page at a time, each when the asker has received the one before.

Sent at once, long answers would hold up all that follows them, and the server disconnects a reader
that falls behind. An answer is made only once, so all its pages are of the same moment.

An asker shows that it can ask for pages by how its reply subject ends. One that cannot, such as an
older client, gets the whole answer at once.
"""

import asyncio
from typing import NamedTuple

from rota_events.bus.base import MAX_MESSAGE_BYTES, TAKES_PAGES
from rota_events.bus.outbox import Outbox
from rota_events.bus.parts import Packet

PAGE_BYTES = 4 << 20
KEPT_S = 30
MORE_HEADER = "Rota-More"
"""Marks the last packet of a page that is not the answer's last."""
NEXT_HEADER = "Rota-Next"
"""Asks for the next page of the answer to the reply subject that it names."""


class _Unsent(NamedTuple):
    asked: str
    packets: list[Packet]
    size: int
    expiry: asyncio.TimerHandle


def takes_pages(reply: str) -> bool:
    """Return whether the asker who gave this reply subject will ask for further pages."""
    return reply.endswith(TAKES_PAGES)


class Pager:
    """Keeps the unsent pages of answers, by their reply subjects.

    An answer is dropped if its next page is not asked for within KEPT_S. Past the limit on their
    size, the answer that has waited longest is dropped.
    """

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._unsent: dict[str, _Unsent] = {}
        self._bytes = 0

    def begin(self, asked: str, packets: list[Packet]) -> None:
        """Send the first page of the answer to a request on the subject `asked`."""
        reply, count = packets[0].subject, max(1, PAGE_BYTES // len(packets[0].data))
        self._take(reply)
        page, rest = packets[:count], packets[count:]
        if rest:
            page[-1].headers[MORE_HEADER] = "1"
            expiry = asyncio.get_running_loop().call_later(KEPT_S, self._give_up, reply)
            size = sum(len(packet.data) for packet in rest)
            self._unsent[reply] = _Unsent(asked, rest, size, expiry)
            self._bytes += size
        self._outbox.add(page)
        while self._bytes > MAX_MESSAGE_BYTES:
            self._give_up(next(iter(self._unsent)))

    def send_next(self, asked: str, reply: str) -> None:
        """Send an answer's next page, if it is asked for on the same subject as the answer was."""
        if (unsent := self._unsent.get(reply)) and unsent.asked == asked:
            self.begin(asked, unsent.packets)

    def _take(self, reply: str) -> None:
        if unsent := self._unsent.pop(reply, None):
            unsent.expiry.cancel()
            self._bytes -= unsent.size

    def _give_up(self, reply: str) -> None:
        self._take(reply)
        self._outbox.drop(reply, error="the rest of a long answer was not asked for in time")

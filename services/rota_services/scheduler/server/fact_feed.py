"""Publishes each committed fact on the subject of its type, for programs that know only NATS.

Nobody waits for these messages, so they must not hold up those that somebody does wait for. A
small record goes out at once, behind its orders and replies. A large one goes out in slices.
"""

import asyncio
from collections import deque
from collections.abc import Iterator

import structlog

from rota_events.bus.nats import NatsBus
from rota_events.facts import FACT_TYPES
from rota_events.log.formats.jsonl import fact_lines
from rota_events.log.record import Record
from rota_events.protocol import subjects
from rota_events.protocol.messages import OversizedFact
from rota_events.protocol.wire import encode
from rota_events.times import rfc3339

log = structlog.get_logger()

FACTS_IN_A_SLICE = 200
PAUSE_S = 0.002
BUSY_OUTBOX_BYTES = 1 << 20
MAX_WAITING_FACTS = 1_000_000
_SUBJECTS = {kind: subjects.fact(name) for name, kind in FACT_TYPES.items()}


class FactFeed:
    """Publishes the facts of the records that it is given, in order and at most once each."""

    def __init__(self, bus: NatsBus) -> None:
        self._bus = bus
        self._records: deque[Iterator[tuple[str, bytes]]] = deque()
        self._waiting = 0

    def add(self, record: Record) -> None:
        """Queue the facts of a committed record, or drop them if too many are waiting."""
        if self._waiting >= MAX_WAITING_FACTS:
            log.warning("facts not published", first=record.seq, last=record.last_seq)
            return
        self._waiting += len(record.facts)
        self._records.append(self._messages(record))
        if len(self._records) == 1:  # or else a timer is set already
            self._send_slice()

    def _send_slice(self) -> None:
        messages: list[tuple[str, bytes]] = []
        room = BUSY_OUTBOX_BYTES - self._bus.outbox.waiting_bytes
        while self._records and room > 0 and len(messages) < FACTS_IN_A_SLICE:
            if message := next(self._records[0], None):
                messages.append(message)
                room -= len(message[1])
            else:
                self._records.popleft()
        self._waiting -= len(messages)
        if messages and self._bus.connected:
            self._bus.outbox.add_burst(messages)
        if self._records:
            asyncio.get_running_loop().call_later(PAUSE_S, self._send_slice)

    def _messages(self, record: Record) -> Iterator[tuple[str, bytes]]:
        """Yield each fact's subject and body. No body comes in parts, which few could join."""
        lines, limit = fact_lines(record.entries()), self._bus.part_bytes
        for seq, (fact, line) in enumerate(zip(record.facts, lines, strict=True), record.seq):
            if len(line) > limit:
                at = rfc3339(record.at_us)
                line = encode(OversizedFact(seq=seq, at=at, type=fact.type, oversized=len(line)))
            yield _SUBJECTS[type(fact)], line

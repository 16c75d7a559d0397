"""Taking the seat, and keeping it.

It is kept by a thread with a connection of its own. A long decision must not look like a death:
the successor would meet the same input, and the two would depose each other for ever.
"""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import Self

import msgspec
import structlog
from msgspec.structs import replace

from rota_events.bus.nats import NatsBus
from rota_events.clocks import uptime_us
from rota_events.errors import BadInput
from rota_events.protocol.wire import decode, encode
from rota_events.times import SECOND
from rota_services.scheduler.replication.lease import LEASE_US, RENEW_US, Seat, wait_after_us
from rota_services.scheduler.replication.streams import Missing, Stream, Unavailable, seat_stream

log = structlog.get_logger()

LOOK_AGAIN_S = 0.01
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")

_SEAT = msgspec.json.Decoder(Seat)

now_us = uptime_us
"""The clock of the seat's lease."""


class Deposed(Exception):
    """This scheduler no longer leads, and must say nothing more as the leader."""


def seat_for(path: Path, replicated: bool) -> Seat:
    host, status = socket.gethostname(), path.stat()
    boot = BOOT_ID.read_text().strip() if BOOT_ID.exists() else ""
    return Seat(
        file=f"{host} {boot} {status.st_dev} {status.st_ino}",
        place=f"{host}:{path.resolve()}".encode(errors="backslashreplace").decode(),
        inode=status.st_ino,
        replicated=replicated,
    )


async def read_seat(stream: Stream) -> tuple[int, Seat | None]:
    message = await stream.get()
    if message is None:
        return 0, None
    try:
        return message.seq or 0, decode(message.data or b"", _SEAT)
    except BadInput as error:
        raise BadInput(f"the stream {stream.name} holds no seat ({error}): delete it") from None


async def take_seat(stream: Stream, sequence: int, held: Seat | None, mine: Seat) -> bool:
    """Whether the seat is ours, and the earlier holder's lease over."""
    taken = await stream.append(sequence, encode(mine))
    # Also after an append in doubt: the next look may find the seat ours, and not wait.
    await asyncio.sleep(wait_after_us(mine, held) / SECOND)
    return taken


class Tenure:
    """Keeps a seat that was taken at `sequence`, while `describe` gives what it should say.

    `describe` is called from the thread. It gives None while this scheduler is unfit to lead.
    """

    def __init__(self, bus: NatsBus, sequence: int, describe: Callable[[], Seat | None]) -> None:
        self._connection = bus.connection
        if working := bus.client.connected_url:
            # Waiting for a frozen server would outlast the seat, for each successor in turn.
            self._connection = replace(
                bus.connection, url=f"{working.geturl()},{bus.connection.url}"
            )
        self._sequence = sequence
        self._describe = describe
        self._written: Seat | None = None
        self._until_us = 0
        self._ended: Exception | None = None
        self._over = Event()

    def __enter__(self) -> Self:
        Thread(target=lambda: asyncio.run(self._run()), name="seat", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()

    async def confirm(self) -> None:
        """Returns while the lease holds, at once if it does now. Raises Deposed."""
        while self._ended or now_us() >= self._until_us:
            if self._ended:
                raise self._ended
            await asyncio.sleep(LOOK_AGAIN_S)

    async def _run(self) -> None:
        keeping = asyncio.create_task(self._keep())
        while not self._over.is_set() and not keeping.done():
            await asyncio.wait([keeping], timeout=RENEW_US / SECOND)

    async def _keep(self) -> None:
        bus = None
        try:
            bus = await NatsBus.connect(self._connection, wait=True)
            while not self._over.is_set():
                began_us = now_us()
                if (mine := self._describe()) and await self._holds(seat_stream(bus), mine):
                    self._until_us = began_us + LEASE_US
                await asyncio.sleep((began_us + RENEW_US - now_us()) / SECOND)
        except Exception as error:  # raised where the scheduler next asks
            self._ended = error
        finally:
            if bus:
                await bus.close()

    async def _holds(self, stream: Stream, mine: Seat) -> bool:
        try:
            return await self._renew(stream, mine) or await self._look(stream, mine)
        except Missing:
            if mine.replicated:
                raise Deposed("the seat's stream is gone") from None
            with suppress(Unavailable):
                await stream.ensure(1, max_msgs=1)
            return False
        except Unavailable as error:
            # A server whose disk is full turns JetStream off. Nobody can take the seat there,
            # and a scheduler that commits to its own file can still serve exits and cancels.
            return error.answered and not mine.replicated

    async def _renew(self, stream: Stream, mine: Seat) -> bool:
        if not mine.replicated and mine == self._written:
            return False
        if stored := await stream.append(self._sequence, encode(mine)):
            self._sequence, self._written = self._sequence + 1, mine
        return stored

    async def _look(self, stream: Stream, mine: Seat) -> bool:
        self._sequence, self._written = await read_seat(stream)
        if self._written is None:
            return False
        if self._written.file != mine.file:
            raise Deposed(f"the scheduler of {self._written.place} has taken the lead")
        return not mine.replicated


class Reasons:
    """Says why a scheduler waits, but not the same thing twice in a row."""

    def __init__(self) -> None:
        self._said: tuple[str, str] | None = None

    def say(self, event: str, reason: str, *, fine: bool = False) -> None:
        if self._said != (event, reason):
            self._said = (event, reason)
            (log.info if fine else log.warning)(event, reason=reason)

"""`rota watch`: what a cluster's workers say to each other, as it happens."""

import asyncio
from collections import deque
from contextlib import suppress
from functools import partial
from typing import Annotated

import typer

from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import plain, print_json, print_note
from rota_events.bus import Message
from rota_events.bus.connection import Connection, find_connection
from rota_events.bus.nats import NatsBus
from rota_events.clocks import wall_us
from rota_events.errors import BadInput
from rota_events.protocol import subjects
from rota_events.times import rfc3339
from rota_replay.inspect.traffic import LOG, TrafficLine, TrafficReader

GATHER_S = 0.05
MAX_UNPRINTED = 100_000

FROM_WORKERS = (subjects.ALL_REPORT, subjects.ALL_PROVIDED)
TO_WORKERS = (subjects.ALL_ORDERS, subjects.ALL_PROVIDE)


def watch(
    heartbeats: Annotated[
        bool, typer.Option("--heartbeats", help="Also show the heartbeats and the receipts.")
    ] = False,
    dir: Dir = None,
    url: Url = None,
    json: Json = False,
) -> None:
    """Show the requests, orders, reports and facts of a running cluster, until Ctrl-C.

    Each line has the time in UTC, the sender, the receiver and what was said. Queries, their
    answers and polls are left out. With --json, each line is an object with the whole message.

    \b
    Example:
      rota watch
    """
    with suppress(KeyboardInterrupt):
        asyncio.run(_watch(find_connection(dir, url), TrafficReader(heartbeats), json))


def _subjects_for(connection: Connection) -> tuple[tuple[str, ...], str]:
    """Return the subjects that this member may hear, and a remark on what it will miss."""
    if connection.role in (None, "worker"):
        return (*FROM_WORKERS, subjects.RECORDS, *TO_WORKERS), ""
    if connection.role == "admin":
        return (subjects.RECORDS, *TO_WORKERS), "; an admin sees only the reports that are logged"
    if connection.role in ("node", "fleet"):
        raise BadInput(f"permission denied: the node {connection.user!r} may not read the log")
    return (subjects.RECORDS,), f"; a {connection.role} sees only what is logged, and no orders"


async def _watch(connection: Connection, reader: TrafficReader, json: bool) -> None:
    patterns, remark = _subjects_for(connection)
    arrived: asyncio.Queue[tuple[int, Message]] = asyncio.Queue(MAX_UNPRINTED)

    def take(message: Message) -> None:
        with suppress(asyncio.QueueFull):  # The next record shows the gap.
            arrived.put_nowait((wall_us(), message))

    bus = await NatsBus.connect(connection, note=_print_event)
    try:
        for pattern in patterns:
            await bus.subscribe(pattern, take)
        print_note(f"watching {connection!r}{remark}")
        show = partial(_print_line, json=json)
        while True:
            batch = [await arrived.get()]
            await asyncio.sleep(GATHER_S)
            batch += (arrived.get_nowait() for _ in range(arrived.qsize()))
            early: deque[tuple[int, TrafficLine]] = (
                deque()
            )  # Orders are sent just ahead of their record.
            for at_us, message in batch:
                for line in reader.read(message):
                    if line.receiver != LOG and line.seq > reader.seq:
                        early.append((at_us, line))
                    else:
                        show(at_us, line)
                while early and early[0][1].seq <= reader.seq:
                    show(at_us, early.popleft()[1])
            for at_us, line in early:
                show(at_us, line)
    finally:
        await bus.close()


def _print_event(event: str, **details: object) -> None:
    print_note(": ".join([event, *map(str, details.values())]))


def _print_line(at_us: int, line: TrafficLine, json: bool) -> None:
    if json:
        ends = {"at": rfc3339(at_us), "from": line.sender, "to": line.receiver}
        print_json(ends | {"seq": line.seq or None, "text": line.text, "body": line.body})
    else:
        time = rfc3339(at_us | 1)[11:23]  # With no microseconds, there would be no fraction.
        print(plain(f"{time}  {f'{line.sender} -> {line.receiver}':<24}  {line.text}"), flush=True)

"""Sends a command's requests to the cluster, and prints the replies."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from rota.cli.support.output import plain, print_json, print_note
from rota.cli.support.rows import details
from rota.client import Client
from rota_events.errors import BadInput, Unreachable
from rota_events.protocol.messages import Reply
from rota_events.protocol.views import JobView

T = TypeVar("T")


def ask(folder: Path | None, url: str | None, work: Callable[[Client], Awaitable[T]]) -> T:
    """Connect to the cluster, and return the result of calling `work` with the client."""

    async def connected() -> T:
        async with Client(folder, url) as client:
            warning = asyncio.create_task(warn_if_scheduler_is_silent(client))
            try:
                return await work(client)
            finally:
                warning.cancel()

    return asyncio.run(connected())


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print_note(note)


def print_reply(reply: Reply, json: bool, done: str = "") -> None:
    """Print a reply's notes, and then `done` or else the ids that changed, one on each line."""
    print_notes(reply.notes)
    if json:
        print_json({"seq": reply.seq, "jobs": reply.jobs, "notes": reply.notes})
        return
    for line in [done] if done else reply.jobs:
        print(plain(line))


def _id_and_name(view: JobView) -> str:
    return f"{view.job} ({view.name})" if view.name else view.job


def describe_job(view: JobView) -> str:
    more = details(view)
    return f"{_id_and_name(view)} {view.state}{f': {more}' if more else ''}"


FIRST_PROBE_S = 1.0


PROBE_EVERY_S = 30.0


SILENT_S = 3.0


TICK_S = 0.1


async def warn_if_scheduler_is_silent(client: Client) -> None:
    """Print a note if the scheduler stops answering while a command waits for it.

    This runs beside the command and sends queries of its own, because a command such as `wait` may
    rightly get no answer for days.
    """
    await asyncio.sleep(FIRST_PROBE_S)
    while await _answers(client):
        await asyncio.sleep(PROBE_EVERY_S)
    why = "; ".join((await client.problems()).values())
    hint = "; `rota doctor` on its machine, or its own messages, may say why"
    print_note("waiting for the scheduler, which does not answer" + (f": {why}" if why else hint))


async def _answers(client: Client) -> bool:
    """Return whether the scheduler answers a small query within SILENT_S."""

    async def ask() -> bool:
        with suppress(Unreachable):
            with suppress(BadInput):  # A refusal is an answer too.
                await client.pools()
            return True
        return False

    probe = asyncio.create_task(ask())
    try:
        # In ticks, so that time which this process spends stuck on a full pipe does not count.
        for _ in range(round(SILENT_S / TICK_S)):
            if (await asyncio.wait([probe], timeout=TICK_S))[0]:
                return probe.result()
        return False
    finally:
        probe.cancel()

"""Saying why a command hangs, when the scheduler is there and does not answer."""

import asyncio
from contextlib import suppress

from rota.cli.support.output import print_note
from rota.client import Client
from rota_events.errors import BadInput, Unreachable

FIRST_LOOK_S = 1.0
LOOK_EVERY_S = 30.0
SILENT_S = 3.0
TICK_S = 0.1


async def note_silence(client: Client) -> None:
    """Runs beside a command. It asks a question of its own, as `wait` may rightly take days."""
    await asyncio.sleep(FIRST_LOOK_S)
    while await _answers(client):
        await asyncio.sleep(LOOK_EVERY_S)
    print_note(
        "waiting for the scheduler, which does not answer; "
        "`rota doctor` on its machine, or its own messages, may say why"
    )


async def _answers(client: Client) -> bool:
    async def ask() -> bool:
        with suppress(Unreachable):
            with suppress(BadInput):  # A refusal is an answer too.
                await client.pools()
            return True
        return False

    asking = asyncio.create_task(ask())
    try:
        # In ticks, so that time which this process spends stuck on a full pipe does not count.
        for _ in range(round(SILENT_S / TICK_S)):
            if (await asyncio.wait([asking], timeout=TICK_S))[0]:
                return asking.result()
        return False
    finally:
        asking.cancel()

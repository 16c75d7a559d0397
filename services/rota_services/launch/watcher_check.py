"""Finds out from the work queue whether a queue-watcher is at work."""

import asyncio
from contextlib import suppress
from time import monotonic

from rota_events.bus.nats import NatsBus
from rota_events.bus.work_queue import (
    BRIEF_TIMEOUT_S,
    CONSUMER,
    NATS_ERRORS,
    STREAM,
    raise_if_cancelled,
)

LOOK_AGAIN_S = 0.02


async def takes_submissions(bus: NatsBus, patience_s: float) -> bool:
    """Return True as soon as a queue-watcher is at work, or False after `patience_s`.

    One that is at work keeps a request for more submissions open.
    """
    give_up = monotonic() + patience_s
    while monotonic() < give_up:
        with suppress(*NATS_ERRORS):  # The queue may not have been made yet.
            streams = bus.client.jetstream(timeout=BRIEF_TIMEOUT_S)
            if (await streams.consumer_info(STREAM, CONSUMER)).num_waiting:
                return True
        raise_if_cancelled()
        await asyncio.sleep(LOOK_AGAIN_S)
    return False

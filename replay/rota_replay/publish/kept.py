"""Hands a scenario to the keeper of the fakes, and checks the facts that it led to."""

import asyncio
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import aclosing

import msgspec

from rota_events.bus import Bus, NoAnswer
from rota_events.errors import BadInput, Unreachable
from rota_events.facts import Entry
from rota_events.protocol import subjects
from rota_events.protocol.wire import decode, encode
from rota_replay.check import Checker, Rule
from rota_replay.publish.keeper import KeptProgress, PlayKept
from rota_replay.publish.publisher import Publication
from rota_replay.scenario.model import Scenario

ASK_AGAIN_S = 0.05
ANSWER_TIMEOUT_S = 5
KEEPERS_TRIED = 3
GONE = "the process that keeps the fakes has ended, or does not answer: run `rota publish --clear`"

_PROGRESS = msgspec.json.Decoder(KeptProgress)


async def play_kept(
    bus: Bus,
    scenario: Scenario,
    wait: bool,
    start_keeper: Callable[[], Awaitable[None]],
    interrupted: asyncio.Event,
) -> Publication:
    """Have the user's keeper play the scenario, after starting one if there is none."""
    name, begun, keepers = os.urandom(8).hex(), False, 0
    while True:
        request = PlayKept(
            id=name,
            scenario=None if begun else scenario,
            wait=wait,
            interrupt=interrupted.is_set(),
        )
        try:
            answer = await bus.request(subjects.fakes(bus.user), encode(request), ANSWER_TIMEOUT_S)
        except NoAnswer:
            if interrupted.is_set() and not begun:
                return Publication(interrupted=True)
            keepers += 1
            if begun or keepers > KEEPERS_TRIED:
                raise Unreachable(GONE) from None
            await start_keeper()
            continue
        progress = decode(answer, _PROGRESS)
        if progress.error:
            raise BadInput(progress.error)
        if progress.result:
            return progress.result
        if begun and not progress.begun:
            raise Unreachable(GONE)
        begun = progress.begun
        await asyncio.sleep(ASK_AGAIN_S)


async def check_published(
    result: Publication, entries: AsyncGenerator[Entry], rules: Iterable[Rule]
) -> list[Entry]:
    """Add the violations among the result's facts to it, and return those facts.

    `entries` reads the log from its first fact.
    """
    checker, published = Checker(rules), []
    async with aclosing(entries):
        async for entry in entries:
            if entry.seq > result.last_seq:
                break
            found = checker.feed(entry)
            if entry.seq >= result.first_seq:
                result.violations += found
                published.append(entry)
    return published

"""Starts and runs the background process of `rota publish --keep`."""

import asyncio
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import typer
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from rota.cli.support.output import print_note, print_note_if_able
from rota.client import Client
from rota.client.session import Session
from rota_events.bus import NoAnswer, encode
from rota_events.protocol import subjects
from rota_replay.publish.keeper import Keeper, PlayKept
from rota_replay.publish.remote import FakesKept

READY = b"ready\n"
ANSWER_TIMEOUT_S = 10
RIVAL_START_S = 2
OUTAGE_S = 60
"""How long the keeper waits for a cluster that has stopped answering."""


async def start_keeper(folder: Path | None, url: str | None, interrupted: asyncio.Event) -> None:
    """Start a keeper, and pass its messages on until it is ready. Exit as it does if it fails."""
    command = [sys.executable, "-P", "-m", "rota", "publish", "--keeper"]
    # Not as arguments, since a URL may hold a secret.
    place = {"ROTA_DIR": folder, "ROTA_URL": url}
    keeper = subprocess.Popen(  # asyncio would kill a child of its own at the end
        command,
        env=os.environ | {name: str(value) for name, value in place.items() if value},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )

    def relay() -> bool:
        for line in keeper.stdout or ():
            if line == READY:
                return True
            print(line.decode(errors="replace"), end="", file=sys.stderr)
        return False

    async def end_if_interrupted() -> None:
        await interrupted.wait()
        keeper.terminate()

    ending = asyncio.create_task(end_if_interrupted())
    try:
        if await asyncio.to_thread(relay):
            print_note(f"process {keeper.pid} runs the fakes until `rota publish --clear`")
        elif (status := keeper.wait()) and not interrupted.is_set():
            raise typer.Exit(max(status, 1))
    finally:
        ending.cancel()


async def run_keeper(folder: Path | None, url: str | None, patience_s: float) -> None:
    """Keep the fakes until they are cleared. Once ready, it outlasts restarts of the cluster."""
    async with Client(folder, url) as client:
        session = Session(client.bus, patience_s, admin=True)
        once = partial(session.call, timeout=ANSWER_TIMEOUT_S)
        is_ready = False

        @retry(
            retry=retry_if_exception_type(NoAnswer),
            wait=wait_fixed(0.1),
            stop=lambda tries: not is_ready or stop_after_delay(OUTAGE_S)(tries),
            reraise=True,
        )
        async def call(subject: str, data: bytes) -> bytes:
            return await once(subject, data)

        def ready() -> None:
            nonlocal is_ready
            is_ready = True
            os.write(sys.stdout.fileno(), READY)

        keeper = Keeper(client.bus, call, client.links(follow=True), print_note_if_able)
        for stop in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(stop, keeper.interrupt)
        try:
            await keeper.keep(ready)
        except FakesKept as refusal:
            # Two commands may each start a keeper at once. Both then use the one that won.
            question = encode(PlayKept(id="anybody there?"))
            try:
                await once(subjects.fakes(client.bus.user), question, patience=RIVAL_START_S)
            except NoAnswer:
                raise refusal from None

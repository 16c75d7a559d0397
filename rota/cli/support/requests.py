"""What the commands that talk to a cluster share."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TypeVar

from rota.cli.support.output import plain, print_json, print_note
from rota.cli.support.waiting import note_silence
from rota.client import Client
from rota_events.protocol.messages import Reply
from rota_events.protocol.views import JobView

T = TypeVar("T")


def ask(folder: Path | None, url: str | None, work: Callable[[Client], Awaitable[T]]) -> T:
    async def connected() -> T:
        async with Client(folder, url) as client:
            noting = asyncio.create_task(note_silence(client))
            try:
                return await work(client)
            finally:
                noting.cancel()

    return asyncio.run(connected())


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print_note(note)


def print_reply(reply: Reply, json: bool, done: str = "") -> None:
    """The ids that changed, one a line; or `done`."""
    print_notes(reply.notes)
    if json:
        print_json({"seq": reply.seq, "jobs": reply.jobs, "notes": reply.notes})
        return
    for line in [done] if done else reply.jobs:
        print(plain(line))


def called(view: JobView) -> str:
    return f"{view.job} ({view.name})" if view.name else view.job


def details(view: JobView) -> str:
    """What the state alone does not say."""
    parts = [f"{count} {state}" for state, count in (view.tasks or {}).items() if count]
    if view.exit_code and view.tasks is None and "exit code" not in view.reason:
        parts.append(f"exit code {view.exit_code}")
    if view.reason and not (view.tasks and view.reason.endswith(" tasks failed")):
        parts.append(view.reason)
    return ", ".join(parts)


def describe_job(view: JobView) -> str:
    more = details(view)
    return f"{called(view)} {view.state}{f': {more}' if more else ''}"

"""`rota logs`."""

import codecs
import re
import sys
from typing import Annotated

import typer

from rota.cli.asking import ask, describe_job
from rota.cli.options import Dir, Json, Url
from rota.cli.output import plain, print_json, print_note
from rota.client import Client

# Line ends, tabs and the returns of progress bars pass; nothing else may steer a terminal.
_STEERING = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def logs(
    job: Annotated[str, typer.Argument(help="An id or a name; a task is j1.7 or name\\[7].")],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it ends.")] = False,
    attempt: Annotated[
        int | None, typer.Option(min=1, help="Which attempt, from 1. Default: the latest.")
    ] = None,
    rank: Annotated[int, typer.Option(min=0, help="Which member of a gang.")] = 0,
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Print a job's output, from whichever node ran it. Into a pipe or file, byte for byte."""

    async def copy(client: Client) -> None:
        found = (await client.find(job)).views[0]
        decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

        def write(chunk: bytes) -> None:
            if not json and not sys.stdout.isatty():
                sys.stdout.buffer.write(chunk)
            elif text := decoder.decode(chunk, final=not chunk):
                _print_text(found.job, text, json)
            sys.stdout.flush()

        async for chunk in client.output(found.job, attempt=attempt, rank=rank, follow=follow):
            write(chunk)
        write(b"")
        if not follow and not found.attempt:
            print_note(f"no output, since it has not started: {describe_job(found)}")

    ask(folder, url, copy)


def _print_text(job: str, text: str, json: bool) -> None:
    if json:
        print_json({"job": job, "output": text})
    else:
        sys.stdout.write(_STEERING.sub(lambda match: plain(match[0]), text))

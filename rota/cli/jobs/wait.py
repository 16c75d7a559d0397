"""`rota wait`."""

import asyncio
from typing import Annotated

import typer

from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import plain, print_json
from rota.cli.support.requests import ask, describe_job
from rota.client import Client
from rota_events.errors import RotaError
from rota_events.files.flags import Flag
from rota_events.protocol.views import JobView
from rota_events.times import SECOND


def wait(
    jobs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[JOB]...", help="The ids or names of the jobs. Default: all unfinished jobs."
        ),
    ] = None,
    timeout: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="Stop waiting after this long, such as 90s or 1h30m, and exit with status 1. The "
            "jobs keep running. Default: no limit.",
        ),
    ] = None,
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Wait until jobs have finished, and print how each one ended.

    The exit status is 1 unless they all succeeded or were skipped. If you name no job, this waits
    until the cluster has no unfinished job, and your recent jobs that have already failed count
    too.

    \b
    Example:
      rota wait j7 pack --timeout 10m
    """
    seconds = None if timeout is None else Flag("--timeout", timeout).duration() / SECOND

    async def finish(client: Client) -> list[JobView]:
        async with asyncio.timeout(seconds):
            views = await client.wait(*(jobs or await client.outstanding()))
            return views if jobs else views + await client.wait()

    try:
        views = ask(folder, url, finish)
    except TimeoutError:
        raise RotaError(
            f"the jobs have not finished after {timeout}; `rota jobs` shows their states"
        ) from None
    if json:
        print_json(views)
    else:
        for view in views:
            print(plain(describe_job(view)))
    if not all(view.went_well for view in views):
        raise typer.Exit(1)

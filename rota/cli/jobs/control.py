"""`rota cancel`, `hold`, `resume`, `priority` and `retry`."""

import re
from collections.abc import Callable
from typing import Annotated, Any

import typer

from rota.cli.support.flags import Flag
from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import print_json
from rota.cli.support.requests import ask, print_notes, print_reply
from rota.client.retry import retry_jobs
from rota_events.errors import BadInput
from rota_events.inputs import Cancel, Hold, Reprioritize, Resume

Jobs = Annotated[list[str] | None, typer.Argument(metavar="JOB...", help="Ids or names.")]
All = Annotated[bool, typer.Option("--all", help="Every unfinished job.")]
Queue = Annotated[str, typer.Option(help="Only jobs in this queue.")]
User = Annotated[str, typer.Option(help="Only this user's jobs.")]


def _selection(jobs: list[str] | None, every: bool, queue: str, user: str) -> dict[str, Any]:
    if jobs and every:
        raise BadInput("name jobs or give --all, not both")
    if not (jobs or every or queue or user):
        raise BadInput("name some jobs, or select them with --all, --queue or --user")
    return {"jobs": jobs or [], "all": not jobs, "queue": queue, "owner": user}


def _command(kind: type[Cancel | Hold | Resume], help: str) -> Callable[..., None]:
    def command(
        jobs: Jobs = None,
        every: All = False,
        queue: Queue = "",
        user: User = "",
        json: Json = False,
        folder: Dir = None,
        url: Url = None,
    ) -> None:
        request = kind(**_selection(jobs, every, queue, user))
        print_reply(ask(folder, url, lambda client: client.send(request)), json)

    command.__doc__ = help
    return command


cancel = _command(Cancel, "Stop jobs (TERM, then KILL after their grace) and run them no more.")
hold = _command(Hold, "Start no attempt of these jobs until they are resumed.")
resume = _command(Resume, "End a hold on jobs.")


def priority(
    words: Annotated[
        list[str],
        typer.Argument(metavar="JOB... PRIORITY", help="Ids or names, then a whole number."),
    ],
    every: All = False,
    queue: Queue = "",
    user: User = "",
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Give jobs another priority. Higher goes first."""
    for word in words:  # Unknown options arrive here, since a negative number looks like one.
        if word.startswith("--"):
            raise BadInput(f"no such option: {word}")
    numbers = [at for at in (-1, 0) if re.fullmatch(r"[+-]?\d+", words[at])]
    value = Flag("PRIORITY", words.pop(numbers[0] if numbers else -1)).priority()
    request = Reprioritize(**_selection(words, every, queue, user), priority=value)
    print_reply(ask(folder, url, lambda client: client.send(request)), json)


def retry(
    jobs: Annotated[list[str], typer.Argument(metavar="JOB...", help="Ids or names.")],
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Submit again only what did not succeed, with the jobs that were cancelled because of it."""
    retried = ask(folder, url, lambda client: retry_jobs(client, jobs))
    print_notes(retried.notes)
    if json:
        print_json([{"job": new, "retry_of": old} for old, new in retried.jobs.items()])
    else:
        for new in retried.jobs.values():
            print(new)

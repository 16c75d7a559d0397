"""`rota cancel`, `hold`, `resume`, `priority`, `update` and `retry`."""

import re
from collections.abc import Callable
from typing import Annotated, Any

import typer

from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import print_json
from rota.cli.support.requests import ask, describe_job, print_notes, print_reply
from rota.cli.support.slurm_hints import misreadings
from rota.client.retry import retry_jobs
from rota_events.errors import BadInput, Unreachable
from rota_events.files.document_node import DocumentNode
from rota_events.files.flags import Flag, amount_flags, as_mapping, given
from rota_events.files.jobs import CHANGE_FIELDS
from rota_events.inputs import Cancel, Hold, Reprioritize, Resume, Update

Jobs = Annotated[
    list[str] | None, typer.Argument(metavar="JOB...", help="The ids or names of the jobs.")
]
All = Annotated[
    bool, typer.Option("--all", help="Select every unfinished job, in place of naming jobs.")
]
Queue = Annotated[str, typer.Option(help="Select only the jobs in this queue.", metavar="NAME")]
User = Annotated[str, typer.Option(help="Select only this user's jobs.", metavar="NAME")]
Cpu = Annotated[str | None, typer.Option(metavar="N", help="The new number of cores.")]
Memory = Annotated[str | None, typer.Option(metavar="SIZE", help="The new memory, such as 8Gi.")]
Gpu = Annotated[str | None, typer.Option(metavar="N", help="The new number of GPUs.")]
Resource = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=N", help="The new amount of another resource. May be repeated."),
]
TimeLimit = Annotated[
    str | None, typer.Option(metavar="TIME", help="The new time limit, such as 2h.")
]
Retries = Annotated[
    str | None, typer.Option(metavar="N", help="The new number of attempts after a failure.")
]


def _changes(amounts: DocumentNode, time_limit: str | None, retries: str | None) -> dict[str, Any]:
    """Return the fields of a request that say what it changes."""
    flags = {"resources": amounts} | given({"time_limit": time_limit, "retries": retries})
    changes = as_mapping("the changes", flags).fields(CHANGE_FIELDS)
    print_notes(misreadings(time_limit))
    return changes


def _selection(jobs: list[str] | None, every: bool, queue: str, user: str) -> dict[str, Any]:
    """Return the fields of a request that say which jobs it is about."""
    if jobs and every:
        raise BadInput("name jobs or give --all, not both")
    if not (jobs or every or queue or user):
        raise BadInput("name some jobs, or select them with --all, --queue or --user")
    return {"jobs": jobs or [], "all": not jobs, "queue": queue, "owner": user}


def _command(kind: type[Hold | Resume], help: str) -> Callable[..., None]:
    """Return a command that sends a request of this kind about the selected jobs."""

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


def cancel(
    jobs: Jobs = None,
    every: All = False,
    queue: Queue = "",
    user: User = "",
    key: Annotated[
        str | None,
        typer.Option(
            "--key",
            help="Withdraw the pending submission with this key, even while no scheduler runs. If "
            "the scheduler already holds it, its jobs may start before they are cancelled. An "
            "admin may add --user.",
            metavar="KEY",
        ),
    ] = None,
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Cancel waiting or running jobs, and print their ids.

    A running job gets the TERM signal, and KILL if it still runs after its grace period (10s by
    default). Jobs that depend on a cancelled job are cancelled too.
    """
    if key is None:
        request = Cancel(**_selection(jobs, every, queue, user))
        print_reply(ask(folder, url, lambda client: client.send(request)), json)
        return
    if jobs or every or queue:
        raise BadInput("--key selects a whole submission, so name no job, --all or --queue")
    reply = ask(folder, url, lambda client: client.withdraw(key, user=user))
    if reply is None:
        raise Unreachable(
            "pending: the withdrawal is stored, and takes effect when the scheduler and a "
            "queue-watcher are running. If a stalled scheduler already holds the submission, its "
            "jobs may still start, and short ones may finish, before they are cancelled; "
            f"`rota jobs --key {key}` will tell"
        )
    print_reply(reply, json)


hold = _command(
    Hold,
    "Keep jobs from starting until `rota resume`, and print their ids.\n\nA job that is already "
    "running keeps running, but starts no further attempt.",
)
resume = _command(Resume, "Let jobs that are held start again, and print their ids.")


def priority(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="JOB... PRIORITY",
            help="The ids or names of the jobs, and then the new priority: a whole number, which "
            "may be negative.",
        ),
    ],
    every: All = False,
    queue: Queue = "",
    user: User = "",
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Change the priority of unfinished jobs.

    Of the jobs that wait in a queue, the one with the highest priority goes first.

    \b
    Examples:
      rota priority j7 j8 10
      rota priority --user ann -5
    """
    for word in words:  # Unknown options arrive here, since a negative number looks like one.
        if word.startswith("--"):
            raise BadInput(f"no such option: {word}")
    numbers = [at for at in (-1, 0) if re.fullmatch(r"[+-]?\d+", words[at])]
    value = Flag("PRIORITY", words.pop(numbers[0] if numbers else -1)).priority()
    request = Reprioritize(**_selection(words, every, queue, user), priority=value)
    print_reply(ask(folder, url, lambda client: client.send(request)), json)


def update(
    jobs: Jobs = None,
    cpu: Cpu = None,
    memory: Memory = None,
    gpu: Gpu = None,
    resource: Resource = None,
    time_limit: TimeLimit = None,
    retries: Retries = None,
    every: All = False,
    queue: Queue = "",
    user: User = "",
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Change the resources or limits of jobs that wait, and print their ids.

    What you leave out stays as it is, and an amount of 0 takes a resource away. A job keeps its id
    and its place in its queue, but gives up any reservation. Of an array, every task that is not
    under way is changed.

    \b
    Example:
      rota update j7 --memory 16Gi --time-limit 4h
    """
    changes = _changes(amount_flags(cpu, memory, gpu, resource), time_limit, retries)
    request = Update(**_selection(jobs, every, queue, user), **changes)
    print_reply(ask(folder, url, lambda client: client.send(request)), json)


def retry(
    jobs: Annotated[
        list[str], typer.Argument(metavar="JOB...", help="The ids or names of the finished jobs.")
    ],
    cpu: Cpu = None,
    memory: Memory = None,
    gpu: Gpu = None,
    resource: Resource = None,
    time_limit: TimeLimit = None,
    retries: Retries = None,
    wait: Annotated[
        bool,
        typer.Option(
            "--wait",
            help="Wait for the new jobs to finish. The exit status is 1 unless all succeed.",
        ),
    ] = False,
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Submit failed or cancelled jobs again, as new jobs, and print the new ids.

    Of an array, only the tasks that did not succeed are submitted, or while it still runs, those
    that have failed so far. Jobs that were cancelled because they depended on these jobs are
    submitted again too, but only the jobs that you name get the new resources and limits. All of
    them are submitted or none is. Each job is retried at most once, so repeating the command adds
    nothing.

    \b
    Example:
      rota retry sweep --memory 8Gi --wait
    """
    changes = _changes(amount_flags(cpu, memory, gpu, resource), time_limit, retries)
    retried = ask(folder, url, lambda client: retry_jobs(client, jobs, **changes))
    print_notes(retried.notes)
    if json:
        print_json([{"job": new, "retry_of": old} for old, new in retried.jobs.items()])
    else:
        for new in retried.jobs.values():
            print(new, flush=True)
    if not retried.jobs and (wait or any(changes.values())):
        raise typer.Exit(1)
    if wait:
        views = ask(folder, url, lambda client: client.wait(*retried.jobs.values()))
        print_notes(map(describe_job, views))
        if not all(view.went_well for view in views):
            raise typer.Exit(1)

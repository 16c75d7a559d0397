"""`rota node hold|drain|resume|remove`."""

from pathlib import Path
from typing import Annotated

import typer

from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.requests import ask, print_reply
from rota_events.files.flags import Flag
from rota_events.inputs import DrainNode, HoldNode, RemoveNode, ResumeNode

app = typer.Typer(help="Take a node out of service, or put it back.", no_args_is_help=True)

Name = Annotated[
    str, typer.Argument(metavar="NODE", help="The node's name, as `rota nodes` shows it.")
]
Reason = Annotated[
    str,
    typer.Option(
        help="A note on why, which is stored in the log and shown by `rota nodes`.", metavar="TEXT"
    ),
]


def _send(
    request: HoldNode | DrainNode | ResumeNode | RemoveNode,
    done: str,
    json: bool,
    folder: Path | None,
    url: str | None,
) -> None:
    node = Flag("NODE", request.node).name()
    print_reply(ask(folder, url, lambda client: client.send(request)), json, f"{node} {done}")


@app.command()
def hold(
    node: Name, reason: Reason = "", json: Json = False, folder: Dir = None, url: Url = None
) -> None:
    """Give a node no new jobs until `rota node resume`.

    The jobs that are running on it keep running.
    """
    _send(HoldNode(node=node, reason=reason), "is held", json, folder, url)


@app.command()
def drain(
    node: Name,
    deadline: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="After this long, such as 30m, stop the jobs that are still running and queue "
            "them again. Default: wait for them.",
        ),
    ] = None,
    reason: Reason = "",
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Let a node's running jobs finish, and give it no new ones.

    Unlike a hold, a drain can have a deadline. `rota node resume` ends the drain.

    \b
    Example:
      rota node drain gpu-3 --deadline 2h --reason 'new disk'
    """
    within_us = None if deadline is None else Flag("--deadline", deadline).duration()
    request = DrainNode(node=node, reason=reason, within_us=within_us)
    _send(request, "is draining", json, folder, url)


@app.command()
def resume(node: Name, json: Json = False, folder: Dir = None, url: Url = None) -> None:
    """Put a node that is held or draining back in service."""
    _send(ResumeNode(node=node), "is resumed", json, folder, url)


@app.command()
def remove(
    node: Name,
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Do not wait for the node to confirm that its jobs have stopped. Use this for a "
            "node that is dead.",
        ),
    ] = False,
    reason: Reason = "",
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Stop a node's jobs and queue them again, and then remove it.

    The jobs do not lose one of their retries.
    """
    request = RemoveNode(node=node, reason=reason, force=force)
    _send(request, "will be removed as soon as its jobs have stopped", json, folder, url)

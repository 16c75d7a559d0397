"""`rota node hold|drain|resume|remove`."""

from pathlib import Path
from typing import Annotated

import typer

from rota.cli.support.flags import Flag
from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.requests import ask, print_reply
from rota_events.inputs import DrainNode, HoldNode, RemoveNode, ResumeNode

app = typer.Typer(help="Take a node out of service, or put it back.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NODE", help="Its name, as `rota nodes` shows it.")]
Reason = Annotated[str, typer.Option(help="Kept in the log, and shown by `rota nodes`.")]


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
    """Give the node no new work until it is resumed."""
    _send(HoldNode(node=node, reason=reason), "is held", json, folder, url)


@app.command()
def drain(
    node: Name,
    deadline: Annotated[
        str | None, typer.Option(metavar="TIME", help="Preempt what still runs after this long.")
    ] = None,
    reason: Reason = "",
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Let the node's jobs finish, and give it no more."""
    within_us = None if deadline is None else Flag("--deadline", deadline).duration()
    request = DrainNode(node=node, reason=reason, within_us=within_us)
    _send(request, "is draining", json, folder, url)


@app.command()
def resume(node: Name, json: Json = False, folder: Dir = None, url: Url = None) -> None:
    """End a hold or a drain."""
    _send(ResumeNode(node=node), "is resumed", json, folder, url)


@app.command()
def remove(
    node: Name,
    force: Annotated[
        bool, typer.Option("--force", help="Do not wait for the node to confirm; for a dead one.")
    ] = False,
    reason: Reason = "",
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Stop the node's jobs, queue them again without spending a retry, and then remove it."""
    request = RemoveNode(node=node, reason=reason, force=force)
    _send(request, "leaves as soon as its jobs have stopped", json, folder, url)

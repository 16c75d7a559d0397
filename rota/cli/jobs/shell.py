"""`rota shell`."""

import asyncio
import os
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec.structs import replace

from rota.cli.support.options import Dir, Url
from rota.cli.support.output import print_note
from rota.cli.support.requests import print_notes
from rota.cli.support.slurm_hints import misreadings
from rota.client import Client
from rota.terminal import local
from rota.terminal.session import ShellSession
from rota_events.files.flags import Flag
from rota_events.files.job_flags import fields_from_flags, job_from_flags
from rota_events.model.spec import LEAST_DISCONNECT_US, MOST_DISCONNECT_US, JobSpec, Terminal
from rota_events.times import describe_duration

Text = str | None
Texts = list[str] | None

FIRST_SHELL = 'exec "$(command -v "$0" || command -v bash || echo sh)"'
"""Runs the user's own shell if the node or the image has it."""
TERMINAL_VARIABLES = ("TERM", "COLORTERM")


def _flag(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


def shell(
    command: Annotated[
        Texts,
        typer.Argument(
            metavar="-- COMMAND",
            help="What to run in the terminal. Default: your $SHELL, or else bash or sh.",
            show_default=False,
        ),
    ] = None,
    name: Annotated[
        Text, _flag("TEXT", "The job's name. Default: `shell`, or the program's name.")
    ] = None,
    cpu: Annotated[Text, _flag("N", "How many cores to set aside. Default: 1.")] = None,
    memory: Annotated[Text, _flag("SIZE", "How much memory to set aside, such as 4Gi.")] = None,
    gpu: Annotated[Text, _flag("N", "How many GPUs to set aside, or a share of one.")] = None,
    resource: Annotated[
        Texts, _flag("NAME=N", "How much of another resource to set aside. May be repeated.")
    ] = None,
    priority: Annotated[Text, _flag("N", "The job's priority. Default: 0.")] = None,
    queue: Annotated[Text, _flag("NAME", "The queue in which the job waits.")] = None,
    time_limit: Annotated[
        Text, _flag("TIME", "Stop the job after this long. Default: the queue's limit, if any.")
    ] = None,
    grace: Annotated[
        Text, _flag("TIME", "How long a job that is stopped has before KILL. Default: 10s.")
    ] = None,
    image: Annotated[Text, _flag("NAME", "Open the terminal in a container of this image.")] = None,
    mount: Annotated[
        Texts, _flag("OUTSIDE:INSIDE", "Mount a node's folder in the container. May be repeated.")
    ] = None,
    env: Annotated[
        Texts, _flag("NAME[=VALUE]", "Set a variable, which is stored in the log. May be repeated.")
    ] = None,
    env_file: Annotated[
        Text, _flag("FILE", "Set the variables in this file on the node, which keeps them secret.")
    ] = None,
    cwd: Annotated[Text, _flag("DIR", "The folder to begin in. Default: the current one.")] = None,
    label: Annotated[
        Texts, _flag("NAME=VALUE", "Use only nodes that have this label. May be repeated.")
    ] = None,
    node: Annotated[Text, _flag("NAME", "Use only this node.")] = None,
    preemptible: Annotated[
        bool, typer.Option(help="Whether the scheduler may end the job to make room for another.")
    ] = True,
    disconnect_timeout: Annotated[
        Text,
        _flag(
            "TIME",
            "End the job once the cluster has heard nothing from this command for this long. "
            "Default: 20s.",
        ),
    ] = None,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Open an interactive terminal on a node, with resources set aside for it.

    This submits a job, says why it waits, and connects you once it starts. The job ends when you
    leave, and the exit status is its command's. What you type and see is not stored. The options
    mean what they do for `rota submit`.

    \b
    Examples:
      rota shell --gpu 1 --memory 16Gi --time-limit 2h
      rota shell --node gpu1 -- htop
    """
    single = {
        "name": name,
        "cpu": cpu,
        "memory": memory,
        "gpu": gpu,
        "priority": priority,
        "queue": queue,
        "time_limit": time_limit,
        "grace": grace,
        "image": image,
        "env_file": env_file,
        "cwd": cwd,
        "node": node,
        "preemptible": None if preemptible else "false",
    }
    if not command:
        command = ["/bin/sh", "-c", FIRST_SHELL, os.environ.get("SHELL") or "bash"]
        single["name"] = "shell" if name is None else name
    repeated = {"resource": resource, "env": env, "label": label, "mount": mount}
    spec = job_from_flags(command, fields_from_flags(single, repeated), print_note)
    print_notes(misreadings(time_limit))
    terminal = _terminal(disconnect_timeout)
    raise typer.Exit(asyncio.run(_run(_with_terminal(spec, terminal), terminal, folder, url)))


def _terminal(disconnect_timeout: Text) -> Terminal:
    terminal = Terminal(
        size=local.window_size(),
        piped_input=not os.isatty(local.STDIN),
        piped_output=not os.isatty(local.STDOUT),
    )
    if disconnect_timeout is None:
        return terminal
    flag = Flag("--disconnect-timeout", disconnect_timeout)
    if not LEAST_DISCONNECT_US <= (timeout_us := flag.duration()) <= MOST_DISCONNECT_US:
        least, most = map(describe_duration, (LEAST_DISCONNECT_US, MOST_DISCONNECT_US))
        raise flag.error(f"expected {least} to {most}, not {disconnect_timeout!r}")
    return replace(terminal, disconnect_timeout_us=timeout_us)


def _with_terminal(spec: JobSpec, terminal: Terminal) -> JobSpec:
    # In a container, a command that is a string runs in the background, where it has no input.
    words = ["/bin/sh", "-c", spec.command] if isinstance(spec.command, str) else spec.command
    variables = {name: os.environ[name] for name in TERMINAL_VARIABLES if os.environ.get(name)}
    return replace(spec, command=words, env=variables | spec.env, terminal=terminal)


async def _run(spec: JobSpec, terminal: Terminal, folder: Path | None, url: Text) -> int:
    async with Client(folder, url) as client:
        return await ShellSession(client, spec, terminal).run()

"""`rota shell`."""

import asyncio
import os
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from rota.cli.jobs import job_options
from rota.cli.jobs.job_options import Text, Texts, option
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

FIRST_SHELL = 'exec "$(command -v "$0" || command -v bash || echo sh)"'
"""Runs the user's own shell if the node or the image has it."""
TERMINAL_VARIABLES = ("TERM", "COLORTERM")


def shell(
    command: Annotated[
        Texts,
        typer.Argument(
            metavar="-- COMMAND",
            help="What to run in the terminal. Default: your $SHELL, or else bash or sh.",
            show_default=False,
        ),
    ] = None,
    name: job_options.Name = None,
    cpu: job_options.Cpu = None,
    memory: job_options.Memory = None,
    gpu: job_options.Gpu = None,
    resource: job_options.Resource = None,
    priority: job_options.Priority = None,
    queue: job_options.Queue = None,
    time_limit: job_options.TimeLimit = None,
    grace: job_options.Grace = None,
    image: job_options.Image = None,
    mount: job_options.Mount = None,
    env: job_options.Env = None,
    env_file: job_options.EnvFile = None,
    cwd: job_options.Cwd = None,
    label: job_options.Label = None,
    node: job_options.Node = None,
    preemptible: job_options.Preemptible = True,
    disconnect_timeout: Annotated[
        Text,
        option(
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
    leave, and the exit status is its command's. What you type and see is not stored. With no
    command and no --name, the job is named `shell`.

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

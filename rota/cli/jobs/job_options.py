"""The options that describe a job to both `rota submit` and `rota shell`."""

from typing import Annotated, Any

import typer

Text = str | None
Texts = list[str] | None


def option(metavar: str, help: str, *names: str) -> Any:
    """Return an option that takes a value, and whose help gives its default in words."""
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


Name = Annotated[
    Text,
    option(
        "TEXT",
        "A name that other commands accept in place of the job's id. Default: the program's name.",
    ),
]
Cpu = Annotated[
    Text,
    option("N", "How many cores the job needs, such as 2, 0.5 or 500m (thousandths). Default: 1."),
]
Memory = Annotated[
    Text,
    option(
        "SIZE",
        "How much memory the job needs, such as 4Gi or 512M. A bare number is bytes. Default: "
        "none is set aside.",
    ),
]
Gpu = Annotated[
    Text,
    option(
        "N",
        "How many GPUs the job needs, or a share of one, such as 0.25. "
        "A share is counted, and not enforced. Default: 0.",
    ),
]
Resource = Annotated[
    Texts,
    option(
        "NAME=N",
        "How much the job needs of another resource that nodes offer, such as licence=1. May "
        "be repeated.",
    ),
]
Priority = Annotated[
    Text,
    option(
        "N",
        "A whole number, which may be negative. A job with a higher priority goes first. "
        "Default: 0.",
    ),
]
Queue = Annotated[
    Text,
    option(
        "NAME",
        "The queue in which the job waits; `rota queues` lists them. Default: the queue named "
        "`default`.",
    ),
]
TimeLimit = Annotated[
    Text,
    option(
        "TIME",
        "Stop an attempt that runs for longer than this. Default: the queue's time limit, if "
        "it has one.",
    ),
]
Grace = Annotated[
    Text,
    option(
        "TIME",
        "When the job is stopped, how long it has between the TERM and KILL signals. Default: 10s.",
    ),
]
Image = Annotated[
    Text, option("NAME", "Run the command in a container of this image, such as python:3.12.")
]
Mount = Annotated[
    Texts,
    option(
        "OUTSIDE:INSIDE",
        "Mount the node's folder OUTSIDE at INSIDE in the container. Add :ro to make it "
        "read-only. May be repeated.",
    ),
]
Env = Annotated[
    Texts,
    option(
        "NAME[=VALUE]",
        "Set a variable for the job. NAME alone copies its value from this shell. Values are "
        "stored in the log, so pass secrets with --env-file. May be repeated.",
    ),
]
EnvFile = Annotated[
    Text,
    option(
        "FILE",
        "Set the variables in this file of NAME=VALUE lines. The node reads it as the job "
        "starts, so only its path is stored in the log.",
    ),
]
Cwd = Annotated[
    Text, option("DIR", "The folder in which the command runs. Default: the current folder.")
]
Label = Annotated[
    Texts, option("NAME=VALUE", "Run only on nodes that have this label. May be repeated.")
]
Node = Annotated[Text, option("NAME", "Run only on this node.")]
Preemptible = Annotated[
    bool,
    typer.Option(
        help="Whether the scheduler may stop the job, to make room for another. It is then queued "
        "again, unless it has a terminal."
    ),
]

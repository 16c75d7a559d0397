"""Options that many commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rota.cli.support.output import print_note

if TYPE_CHECKING:
    from rota_events.model.config import Config

Dir = Annotated[
    Path | None,
    typer.Option("--dir", envvar="ROTA_DIR", metavar="DIR", help="The local cluster's folder."),
]
Url = Annotated[
    str | None,
    typer.Option(
        "--url", envvar="ROTA_URL", metavar="URL", help="A NATS server; it wins over --dir."
    ),
]
Listen = Annotated[
    str | None,
    typer.Option(
        "--listen",
        envvar="ROTA_LISTEN",
        metavar="[HOST:]PORT",
        help="Where to serve /healthz and /metrics, or off. Default: a free loopback port.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        envvar="ROTA_CONFIG",
        metavar="FILE",
        help="A configuration to apply at the start. Without it, the log's stands.",
    ),
]


AllowTestEvents = Annotated[
    bool,
    typer.Option(
        "--allow-test-events",
        envvar="ROTA_ALLOW_TEST_EVENTS",
        help="Take the fake nodes and jobs of `rota publish`.",
    ),
]


RuleFiles = Annotated[
    list[Path] | None,
    typer.Option("--rules", metavar="FILE", help="A Python file with rules of your own."),
]


def read_and_warn(file: Path) -> "Config":
    from rota_events.files.config import read_config  # YAML is slow to import
    from rota_events.model.validation import config_warnings

    config = read_config(file)
    for warning in config_warnings(config):
        print_note(warning)
    return config

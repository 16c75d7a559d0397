"""Options that many commands share."""

from pathlib import Path
from typing import Annotated

import typer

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

"""`rota doctor`."""

from typing import Annotated

import typer

from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import plain, print_json
from rota.doctor.checks import all_checks, quick_checks
from rota.doctor.workers import find_workers
from rota_events.folder import cluster_folder

Quick = Annotated[
    bool,
    typer.Option(
        "--quick",
        help="Only ask the workers on this machine whether they are healthy. This suits a "
        "container's health check.",
    ),
]
Listen = Annotated[
    str | None,
    typer.Option(
        envvar="ROTA_LISTEN",
        help="The --listen address of a worker to ask. It is used only if no worker has recorded "
        "its address in DIR.",
        metavar="[HOST:]PORT",
    ),
]


def doctor(
    quick: Quick = False,
    listen: Listen = None,
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Check this machine and the cluster for problems, and say how to fix each one.

    This looks at the cluster's folder, the log, the NATS server, the workers, the nodes and the
    waiting jobs. On a machine that would run jobs, it runs one in a temporary folder. It changes
    nothing. The exit status is 1 if it finds a problem.
    """
    home = cluster_folder(folder)
    workers = find_workers(home, listen)
    findings = []
    for finding in quick_checks(home, workers) if quick else all_checks(home, url, workers):
        findings.append(finding)
        if not json:
            print(f"{finding.status:<8}{finding.check:<15}{plain(finding.message)}", flush=True)
            if finding.fix:
                print(f"{'':<23}fix: {plain(finding.fix)}")
    well = all(finding.status != "problem" for finding in findings)
    if json:
        print_json({"ok": well, "findings": findings})
    raise typer.Exit(0 if well else 1)

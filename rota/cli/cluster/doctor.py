"""`rota doctor`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from rota.cli.support.options import Dir, Json, Url
from rota.cli.support.output import plain, print_json
from rota.doctor.findings import Finding
from rota.doctor.workers import check_workers, find_workers
from rota_events.folder import cluster_folder

Quick = Annotated[
    bool,
    typer.Option("--quick", help="Only ask this machine's workers, as a health check would."),
]
Listen = Annotated[
    str | None,
    typer.Option(envvar="ROTA_LISTEN", help="A worker's address, if none has left one in DIR."),
]


def doctor(
    quick: Quick = False,
    listen: Listen = None,
    json: Json = False,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Check a set-up, and say what to fix. Exits 1 if something needs fixing."""
    home = cluster_folder(folder)
    workers = find_workers(home, listen)
    findings = []
    for finding in _quickly(home, workers) if quick else _thoroughly(home, url, workers):
        findings.append(finding)
        if not json:
            print(f"{finding.status:<8}{finding.check:<15}{plain(finding.message)}", flush=True)
            if finding.fix:
                print(f"{'':<23}fix: {plain(finding.fix)}")
    well = all(finding.status != "problem" for finding in findings)
    if json:
        print_json({"ok": well, "findings": findings})
    raise typer.Exit(0 if well else 1)


def _quickly(home: Path, workers: dict[str, str]) -> Iterator[Finding]:
    if not workers:
        message = f"no worker on this machine listens with the folder {home}"
        yield Finding("worker", "problem", message, "start one, or name its --dir")
    yield from check_workers(workers)


def _thoroughly(home: Path, url: str | None, workers: dict[str, str]) -> Iterator[Finding]:
    """Somebody who only uses a cluster that is elsewhere needs none of this machine's programs."""
    import asyncio

    from rota.doctor import machine
    from rota.doctor.cluster import Visit
    from rota_events.bus.connection import credentials_path

    own_server = not url and ((home / "nats.conf").exists() or not credentials_path(home))
    if own_server:
        yield machine.check_nats_server()
    if own_server or workers:
        yield from machine.check_folder(home)
    yield from machine.check_secrets(home)
    yield from machine.check_log(home)
    yield from check_workers(workers)
    visit = Visit()
    asyncio.run(visit.make(home, url))
    yield from visit.findings
    if own_server or any(name.startswith("node-") for name in workers):
        yield machine.check_memory(workers)
        yield machine.check_containers()
    if visit.uses_slurm and (own_server or "queue-watcher" in workers):
        yield machine.check_slurm()

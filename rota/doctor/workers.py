"""Asks the workers on this machine about their health. `--quick` needs no other check."""

from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import msgspec

from rota.doctor.findings import Finding
from rota_services.monitoring.addresses import live_workers, parse_address, url_of
from rota_services.monitoring.monitor import Health

TIMEOUT_S = 10
MAX_ANSWER_BYTES = 1 << 20
FIXES = {
    "bus": "start the NATS server, or correct the worker's --url and credentials",
    "log": "free some space, or repair the disk; the scheduler then goes on by itself",
    "commit": "look at the disk, or with --replicas at the NATS servers",
    "jetstream": "check that NATS has JetStream and a store that it can write; then restart it",
    "lease": "look at the NATS servers; the scheduler goes on by itself once JetStream answers",
    "work-queue": "check that NATS has JetStream and a store that it can write",
    "heartbeats": "start a scheduler, or run `rota doctor` on its machine",
    "membership": "start a scheduler, or restart the node-manager once the reason is gone",
    "slurm": "make `squeue` work, and run `rota queue-watcher --slurm` as the node-manager's user",
}
SEE_LOG = "read the worker's standard error"


def find_workers(folder: Path, listen: str | None) -> dict[str, str]:
    """Return the URL of each worker on this machine, by name.

    A worker whose folder is read-only cannot record its address there, so `listen` is tried if none
    is found.
    """
    found = live_workers(folder)
    if not found and listen not in (None, "off"):
        host, port = parse_address(listen or "")
        return {"worker": url_of(host, port)} if port else {}
    return found


def fetch(url: str, path: str) -> bytes:
    """Return the body of an HTTP GET, or raise OSError. No proxy is ever used."""
    try:
        with closing(HTTPConnection(url.removeprefix("http://"), timeout=TIMEOUT_S)) as connection:
            connection.request("GET", path)
            return connection.getresponse().read(MAX_ANSWER_BYTES)
    except HTTPException as error:
        raise OSError(repr(error)) from None


def check_workers(workers: dict[str, str]) -> Iterator[Finding]:
    for name, url in workers.items():
        try:
            health = msgspec.json.decode(fetch(url, "/healthz"), type=Health)
        except (OSError, ValueError, msgspec.DecodeError) as error:
            yield Finding("worker", "problem", f"{name} gives no answer at {url}: {error}", SEE_LOG)
            continue
        for part, problem in health.problems.items():
            yield Finding("worker", "problem", f"{name}: {problem}", FIXES.get(part, SEE_LOG))
        if health.well:
            yield Finding("worker", "ok", f"{name} is {health.status}, at {url}")
        elif not health.problems:
            yield Finding("worker", "problem", f"{name} is still starting", f"wait, or {SEE_LOG}")

"""Chooses the checks that apply to this machine, and runs them in order."""

from collections.abc import Iterator
from pathlib import Path

from rota.doctor.findings import Finding
from rota.doctor.workers import check_workers


def quick_checks(home: Path, workers: dict[str, str]) -> Iterator[Finding]:
    """Yield what this machine's workers say of their own health."""
    if not workers:
        message = f"no worker is running on this machine with the folder {home}"
        yield Finding("worker", "problem", message, "start a worker, or give its folder with --dir")
    yield from check_workers(workers)


def all_checks(home: Path, url: str | None, workers: dict[str, str]) -> Iterator[Finding]:
    """Yield the findings of every check that applies.

    Somebody who only uses a remote cluster needs none of this machine's programs, so those checks
    are left out for them.
    """
    import asyncio

    from rota.doctor import machine
    from rota.doctor.cluster import ClusterCheck
    from rota.doctor.trial import check_a_job
    from rota_events.bus.connection import credentials_path

    own_server = not url and ((home / "nats.conf").exists() or not credentials_path(home))
    if own_server:
        yield machine.check_nats_server()
    if own_server or workers:
        yield from machine.check_folder(home)
    yield from machine.check_secrets(home)
    yield from machine.check_log(home)
    yield from check_workers(workers)
    cluster_check = ClusterCheck()
    asyncio.run(cluster_check.run(home, url))
    yield from cluster_check.findings
    if own_server or any(name.startswith("node-") for name in workers):
        yield check_a_job()
        yield machine.check_memory(workers)
        yield machine.check_containers()
    if cluster_check.uses_slurm and (own_server or "queue-watcher" in workers):
        yield machine.check_slurm()

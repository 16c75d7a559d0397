"""Checks this machine's programs, and the cluster's folder."""

import asyncio
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from shlex import quote

from prometheus_client.parser import text_string_to_metric_families

from rota.doctor.findings import Finding, abbreviate
from rota.doctor.workers import fetch
from rota_events.bus.connection import TOKEN_FILE
from rota_events.errors import BadInput, RotaError
from rota_events.folder import CREDENTIALS_FILE, LOG_FILE
from rota_events.log.maintenance.verifying import verify
from rota_events.log.source import Source
from rota_events.log.sqlite.file_system import network_warning
from rota_services.launch.nats_server import find_nats_server
from rota_services.node_manager import cgroups
from rota_services.node_manager.backends.container_runtime import find_runtime
from rota_services.slurm.commands import require_slurm, sinfo

LEAST_FREE_BYTES = 256 << 20
VERSION_TIMEOUT_S = 20
SECRET_FILES = (
    TOKEN_FILE,
    CREDENTIALS_FILE,
    "nats.conf",
    "access/**/*.rota",
    "access/nats/*.key",
    "access/nats/*.conf",
    "pools/*/token",
)
SECRET_PATHS = ("ROTA_CREDENTIALS", "ROTA_TOKEN_FILE", "ROTA_PASSWORD_FILE", "ROTA_TLS_KEY")


def check_nats_server() -> Finding:
    try:
        command = [find_nats_server(), "--version"]
        ran = subprocess.run(
            command, capture_output=True, text=True, timeout=VERSION_TIMEOUT_S, check=True
        )
    except BadInput as error:
        return Finding("nats-server", "problem", "`rota up` has no server to start", str(error))
    except (OSError, subprocess.SubprocessError) as error:
        return Finding(
            "nats-server", "problem", f"nats-server does not run:  {error}", "install it again"
        )
    return Finding("nats-server", "ok", f"{command[0]} is {ran.stdout.rpartition(' ')[2].strip()}")


def check_folder(folder: Path) -> Iterator[Finding]:
    there = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    if not there.is_dir() or not os.access(there, os.W_OK | os.X_OK):
        message = f"{there} is not a folder that this user may write in"
        yield Finding("folder", "problem", message, "choose another with --dir")
        return
    if there != folder:
        yield Finding("folder", "ok", f"{folder} does not exist yet, and can be made")
    elif folder.stat().st_mode & 0o022:
        message = f"others may write in {folder}, and so replace its log"
        yield Finding("folder", "problem", message, f"chmod go-w {quote(str(folder))}")
    else:
        yield Finding("folder", "ok", f"only its owner may write in {folder}")
    if warning := network_warning(folder / LOG_FILE):
        yield Finding("disk", "note", warning, "give the scheduler a --dir on a local disk")
    free = shutil.disk_usage(there).free
    if free < LEAST_FREE_BYTES:
        fix = "free some space: the scheduler cannot work while the disk is full"
        yield Finding("disk", "problem", f"only {free >> 20} MiB is free", fix)
    else:
        yield Finding("disk", "ok", f"{free / 2**30:,.1f} GiB is free")


def check_secrets(folder: Path) -> Iterator[Finding]:
    paths = [path for pattern in SECRET_FILES for path in folder.glob(pattern)]
    paths += [Path(os.environ[name]).expanduser() for name in SECRET_PATHS if os.environ.get(name)]
    paths = [path for path in dict.fromkeys(paths) if os.path.exists(path)]
    if exposed := [str(path) for path in paths if path.stat().st_mode & 0o007]:
        message = f"anybody may read or change {abbreviate(exposed)}"
        yield Finding("secrets", "problem", message, f"chmod 600 {' '.join(map(quote, exposed))}")
    elif paths:
        yield Finding("secrets", "ok", "every file that holds a secret is private")


def check_log(folder: Path) -> Iterator[Finding]:
    if not os.path.exists(folder / LOG_FILE):
        return
    warnings: list[str] = []
    fix = (
        "keep the file, and put a backup in its place; `rota log verify` says how much is undamaged"
    )
    try:
        with Source(folder / LOG_FILE, warnings.append) as source:
            sound, damage = verify(source)
    except RotaError as error:
        yield Finding("log", "problem", str(error), fix)
        return
    yield from (Finding("log", "note", warning) for warning in warnings)
    if damage:
        yield Finding("log", "problem", str(damage), fix)
    else:
        yield Finding("log", "ok", f"the log is undamaged, up to record {sound.number:,}")


def check_memory(workers: dict[str, str]) -> Finding:
    """Check whether jobs' memory limits are enforced here.

    The running node-managers are asked, because they may be in another cgroup than this command.
    """
    said = {}
    for name, url in workers.items():
        with suppress(OSError, ValueError):
            metrics = fetch(url, "/metrics").decode() if name.startswith("node-") else ""
            for family in text_string_to_metric_families(metrics):
                if family.name == "rota_node_memory_enforced" and family.samples:
                    said[name] = bool(family.samples[0].value)
    said = said or {"a node-manager started from here": bool(cgroups.parent_for_jobs())}
    if lax := [name for name, enforced in said.items() if not enforced]:
        message = f"{abbreviate(lax)} cannot enforce the memory limits of jobs outside containers"
        fix = "give the node-manager a cgroup of its own, or give jobs an image"
        return Finding("memory", "note", message, fix)
    return Finding("memory", "ok", "jobs here cannot use more memory than they ask for")


def check_containers() -> Finding:
    if runtime := find_runtime():
        return Finding("containers", "ok", f"jobs with an image can run here, under {runtime.name}")
    message = "jobs with an image cannot run here"
    return Finding("containers", "note", message, "install podman, or start docker's engine")


def check_slurm() -> Finding:
    try:
        require_slurm()
        partitions = asyncio.run(sinfo("--format=%a")).split()
    except RotaError as error:
        return Finding("slurm", "problem", str(error), "make `sinfo` work for this user")
    if "up" not in partitions:
        return Finding("slurm", "problem", "no partition is up", "see `sinfo`")
    return Finding("slurm", "ok", "Slurm's controller answers, and a partition is up")

"""`rota node-manager`."""

import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec.structs import replace

from rota.cli.support.options import Dir, Listen, Url
from rota_events.bus import Bus
from rota_events.bus.connection import find_connection
from rota_events.errors import BadInput, Unreachable
from rota_events.files.units import parse_amount, parse_duration
from rota_events.folder import cluster_folder
from rota_events.model.spec import MAX_NAME_LENGTH
from rota_events.model.validation import too_little_memory
from rota_services import logs
from rota_services.launch.worker import run_worker
from rota_services.node_manager.backends.container import find_runtime
from rota_services.node_manager.backends.process import ProcessBackend
from rota_services.node_manager.backends.protocol import Backend, LiveFake
from rota_services.node_manager.backends.switching import refuse_to_abandon
from rota_services.node_manager.discovery import Node, discover
from rota_services.node_manager.home import node_folder
from rota_services.node_manager.shell import NodeShell

LEAST_OUTPUT_BYTES = 1024


def setting(flag: str, meaning: str, metavar: str | None = None) -> Any:
    variable = f"ROTA_NODE_{flag.upper().replace('-', '_')}"
    return typer.Option(f"--{flag}", envvar=variable, help=meaning, metavar=metavar)


def node_manager(
    name: Annotated[
        str | None, setting("name", "Its name. Default: as enrolled, or the host's.")
    ] = None,
    cpu: Annotated[str | None, setting("cpu", "Cores to offer. Default: all.")] = None,
    memory: Annotated[
        str | None, setting("memory", "Memory to offer, such as 16Gi. Default: all.")
    ] = None,
    gpu: Annotated[str | None, setting("gpu", "GPUs to offer. Default: all.")] = None,
    resource: Annotated[
        list[str] | None, setting("resource", "Something else to offer.", "NAME=COUNT")
    ] = None,
    label: Annotated[
        list[str] | None, setting("label", "A label that jobs may ask for.", "KEY=VALUE")
    ] = None,
    address: Annotated[str | None, setting("address", "Where a gang's peers reach it.")] = None,
    backend: Annotated[
        str, setting("backend", "What runs jobs: process, container, slurm or fake.")
    ] = "process",
    containers: Annotated[
        str, setting("containers", "What runs images: auto, podman, docker or none.")
    ] = "auto",
    sbatch_arg: Annotated[
        list[str] | None, setting("sbatch-arg", "An option for every sbatch.", "--NAME=VALUE")
    ] = None,
    lifetime: Annotated[
        str | None, setting("lifetime", "Take no job that would outlast this, such as 4h.")
    ] = None,
    max_output: Annotated[
        str | None, setting("max-output", "Keep at most this of an attempt's output, such as 1Gi.")
    ] = None,
    authenticated: Annotated[
        bool, setting("authenticated", "Users' names are proven: as root, run jobs as them.")
    ] = False,
    listen: Listen = None,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Run one node's share of the work. Its jobs run on when it stops."""
    logs.set_up("node-manager")
    name, enrolled = _identity(name, folder, url)
    authenticated = authenticated or enrolled
    if not 1 <= len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise BadInput(f"a node's name has 1 to {MAX_NAME_LENGTH} printable characters")
    amounts = [
        *_pairs("--resource", resource).items(),
        ("cpu", cpu),
        ("memory", memory),
        ("gpu", gpu),
    ]
    given = dict(parse_amount(key, text) for key, text in amounts if text)
    if cause := too_little_memory(given):
        raise BadInput(f"node {name}: {cause}")
    node = Node(name=name, capacity=given) if backend == "slurm" else discover(name, given)
    node = replace(
        node,
        labels=_pairs("--label", label),
        address=address or node.address,
        lifetime_us=parse_duration(lifetime) if lifetime else None,
    )
    own_folder = node_folder(cluster_folder(folder), name)
    as_submitter = authenticated and os.geteuid() == 0
    refuse_to_abandon(own_folder, to_slurm=backend == "slurm")
    if backend == "slurm":
        work = _slurm_work(own_folder, node, sbatch_arg or [], authenticated, max_output)
    elif sbatch_arg:
        raise BadInput("--sbatch-arg needs --backend slurm")
    else:
        chosen = _backend(backend, own_folder, containers, as_submitter, max_output)

        async def work(bus: Bus) -> None:
            await NodeShell(bus, own_folder, node, chosen, authenticated=authenticated).run()

    run_worker("node-manager", folder, url, work, listen=listen, node=name)


def _identity(name: str | None, folder: Path | None, url: str | None) -> tuple[str, bool]:
    """The node's name, and whether its cluster proves users' names."""
    enrolled = False
    with suppress(Unreachable):
        connection = find_connection(folder, url)
        enrolled = connection.enrolled
        if connection.role == "node":
            if name not in (None, connection.user):
                raise BadInput(f"these credentials are for node {connection.user!r}, not {name!r}")
            name = connection.user
    return socket.gethostname() if name is None else name, enrolled


def _backend(
    kind: str, folder: Path, containers: str, as_submitter: bool, max_output: str | None
) -> Backend:
    if kind == "fake":
        return LiveFake()
    if kind not in ("process", "container"):
        raise BadInput(f"--backend is process, container, slurm or fake, not {kind!r}")
    max_output_bytes = parse_amount("memory", max_output)[1] if max_output else 0
    if 0 < max_output_bytes < LEAST_OUTPUT_BYTES:
        raise BadInput("--max-output is at least 1Ki")
    runtime = find_runtime(containers)
    if kind == "container" and runtime is None:
        raise BadInput("--backend container needs podman, or docker with its engine running")
    return ProcessBackend(
        folder, runtime=runtime, as_submitter=as_submitter, max_output_bytes=max_output_bytes
    )


def _slurm_work(
    folder: Path, node: Node, site_options: list[str], authenticated: bool, max_output: str | None
) -> Callable[[Bus], Awaitable[None]]:
    from rota_services.node_manager.backends.slurm.backend import SlurmBackend
    from rota_services.node_manager.backends.slurm.site import partitions_in
    from rota_services.slurm.commands import require_slurm

    partitions_in(site_options)
    if max_output:
        raise BadInput("--backend slurm cannot keep to --max-output")
    if authenticated and os.geteuid() == 0:
        raise BadInput("--backend slurm would run every user's jobs as root: use another account")
    require_slurm()

    async def work(bus: Bus) -> None:
        backend = SlurmBackend(bus, folder, node.name, site_options)
        whole = await backend.describe(node)
        shell = NodeShell(bus, folder, whole, backend, authenticated=authenticated)
        backend.member_of = lambda: shell.member_of
        await shell.run()

    return work


def _pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    pairs = {}
    for text in texts or ():
        key, _, value = text.partition("=")
        if not key or not value or not text.isprintable():
            raise BadInput(f"{flag} takes NAME=VALUE, not {text!r}")
        pairs[key] = value
    return pairs

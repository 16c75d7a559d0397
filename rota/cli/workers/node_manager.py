"""`rota node-manager`."""

from typing import Annotated, Any

import typer

from rota.cli.support.options import Dir, Listen, Url
from rota_events.errors import BadInput
from rota_events.files.units import parse_amount, parse_duration
from rota_events.folder import cluster_folder
from rota_events.model.validation import too_little_memory
from rota_services import logs
from rota_services.launch.worker import identify_node, run_worker
from rota_services.node_manager.backends.interface import NodeSettings
from rota_services.node_manager.backends.registry import backend_choices, prepare_backend
from rota_services.node_manager.folder import node_folder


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
        str, setting("backend", f"What runs jobs: {backend_choices()}.")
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
    name, enrolled = identify_node(name, folder, url)
    amounts = [
        *_pairs("--resource", resource).items(),
        ("cpu", cpu),
        ("memory", memory),
        ("gpu", gpu),
    ]
    given = dict(parse_amount(key, text) for key, text in amounts if text)
    if cause := too_little_memory(given):
        raise BadInput(f"node {name}: {cause}")
    settings = NodeSettings(
        name=name,
        folder=node_folder(cluster_folder(folder), name),
        backend=backend,
        capacity=given,
        labels=_pairs("--label", label),
        address=address or "",
        lifetime_us=parse_duration(lifetime) if lifetime else None,
        containers=containers,
        max_output_bytes=parse_amount("memory", max_output)[1] if max_output else 0,
        authenticated=authenticated or enrolled,
        backend_flags={"--sbatch-arg": sbatch_arg or []},
    )
    run_worker("node-manager", folder, url, prepare_backend(settings), listen=listen, node=name)


def _pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    pairs = {}
    for text in texts or ():
        key, _, value = text.partition("=")
        if not key or not value or not text.isprintable():
            raise BadInput(f"{flag} takes NAME=VALUE, not {text!r}")
        pairs[key] = value
    return pairs

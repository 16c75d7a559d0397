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
from rota_services.node_manager.folder import node_folder, numbered_name


def setting(flag: str, meaning: str, metavar: str | None = None) -> Any:
    variable = f"ROTA_NODE_{flag.upper().replace('-', '_')}"
    return typer.Option(f"--{flag}", envvar=variable, help=meaning, metavar=metavar)


def node_manager(
    context: typer.Context,
    name: Annotated[
        str | None,
        setting(
            "name",
            "The node's name. Default: the name in its credentials, or else the host's name.",
            "NAME",
        ),
    ] = None,
    numbered: Annotated[
        bool,
        setting(
            "numbered",
            "Call the node NAME-1, or NAME-2 and so on if another node-manager with the same --dir "
            "has that name. This is for containers that share a volume and replace each other.",
        ),
    ] = False,
    cpu: Annotated[
        str | None,
        setting(
            "cpu", "How many cores the node offers. Default: all that this process may use.", "N"
        ),
    ] = None,
    memory: Annotated[
        str | None,
        setting(
            "memory",
            "How much memory the node offers, such as 16Gi. Default: all that this process may "
            "use.",
            "SIZE",
        ),
    ] = None,
    gpu: Annotated[
        str | None,
        setting("gpu", "How many GPUs the node offers. Default: those that nvidia-smi lists.", "N"),
    ] = None,
    resource: Annotated[
        list[str] | None,
        setting(
            "resource",
            "A resource of your own that the node offers, such as licence=2. May be repeated.",
            "NAME=COUNT",
        ),
    ] = None,
    label: Annotated[
        list[str] | None,
        setting(
            "label",
            "A label that jobs can ask for with `submit --label`, such as disk=ssd. May be "
            "repeated.",
            "KEY=VALUE",
        ),
    ] = None,
    address: Annotated[
        str | None,
        setting(
            "address",
            "The address at which the other members of a gang reach this node. Default: the host's "
            "name.",
            "HOST",
        ),
    ] = None,
    backend: Annotated[
        str,
        setting(
            "backend",
            f"How jobs are run: {backend_choices()}. The default runs them on "
            "this machine, in a container if they have an image.",
            "NAME",
        ),
    ] = "process",
    containers: Annotated[
        str,
        setting(
            "containers",
            "The program that runs jobs that have an image: podman, docker or none. `auto` takes "
            "podman if it works, and otherwise docker.",
            "PROGRAM",
        ),
    ] = "auto",
    sbatch_arg: Annotated[
        list[str] | None,
        setting(
            "sbatch-arg",
            "With --backend slurm: an option to add to every sbatch, such as "
            "--sbatch-arg=--partition=gpu. May be repeated.",
            "--NAME=VALUE",
        ),
    ] = None,
    namespace: Annotated[
        str | None,
        setting(
            "namespace",
            "With --backend kubernetes: the namespace of the jobs' pods. Default: that of the "
            "kubeconfig's context, or of the node-manager's own pod.",
            "NAME",
        ),
    ] = None,
    selector: Annotated[
        str | None,
        setting(
            "selector",
            "With --backend kubernetes: the labels of the Kubernetes nodes to use, as for "
            "`kubectl --selector`. Default: every node.",
            "LABELS",
        ),
    ] = None,
    pod_template: Annotated[
        str | None,
        setting(
            "pod-template",
            "With --backend kubernetes: a pod in YAML, with the volumes and other settings that "
            "every job's pod gets.",
            "FILE",
        ),
    ] = None,
    lifetime: Annotated[
        str | None,
        setting(
            "lifetime",
            "How long the node will exist, such as 4h. It takes no job whose time limit would run "
            "past that. Default: no limit.",
            "TIME",
        ),
    ] = None,
    max_output: Annotated[
        str | None,
        setting(
            "max-output",
            "The most output to keep of one attempt, such as 1Gi. The middle of a longer output is "
            "cut out. Default: no limit.",
            "SIZE",
        ),
    ] = None,
    cgroup: Annotated[
        str | None,
        setting(
            "cgroup",
            "A delegated cgroup in which to make the jobs' cgroups, such as "
            "/system.slice/rota-jobs.service. Default: the node-manager's own.",
            "PATH",
        ),
    ] = None,
    authenticated: Annotated[
        bool,
        setting(
            "authenticated",
            "Trust that the NATS server has verified users' names. A node-manager that runs as "
            "root then runs each job under its submitter's account. This is always on for a node "
            "that has credentials from `rota cluster enrol`.",
        ),
    ] = False,
    listen: Listen = None,
    folder: Dir = None,
    url: Url = None,
) -> None:
    """Run a node-manager, which offers this machine as a node and runs its jobs.

    Start one on each machine that should run jobs, as you would Slurm's slurmd. Running jobs keep
    running when the node-manager stops or restarts.

    \b
    Example:
      ROTA_CREDENTIALS=gpu-3.rota rota node-manager --label disk=ssd
    """
    logs.set_up("node-manager")
    name, enrolled = identify_node(name, folder, url)
    if numbered:
        name = context.with_resource(numbered_name(cluster_folder(folder), name))
        identify_node(name, folder, url)  # A node's own credentials allow no other name.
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
        cgroup=cgroup or "",
        authenticated=authenticated or enrolled,
        backend_flags={
            "--sbatch-arg": sbatch_arg or [],
            "--namespace": [namespace] if namespace else [],
            "--selector": [selector] if selector else [],
            "--pod-template": [pod_template] if pod_template else [],
        },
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

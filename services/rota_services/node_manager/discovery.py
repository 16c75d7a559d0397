"""Finds what this machine can offer as a node, which is only what this process may use."""

import os
import socket
import subprocess

import psutil
import structlog

from rota_events.errors import BadInput
from rota_events.model.resources import CPU, GPU, MEMORY, MILLI, Resources
from rota_events.model.spec import Value
from rota_services.node_manager import cgroups

log = structlog.get_logger()

NVIDIA_SMI = ["nvidia-smi", "--query-gpu=index,uuid", "--format=csv,noheader"]
NVIDIA_SMI_TIMEOUT_S = 60
MAX_GPUS = 1024


class NodeDescription(Value, frozen=True, kw_only=True):
    """What a node offers as it joins.

    `gpus` are named as in CUDA_VISIBLE_DEVICES. The node ends `lifetime_us` from now.
    """

    name: str
    capacity: Resources
    labels: dict[str, str] = {}
    gpus: list[str] = []
    address: str = ""
    lifetime_us: int | None = None


def discover(name: str, given: Resources | None = None) -> NodeDescription:
    """Describe this machine as a node. A `given` amount is offered whether or not it is there."""
    given = given or {}
    gpus = _chosen_gpus(given.get(GPU))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    found = {CPU: (cores or 1) * MILLI, MEMORY: psutil.virtual_memory().total}
    for resource, limit in cgroups.limits().items():
        found[resource] = min(found[resource], limit)
    capacity = found | given | {GPU: len(gpus) * MILLI}
    return NodeDescription(
        name=name,
        capacity={resource: amount for resource, amount in capacity.items() if amount},
        gpus=gpus,
        address=socket.gethostname(),
    )


def _chosen_gpus(gpu_milli: int | None) -> list[str]:
    if gpu_milli is None:
        return visible_gpus()
    count, fraction = divmod(gpu_milli, MILLI)
    if fraction or count > MAX_GPUS:
        raise BadInput(f"a node has a whole number of GPUs, at most {MAX_GPUS}")
    if count == 0:
        return []
    gpus = known_gpus() or [str(index) for index in range(count)]
    if count > len(gpus):
        raise BadInput(f"this node was told to offer {count} GPUs, and can see only {len(gpus)}")
    return gpus[:count]


def known_gpus() -> list[str]:
    """Return the visible GPUs or, if there are none, those that CUDA_VISIBLE_DEVICES names."""
    return visible_gpus() or _allowed() or []


def visible_gpus() -> list[str]:
    """Return the installed GPUs that CUDA_VISIBLE_DEVICES allows.

    Like CUDA, this stops reading the variable at the first name that fits no device.
    """
    installed = _installed()
    allowed = _allowed()
    if allowed is None or not installed:
        return list(installed)
    visible: list[str] = []
    for name in allowed:
        fitting = [
            index for index, uuid in installed.items() if name == index or uuid.startswith(name)
        ]
        if name.startswith("MIG-"):
            fitting = [name]
        if len(fitting) != 1 or fitting[0] in visible:
            break
        visible += fitting
    return visible


def _allowed() -> list[str] | None:
    text = os.environ.get("CUDA_VISIBLE_DEVICES")
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def _installed() -> dict[str, str]:
    """Return each GPU's UUID, by its index."""
    try:
        listing = subprocess.run(
            NVIDIA_SMI, capture_output=True, text=True, timeout=NVIDIA_SMI_TIMEOUT_S, check=True
        ).stdout
    except FileNotFoundError:
        return {}
    except (OSError, subprocess.SubprocessError) as error:
        log.warning("no GPUs found", reason=str(error))
        return {}
    rows = (line.partition(",") for line in listing.splitlines())
    return {index: uuid.strip() for index, _, uuid in rows if index.isdigit()}

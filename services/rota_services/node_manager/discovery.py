"""Finds what this machine can offer as a node, which is only what this process may use."""

import os
import re
import shutil
import socket
import subprocess
from itertools import takewhile

import psutil
import structlog

from rota_events.errors import BadInput
from rota_events.model.resources import CPU, GPU, MEMORY, MILLI, Resources
from rota_events.model.spec import Value
from rota_services.node_manager import cgroups

log = structlog.get_logger()

NVIDIA_SMI_TIMEOUT_S = 60
MAX_GPUS = 1024

_GPU_NAME = re.compile(r"[0-9]+|(GPU|MIG)-\S+")
_QUERIED = re.compile(r"^([0-9]+), *(GPU-\S+)", re.MULTILINE)
_LISTED = re.compile(r"^GPU ([0-9]+):.*\(UUID: (GPU-[^)]+)\)((?:\n +MIG .*)*)", re.MULTILINE)
_MIG = re.compile(r"\(UUID: (MIG-[^)]+)\)")


class InstalledGpu(Value, frozen=True):
    """A card. It is offered as `name`, or as its `parts` if MIG has split it."""

    index: str
    uuid: str
    name: str
    parts: list[str]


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
        return _visible(_installed() or [])
    count, fraction = divmod(gpu_milli, MILLI)
    if fraction or count > MAX_GPUS:
        raise BadInput(f"a node has a whole number of GPUs, at most {MAX_GPUS}")
    if count == 0:
        return []
    gpus = known_gpus()
    if gpus is None:
        return [str(index) for index in range(count)]
    if count > len(gpus):
        raise BadInput(
            f"this node was told to offer {count} GPUs, and can see only {len(gpus)}: "
            "check `nvidia-smi -L` and CUDA_VISIBLE_DEVICES"
        )
    return gpus[:count]


def known_gpus() -> list[str] | None:
    """Return the GPUs that may be used, or None if there is nothing to go by.

    Without `nvidia-smi`, as with another maker's GPUs, they are those of CUDA_VISIBLE_DEVICES.
    """
    installed = _installed()
    return _allowed() if installed is None else _visible(installed)


def _visible(installed: list[InstalledGpu]) -> list[str]:
    """Return the installed GPUs that CUDA_VISIBLE_DEVICES allows.

    Like CUDA, this stops reading the variable at the first name that fits no device.
    """
    allowed = _allowed()
    if allowed is None or not installed:
        return [name for gpu in installed for name in gpu.parts or [gpu.name]]
    visible: list[str] = []
    taken: list[InstalledGpu] = []
    for name in allowed:
        fitting = [gpu for gpu in installed if name == gpu.index or gpu.uuid.startswith(name)]
        if name.startswith("MIG-"):
            visible.append(name)
        elif len(fitting) == 1 and (gpu := fitting[0]) not in taken:
            taken.append(gpu)
            visible += gpu.parts or [gpu.name if name == gpu.index else gpu.uuid]
        else:
            break
    return list(dict.fromkeys(visible))


def _allowed() -> list[str] | None:
    """Return the names in CUDA_VISIBLE_DEVICES, up to the first that could name no device."""
    text = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = filter(None, (name.strip() for name in (text or "").split(",")))
    return None if text is None else list(dict.fromkeys(takewhile(_GPU_NAME.fullmatch, names)))


def _installed() -> list[InstalledGpu] | None:
    """Return the GPUs that answer, or None if there is no `nvidia-smi`.

    Its query may fail as a whole for one lost card, where its list still shows the others.
    """
    if not shutil.which("nvidia-smi"):
        return None
    rows, failure = _nvidia_smi("--query-gpu=index,uuid", "--format=csv,noheader")
    listing, _ = _nvidia_smi("-L")
    uuids = dict(_QUERIED.findall(rows))
    parts = {}
    for index, uuid, below in _LISTED.findall(listing):
        uuids.setdefault(index, uuid)
        parts[index] = _MIG.findall(below)
    if failure:
        message = "nvidia-smi failed; restart the node-manager once it works, to offer every GPU"
        log.warning(message, reason=failure, found=len(uuids))
    # CUDA does not count a lost card, so the indexes after it are not to be trusted.
    return [
        InstalledGpu(index, uuid, uuid if failure else index, parts.get(index, []))
        for index, uuid in sorted(uuids.items(), key=lambda each: int(each[0]))
    ]


def _nvidia_smi(*arguments: str) -> tuple[str, str]:
    """Return what `nvidia-smi` printed, and why it failed if it did."""
    try:
        done = subprocess.run(
            ["nvidia-smi", *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=NVIDIA_SMI_TIMEOUT_S,
        )
    except (OSError, subprocess.SubprocessError) as error:
        return "", str(error)
    said = done.stdout.decode(errors="replace")
    return said, f"status {done.returncode}: {said.strip():.1000}" if done.returncode else ""

"""Reads Kubernetes's pods and nodes, as its API gives them, into the core's views."""

import re
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from math import ceil
from typing import Any

from rota_events.model.resources import CPU, GPU, MEMORY, MILLI, Resources, add, plus
from rota_events.times import SECOND
from rota_services.node_manager.backends.kubernetes.views import (
    ContainerExit,
    ObservedNode,
    PodView,
)

Object = dict[str, Any]

OWNER_LABEL = "rota/owner"
FINALIZER = "rota/exit-status"
"""It keeps a pod that somebody else has deleted until the node-manager has seen how it ended."""
CONTAINER = "job"
RESOURCE_NAMES = {"cpu": CPU, "memory": MEMORY, "nvidia.com/gpu": GPU}
"""Any other resource with a slash in its name, as a device plug-in's has, keeps that name."""

_QUANTITY = re.compile(r"(.+?)([KMGTPE]i|[numkMGTPE])?")
_SUFFIXES = {
    **{f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
    **{letter: Decimal(1000) ** power for power, letter in enumerate("num kMGTPE", -3)},
}
_ON_THE_WAY = ("ContainerCreating", "PodInitializing")
_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")
_MIRRORS_A_CONDITION = re.compile(
    r"node\.kubernetes\.io/(not-ready|unreachable|unschedulable|\w+-pressure|network-unavailable)"
)


def amounts_of(quantities: Object | None) -> Resources:
    """Return a list of Kubernetes's quantities in Rota's units, rounded up."""
    amounts = {}
    for resource, quantity in (quantities or {}).items():
        name = RESOURCE_NAMES.get(resource, resource)
        if (name != resource or "/" in name) and (parts := _QUANTITY.fullmatch(quantity)):
            amount = Decimal(parts[1]) * _SUFFIXES.get(parts[2], 1)
            amounts[name] = ceil(amount * MILLI if name in (CPU, GPU) else amount)
    return amounts


def requests_of(spec: Object) -> Resources:
    """Return the room that a pod takes, as a kubelet counts it.

    Init containers run one at a time, beside the sidecars that came before them. Sidecars then stay
    beside the other containers.
    """
    sidecars: Resources = {}
    stages = []
    for container in spec.get("initContainers", ()):
        if container.get("restartPolicy") == "Always":
            add(sidecars, _own_requests(container))
        else:
            stages.append(plus(sidecars, _own_requests(container)))
    total = dict(sidecars)
    for container in spec.get("containers", ()):
        add(total, _own_requests(container))
    for stage in stages:
        total |= {name: max(amount, total.get(name, 0)) for name, amount in stage.items()}
    return plus(total | _own_requests(spec), amounts_of(spec.get("overhead")))


def _own_requests(holder: Object) -> Resources:
    return amounts_of(holder.get("resources", {}).get("requests"))


def read_pod(pod: Object, namespace: str) -> PodView:
    """Return the view of a pod. Only one in `namespace` can be taken for an orphan."""
    metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status", {})
    statuses = status.get("containerStatuses", ())
    state: Object = next((each["state"] for each in statuses if each["name"] == CONTAINER), {})
    waits = (
        each["state"].get("waiting", {})
        for each in (*status.get("initContainerStatuses", ()), *statuses)
    )
    waiting = next((each for each in waits if each.get("reason") not in (None, *_ON_THE_WAY)), None)
    disruption = _true_conditions(status).get("DisruptionTarget", {})
    labels = metadata.get("labels", {}) if metadata["namespace"] == namespace else {}
    return PodView(
        uid=metadata["uid"],
        name=metadata["name"],
        owner=labels.get(OWNER_LABEL, ""),
        bound=bool(spec.get("nodeName")),
        requests=requests_of(spec),
        finished=status.get("phase") in ("Succeeded", "Failed"),
        reason=status.get("reason", ""),
        message=status.get("message", "") or _failed_init(status),
        waiting=(waiting["reason"], waiting.get("message", "")) if waiting else None,
        running="running" in state,
        exit=_exit(state["terminated"]) if "terminated" in state else None,
        deleted_us=_deleted_us(metadata, status),
        disruption=disruption.get("message") or disruption.get("reason", ""),
    )


def _deleted_us(metadata: Object, status: Object) -> int | None:
    """Return when the pod's deletion was asked for, or 0 if that can no longer be told.

    A kubelet that has stopped a pod deletes it again, with no grace, which moves the time past the
    exit. A status of the first generation shows that the kubelet had not heard of any deletion.
    """
    if not (deadline := metadata.get("deletionTimestamp")):
        return None
    grace_s: int = metadata.get("deletionGracePeriodSeconds", 0)
    is_first = grace_s or status.get("observedGeneration") == 1
    return _time_us(deadline) - grace_s * SECOND if is_first else 0


def _failed_init(status: Object) -> str:
    for each in status.get("initContainerStatuses", ()):
        if code := each["state"].get("terminated", {}).get("exitCode"):
            return f"its init container {each['name']} exited with code {code}"
    return ""


def _exit(terminated: Object) -> ContainerExit:
    return ContainerExit(
        code=terminated["exitCode"],
        reason=terminated.get("reason", ""),
        message=terminated.get("message", ""),
        started_us=_time_us(terminated.get("startedAt")),
        finished_us=_time_us(terminated.get("finishedAt")),
    )


def _time_us(text: str | None) -> int:
    return max(int(datetime.fromisoformat(text).timestamp()), 0) * SECOND if text else 0


def _true_conditions(status: Object) -> dict[str, Object]:
    return {each["type"]: each for each in status.get("conditions", ()) if each["status"] == "True"}


def read_node(node: Object, tolerations: Iterable[Object]) -> ObservedNode:
    """Return the view of a node, for pods that have these tolerations."""
    metadata, spec, status = node["metadata"], node.get("spec", {}), node.get("status", {})
    conditions, allocatable = _true_conditions(status), status.get("allocatable", {})
    troubles = ["is not ready"] * ("Ready" not in conditions)
    troubles += [f"has {each}" for each in _PRESSURES if each in conditions]
    addresses = {each["type"]: each["address"] for each in reversed(status.get("addresses", []))}
    taints = {
        "=".join(filter(None, [taint["key"], taint.get("value")]))
        for taint in spec.get("taints", ())
        if taint["effect"] != "PreferNoSchedule"
        and not _MIRRORS_A_CONDITION.fullmatch(taint["key"])
        and not any(_tolerates(each, taint) for each in tolerations)
    }
    return ObservedNode(
        name=metadata["name"],
        allocatable=amounts_of(allocatable),
        most_pods=int(allocatable.get("pods", "0").replace("k", "000")),
        labels=metadata.get("labels", {}),
        taints=sorted(taints),
        address=addresses.get("InternalIP") or metadata["name"],
        trouble=f"its Kubernetes node {troubles[0]}" if troubles else "",
        withdrawn="its Kubernetes node is cordoned" if spec.get("unschedulable") else "",
    )


def drops_output(node: Object) -> bool:
    """Return whether the node's containerd is one that closes a log before it has read it all."""
    runtime = node.get("status", {}).get("nodeInfo", {}).get("containerRuntimeVersion", "")
    found = re.match(r"containerd://(\d+)\.(\d+)\.(\d+)", runtime)
    version = tuple(map(int, found.groups())) if found else ()
    return (1, 6, 0) <= version < (1, 6, 22) or (1, 7, 0) <= version < (1, 7, 3)


def _tolerates(toleration: Object, taint: Object) -> bool:
    if any(toleration.get(field) not in (None, "", taint[field]) for field in ("key", "effect")):
        return False
    any_value = toleration.get("operator") == "Exists"
    return bool(any_value or toleration.get("value", "") == taint.get("value", ""))

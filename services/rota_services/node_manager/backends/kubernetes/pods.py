"""Makes the pod of an allocation, from the job and the site's template."""

import posixpath
from copy import deepcopy
from pathlib import PurePosixPath

from rota_events.errors import BadInput
from rota_events.model.capabilities import TAINTS_LABEL
from rota_events.model.resources import CPU, GPU, MEMORY, MILLI, Resources
from rota_events.model.spec import LINUX_SIGNALS, JobSpec
from rota_events.protocol.messages import Start
from rota_events.times import SECOND
from rota_services.node_manager.backends import container_scripts
from rota_services.node_manager.backends.container_runtime import container_variables
from rota_services.node_manager.backends.kubernetes.objects import (
    CONTAINER,
    FINALIZER,
    OWNER_LABEL,
    RESOURCE_NAMES,
    Object,
)
from rota_services.node_manager.environment import job_variables
from rota_services.node_manager.launcher.wrapping import new_scratch, wrapped_command
from rota_services.slurm.requests import whole

SCHEDULER = "rota"
"""No scheduler of Kubernetes's has this name, so none binds these pods."""
SHARED_MEMORY = "/dev/shm"
# The kubelet's own figures need a right that would also allow running commands in any pod.
LEAVES_ITS_USAGE = """
leave_usage() {
  cd /sys/fs/cgroup || return
  if read -r peak <memory.peak; then
    read -r _ cpu <cpu.stat && echo "rota: $peak bytes, $cpu us"
  elif read -r peak <memory/memory.max_usage_in_bytes && [ ! -e memory/release_agent ]; then
    read -r cpu <cpuacct/cpuacct.usage && echo "rota: $peak bytes, $cpu ns"
  fi
}
trap 'leave_usage 2>/dev/null >/dev/termination-log || :' EXIT
"""


def pod_of(template: Object, name: str, owner: str, cluster: str, order: Start) -> Object:
    """Return the allocation's pod, bound to no node, or raise BadInput if it can have none."""
    job, pod = order.spec, deepcopy(template)
    metadata, spec = pod.setdefault("metadata", {}), pod.setdefault("spec", {})
    container = (spec.get("containers") or [{}])[0]
    metadata["name"] = name
    _merge(metadata, "labels", {"app.kubernetes.io/managed-by": "rota", OWNER_LABEL: owner})
    if (finalizers := metadata.get("finalizers")) != []:
        metadata["finalizers"] = [*(finalizers or ()), FINALIZER]
    about = {"job": order.job, "allocation": order.allocation, "user": order.user}
    _merge(metadata, "annotations", {f"rota/{key}": value for key, value in about.items()})

    variables = container_variables(job_variables(cluster, order), order)
    container |= {
        "name": CONTAINER,
        "image": job.image,
        "command": [_literal(word) for word in _command(order)],
        "env": [each for each in container.get("env", ()) if each.get("name") not in variables]
        + [{"name": key, "value": _literal(value)} for key, value in variables.items()],
        **({"workingDir": job.cwd} if job.cwd else {}),
    }
    for kind in ("requests", "limits"):
        _merge(container.setdefault("resources", {}), kind, _quantities(order.resources))
    _mount(spec, container, job)

    spec |= {
        "containers": [container],
        "schedulerName": SCHEDULER,
        "restartPolicy": "Never",
        # A grace of 0 would remove the pod from the API while it still runs.
        "terminationGracePeriodSeconds": max(whole(job.grace_us, SECOND), 1),
        # As process 1, a program without a handler would not feel TERM.
        "shareProcessNamespace": not _needs_shell(job),
        "tolerations": spec.get("tolerations", []) + _tolerations(job),
    }
    spec.setdefault("automountServiceAccountToken", False)
    spec.setdefault("enableServiceLinks", False)
    if job.count > 1:  # Its members meet at their nodes' addresses.
        spec["hostNetwork"] = True
        spec.setdefault("dnsPolicy", "ClusterFirstWithHostNet")  # or it would lose Services' names
    return pod | {"apiVersion": "v1", "kind": "Pod"}


def _merge(holder: Object, key: str, entries: dict[str, str]) -> None:
    holder[key] = holder.get(key, {}) | entries


def _literal(text: str) -> str:
    """Return text that Kubernetes turns back into this, though it expands `$(NAME)` and `$$`."""
    return text.replace("$", "$$")


def _needs_shell(job: JobSpec) -> bool:
    return isinstance(job.command, str) or job.needs_launcher or job.signal is not None


def _command(order: Start) -> list[str]:
    job = order.spec
    argv = wrapped_command(order, new_scratch({}))
    if not _needs_shell(job):
        return argv
    lines = [f"umask {job.inherited.umask:04o}"] if job.inherited else []
    lines += [LEAVES_ITS_USAGE, "warned="]
    if job.signal and (after_us := job.signal_after_us) is not None:
        number = LINUX_SIGNALS[job.signal.name]
        lines += [container_scripts.WARNS, f"trap 'pass_on {number}' {number}"]
        lines.append(f"(sleep {after_us // SECOND} && kill -{number} $$) >/dev/null 2>&1 &")
    return ["/bin/sh", "-c", "\n".join(lines) + container_scripts.SHELL, "sh", *argv]


def _quantities(amounts: Resources) -> dict[str, str]:
    names = {ours: theirs for theirs, ours in RESOURCE_NAMES.items()}
    quantities = {names.get(name, name): str(amount) for name, amount in amounts.items()}
    if CPU in amounts:
        quantities[names[CPU]] += "m"
    if GPU in amounts:
        quantities[names[GPU]] = str(whole(amounts[GPU], MILLI))
    return quantities


def _tolerations(job: JobSpec) -> list[Object]:
    taints = (each.partition("=") for each in job.labels.get(TAINTS_LABEL, "").split(",") if each)
    return [{"key": key, "value": value} for key, _, value in taints]


def _mount(spec: Object, container: Object, job: JobSpec) -> None:
    """Add the job's mounts and shared memory, and refuse an output file that would be lost."""
    sites = container.get("volumeMounts", [])
    mounts = list(sites)
    for mount in job.mounts:
        source, _, rest = mount.partition(":")
        target, _, options = rest.partition(":")
        if options not in ("", "ro", "rw"):
            raise BadInput(f"on Kubernetes, an entry of `mounts` may be ro or rw, not {options}")
        site, inside = _volume_of(sites, job, "mounts", source)
        own = {**site, "mountPath": target or source}
        if inside.parts:
            own["subPath"] = str(site.get("subPath", "") / inside)
        if options == "ro":
            own["readOnly"] = True
        mounts = [each for each in mounts if each.get("mountPath") != own["mountPath"]] + [own]
    for field, path in (("output", job.output), ("error", job.error)):
        if path and path != "/dev/null":
            _volume_of(mounts, job, field, path)
    if all(each.get("mountPath") != SHARED_MEMORY for each in mounts):
        size = {"sizeLimit": str(job.resources[MEMORY])} if job.resources.get(MEMORY) else {}
        volume = {"name": "rota-shm", "emptyDir": {"medium": "Memory", **size}}
        spec["volumes"] = [*spec.get("volumes", ()), volume]
        mounts.append({"name": volume["name"], "mountPath": SHARED_MEMORY})
    container["volumeMounts"] = mounts


def _volume_of(
    mounts: list[Object], job: JobSpec, field: str, path: str
) -> tuple[Object, PurePosixPath]:
    """Return the innermost mount that holds the path, and the path within it."""
    whole_path = PurePosixPath(posixpath.normpath(posixpath.join(job.cwd or "/", path)))
    holders = [each for each in mounts if whole_path.is_relative_to(each["mountPath"])]
    if not holders:
        shared = ", ".join(each["mountPath"] for each in mounts) or "it has none"
        raise BadInput(
            f"on Kubernetes, `{field}` must be on a volume of the pod template ({shared}), "
            f"and {whole_path} is not"
        )
    holder = max(holders, key=lambda each: len(each["mountPath"]))
    return holder, whole_path.relative_to(holder["mountPath"])

"""Reads this process's limits from Linux control groups, and makes groups that limit jobs.

Versions 1 and 2 both work. A job's cgroup is made inside the node-manager's, so it can only narrow
what the node was given. Version 2 lets a cgroup hold processes or limited children, but not both.
There the node-manager must have been started in a leaf named `LEAF`, and jobs become that leaf's
siblings.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rota_events.model.resources import CPU, MEMORY, MILLI, Resources

LEAF = "rota-workers"
PROC_SELF = Path("/proc/self")


def limits(proc: Path = PROC_SELF) -> Resources:
    """Return the tightest limits on this process's cgroups and their ancestors."""
    memory = [
        int(text)
        for folder in _lineage("memory", proc)
        for name in ("memory.max", "memory.limit_in_bytes")
        if (text := _read(folder / name)).isdigit()
    ]
    cpu = []
    for folder in _lineage("cpu", proc):
        version_1 = [_read(folder / "cpu.cfs_quota_us"), _read(folder / "cpu.cfs_period_us")]
        quota, period = _read(folder / "cpu.max").split() or version_1
        if quota.isdigit():
            cpu.append(max(1, int(quota) * MILLI // int(period)))
    return {name: min(found) for name, found in ((CPU, cpu), (MEMORY, memory)) if found}


def parent_for_jobs(proc: Path = PROC_SELF) -> Path | None:
    """Return the cgroup in which groups with a memory limit can be made, if there is one."""
    own = next(_lineage("memory", proc), None)
    if own is None:
        return None
    if (own / "memory.limit_in_bytes").exists():
        return own if os.access(own, os.W_OK) else None
    if own.name == LEAF:
        own = own.parent
        with suppress(OSError):
            (own / "cgroup.subtree_control").write_text("+memory")
    enabled = "memory" in _read(own / "cgroup.subtree_control")
    return own if enabled and os.access(own, os.W_OK) else None


def create(cgroup: str, memory_bytes: int) -> None:
    """Make a cgroup with a memory limit and no swap, so that a job fails and does not thrash."""
    folder = Path(cgroup)
    folder.mkdir(exist_ok=True)
    if (folder / "memory.limit_in_bytes").exists():
        limit, swap, swap_bytes = "limit_in_bytes", "memsw.limit_in_bytes", memory_bytes
    else:
        limit, swap, swap_bytes = "max", "swap.max", 0
    (folder / f"memory.{limit}").write_text(str(memory_bytes))
    with suppress(OSError):  # the kernel may not count swap
        (folder / f"memory.{swap}").write_text(str(swap_bytes))


def enter(cgroup: str) -> None:
    Path(cgroup, "cgroup.procs").write_text(str(os.getpid()))


def members(cgroup: str) -> list[int]:
    # A process of another pid namespace is listed as 0, which `kill` would take for our own group.
    return [int(pid) for pid in _read(Path(cgroup, "cgroup.procs")).split() if pid != "0"]


def ran_out_of_memory(cgroup: str) -> bool:
    return any(
        line.startswith("oom_kill ") and line != "oom_kill 0"
        for name in ("memory.events", "memory.oom_control")
        for line in _read(Path(cgroup, name)).splitlines()
    )


def peak_memory_bytes(cgroup: str) -> int | None:
    text = _read(Path(cgroup, "memory.peak")) or _read(Path(cgroup, "memory.max_usage_in_bytes"))
    return int(text) if text else None


def cpu_us(cgroup: str) -> int | None:
    if nanoseconds := _read(Path(cgroup, "cpuacct.usage")):
        return int(nanoseconds) // 1000
    name, _, rest = _read(Path(cgroup, "cpu.stat")).partition(" ")
    return int(rest.split()[0]) if name == "usage_usec" else None


def of_container(pid_file: str, controller: str) -> str:
    """Return a container's cgroup, or "" if it has none of its own.

    Under version 1, podman can give it one only as root.
    """
    pid = _read(Path(pid_file))
    lineage = _lineage(controller, Path("/proc", pid), seen_by=PROC_SELF)
    own = str(next(lineage, "")) if pid.isdecimal() else ""
    return own if "libpod" in own else ""


def remove(cgroup: str) -> None:
    with suppress(OSError):
        os.rmdir(cgroup)


def _lineage(controller: str, proc: Path, seen_by: Path | None = None) -> Iterator[Path]:
    """Yield a process's cgroup, and then each ancestor that is mounted for it, or for `seen_by`."""
    paths = {}
    for line in _read(proc / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        paths.update(dict.fromkeys(controllers.split(","), Path(path)))
    version_1 = controller in paths
    own = paths.get(controller if version_1 else "")
    for line in _read((seen_by or proc) / "mountinfo").splitlines():
        fields, (kind, *_, options) = line.split(), line.partition(" - ")[2].split()
        root, mount = fields[3:5]
        if version_1:
            wanted = kind == "cgroup" and controller in options.split(",")
        else:
            wanted = kind == "cgroup2"
        if wanted and own and own.is_relative_to(root):
            inside = own.relative_to(root)
            yield from (mount / each for each in (inside, *inside.parents))
            return


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""

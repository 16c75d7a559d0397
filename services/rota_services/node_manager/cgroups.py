"""Reads this process's limits from Linux control groups, and makes groups that limit jobs.

Versions 1 and 2 both work. A job's cgroup is made inside the node-manager's, so it can only narrow
what the node was given. Version 2 lets a cgroup hold processes or limited children, but not both.
There the node-manager must have been started in a leaf named `LEAF`, and jobs become that leaf's
siblings. Or it is given another cgroup for its jobs, whose processes it moves into such a leaf.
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


def parent_for_jobs(proc: Path = PROC_SELF, given: str = "") -> Path | None:
    """Return the cgroup in which groups with a memory limit can be made, if there is one.

    `given` is a cgroup that is delegated for the purpose, as a path from the hierarchy's root.
    """
    if not (lineage := list(_lineage("memory", proc))):
        return None
    own, root = lineage[0], lineage[-1]
    parent = root / given.strip("/") if given else own
    if _is_version_1(parent):
        return parent if os.access(parent, os.W_OK) else None
    if given or own.name == LEAF:
        parent = parent if given else own.parent
        with suppress(OSError):
            _enable_memory(parent)
    enabled = "memory" in _read(parent / "cgroup.subtree_control")
    return parent if enabled and os.access(parent, os.W_OK) else None


def _enable_memory(parent: Path) -> None:
    # Only the root has no type, and it may hold processes beside limited children.
    for pid in _own_members(parent) if (parent / "cgroup.type").exists() else ():
        (parent / LEAF).mkdir(exist_ok=True)
        enter(str(parent / LEAF), pid)
    (parent / "cgroup.subtree_control").write_text("+memory")


def create(cgroup: str, memory_bytes: int) -> None:
    """Make a cgroup. A limit comes with no swap, so that a job fails and does not thrash."""
    folder = Path(cgroup)
    folder.mkdir(exist_ok=True)
    if _is_version_1(folder):
        limit, swap, swap_bytes = "limit_in_bytes", "memsw.limit_in_bytes", memory_bytes
    else:
        limit, swap, swap_bytes = "max", "swap.max", 0
        with suppress(OSError):  # before Linux 4.19
            (folder / "memory.oom.group").write_text("1")
    if memory_bytes:
        (folder / f"memory.{limit}").write_text(str(memory_bytes))
        with suppress(OSError):  # the kernel may not count swap
            (folder / f"memory.{swap}").write_text(str(swap_bytes))


def kills_as_a_group(cgroup: str) -> bool:
    """Return whether the kernel kills all of the cgroup when it kills one process for memory."""
    return _read(Path(cgroup, "memory.oom.group")) == "1"


def enter(cgroup: str, pid: int) -> None:
    Path(cgroup, "cgroup.procs").write_text(str(pid))


def is_with_us(pid: int) -> bool:
    """Return whether the process is in the same cgroups as this one."""
    return _read(Path(f"/proc/{pid}/cgroup")) == _read(PROC_SELF / "cgroup")


def members(cgroup: str) -> list[int]:
    """Return the processes of the cgroup, and of those that its job made inside it."""
    return [pid for folder in _tree(cgroup) for pid in _own_members(folder)]


def kill(cgroup: str) -> None:
    """Kill every member at once, which version 2 can do from Linux 5.14."""
    with suppress(OSError):
        Path(cgroup, "cgroup.kill").write_text("1")


def ran_out_of_memory(cgroup: str) -> bool:
    """Return whether the kernel killed a member for memory, be it the job's or the machine's."""
    return any(_count(folder, "oom_kill") for folder in _tree(cgroup))


def reached_its_limit(cgroup: str) -> bool:
    if not _is_version_1(Path(cgroup)):
        return bool(_count(Path(cgroup), "oom"))
    # Version 1 stops counting failures where swap is limited too, so go by the peak.
    limit = int(_read(Path(cgroup, "memory.limit_in_bytes")) or 0)
    return (peak_memory_bytes(cgroup) or 0) >= limit * 0.95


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
    lineage = _lineage(controller, Path(f"/proc/{pid_in(pid_file)}"), seen_by=PROC_SELF)
    own = str(next(lineage, ""))
    return own if "libpod" in own else ""


def pid_in(pid_file: str) -> int:
    """Return the pid in a file that a job's account wrote, or 0."""
    with suppress(OSError, ValueError):
        file = os.open(pid_file, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            return int(os.read(file, 20))
        finally:
            os.close(file)
    return 0


def remove(cgroup: str) -> None:
    for folder in reversed(_tree(cgroup)):
        with suppress(OSError):
            folder.rmdir()


def _tree(cgroup: str) -> list[Path]:
    """Return the cgroup and all those inside it, parents first."""
    try:
        nested = os.stat(cgroup).st_nlink > 2  # much cheaper than listing its many files
    except OSError:
        return []
    return [Path(each) for each, _, _ in os.walk(cgroup)] if nested else [Path(cgroup)]


def _own_members(folder: Path) -> list[int]:
    # A process of another pid namespace is listed as 0, which `kill` would take for our own group.
    return [int(pid) for pid in _read(folder / "cgroup.procs").split() if pid != "0"]


def _count(folder: Path, event: str) -> int:
    words = (_read(folder / "memory.events") or _read(folder / "memory.oom_control")).split()
    return int(words[words.index(event) + 1]) if event in words else 0


def _is_version_1(folder: Path) -> bool:
    return (folder / "memory.limit_in_bytes").exists()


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

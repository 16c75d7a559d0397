"""Finds and signals a job's processes, whatever group or session they have moved to.

They are its process group, its cgroup if it has one, and every process with its label. The label is
a number kept in the soft limit on file locks, which Linux has ignored since 2.4.25. Unlike a
variable, it survives `env -i` and a daemon's new title. The supervisor adopts its jobs' orphans, so
it need only look at its own children and their descendants, and usually there is none to look at.
Where there are no labels, the `MARKER` variable serves.

The system does not reuse a group's id while the group has a process, so the id is safe to signal
for as long as the group is watched. After a gap in the watch, `find` needs further evidence.
"""

import itertools
import os
import re
import resource
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

import psutil

from rota_events.ulimits import UNLIMITED, get_limit
from rota_services.node_manager.supervisor.protocol import MARKER

# The system gives a process's start by way of the time of boot, in whole seconds.
START_TOLERANCE_S = 2
RLIMIT_LOCKS = 10
READ_BYTES = 1 << 12
CAN_LABEL = sys.platform == "linux" and get_limit(RLIMIT_LOCKS)[1] == UNLIMITED
CAN_LIST_CHILDREN = os.path.exists("/proc/thread-self/children")

_LABEL = re.compile(rb"^Max file locks +(\d+)", re.MULTILINE)
_CAUGHT = re.compile(rb"^SigCgt:\s*([0-9a-f]+)", re.MULTILINE)
_labels = itertools.count((1 << 56) + int.from_bytes(os.urandom(7)))


def new_label() -> int:
    """Return a label that no other job on this machine has, or 0 if there are no labels here."""
    return next(_labels) if CAN_LABEL else 0


def own_children() -> list[int]:
    listing = b""
    while part := os.pread(_children_file(), READ_BYTES, len(listing)):
        listing += part
    return list(map(int, listing.split()))


@cache
def _children_file() -> int:
    """Return the open list of this process's children, which is read as each job ends."""
    return os.open("/proc/thread-self/children", os.O_RDONLY)


def labelled(pids: Iterable[int], label: int) -> list[int]:
    return [pid for pid in pids if _label_of(pid) == label]


def search(label: int, marker: str) -> list[int]:
    """Return the running processes of a job, by looking at every process of the machine."""
    pids = psutil.pids()
    found = labelled(pids, label) if label else [pid for pid in pids if _marker_of(pid) == marker]
    return list(filter(is_running, found))


def with_descendants(roots: Iterable[int]) -> list[int]:
    family = list(roots)
    for pid in family:  # It grows meanwhile.
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                family += map(int, _read(f"/proc/{pid}/task/{thread}/children").split())
    return family


def relabel(pids: Iterable[int], label: int) -> None:
    """Give the label back to any that has lost it, so that it is known once its parent is gone."""
    if sys.platform == "linux" and label:
        for pid in pids:
            with suppress(OSError):
                resource.prlimit(pid, RLIMIT_LOCKS, (label, resource.RLIM_INFINITY))


def send(group: int, others: Iterable[int], number: signal.Signals) -> None:
    """Signal the group, and those of the `others` that are outside it."""
    with suppress(ProcessLookupError, PermissionError):
        if group:
            os.killpg(group, number)
    for pid in others:
        with suppress(ProcessLookupError, PermissionError):
            if os.getpgid(pid) != group:
                os.kill(pid, number)


def handlers_of(number: signal.Signals, pids: Iterable[int]) -> list[int]:
    """Return those of the processes that have a handler for the signal. Only Linux tells."""
    masks = ((pid, _CAUGHT.search(_read(f"/proc/{pid}/status"))) for pid in pids)
    return [pid for pid, mask in masks if mask and int(mask[1], 16) >> (number - 1) & 1]


def exists(group: int) -> bool:
    """Return whether the group has any process, even a zombie."""
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def has_running_member(group: int) -> bool:
    """Return whether the group has a process that is not a zombie.

    This is slower than `exists`, and is for processes that nobody may ever reap.
    """
    return exists(group) and any(
        _group_of(pid) == group and is_running(pid) for pid in psutil.pids()
    )


def find(group: int, started_s: float, marker: str) -> int:
    """Return the group of a job that an earlier supervisor started, or 0 if it is gone.

    `group` is 0 if that supervisor died before it could write the id down.
    """
    with suppress(psutil.Error):
        if group and abs(psutil.Process(group).create_time() - started_s) <= START_TOLERANCE_S:
            return group
    if group and not exists(group):
        return 0
    for pid in psutil.pids():
        found = _group_of(pid)
        if found and group in (0, found) and _marker_of(pid) == marker:
            return found
    return 0


def _marker_of(pid: int) -> str | None:
    with suppress(psutil.Error):
        return psutil.Process(pid).environ().get(MARKER)
    return None


def _label_of(pid: int) -> int | None:
    found = _LABEL.search(_read(f"/proc/{pid}/limits"))
    return int(found[1]) if found else None


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _group_of(pid: int) -> int:
    try:
        return os.getpgid(pid)
    except OSError:
        return 0

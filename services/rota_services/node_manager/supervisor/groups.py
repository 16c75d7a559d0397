"""Signals and finds a job's processes: its process group, and whatever else is in its cgroup.

The system does not reuse a group's id while the group has a process, so the id is safe to signal
for as long as the group is watched. After a gap in the watch, `find` needs further evidence.
"""

import os
import signal
from contextlib import suppress

import psutil

from rota_services.node_manager import cgroups
from rota_services.node_manager.supervisor.protocol import MARKER

# The system gives a process's start by way of the time of boot, in whole seconds.
START_TOLERANCE_S = 2


def send(group: int, cgroup: str, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if group:
            os.killpg(group, number)
    for pid in cgroups.members(cgroup) if cgroup else ():
        with suppress(ProcessLookupError, PermissionError):
            if os.getpgid(pid) != group:
                os.kill(pid, number)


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
        with suppress(psutil.Error):
            found = _group_of(pid)
            if (
                found
                and group in (0, found)
                and psutil.Process(pid).environ().get(MARKER) == marker
            ):
                return found
    return 0


def _group_of(pid: int) -> int:
    try:
        return os.getpgid(pid)
    except OSError:
        return 0

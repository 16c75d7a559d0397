"""Finds what an earlier node-manager left running here, after its folder has been deleted."""

import os
from pathlib import Path

import psutil

from rota_services.node_manager.supervisor.protocol import MARKER


def find_orphans(journal: Path, own_supervisor: int) -> list[str] | None:
    """Return the allocations that have a process on this machine, whichever node started them.

    Returns None while another supervisor of this `journal` lives, since it may have a manager, or
    a job that has cleared its environment.
    """
    found = set()
    for process in psutil.process_iter(["cmdline", "environ"]):
        if process.pid != own_supervisor and os.fspath(journal) in (process.info["cmdline"] or ()):
            return None
        if marker := (process.info["environ"] or {}).get(MARKER):
            found.add(marker.rpartition("/")[2])
    return sorted(each for each in found if each.isprintable())

"""Tells whether a log is on a network file system, where SQLite's locks cannot be trusted."""

import os
from contextlib import suppress
from pathlib import Path

MOUNTS = Path("/proc/self/mountinfo")
NETWORK_TYPES = frozenset(
    """
    9p afs beegfs ceph ceph-fuse cifs dfuse gcsfuse gfs2 glusterfs gpfs juicefs lustre nfs nfs4
    ocfs2 panfs pvfs2 rclone s3fs smb3 sshfs wekafs
    """.split()  # noqa: SIM905
)


def network_file_system(path: Path) -> str:
    """Return the type of the network file system that holds the path or would hold it, or ""."""
    path = path.absolute()
    with suppress(OSError, StopIteration):
        device = os.stat(next(filter(os.path.exists, (path, *path.parents)))).st_dev
        wanted = f"{os.major(device)}:{os.minor(device)}"
        for line in MOUNTS.read_text(errors="replace").split("\n"):
            mount, _, source = line.partition(" - ")
            kind = source.partition(" ")[0].removeprefix("fuse.")
            if kind in NETWORK_TYPES and mount.split(" ")[2] == wanted:
                return kind
    return ""


def network_warning(log: Path) -> str:
    """Return what to tell whoever writes a log at this path, or "" if it is on a local disk."""
    if kind := network_file_system(log):
        return (
            f"{log} is on a network file system ({kind}): a second writer on another machine "
            "would not be noticed, and would damage it"
        )
    return ""

"""Copies all that a head needs into a new folder, from which a cluster can start as it is."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from rota_events.errors import BadInput
from rota_events.folder import LOG_FILE
from rota_events.locks import lock_file
from rota_events.log.chain import Head
from rota_events.log.maintenance import copying
from rota_events.log.sqlite.database import is_database, sync_folder
from rota_events.log.sqlite.reader import LogReader

FOLDERS = ("access/**/*", "pools/*/token")
OF_A_RUNNING_CLUSTER = (
    *(f"{LOG_FILE}*", "*.db-wal", "*.db-shm"),
    *("url", "children.json", "nats.log", "lock", "*.lock", "*.new", "*.pid"),
)


class HeadBackup(NamedTuple):
    """Where the copied log ends, and the paths of all the files within the backup."""

    head: Head
    files: list[str]


def back_up_head(folder: Path, target: Path) -> HeadBackup:
    """Copy the cluster's folder to `target`, which appears only once it is whole and synced."""
    try:
        if target.is_symlink() or (target.exists() and any(target.iterdir())):
            raise BadInput(f"{target} already exists, and is never written over: name a new folder")
        with LogReader(folder / LOG_FILE) as log, ExitStack() as stack:
            target.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            scratch = stack.enter_context(TemporaryDirectory(prefix=".rota-", dir=target.parent))
            draft = Path(scratch, "backup")
            draft.mkdir(0o700)
            head = copying.backup(log, draft / LOG_FILE, with_archives=True)
            if (folder / "access").is_dir():
                stack.enter_context(lock_file(folder / "access" / "lock", wait=True))
            for path in _other_files(folder):
                _copy(path, draft / path.relative_to(folder))
            files = sorted(str(p.relative_to(draft)) for p in draft.rglob("*") if p.is_file())
            for each, _, _ in os.walk(draft):
                sync_folder(Path(each))
            draft.replace(target)
        sync_folder(target.parent)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise BadInput(f"cannot back up to {target}: {where}{error.strerror}") from None
    return HeadBackup(head, files)


def _other_files(folder: Path) -> Iterator[Path]:
    """Yield the keys and every file at the top, where people keep configurations and policies.

    A SQLite file there is an archive, which has been copied, or an earlier backup.
    """
    for pattern in ("*", *FOLDERS):
        for path in folder.glob(pattern):
            passing = any(fnmatch(path.name, each) for each in OF_A_RUNNING_CLUSTER)
            if path.is_file() and not passing and not is_database(path):
                yield path


def _copy(path: Path, copy: Path) -> None:
    for parent in reversed(copy.parents):
        if not parent.exists():
            parent.mkdir(0o700)
    shutil.copy(path, copy)
    with open(copy, "rb") as file:
        os.fsync(file.fileno())

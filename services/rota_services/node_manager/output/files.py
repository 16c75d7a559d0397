"""Names and trims output files. Each attempt and rank has one, for both output and errors."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from rota_events.errors import BadInput
from rota_services.node_manager.folder import file_name

LEAST_OUTPUT_BYTES = 1024
MOST_TAIL_BYTES = 1 << 20
CUT = b"\n[rota: output over the node's limit was dropped here]\n"


@lru_cache(maxsize=1024)  # A start asks twice, and making a path is slow beside a short job.
def output_path(folder: Path, cluster: str, job: str, attempt: int, rank: int = 0) -> Path:
    """Return the path of an attempt's output in the node's `folder`."""
    task = ".".join(map(file_name, job.split(".")))
    return _clusters_folder(folder, cluster) / f"{task}-{attempt}-{rank}.log"


@lru_cache(maxsize=16)
def _clusters_folder(folder: Path, cluster: str) -> Path:
    return folder / "output" / file_name(cluster)


def check_output_limit(limit_bytes: int) -> None:
    """Raise BadInput if `trim` could not keep to the limit. Zero is no limit."""
    if 0 < limit_bytes < LEAST_OUTPUT_BYTES:
        raise BadInput("--max-output is at least 1Ki")


def trim(path: str, limit_bytes: int) -> None:
    """Cut the middle out of a file that is over the limit. The job goes on running."""
    with suppress(OSError):
        if os.stat(path).st_size <= limit_bytes:
            return
        with open(path, "a+b") as file:
            tail_bytes = min(limit_bytes // 4, MOST_TAIL_BYTES)
            file.seek(-tail_bytes, os.SEEK_END)
            tail = file.read(tail_bytes)
            file.truncate(limit_bytes // 2)
            file.write(CUT + tail)

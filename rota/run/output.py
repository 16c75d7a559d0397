"""Reads the output of a run's jobs, which is kept beside its log."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from rota.client.output import check_attempt, check_has_output
from rota_events.errors import BadInput
from rota_events.state.entities import Job
from rota_services.launch.in_process import node_folder_of
from rota_services.node_manager.output.files import output_path
from rota_services.node_manager.output.tail import tail_offset

CHUNK_BYTES = 1 << 20


def read_output(
    log: Path, cluster: str, job: Job, attempt: int | None, rank: int, tail: int | None = None
) -> Iterator[bytes]:
    """Yield the output that an attempt, by default the latest, has written, or its last lines."""
    if not job.attempt:
        _check(log, job, attempt, rank)
        return
    with open_output(log, cluster, job, attempt, rank) as file:
        if tail is not None:
            file.seek(tail_offset(file.fileno(), tail))
        yield from iter(partial(file.read, CHUNK_BYTES), b"")


@contextmanager
def open_output(
    log: Path, cluster: str, job: Job, attempt: int | None, rank: int
) -> Iterator[BinaryIO]:
    """Open an attempt's output. Raises `BadInput` if there is none, or it cannot be read."""
    _check(log, job, attempt, rank)
    path = output_path(node_folder_of(log), cluster, job.id, attempt or job.attempt, rank)
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise BadInput(f"{job.id}: cannot read {path}: {error.strerror}") from None


def _check(log: Path, job: Job, attempt: int | None, rank: int) -> None:
    folder = node_folder_of(log)
    if not folder.is_dir():
        raise BadInput(
            f"there is no folder {folder}, where `rota run` would keep the output; for a cluster's "
            "job, leave out --log"
        )
    check_has_output(job, rank)
    check_attempt(job, attempt)

"""Stops a `rota up` from outside its terminal, by the signal that it already obeys."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from rota_events.errors import BadInput, RotaError
from rota_events.locks import is_locked

LOCK_FILE = "up.lock"
"""Is locked for as long as `rota up` runs, and holds its process id."""
STOP_JOBS_FILE = "stop-jobs"
"""Asks `rota up` to stop the jobs when it stops. It removes the file to say that it has seen it."""

POLL_S = 0.05
SLOW_S = 15.0


def stop_cluster(folder: Path, stop_jobs: bool, note: Callable[[str], None]) -> None:
    """Tell the folder's `rota up` to stop, and return once it has."""
    lock, request = folder / LOCK_FILE, folder / STOP_JOBS_FILE
    if not is_locked(lock):
        if stop_jobs:
            raise RotaError(f"`rota up` is not running in {folder}, so no job was stopped")
        note(f"`rota up` is not running in {folder}")
        return
    process = _holder_of(lock)
    if stop_jobs:
        request.touch()
    with suppress(psutil.NoSuchProcess):
        process.terminate()
    slow_at = time.monotonic() + SLOW_S
    while is_locked(lock) and process.is_running():
        if time.monotonic() > slow_at:
            note(f"waiting for process {process.pid} to stop; its jobs may be using their grace")
            slow_at = float("inf")
        time.sleep(POLL_S)
    if stop_jobs and request.exists():
        request.unlink()
        raise RotaError("the cluster has stopped, but it did not stop its jobs")
    note(f"the cluster in {folder} has stopped")


def _holder_of(lock: Path) -> psutil.Process:
    """Return the process that has the lock open. The id may be of another machine."""
    pid = lock.read_text()
    with suppress(psutil.Error, ValueError):
        process = psutil.Process(int(pid))
        if str(lock.resolve()) in (each.path for each in process.open_files()):
            return process
    raise BadInput(
        f"`rota up` runs in {lock.parent} as process {pid or 'unknown'}, but not as you on this "
        "machine: stop it where it runs"
    )

"""Gives each worker a wall clock of its own, with libfaketime. The machine's is never set."""

from pathlib import Path

import pytest

PLACES = ["lib*/faketime", "lib/*/faketime", "local/lib/faketime"]
OFFSETS_S = [0, 5, -5, 3600, -3600, 86_400, -86_400]


class WorkerClocks:
    def __init__(self, folder):
        found = [
            path for place in PLACES for path in Path("/usr").glob(f"{place}/libfaketimeMT.so.1")
        ]
        if not found:
            pytest.skip("needs libfaketime: scripts/install-system installs it")
        self._library = str(found[0])
        self._folder = folder
        folder.mkdir()

    def environment(self, name):
        """Return the variables for a worker, whose clock is right until it is set."""
        self.set(name, 0)
        return {
            "LD_PRELOAD": self._library,
            "FAKETIME_TIMESTAMP_FILE": str(self._folder / name),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        }

    def clean_up(self, processes):
        """Remove the shared memory that libfaketime leaves behind when a process is killed."""
        for process in processes:
            for name in ("faketime_shm", "sem.faketime_sem"):
                Path(f"/dev/shm/{name}_{process.pid}").unlink(missing_ok=True)

    def set(self, name, offset_s):
        """Put the worker's clock so far ahead of the machine's, within two seconds."""
        draft = self._folder / "draft"
        draft.write_text(f"{offset_s:+d}")
        draft.replace(self._folder / name)

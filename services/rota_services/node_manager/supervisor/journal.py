"""Records the supervisor's jobs in a file, for the supervisor that follows it.

A job is written before its process is started, so a job that is not in the file never ran. The file
is only appended to, and is rewritten when most of it is stale. It is not synced: whatever loses the
page cache also ends the jobs, and the scheduler releases as lost any that the node does not list.
"""

import os
from pathlib import Path
from typing import Literal

import msgspec

from rota_events.inputs import End, Report
from rota_services.node_manager.backends.commands import Forget, Renew
from rota_services.node_manager.supervisor.protocol import ProcessPlan

SPARE_ENTRIES = 4096


class SupervisedJob(msgspec.Struct, kw_only=True, omit_defaults=True, tag="Job", gc=False):
    """The state of one job. Its tag and field names are the journal's format.

    `group` is the process group of the present stage, and `end` is reported after the last stage.
    `kill_at_us` is set from TERM on. `adopted` says that the group is not this supervisor's child.
    `label` is that of its processes, and `moved` says that its plan's `late_cgroup` is in use.
    """

    plan: ProcessPlan
    report: Report
    stage: Literal["prepare", "ready", "run", "cleanup", "ended"]
    group: int = 0
    started_s: float = 0
    adopted: bool = False
    lease_until_us: int | None = None
    kill_at_us: int | None = None
    killed: bool = False
    end: End | None = None
    cleanups: int = 0
    label: int = 0
    moved: bool = False
    warn_at_us: int | None = None

    @property
    def cgroup(self) -> str:
        return self.plan.late_cgroup if self.moved else self.plan.cgroup

    def renew(self, until_us: int) -> None:
        if self.lease_until_us is not None:
            self.lease_until_us = max(self.lease_until_us, until_us)


JournalEntry = SupervisedJob | Forget | Renew


class Journal:
    """The jobs, and their file. `jobs` is the truth, and the file matches it while `intact`."""

    def __init__(self, path: Path) -> None:
        self.jobs: dict[str, SupervisedJob] = {}
        self.intact = True
        self._name = path.name
        self._folder = os.open(path.parent, os.O_RDONLY)  # it may be moved while jobs run
        self._encode = msgspec.json.Encoder().encode
        self._file = self._open(self._name, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        lines = path.read_bytes().split(b"\n")
        self._entries = len(lines)
        decode = msgspec.json.Decoder(JournalEntry).decode
        for line in lines:
            try:
                self._apply(decode(line))
            except msgspec.DecodeError:
                continue  # torn by a crash or a full disk

    def write(self, entry: JournalEntry) -> bool:
        """Apply the entry to `jobs`, and return whether it also reached the file."""
        self._apply(entry)
        self._entries += 1
        try:
            if self.intact and self._entries < SPARE_ENTRIES + 4 * len(self.jobs):
                line = b"\n" + self._encode(entry)
                self.intact = os.write(self._file, line) == len(line)
            else:
                self._rewrite()
        except OSError:
            self.intact = False
        return self.intact

    def _apply(self, entry: JournalEntry) -> None:
        if isinstance(entry, SupervisedJob):
            self.jobs[entry.plan.allocation] = entry
        elif isinstance(entry, Forget):
            self.jobs.pop(entry.allocation, None)
        else:
            for job in self.jobs.values():
                job.renew(entry.lease_until_us)

    def _open(self, name: str, flags: int) -> int:
        return os.open(name, flags, 0o600, dir_fd=self._folder)

    def _rewrite(self) -> None:
        with open(f"{self._name}.new", "wb", opener=self._open) as draft:
            draft.write(b"\n".join(map(self._encode, self.jobs.values())))
        os.replace(draft.name, self._name, src_dir_fd=self._folder, dst_dir_fd=self._folder)
        file = self._open(self._name, os.O_WRONLY | os.O_APPEND)
        os.close(self._file)
        self._file, self._entries, self.intact = file, len(self.jobs), True

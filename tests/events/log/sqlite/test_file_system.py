"""A log where locks hold only within one machine, as on some network file systems."""

import os
import shutil
import subprocess
import sys

import pytest

from rota.doctor.machine import check_folder
from rota_events.errors import BadInput
from rota_events.log.maintenance.archiving import archive
from rota_events.log.sqlite import file_system
from rota_events.log.sqlite.reader import LogReader
from tests.support.cluster import Cluster, eventually

# SQLite's own table of system calls lets a process lose sight of every other one's locks.
CHECK_WITHOUT_LOCKS = """
import _sqlite3, ctypes, fcntl, sys
from ctypes import CFUNCTYPE, c_char_p, c_int, c_short, c_void_p

@CFUNCTYPE(c_int, c_int, c_int, c_void_p)
def no_locks(file, command, lock):
    if command == fcntl.F_GETLK:
        c_short.from_address(lock).value = fcntl.F_UNLCK
    return 0

try:
    find = ctypes.CDLL(getattr(_sqlite3, "__file__", None)).sqlite3_vfs_find
except AttributeError:
    sys.exit(77)
find.restype = c_void_p
vfs = find(None)
set_system_call = c_void_p.from_address(vfs + 16 + 16 * 8).value
replace = CFUNCTYPE(c_int, c_void_p, c_char_p, c_void_p)(set_system_call)
assert replace(vfs, b"fcntl", ctypes.cast(no_locks, c_void_p)) == 0

from rota.cli.main import main
main()
"""


@pytest.fixture
def nfs(tmp_path, monkeypatch):
    device = tmp_path.stat().st_dev
    mounts = tmp_path / "mountinfo"
    mounts.write_text(
        f"36 35 {os.major(device)}:{os.minor(device)} / /home rw shared:1 - nfs4 srv:/home rw\n"
    )
    monkeypatch.setattr(file_system, "MOUNTS", mounts)


def test_a_reader_that_sees_no_locks_loses_no_later_record(tmp_path):
    with Cluster(tmp_path / "c").up() as cluster:
        log = cluster.folder / "log.db"
        checked = subprocess.run([sys.executable, "-c", CHECK_WITHOUT_LOCKS, "check", log])
        if checked.returncode == 77:
            pytest.skip("this Python hides SQLite's functions")
        assert checked.returncode == 0
        cluster.rota("submit", "--wait", "--", "true")
        (tmp_path / "crashed").mkdir()
        for each in cluster.folder.glob("log.db*"):
            shutil.copy(each, tmp_path / "crashed")
    with LogReader(tmp_path / "crashed/log.db") as crashed:
        assert "job.finished" in {each.fact.type for each in crashed.entries()}


def test_a_live_log_on_a_network_is_read_and_warned_of_and_not_archived(tmp_path, nfs):
    with Cluster(tmp_path / "c").up() as cluster, LogReader(cluster.folder / "log.db") as log:
        assert log.head.seq > 0
        with pytest.raises(BadInput, match="stop its scheduler first"):
            archive(log, log.head.seq)
    notes = [each for each in check_folder(tmp_path / "not yet") if "nfs4" in str(each)]
    assert len(notes) == 1


def test_a_scheduler_and_a_run_warn_of_a_log_on_a_network(tmp_path, nfs):
    patch = f"import {file_system.__name__} as f; f.MOUNTS = f.Path({str(file_system.MOUNTS)!r})"
    rota = [sys.executable, "-c", f"{patch}\nfrom rota.cli.main import main\nmain()"]
    (tmp_path / "jobs.yaml").write_text("- command: 'true'")
    done = subprocess.run([*rota, "run", "jobs.yaml"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "nfs4" in done.stderr and "--log" in done.stderr
    with Cluster(tmp_path / "c").bare() as cluster:
        cluster.spawn([*rota, "scheduler"])
        eventually(lambda: "nfs4" in cluster.output.read_text(), "the warning")


def test_a_local_disk_is_not_warned_of(tmp_path):
    assert file_system.network_warning(tmp_path / "log.db") == ""

import fcntl
import subprocess
import sys

import pytest

from rota_events.locks import is_locked, lock_file


def test_a_second_holder_is_refused_until_the_first_closes(tmp_path):
    path = tmp_path / "lock"
    assert not is_locked(path)
    with lock_file(path) as file:
        print("holder", file=file, flush=True)
        with pytest.raises(BlockingIOError):
            lock_file(path)
        assert is_locked(path)
        assert path.read_text() == "holder\n"
    assert not is_locked(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_child_keeps_the_lock_that_it_inherits_until_it_dies(tmp_path):
    path = tmp_path / "lock"
    with lock_file(path) as file:
        command = [sys.executable, "-c", "input()"]
        child = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[file.fileno()])
    with child:
        assert is_locked(path)
        child.kill()
        lock_file(path, wait=True).close()


def test_a_file_removed_by_its_last_holder_is_not_taken_for_the_lock(tmp_path, monkeypatch):
    path, flock = tmp_path / "lock", fcntl.flock

    def remove_then_lock(*arguments):
        monkeypatch.undo()
        path.unlink()
        flock(*arguments)

    monkeypatch.setattr(fcntl, "flock", remove_then_lock)
    with lock_file(path):
        assert is_locked(path)

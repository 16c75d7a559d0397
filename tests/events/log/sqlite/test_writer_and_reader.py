import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from msgspec.structs import replace

from rota_events.errors import BadInput
from rota_events.facts import Submitted
from rota_events.log.chain import seal
from rota_events.log.maintenance.verifying import verify
from rota_events.log.source import Source
from rota_events.log.sqlite.database import LogInUse, WriteFailed
from rota_events.log.sqlite.reader import LogReader
from rota_events.log.sqlite.writer import LogWriter, fold_record
from rota_events.state import State
from rota_events.state.finished import MemoryHistory
from tests.support.logs import assert_clean
from tests.support.sample_logs import busy_entries, busy_links, rota, sql


def folded():
    state = State()
    return state, [(link, fold_record(state, link.record)) for link in busy_links()]


def assert_sound(path):
    with Source(path, pytest.fail) as source:
        assert verify(source).damage is None


def test_a_restart_at_any_record_restores_the_same_state(tmp_path):
    path, state = tmp_path / "log.db", State()
    for link in busy_links():
        with LogWriter(path, snapshot_every_bytes=2000) as log:
            assert log.restore().snapshot == state.snapshot
            log.append(link.stored, link.record, fold_record(state, link.record))
            if log.snapshot_due:
                log.save_snapshot(state)
    [(snapshots, weight)] = sql(path, "SELECT count(*), sum(size) FROM snapshots")
    assert snapshots > 2
    assert weight < 1.5 * sum(len(link.stored) for link in busy_links())
    assert assert_clean(path) == busy_entries()
    assert_sound(path)
    assert [each.name for each in tmp_path.iterdir()] == ["log.db"]


def test_the_index_answers_as_the_history_in_memory_does(busy):
    memory = MemoryHistory()
    for link, finished in folded()[1]:
        memory.add(link.record.facts, finished)
    submitted = [entry.fact for entry in busy_entries() if isinstance(entry.fact, Submitted)]
    with LogReader(busy) as log:
        for fact in submitted:
            assert log.keyed(fact.user, fact.key) == memory.keyed(fact.user, fact.key)
            for ref in (fact.job, fact.name, "nobody", "\udcff"):
                for user in (fact.user, "another"):
                    assert log.finished(ref, user) == memory.finished(ref, user)
        assert any(log.keyed(fact.user, fact.key) for fact in submitted)
        assert list(log.finished_jobs()) == list(memory.jobs.values())
        assert [task.index for task in log.finished_tasks("j2")] == list(range(20))


def test_an_append_may_be_repeated_but_cannot_fork(tmp_path):
    first, second, third = busy_links()[:3]
    with LogWriter(tmp_path / "log.db") as log:
        for link in (first, second, second):
            log.append(link.stored, link.record)
        fork = seal(replace(second.record, epoch=9))
        for wrong in (fork, seal(replace(third.record, previous=fork.hash))):
            with pytest.raises(ValueError, match="cannot be appended"):
                log.append(wrong.stored, wrong.record)
        assert list(log.links()) == [first, second]


def test_one_writer_private_files_and_readers_beside_it(tmp_path):
    path = tmp_path / "odd ?#% name.db"
    (tmp_path / "link.db").symlink_to(path)
    with LogWriter(path) as log, LogReader(path) as reader, ThreadPoolExecutor(1) as thread:
        with pytest.raises(LogInUse):
            LogWriter(tmp_path / "link.db")
        writing = thread.submit(lambda: [log.append_all([each]) for each in folded()[1]])
        while not writing.done():
            links = list(reader.links())
            assert links == busy_links()[: len(links)]
        assert writing.result()[-1] == reader.head == busy_links()[-1].head
        assert {each.stat().st_mode & 0o777 for each in tmp_path.iterdir()} == {0o600}
    LogWriter(path).close()


def test_reading_in_the_writers_process_does_not_unlock_its_file(tmp_path):
    """A plain open and close would, and the next reader to leave would delete the live WAL."""
    path, (first, *rest) = tmp_path / "log.db", folded()[1]
    with LogWriter(path) as log:
        log.append_all([first])
        assert_clean(path)
        rota("log", "verify", path)
        log.append_all(rest)
        assert rota("log", "export", path).stdout.count(b"\n") == len(busy_entries())


def test_what_was_committed_survives_a_kill(busy, tmp_path):
    script = """if True:
        import os, sys
        from rota_events.log.sqlite.writer import *
        log, state = LogWriter(sys.argv[2]), State()
        for link in LogReader(sys.argv[1]).links():
            log.append(link.stored, link.record, fold_record(state, link.record))
        os.kill(os.getpid(), 9)
    """
    path = tmp_path / "killed.db"
    assert subprocess.run([sys.executable, "-c", script, busy, path]).returncode == -9
    with LogWriter(path) as log:
        assert log.restore().snapshot == folded()[0].snapshot


@contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("room", [0, 5000, 8240])
def test_a_full_disk_commits_nothing_and_the_same_append_works_later(tmp_path, room):
    path, state = tmp_path / "log.db", State()
    with LogWriter(path) as log:
        for link in busy_links():
            before, finished = log.head, fold_record(state, link.record)
            limit = Path(f"{path}-wal").stat().st_size + room
            with pytest.raises(WriteFailed), files_limited_to(limit):
                log.append(link.stored, link.record, finished)
                log.save_snapshot(state)
            with LogReader(path) as reader:
                assert reader.head == log.head
            assert log.head == before or room == 8240
            assert log.append(link.stored, link.record, finished) == link.head
    assert assert_clean(path) == busy_entries()
    assert_sound(path)


def test_a_log_is_read_on_a_full_disk(busy):
    with files_limited_to(0), LogReader(busy) as log:
        entries = list(log.entries())
    assert entries == busy_entries()


def test_a_log_is_read_in_a_read_only_folder(busy):
    script = """if True:
        import os, sys
        import rota_events.log.formats.sqlite  # It could not be loaded after the chroot.
        from rota_events.log.source import read_entries
        if not os.getuid():
            os.chroot(sys.argv[1])
            os.setuid(65534)
            sys.argv[1] = "/"
        print(len(list(read_entries(os.path.join(sys.argv[1], "log.db"), print))))
    """
    busy.chmod(0o444)
    busy.parent.chmod(0o555)
    try:
        result = subprocess.run([sys.executable, "-c", script, busy.parent], capture_output=True)
    finally:
        busy.parent.chmod(0o700)
    if b"Operation not permitted" in result.stderr:
        pytest.skip("root ignores permissions, and may not give up being root here")
    assert result.stdout == b"%d\n" % len(busy_entries()), result.stderr
    assert os.listdir(busy.parent) == ["log.db"]


@pytest.mark.parametrize("kind", [LogWriter, LogReader])
def test_a_newer_format_and_other_files_are_refused_unchanged(busy, tmp_path, kind):
    sql(busy, "PRAGMA user_version = 7")
    sql(tmp_path / "other.db", "CREATE TABLE mine (x)")
    (tmp_path / "notes.txt").write_text("some notes\n" * 50)
    for name, message in {
        "log.db": "has log format 7, and this Rota reads up to format 1",
        "other.db": "is not a Rota log",
        "notes.txt": "is not a SQLite log",
    }.items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(BadInput, match=message):
            kind(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_a_log_of_the_first_format_opens():
    """Never regenerate this file: it stands for the logs that users already have."""
    with Source(Path(__file__).with_name("format-1.db.gz"), pytest.fail) as source:
        sound, damage = verify(source)
        assert damage is None
        assert len(assert_clean(source.entries())) == sound.seq > 200
        assert source.log.finished("secret-bad").exit_code == 3

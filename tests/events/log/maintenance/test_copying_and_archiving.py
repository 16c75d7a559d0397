"""Export, import, follow, backup and archive."""

import json
import signal
import subprocess
import sys

import pytest

from rota_events.log.formats.jsonl import fact_lines
from rota_events.log.maintenance.archiving import archive
from rota_events.log.maintenance.copying import backup
from rota_events.log.maintenance.verifying import verify
from rota_events.log.source import Source
from rota_events.log.sqlite.reader import LogReader, MissingArchive
from rota_events.log.sqlite.writer import LogWriter, fold_record
from rota_events.protocol.views import view_cluster
from rota_events.state import State
from rota_replay.inspect.time_travel import LogReplayer, Position
from tests.support.cluster import Cluster
from tests.support.logs import assert_clean
from tests.support.sample_logs import busy_entries, busy_links, rota, sql


def append(log, state, links):
    log.append_all((link, fold_record(state, link.record)) for link in links)


def view_at(path, seq, **options):
    with Source(path, pytest.fail) as source:
        return view_cluster(*LogReplayer(source).state_and_finished(Position(seq), **options))


def test_a_full_export_imports_to_the_same_records(busy, tmp_path):
    full, copy = rota("log", "export", busy, "--full").stdout, tmp_path / "new/log.db"
    rota("log", "import", "--dir", copy.parent, input=full)
    for table in ("records", "head", "finished", "keys"):
        assert sql(copy, f"SELECT * FROM {table}") == sql(busy, f"SELECT * FROM {table}")
    assert copy.stat().st_mode & 0o777 == 0o600
    assert b"exists" in rota("log", "import", "-o", copy, input=full, status=2).stderr
    cut = full[: full.rindex(b'{"seq"')]
    rota("log", "import", "-o", copy.with_name("cut.db"), input=cut, status=2)
    assert list(copy.parent.iterdir()) == [copy]


def test_plain_facts_import_to_a_log_with_no_inputs(busy, tmp_path):
    facts, copy = rota("log", "export", busy).stdout, tmp_path / "copy.db"
    assert b"no inputs" in rota("log", "import", "-o", copy, input=facts).stderr
    assert assert_clean(copy) == busy_entries()
    assert b"no inputs" in rota("replay", copy, "--decide", status=2).stderr
    gap = b"".join(fact_lines(busy_entries()[::2]))
    refusal = rota("log", "import", "-o", tmp_path / "gap.db", input=gap, status=2)
    assert b"fact 3 is not number 2" in refusal.stderr


def test_follow_prints_each_fact_once_as_it_commits(tmp_path):
    command = [sys.executable, "-m", "rota", "log", "follow", "--dir", tmp_path, "--after", "2"]
    state = State()
    with LogWriter(tmp_path / "log.db") as log:
        append(log, state, busy_links()[:5])
        with subprocess.Popen(command, stdout=subprocess.PIPE) as follower:
            try:
                lines = [follower.stdout.readline() for _ in range(state.seq - 2)]
                append(log, state, busy_links()[5:])
                lines += [follower.stdout.readline() for _ in range(state.seq - 2 - len(lines))]
            finally:
                follower.send_signal(signal.SIGTERM)
            assert follower.stdout.read() == b""
    assert lines == list(fact_lines(busy_entries()[2:]))


def test_a_backup_beside_the_writer_is_one_whole_file(tmp_path):
    state, copy = State(), tmp_path / "elsewhere/copy.db"
    with LogWriter(tmp_path / "log.db") as log:
        append(log, state, busy_links()[:30])
        report = json.loads(rota("log", "backup", "--dir", tmp_path, "-o", copy, "--json").stdout)
    assert report["hash"] == busy_links()[29].hash
    assert list(copy.parent.iterdir()) == [copy]
    assert copy.stat().st_mode & 0o777 == 0o600
    with LogWriter(copy) as log:
        assert log.restore().snapshot == state.snapshot


def test_a_backup_can_go_to_standard_output(busy, tmp_path):
    (copy := tmp_path / "piped.db").write_bytes(rota("log", "backup", busy, "-o", "-").stdout)
    assert assert_clean(copy) == busy_entries()
    assert rota("log", "backup", busy, "-o", "-", "--json", status=2).stdout == b""


def test_archives_replay_and_a_scheduler_needs_none(busy, tmp_path):
    path, state, moved = tmp_path / "live/log.db", State(), []
    away = tmp_path / "away"
    away.mkdir()
    with LogWriter(path) as log:
        for links in (busy_links()[:20], busy_links()[20:40]):
            append(log, state, links)
            with LogReader(path) as reader:
                moved.append(archive(reader, state.seq))
                assert archive(reader, state.seq) is None
        assert [each[1:] for each in moved] == [(1, 19), (20, 39)]
        assert sql(path, "SELECT number FROM records") == [(40,)]
        assert assert_clean(path) == busy_entries()[: state.seq]
        with Source(path, pytest.fail) as source:
            assert verify(source) == (log.head, None)
        backup(log, tmp_path / "copy.db")
        assert assert_clean(tmp_path / "copy.db") == busy_entries()[: state.seq]
    for file, _, last in moved:
        seq = busy_links()[last - 1].record.seq
        assert view_at(file, seq) == view_at(path, seq) == view_at(busy, seq)

    for each in moved:
        each.file.rename(away / each.file.name)
    with LogWriter(path) as log:
        assert log.restore().snapshot == state.snapshot
        append(log, state, busy_links()[40:])
        log.save_snapshot(state)
    assert view_at(path, state.seq) == view_at(busy, state.seq)
    with pytest.raises(MissingArchive, match=r"records 1 to 19 .* put it back"):
        assert_clean(path)
    assert b"Only the records still in the log" in rota("log", "verify", path).stderr
    assert view_at(away / moved[1].file.name, seq) == view_at(busy, seq)


def test_archive_as_a_command_frees_the_space(busy):
    size = busy.stat().st_size
    report = json.loads(rota("log", "archive", busy, "--before", "-130s", "--json").stdout)
    assert report["file"] == str(busy.with_name(f"log.1-{report['last']}.db"))
    assert busy.stat().st_size < size
    assert assert_clean(busy) == busy_entries()


def test_a_live_cluster_is_read_through_its_url(tmp_path):
    with Cluster(tmp_path / "c").up("--cpu", "1") as cluster:
        secrets = ("--name", "secret", "--env", "SECRET=secret", "--key", "secret")
        cluster.rota("submit", "--wait", *secrets, "--", "echo", "secret")
        url = ("--url", (cluster.folder / "url").read_text().strip())
        assert cluster.json("replay", *url)["jobs"] == cluster.json("jobs", "--all")
        assert cluster.json("replay", "--decide", *url)["same"]
        cluster.rota("log", "backup", "-o", tmp_path / "copy.db", *url)
        exported = cluster.rota("log", "export").stdout.splitlines()
        follower = cluster.spawn(
            [sys.executable, "-m", "rota", "log", "follow", *url], stdout=subprocess.PIPE
        )
        assert [follower.stdout.readline().decode().strip() for _ in exported] == exported
        redacted = cluster.rota("log", "export", "--full", "--redact").stdout
        assert "secret" not in redacted.lower()
        assert "/" not in redacted
        cluster.rota("replay", "-", "--decide", input=redacted)
    assert len(assert_clean(tmp_path / "copy.db")) == len(exported)

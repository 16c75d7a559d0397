"""Logs, archives, exports and folders that the released version wrote still open, whole."""

import json
import sqlite3
import tarfile
from contextlib import closing

import pytest

from rota.pytest_plugin import assert_clean
from rota.pytest_plugin.live import Cluster, eventually

from .stored import FIXTURES, NODE_MANAGER, RUN, rota, rota_json, start_workers


def unpack(name, folder):
    with tarfile.open(FIXTURES / f"{name}.tar.gz") as archive:
        for member in archive:
            path = folder / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())


def narrowed(today, released):
    """Return today's JSON without the fields that were added since the release."""
    if isinstance(today, dict) and isinstance(released, dict):
        return {key: narrowed(today[key], released[key]) for key in released if key in today}
    if isinstance(today, list) and isinstance(released, list) and len(today) == len(released):
        return list(map(narrowed, today, released))
    return today


def corrected(released):
    """Return the released JSON with its one wrong result put right.

    A parent queue counted the running jobs of its children, but not their queued ones.
    """
    if "queues" not in released:
        return released
    queues = [
        parent | {"queued": sum(e["queued"] for e in released["queues"] if is_within(e, parent))}
        for parent in released["queues"]
    ]
    return released | {"queues": queues}


def is_within(queue, parent):
    return f"{queue['queue']}.".startswith(f"{parent['queue']}.")


def assert_prints(released, *arguments):
    assert narrowed(rota_json(*arguments), released) == corrected(released)


def sql(log, statement):
    with closing(sqlite3.connect(log)) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def printed(tmp_path, monkeypatch):
    """What the released version printed about the logs, which lie in the current folder."""
    unpack("logs", tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads((tmp_path / "printed.json").read_text())


@pytest.mark.parametrize("log", ["log.db", "archived.db", "full.jsonl", "plain.jsonl"])
def test_a_log_checks_and_replays_as_it_did(printed, log):
    if log != "plain.jsonl":
        assert_prints(printed["verify"], "log", "verify", log)
    assert_prints(printed["check"], "check", log)
    assert_prints(printed["replay"], "replay", log)


def test_an_archive_replays_without_its_log(printed, tmp_path):
    (tmp_path / "archived.db").unlink()
    assert_prints(printed["replay archive"], "replay", "archive.db", "--unfinished")


def test_a_log_exports_every_field_that_it_did(printed, tmp_path):
    released = list(map(json.loads, (tmp_path / "plain.jsonl").read_text().splitlines()))
    today = list(map(json.loads, rota("log", "export", "log.db").splitlines()))
    assert narrowed(today, released) == released


def test_a_full_export_imports_with_the_same_hashes(printed):
    rota("log", "import", "full.jsonl", "-o", "imported.db")
    assert_prints(printed["verify"], "log", "verify", "imported.db")


def test_snapshots_are_used_and_hold_the_whole_state(printed):
    """Record 2 is spoilt, so only a snapshot can give a state that comes after it."""
    sql("log.db", "UPDATE records SET body = x'00' WHERE number = 2")
    for seq, released in list(printed["replay at"].items())[1:]:
        assert_prints(released, "replay", "log.db", "--at", seq)
    assert_prints(printed["replay"], "replay", "log.db")
    sql("log.db", "DELETE FROM snapshots")
    rota("replay", "log.db", status=2)


def test_a_half_done_run_resumes(tmp_path):
    unpack("run", tmp_path)
    log = tmp_path / ".rota/jobs.db"
    before = assert_clean(log)
    rota(*RUN, cwd=tmp_path)
    entries = assert_clean(log)
    assert entries[: len(before)] == before
    started = [e.fact.job for e in entries[len(before) :] if e.fact.type == "allocation.made"]
    assert started == ["j2.2", "j2.3", "j3"]
    assert {job["state"] for job in rota_json("replay", log)["jobs"]} == {"succeeded"}
    assert rota("logs", "first", "--log", log) == "first ran\n"
    assert rota("logs", "last", "--log", log) == "last ran\n"


def test_a_node_manager_takes_its_folder_back(tmp_path):
    unpack("node", tmp_path / "cluster")
    with Cluster(tmp_path / "cluster") as cluster:
        start_workers(cluster)
        cluster.worker(*NODE_MANAGER)
        eventually(lambda: not cluster.rota("nodes", status=None).returncode, "the scheduler")
        [job] = json.loads(cluster.rota("wait", "unreported", "--json", status=1).stdout)
        assert (job["state"], job["exit_code"], job["attempt"]) == ("failed", 3, 1)
        assert cluster.rota("logs", "done").stdout == "done before the upgrade\n"
        assert cluster.rota("logs", "unreported").stdout == "nobody was listening\n"
        assert cluster.rota("logs", "running", "--attempt", 1).stdout == "still running\n"
        assert len(cluster.facts("node.joined")) == 1
        eventually(lambda: len(cluster.facts("allocation.released")) == 3, "the dead job's end")
        ends = {fact.allocation: fact.reason for fact in cluster.facts("allocation.released")}
        assert ends == {"a1": "exited", "a2": "exited", "a3": "vanished"}

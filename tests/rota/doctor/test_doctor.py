import json
import shutil
import sqlite3
import subprocess
import sys
from collections import namedtuple
from contextlib import closing

from rota.doctor import machine
from rota.doctor.cluster import check_nodes
from rota_events.protocol.views import NodeView
from rota_events.version import VERSION
from rota_services.access.members import MemberRegistry
from rota_services.access.servers import KEY_FILE
from rota_services.monitoring.addresses import live_workers
from tests.support.cluster import Cluster, eventually


def problems(cluster, *options):
    """By check. Every problem must come with a fix, and make the exit status 1."""
    ran = cluster.rota("doctor", "--json", *options, status=None)
    report = json.loads(ran.stdout)
    found = [each for each in report["findings"] if each["status"] == "problem"]
    assert all(each["fix"] for each in found)
    assert (ran.returncode, report["ok"]) == ((1, False) if found else (0, True))
    return {each["check"]: f"{each['message']}; {each['fix']}" for each in found}


def test_a_sound_cluster_passes_and_each_fault_is_named(tmp_path):
    with Cluster(tmp_path / "c").up("--cpu", "1", "--nodes", "2") as cluster:
        eventually(lambda: not problems(cluster, "--quick"))
        checks = {line.split()[1] for line in cluster.rota("doctor").stdout.splitlines()}
        assert checks >= {"nats-server", "folder", "disk", "secrets", "log", "server", "jetstream"}
        assert checks >= {"queue-watcher", "scheduler", "nodes", "jobs", "memory", "containers"}
        assert "job" in checks

        config = tmp_path / "config.yaml"
        config.write_text(
            "node_timeout: 2s\n"
            "pools: {p: {provider: command, capacity: {cpu: 2}, options: {list: 'true',"
            " destroy: 'true', create: 'echo no more vCPUs >&2; exit 80'}}}"
        )
        cluster.rota("config", "apply", config)
        for options in (["--cpu", "2"], ["--cpu", "99"], ["--after", "j2"]):
            cluster.rota("submit", *options, "--", "true")
        cluster.rota("node", "hold", "local-1")
        cluster.children()["local-2"].suspend()
        eventually(lambda: cluster.facts("pool.blocked"))
        eventually(lambda: "local-2" in [fact.node for fact in cluster.facts("node.lost")])
        for path in (cluster.folder / "listen").glob("node-local-2@*"):
            path.unlink()  # or the doctor would wait for the frozen one's answer
        cluster.folder.chmod(0o777)
        (cluster.folder / "token").chmod(0o644)

        found = problems(cluster)
        assert sorted(found) == ["folder", "jobs", "nodes", "pools", "secrets"]
        assert found["jobs"].startswith("j2 cannot start: no node could ever hold it")
        assert "rota node remove local-2" in found["nodes"]
        assert "quota" in found["pools"] and "no more vCPUs" in found["pools"]
        assert found["secrets"].endswith(f"chmod 600 {cluster.folder / 'token'}")


def test_a_real_node_of_another_version_gets_a_note():
    def node(name, version, state="up", test=False):
        empty = {"capacity": {}, "allocated": {}, "jobs": [], "labels": {}, "gpus": []}
        return NodeView(
            node=name, state=state, pool=None, reason="", test=test, version=version, **empty
        )

    nodes = [node("old", ""), node("same", VERSION), node("next", "9.0")]
    nodes += [node("fake", "", test=True), node("coming", "", state="booting")]
    note, fine = check_nodes(nodes, has_pools=False)
    assert (note.status, fine.status) == ("note", "ok")
    assert note.message.endswith("runs on old, next")


def test_missing_workers_and_a_damaged_log(tmp_path):
    with Cluster(tmp_path / "c") as cluster:
        assert list(problems(cluster)) == ["server"]
        assert "no worker" in problems(cluster, "--quick")["worker"]
        cluster.bare()
        assert sorted(problems(cluster)) == ["queue-watcher", "scheduler"]
        scheduler = cluster.worker("scheduler")
        eventually(lambda: not problems(cluster, "--quick"))
        scheduler.terminate()
        scheduler.wait()
        cluster.stop()
        damaged = tmp_path / "damaged"
        damaged.mkdir()
        with closing(sqlite3.connect(cluster.log)) as log:
            log.execute("VACUUM INTO ?", [str(damaged / "log.db")])
        data = (damaged / "log.db").read_bytes()
        assert b"leader.elected" in data
        (damaged / "log.db").write_bytes(data.replace(b"leader.elected", b"leader.ejected"))
        assert "record 1" in problems(cluster, "--dir", damaged)["log"]


def test_a_server_without_jetstream(tmp_path):
    with Cluster(tmp_path / "c").bare() as cluster:
        cluster.stop()
        conf = cluster.folder / "nats.conf"
        before, found, _ = conf.read_text().partition("jetstream")
        assert found
        conf.write_text(before)
        cluster.spawn([cluster.process.args[0], "--config", conf])
        cluster.worker("queue-watcher")
        eventually(lambda: live_workers(cluster.folder))
        eventually(lambda: "work queue" in problems(cluster, "--quick").get("worker", ""))
        assert "--jetstream" in problems(cluster)["jetstream"]


def test_a_full_disk_and_missing_programs(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(5 << 20))
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    _, disk = machine.check_folder(tmp_path)
    assert (disk.status, disk.message) == ("problem", "only 5 MiB is free")
    assert "apt-get install" in machine.check_nats_server().fix
    assert "sbatch" in machine.check_slurm().message
    assert machine.check_containers().status == "note"


def test_a_python_that_can_start_no_job_is_a_problem(tmp_path):
    with Cluster(tmp_path / "c") as cluster:
        assert "job" not in problems(cluster)
        cluster.env["PYTHONPATH"] = str(tmp_path)
        broken = "import os; os.posix_spawn = lambda *_, **__: 1 / 0"
        (tmp_path / "sitecustomize.py").write_text(broken)
        assert "ZeroDivisionError" in problems(cluster)["job"]


def test_the_quick_form_loads_nothing_slow(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "rota", "doctor", "--quick"]
    ran = subprocess.run([*command, "--dir", tmp_path], capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "typer" in loaded and not loaded & {"nats", "structlog", "prometheus_client", "psutil"}


def test_every_key_of_a_cluster_with_members_is_looked_at(tmp_path):
    Cluster(tmp_path / "c").rota("cluster", "init", "127.0.0.1")
    register = MemberRegistry(tmp_path / "c")
    keys = [register.local_node("n1"), register.nats_folder / KEY_FILE]
    assert [each.status for each in machine.check_secrets(register.folder)] == ["ok"]
    for key in keys:
        key.chmod(0o644)
    [finding] = machine.check_secrets(register.folder)
    assert all(str(key) in finding.fix for key in keys)

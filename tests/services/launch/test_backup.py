"""`rota backup`, and a head with members that starts again from nothing else."""

import getpass
import shutil

from tests.support.cluster import eventually
from tests.support.lab import Lab

ME = getpass.getuser()


def test_a_lost_head_is_restored_and_its_members_and_running_jobs_go_on(tmp_path):
    saved, archive = tmp_path / "saved", tmp_path / "far away.db"
    with Lab(tmp_path / "head") as lab:
        lab.init().add(**{ME: "submitter"}, gpu1="node").up("--nodes", "0")
        lab.node("gpu1")
        lab.run_as(ME, "submit", "--wait", "--", "true")
        lab.rota("log", "archive", "-o", archive)
        waits = f"until [ -e {tmp_path}/go ]; do sleep 0.05; done; exit 7"
        lab.run_as(ME, "submit", "--", "sh", "-c", waits)
        eventually(lambda: [job["state"] for job in lab.json("jobs")] == ["running"])
        (lab.folder / "cluster.yaml").write_text("queues: {}")

        files = lab.json("backup", "-o", saved)["files"]
        assert {"log.db", "cluster.yaml", "credentials", "access/nats/server.key"} <= set(files)
        assert not {"url", "up.lock", "log.db-wal", "log.db.lock"} & set(files)
        assert not saved.stat().st_mode & 0o077
        assert "never written over" in lab.rota("backup", "-o", saved, status=2).stderr

        lab.stop()
        shutil.rmtree(lab.folder)
        archive.unlink()
        shutil.copytree(saved, lab.folder)
        lab.up("--nodes", "0")
        (tmp_path / "go").touch()
        eventually(lambda: not lab.json("jobs"))
        assert sorted(job["exit_code"] for job in lab.json("jobs", "--all")) == [0, 7]
        lab.run_as(ME, "submit", "--wait", "--", "true")
        lab.rota("replay", "--decide")


def test_a_head_on_a_new_machine_starts_though_its_own_node_must_wait(tmp_path):
    (tmp_path / "config.yaml").write_text("node_timeout: 1h")
    with Lab(tmp_path / "old").up("--config", tmp_path / "config.yaml") as old:
        old.rota("backup", "-o", tmp_path / "new")
    with Lab(tmp_path / "new").up() as new:
        assert "local-1 has not joined yet" in new.output.read_text()
        new.rota("node", "remove", "local-1", "--force")
        new.rota("submit", "--wait", "--", "true")

"""What a job takes from its submitter's shell, and what Rota says that it does not enforce."""

import os
import shlex
import subprocess

from tests.support.cluster import ROTA, Cluster

SHOW = "{ umask; ulimit -n; echo $PYTHONPATH $LD_LIBRARY_PATH; } >seen"
SHOWN = ["0077", "300", "/lab/python", "/lab/lib"]
NO_CGROUPS = """
import sys
if "node-manager" in sys.orig_argv:
    from rota_services.node_manager import cgroups
    cgroups.parent_for_jobs = lambda: None
"""


def in_a_shell(folder, env, *arguments):
    script = 'umask 077; ulimit -S -n 300; exec "$@"'
    env = env | {"PYTHONPATH": "/lab/python", "LD_LIBRARY_PATH": "/lab/lib"}
    subprocess.run(["sh", "-c", script, "sh", *ROTA, *arguments], cwd=folder, env=env, check=True)
    return (folder / "seen").read_text().split()


def test_rota_run_passes_its_shells_settings_on(tmp_path):
    (tmp_path / "j.yaml").write_text(f"jobs: [{{command: '{SHOW}'}}]")
    assert in_a_shell(tmp_path, dict(os.environ), "run", "j.yaml") == SHOWN


def test_a_job_has_its_submitters_settings_and_finds_the_cluster_of_dir(tmp_path):
    with Cluster(tmp_path / "c").up() as cluster:
        env = {name: value for name, value in cluster.env.items() if name != "ROTA_DIR"}
        command = f"{SHOW}; {shlex.join(map(str, ROTA))} jobs >listed"
        options = ["--dir", cluster.folder, "--wait", "--name=parent"]
        assert in_a_shell(tmp_path, env, "submit", *options, command) == SHOWN
    assert "parent" in (tmp_path / "listed").read_text()


def test_nodes_and_submit_say_that_memory_is_not_enforced(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(NO_CGROUPS)
    with Cluster(tmp_path / "c") as cluster:
        cluster.env["PYTHONPATH"] = str(tmp_path)
        cluster.up()
        assert "memory limits are not enforced" in cluster.rota("nodes").stderr
        said = cluster.rota("submit", "--wait", "--memory=32Mi", "true").stderr
        assert "j1's memory limit is not enforced on node " in said
        assert "enforced" not in cluster.rota("submit", "--wait", "true").stderr

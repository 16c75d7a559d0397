import signal
import time

import psutil

from tests.support.cloud import write_pool
from tests.support.cluster import Cluster, eventually, is_gone
from tests.support.slurm import private_slurm


def pool(tmp_path, options=None, **fields):
    fields = {"capacity": {"cpu": 2, "memory": "512Mi"}, "lifetime": "10m"} | fields
    return write_pool(tmp_path / "config.json", "slurm", options, **fields)


def test_many_jobs_cost_one_sbatch_even_if_the_watcher_dies_during_it(tmp_path):
    with private_slurm(timeout_s=30) as slurm, Cluster(tmp_path / "c") as cluster:
        slurm.run("sbatch", "--hold", "--job-name=mine", "--output=/dev/null", "--wrap=true")
        # The real sbatch, behind a gate.
        gate, wrapper = tmp_path / "gate", tmp_path / "bin" / "sbatch"
        wrapper.parent.mkdir()
        wrapper.write_text(
            f'#!/bin/sh\nscript=$(cat); : >"{gate}"; while [ -e "{gate}" ]; do sleep 0.05; done\n'
            f'echo "$script" | PATH=${{PATH#*:}} sbatch "$@" >/dev/null\n'
        )
        wrapper.chmod(0o755)
        cluster.env["PATH"] = f"{wrapper.parent}:{cluster.env['PATH']}"
        cluster.up("--nodes", "0", "--config", pool(tmp_path, idle_timeout=0))
        cluster.rota("submit", "--array", "1-200", "--", "sh", "-c", "echo task $ROTA_INDEX")
        eventually(gate.exists)
        cluster.children()["queue-watcher"].send_signal(signal.SIGKILL)
        eventually(lambda: cluster.output.read_text().count('"watching"') == 2)
        gate.unlink()
        cluster.rota("wait", "j1")
        eventually(lambda: slurm.jobs("CANCELLED", "COMPLETED"))
        mine, ours = slurm.jobs()
        assert (mine.name, mine.state) == ("mine", "PENDING") and ours.name.endswith("-p-1")
        shown = slurm.run("scontrol", "show", "job", ours.id)
        assert "TimeLimit=00:12:00" in shown and "CPUs/Task=2" in shown
        assert (cluster.folder / "token").read_text().strip() not in shown
        assert cluster.rota("logs", "j1.200").stdout == "task 200\n"


def test_an_outage_is_not_absence_and_a_cancelled_allocation_requeues_its_job(tmp_path):
    with private_slurm(timeout_s=2) as slurm, Cluster(tmp_path / "c") as cluster:
        cluster.up("--nodes", "0", "--config", pool(tmp_path))
        too_long = cluster.rota("submit", "--time-limit", "1h", "--", "true")
        assert "no node could ever hold it" in too_long.stderr
        pid = tmp_path / "pid"
        cluster.rota("submit", "--", "sh", "-c", f"echo $$ >{pid}; exec sleep 600")
        job = psutil.Process(int(eventually(lambda: pid.exists() and pid.read_text())))
        assert cluster.facts("node.joined")[0].ends_us < (time.time() + 12 * 60) * 1e6
        with slurm.frozen():
            eventually(lambda: "provider failed" in cluster.output.read_text())
        assert not cluster.facts("allocation.released")

        slurm.run("scancel", slurm.jobs()[0].id)
        eventually(lambda: len(cluster.facts("allocation.started")) == 2)
        assert is_gone(job) and not cluster.facts("job.finished")
        cluster.rota("cancel", "j1", "j2")
        cluster.rota("wait", "j2", status=1)
        assert "Slurm's controller answers" in cluster.rota("doctor", status=None).stdout

        cluster.rota("config", "apply", pool(tmp_path, {"sbatch": ["--partition=nowhere"]}))
        cluster.rota("node", "remove", "p-2")
        cluster.rota("submit", "--", "true")
        (blocked,) = eventually(lambda: cluster.facts("pool.blocked"))
        assert "partition" in blocked.detail

"""Scripts, output files and `env_file`, on a cluster, under `rota run` and on each back end."""

import json
import shutil
import subprocess

import pytest

from rota_events.inputs import Join, Submit
from rota_events.model.spec import JobSpec
from tests.services.scheduler.core.bench import Bench
from tests.support.cluster import Cluster
from tests.support.paths import REPOSITORY
from tests.support.podman import IMAGE, private_podman
from tests.support.slurm import private_slurm

SECRET = "hunter2-of-the-tests"
EVERYTHING = """#!/bin/sh
#SBATCH -n 2 -a 5 -o %a.out -e %a.err
srun sh -c 'echo "task $SLURM_PROCID $0"' "$1" | sort
echo "$SLURM_ARRAY_TASK_ID ${#TOKEN} $MODE" >&2
exit 3
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("scripts") / "c") as cluster:
        config = cluster.folder.parent / "config.yaml"
        config.write_text("queues: {fast: {}}")
        yield cluster.up("--nodes", "2", "--cpu", "2", "--config", str(config))


def test_a_folder_of_slurm_scripts_runs_unchanged(cluster, tmp_path):
    lab = shutil.copytree(REPOSITORY / "examples/slurm", tmp_path / "lab")
    sweep = lab / "sweep.sbatch"
    sweep.write_bytes(sweep.read_bytes().replace(b"\n", b"\r\n"))
    said = {}
    for script in sorted(lab.glob("*.sbatch")):
        said[script.stem] = cluster.rota("submit", "--script", script.name, "--hold", cwd=lab)
        script.unlink()
    jobs = {name: each.stdout.strip() for name, each in said.items()}
    cluster.rota("resume", *jobs.values())
    cluster.rota("wait", *jobs.values())
    number = {name: job.removeprefix("j") for name, job in jobs.items()}
    ranks = "".join(f"{n}: node {n // 2}, task {n % 2}, with a master\n" for n in range(4))
    written = {
        "analysis.log": "final analysis with 2 workers\n",
        f"slurm-{number['farm']}.out": "aligned a\naligned b\naligned c\n",
        "ranks.out": f"4 tasks, as 2(x2)\n{ranks}",
        f"logs/sweep_{number['sweep']}_02.out": "rate 0.001, one of 3\n",
        f"logs/train-{number['train']}.out": "train: 10 epochs on 2 cores in 200 MiB\n",
        f"logs/train-{number['train']}.err": "no GPU was found\n",
    }
    assert {name: (lab / name).read_text() for name in written} == written
    assert "train.sbatch:4: #SBATCH --account: it has no effect" in said["train"].stderr
    assert "partition 'gpu', so the job waits in 'default'" in said["train"].stderr


def test_a_script_queues_itself_again_and_is_followed_throughout(cluster, tmp_path):
    script = """#!/bin/bash
#SBATCH -p slow,fast -o o
[ "$SLURM_RESTART_COUNT" ] && { echo "resumed in $SLURM_JOB_PARTITION"; exit; }
echo saved; scontrol requeue $SLURM_JOB_ID; exec sleep 600
"""
    followed = cluster.rota(
        "submit", "--script", "-", "--follow", input=script, cwd=tmp_path
    ).stdout
    assert followed == (tmp_path / "o").read_text() == "saved\nresumed in fast\n"


def test_an_arrays_output_is_followed_and_its_failures_are_found(cluster):
    command = "echo first; printf $ROTA_INDEX; [ $ROTA_INDEX != 4 ]"
    followed = cluster.rota("submit", "--follow", "--array=0-4:2%1", "--name=a", command, status=1)
    printed = [line.split()[0] for line in followed.stdout.splitlines()]
    assert printed == [word for index in "024" for word in ("==>", "first", index)]
    assert cluster.rota("logs", "a").stdout.count(" succeeded <==\nfirst\n") == 2
    heading, last = cluster.rota("logs", "a", "--failed", "--tail=1").stdout.splitlines()
    assert heading.endswith(".4 (a[4]) failed: exit code 1 <==") and last == "4"
    assert cluster.json("logs", "a[2]", "--tail=1", "--follow")["output"] == "2"


def test_slurms_flags_and_a_secret_get_a_word(cluster):
    assert "use --memory, with a unit" in cluster.rota("submit", "--mem=4G", "x", status=2).stderr
    options = ["--hold", "--time-limit=60", "--output=%j.out", "--env=API_KEY=k"]
    said = cluster.rota("submit", *options, "true").stderr
    for words in ("60 means 60 seconds", "% stands for itself", "API_KEY looks like a secret"):
        assert words in said


def test_a_node_that_has_gone_back_to_an_older_rota_fails_the_job_and_skips_no_field():
    bench = Bench()
    join = Join(node="n", incarnation=1, home="h", capacity={"cpu_milli": 1000}, version="0.2.0")
    decision = bench.decide(join, Submit(jobs=[JobSpec(command="true", output="o")], key="k"))
    [order] = decision.orders["n"].orders
    older = subprocess.run(order.spec.command, shell=True, capture_output=True, text=True)
    assert (older.returncode, "older Rota" in older.stdout, order.command) == (126, True, "true")


def write_everything(folder):
    (folder / "s.sh").write_text(EVERYTHING)
    (folder / "e").write_text(f"TOKEN={SECRET}\nMODE='from file'\n")


def assert_everything_worked(folder, printed):
    assert (folder / "5.out").read_text() == "task 0 a b\ntask 1 a b\n"
    assert (folder / "5.err").read_text() == f"5 {len(SECRET)} from file\n"
    assert "exit code 3 <==" in printed and "task 1 a b\n" in printed and "from file\n" in printed


def submit_everything(cluster, folder, *options):
    write_everything(folder)
    flags = ["--script=s.sh", "--env-file=e", "--env=MODE=flag", "--wait", *options]
    job = cluster.rota("submit", *flags, "a b", cwd=folder, status=1).stdout.strip()
    assert_everything_worked(folder, cluster.rota("logs", job).stdout)
    kept = [path for path in cluster.folder.rglob("*") if path.is_file()]
    assert [path for path in kept if SECRET.encode() in path.read_bytes()] == []


def test_everything_works_under_rota_run(cluster, tmp_path):
    write_everything(tmp_path)
    (tmp_path / "j.json").write_text(json.dumps([{"script": ["s.sh", "a b"], "env_file": "e"}]))
    cluster.rota("run", "j.json", "--cpu=2", cwd=tmp_path, status=1)
    printed = cluster.rota("logs", "s.sh", "--failed", "--tail=9", "--log=.rota/j.db", cwd=tmp_path)
    assert_everything_worked(tmp_path, printed.stdout)


@pytest.mark.containers
def test_everything_works_in_a_container(tmp_path):
    with private_podman(), Cluster(tmp_path / "c").up("--cpu", "2") as cluster:
        submit_everything(cluster, tmp_path, "--image", IMAGE)


def test_everything_works_on_slurm(tmp_path):
    with private_slurm(timeout_s=30), Cluster(tmp_path / "c") as cluster:
        cluster.env["ROTA_SLURM_POLL"] = "0.2"
        submit_everything(cluster.up("--slurm"), tmp_path)

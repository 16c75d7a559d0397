"""The real Snakemake, with Rota's executor."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rota.integrations.snakemake import job_options
from rota_events.errors import BadInput
from tests.support.cluster import PATIENCE, eventually

# As from a terminal, even if the tests were started with SIGINT ignored.
SNAKEMAKE = [
    *(sys.executable, "-c"),
    "import signal, snakemake.cli; signal.signal(2, signal.default_int_handler);"
    "snakemake.cli.main()",
    *("--executor", "rota", "--jobs", "9", "--scheduler", "greedy"),
]
SECRET = 'it\'s $a "secret" \\n'

WORKFLOW = """
envvars: "TOKEN"

rule total:
    input: "trained", "twice"
    output: "total"
    localrule: True
    shell: "cat {input} > {output}"

rule train:
    output: "trained"
    threads: 2
    resources: mem_mb=700, runtime="2h", gpu=1, rota_queue="default"
    shell: '''
        if [ $ROTA_ATTEMPT = 1 ]; then echo partial > {output}; touch begun; sleep 600; fi
        echo $ROTA_CPUS $CUDA_VISIBLE_DEVICES "$TOKEN" > {output}
        '''

rule once:
    output: "once"
    group: "pair"
    shell: "echo $ROTA_CPUS > {output}"

rule twice:
    input: "once"
    output: "twice"
    group: "pair"
    shell: "cat {input} {input} > {output}"
"""

FAILING = """
rule all:
    input: "a", "b", "c"

rule broken:
    output: "a"
    shell: "echo the disk is on $((6 * 7)) >&2; exit 3"

rule slow:
    output: "b"
    resources: rota_time_limit="0.2s"
    shell: "sleep 600"

rule misplaced:
    output: "c"
    resources: rota_queue="nowhere"
    shell: "touch {output}"
"""


@pytest.fixture
def snakemake(busy, client, here):
    started = []

    def snakemake(workflow, *arguments):
        Path("Snakefile").write_text(workflow)
        env = busy.env | {"TOKEN": SECRET, "XDG_CACHE_HOME": str(here / "cache")}
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen([*SNAKEMAKE, *arguments], env=env, **output))
        return started[-1]

    yield snakemake
    for process in started:
        process.kill()
        process.wait()


def ending(process):
    printed, _ = process.communicate(timeout=2 * PATIENCE)
    return process.returncode, printed


def test_a_workflow_runs_with_its_resources_through_a_preemption(snakemake, busy, named, gpu_taken):
    process = snakemake(WORKFLOW, "--rota-queue", "lab", "--directory", "data")
    eventually(lambda: Path("data/begun").exists() or process.poll() is not None)
    with gpu_taken():
        pass
    status, printed = ending(process)
    assert status == 0, printed
    assert Path("data/total").read_text() == f"2 0 {SECRET}\n1\n1\n"
    [train], [pair] = named("train"), named("pair_once_twice")
    assert train.resources == {"cpu_milli": 2000, "memory_bytes": 700_000_000, "gpu_milli": 1000}
    assert (train.spec.time_limit_us, train.attempt) == (7200_000_000, 2)
    assert (train.queue, pair.queue) == ("default", "lab")
    assert f"Rota's job {train.id}." in printed and "secret" not in repr(busy.facts())


def test_the_cause_of_each_failure_is_shown(snakemake):
    flags = "--keep-going", "--default-resources", "slurm_partition='short'"
    status, printed = ending(snakemake(FAILING, *flags))
    assert status == 1 and printed.count("slurm_partition is for Slurm, and has no effect") == 1
    assert "failed on local-1: exit code 1" in printed and "| the disk is on 42" in printed
    assert "failed on local-1: time limit" in printed
    assert "Rota refused the job" in printed and "'nowhere'" in printed


def test_ctrl_c_cancels_running_and_waiting_jobs(snakemake, named):
    workflow = """
rule all:
    input: "1.out", "2.out"
rule nap:
    output: "{n}.out"
    resources: gpu=1
    shell: "sleep 600"
"""
    process = snakemake(workflow)
    eventually(lambda: sorted(job.state for job in named("nap")) == ["queued", "running"])
    process.send_signal(signal.SIGINT)
    assert ending(process)[0] == 1
    eventually(lambda: [job.state for job in named("nap")] == ["cancelled"] * 2)


@pytest.mark.parametrize(
    ("resources", "memory"),
    [
        ({}, None),
        ({"mem_mb": 1000, "mem_mib": 954}, 1_000_000_000),
        ({"mem_mb": 1000, "mem_mib": 200}, 200 << 20),
        ({"mem_mib": 4096}, 4 << 30),
        ({"mem": "300MB", "mem_mb": 300, "mem_mib": 954}, 300_000_000),
    ],
)
def test_a_rules_own_memory_wins_over_the_default(resources, memory):
    assert job_options(1, resources)["memory"] == memory


def test_resources_of_rotas_own_override_and_bad_ones_are_refused():
    assert job_options(1, {"gpus": 1, "rota_gpu": "0.25"})["gpu"] == "0.25"
    for resources in ({"rota_array": "0-3"}, {"mem_mb": "4G"}):
        with pytest.raises(BadInput, match=next(iter(resources)).removeprefix("rota_")):
            job_options(1, resources)

"""The real Dask, with workers that are jobs."""

import os
from contextlib import contextmanager
from pathlib import Path

import dask.config
import pytest
from distributed import Client

from rota.integrations.dask import RotaCluster
from rota_events.errors import BadInput
from tests.support.cluster import PATIENCE, eventually

LOOPBACK = {
    "scheduler_options": {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
    "worker_extra_args": ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"],
}


@contextmanager
def dask_on_rota(**options):
    options = {"cores": 1, "memory": "1GB", "nanny": False, "local_directory": "."} | options
    with RotaCluster(**LOOPBACK, **options) as cluster, Client(cluster, timeout=PATIENCE) as dask:
        yield cluster, dask


def states(jobs):
    return sorted("cancelled" if job.state == "succeeded" else job.state for job in jobs)


def test_it_scales_up_and_down_and_closing_ends_its_jobs(client, named):
    options = {"queue": "lab", "walltime": "01:00:00", "job_script_prologue": ["export N=7"]}
    with dask_on_rota(job_name="scaled", log_directory="{logs}", **options) as (cluster, dask):
        cluster.scale(2)
        dask.wait_for_workers(2, PATIENCE)
        jobs = named("scaled")
        seen = dask.run(lambda: (os.environ["ROTA_JOB"], os.environ["N"]))
        assert sorted(seen.values()) == sorted((job.id, "7") for job in jobs)
        assert jobs[0].resources == {"cpu_milli": 1000, "memory_bytes": 10**9}
        assert (jobs[0].queue, jobs[0].spec.time_limit_us) == ("lab", 3600_000_000)
        log = Path("{logs}", f"scaled-{jobs[0].id}-1.log")
        eventually(lambda: "Start worker" in log.read_text())
        squares = dask.map(lambda n: n * n, range(10))
        cluster.scale(1)
        eventually(lambda: states(named("scaled")) == ["cancelled", "running"])
        assert dask.submit(sum, squares).result(PATIENCE) == 285
    eventually(lambda: states(named("scaled")) == ["cancelled"] * 2)


def test_it_adapts_to_its_work(client, named):
    with dask_on_rota(job_name="adapted") as (cluster, dask):
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        assert dask.submit(abs, -3).result(PATIENCE) == 3
        eventually(lambda: set(states(named("adapted"))) == {"cancelled"})


def test_a_preempted_worker_that_dask_gives_up_is_replaced(client, named, gpu_taken):
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "100ms"}),
        dask_on_rota(job_name="lost", job_options={"gpu": 1}, n_workers=1) as (cluster, tasks),
    ):
        eventually(lambda: cluster.scheduler_info["workers"])
        with gpu_taken():
            eventually(lambda: states(named("lost")) == ["cancelled", "queued"])
        job = tasks.submit(lambda: os.environ["ROTA_JOB"]).result(PATIENCE)
        assert job == named("lost")[1].id


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"walltime": "soon"}, "expected a duration"),
        ({"job_options": {"gpus": 1}}, "did you mean 'gpu'"),
        ({"job_options": {"array": "0-3"}}, "takes no `array`"),
        ({"job_extra_directives": ["--gres=gpu:1"]}, "give `job_options`"),
    ],
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_bad_arguments_are_refused_before_anything_starts(options, complaint):
    with pytest.raises(BadInput, match=complaint):
        RotaCluster(cores=1, memory="1GB", **LOOPBACK, **options)

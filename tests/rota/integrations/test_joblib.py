"""The real joblib, with batches that are jobs."""

import os
import threading
import time

import pytest
from joblib import Parallel, delayed, effective_n_jobs, parallel_config

import rota.integrations.joblib
from tests.support.cluster import PATIENCE, eventually


def test_calls_run_in_batches_as_jobs_and_keep_their_order(client, here):
    where = delayed(lambda n: (n, os.environ["ROTA_JOB"]))
    with parallel_config("rota", n_jobs=2, cpu=0.5):
        results = Parallel(batch_size=10, queue="lab")(where(n) for n in range(50))
    assert [n for n, _ in results] == list(range(50))
    jobs = client.find(*{job for _, job in results}).jobs
    assert len(jobs) > 2
    assert {(job.queue, job.resources["cpu_milli"]) for job in jobs} == {("lab", 500)}
    eventually(lambda: not os.listdir(here))


def test_short_calls_get_larger_batches_however_long_they_waited(client):
    backend = rota.integrations.joblib.RotaBackend()
    backend.configure(2, Parallel())
    assert backend.retrieve_result_callback(backend.submit(list)) == []
    backend.batch_completed(1, duration=3600)
    assert backend.compute_batch_size() == 2
    backend.terminate()


def test_by_default_it_takes_as_many_jobs_as_the_nodes_hold(client):
    with parallel_config("rota", cpu=2):
        assert effective_n_jobs(-1) == 3
    with parallel_config("rota", gpu=1):
        assert Parallel()([delayed(os.getenv)("CUDA_VISIBLE_DEVICES")]) == ["0"]


def test_an_exception_cancels_the_other_calls_and_leaves_it_usable(client, named):
    with Parallel(2, backend="rota", timeout=PATIENCE, name="aborted") as parallel:
        with pytest.raises(ZeroDivisionError):
            parallel([delayed(time.sleep)(600), delayed(divmod)(1, 0)])
        eventually(lambda: [job.state for job in named("aborted")] == ["cancelled", "failed"])
        assert parallel([delayed(abs)(-1)]) == [1]


def test_a_bad_option_or_a_call_that_cannot_be_pickled_is_raised(client):
    with pytest.raises(rota.BadInput, match="did you mean 'memory'"):
        Parallel(2, backend="rota", memry="1Gi")(delayed(abs)(n) for n in range(9))
    with pytest.raises(TypeError, match="cannot pickle"):
        Parallel(2, backend="rota", pre_dispatch=1)(
            delayed(id)(each) for each in (1, 2, threading.Lock())
        )

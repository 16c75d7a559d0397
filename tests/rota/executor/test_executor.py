"""`rota.Executor`, against a real `rota up`."""

import importlib
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import wait
from pathlib import Path

import pytest

import rota
from tests.support.cluster import PATIENCE, eventually


@pytest.fixture
def client(cluster):
    with rota.connect(cluster.folder, patience=PATIENCE) as client:
        yield client


@pytest.fixture
def executor(cluster, here):
    """Makes executors, which must leave no file behind."""
    made = []

    def executor(*arguments, **options):
        made.append(rota.Executor(*arguments, dir=cluster.folder, **options))
        return made[-1]

    yield executor
    for each in made:
        each.shutdown(cancel_futures=True)
    assert list(here.glob(".rota-calls-*")) == []


def is_running(client, future):
    return future.job and client.job(future.job).state == "running"


def test_functions_give_their_results_and_stay_out_of_the_log(executor, client, cluster):
    secret = "not-for-the-log"
    pool = executor(cpu=0.5, memory="200Mi", env={"N": 2})
    future = pool.submit(lambda fn: (secret * int(os.environ["N"]), fn), fn=bytes(5_000_000))
    assert future.result(PATIENCE) == (secret * 2, bytes(5_000_000))
    job = client.job(future.job)
    assert job.resources == {"cpu_milli": 500, "memory_bytes": 200 << 20}
    assert (job.name, job.state) == ("<lambda>", "succeeded")
    assert secret not in repr(cluster.facts())


def test_map_keeps_the_order_and_makes_a_job_of_each_chunk(executor, client):
    results = executor().map(pow, range(5), [2] * 9, chunksize=2, timeout=PATIENCE)
    assert list(results) == [0, 1, 4, 9, 16]
    assert [job.name for job in client.jobs(finished=True)].count("pow") == 3


def test_an_exception_comes_back_as_its_own_class_with_its_traceback(executor, client):
    class Mine(Exception):
        pass

    def stumble():
        raise Mine(7)

    future = executor().submit(stumble)
    error = future.exception(PATIENCE)
    assert type(error) is Mine and error.args == (7,)
    assert future.job in error.__notes__[0] and "in stumble" in error.__notes__[0]
    assert client.job(future.job).state == "failed"


def test_what_cannot_be_pickled_fails_only_its_own_call(executor):
    class Picky(Exception):
        def __init__(self, first, second):
            super().__init__(first)

    def throw(make):
        raise make()

    pool = executor()
    argument, result, exception, unreadable, fine = (
        pool.submit(id, threading.Lock()),
        pool.submit(lambda: threading.Lock()),
        pool.submit(throw, lambda: ValueError(threading.Lock())),
        pool.submit(throw, lambda: Picky("the cause", 2)),
        pool.submit(abs, -1),
    )
    for each in (argument, result, exception):
        assert "cannot pickle" in str(each.exception(PATIENCE))
    assert "ValueError" in str(exception.exception())
    assert "Picky: the cause" in unreadable.exception(PATIENCE).__notes__[0]
    assert fine.result(PATIENCE) == 1


def test_a_job_that_dies_says_how_and_not_what_an_earlier_attempt_raised(executor):
    def die():
        if os.environ["ROTA_ATTEMPT"] == "1":
            raise ValueError
        print("last words")
        os._exit(9)

    error = executor(retries=1, backoff=0).submit(die).exception(PATIENCE)
    assert isinstance(error, rota.JobFailed) and (error.job.attempt, error.job.exit_code) == (2, 9)
    assert "failed on local-1: exit code 9" in str(error) and "last words" in str(error)


def test_a_node_that_cannot_see_the_call_says_that_the_folder_must_be_shared(
    executor, client, here
):
    client.hold_node("local-1")
    future = executor(folder="elsewhere").submit(abs, 1)
    next(here.glob("elsewhere/*/*.call")).unlink()
    client.resume_node("local-1")
    with pytest.raises(rota.JobFailed, match="a `folder` that is shared"):
        future.result(PATIENCE)


def test_a_module_of_the_callers_is_found_on_the_node(executor, tmp_path, monkeypatch):
    (tmp_path / "beside_the_script.py").write_text("def answer(): return 42")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("beside_the_script")
    assert executor().submit(module.answer).result(PATIENCE) == 42


def test_max_workers_bounds_the_jobs_and_cancelling_stops_them(executor, client):
    pool = executor(1)
    running, unsent, last = (pool.submit(time.sleep, seconds) for seconds in (600, 600, 0))
    eventually(lambda: is_running(client, running))
    assert unsent.cancel() and not last.job
    assert running.cancel()
    assert not wait([running, unsent, last], PATIENCE).not_done
    assert (client.job(running.job).state, unsent.job, last.result()) == ("cancelled", "", None)


def test_bad_arguments_and_a_refusal_are_bad_input(executor, here):
    (here / "file").touch()
    for options in ({"array": "0-3"}, {"memory": 4}, {"max_workers": 0}, {"folder": "file"}):
        with pytest.raises(rota.BadInput):
            executor(**options)
    pool = executor(queue="nowhere")
    with pytest.raises(rota.BadInput, match="nowhere"):
        pool.submit(abs, 1).result(PATIENCE)
    pool.shutdown()
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(abs, 1)


def test_calls_outlast_a_restart_of_the_scheduler(executor, client, cluster):
    def gated():
        while not Path("go").exists():
            time.sleep(0.02)
        return os.environ["ROTA_ATTEMPT"]

    pool = executor()
    before = pool.submit(gated)
    eventually(lambda: is_running(client, before))
    cluster.children()["scheduler"].kill()
    during = pool.submit(gated)
    Path("go").touch()
    assert before.result(PATIENCE) == during.result(PATIENCE) == "1"


def test_a_program_waits_for_its_calls_before_it_exits(cluster, here):
    program = "import os, rota; rota.Executor().submit(os.mkdir, 'made')"
    subprocess.run([sys.executable, "-c", program], env=cluster.env, check=True, timeout=PATIENCE)
    assert os.listdir(here) == ["made"]


@pytest.mark.parametrize(
    "use", ["with pool: pool.submit(time.sleep, 600)", "pool.submit(time.sleep, 600).result()"]
)
def test_ctrl_c_cancels_a_programs_jobs(cluster, client, here, use):
    handle = "signal.signal(signal.SIGINT, signal.default_int_handler)"
    program = f"import rota, signal, time; {handle}; pool = rota.Executor(name='stopped')\n{use}"
    process = cluster.spawn([sys.executable, "-c", program])
    [job] = eventually(
        lambda: [job for job in client.jobs() if (job.name, job.state) == ("stopped", "running")]
    )
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) != 0
    assert (client.job(job.job).state, os.listdir(here)) == ("cancelled", [])

"""The blocking client, against a real `rota up`."""

import gc
import inspect
import pickle
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from jupyter_client import KernelManager

import rota
from rota_events.inputs import Cancel
from tests.support.cluster import PATIENCE, eventually


@pytest.fixture
def client(cluster, here):
    with rota.connect(cluster.folder, patience=PATIENCE) as client:
        yield client


def test_it_has_every_call_of_the_asynchronous_client():
    calls = {name for name, _ in inspect.getmembers(rota.Client, inspect.isfunction)}
    missing = {name for name in calls - set(dir(rota.BlockingClient)) if name[0] != "_"}
    assert not missing, "give each a line in rota/client/blocking.py"


def test_jobs_are_submitted_in_the_command_lines_words(client, here):
    first = client.submit("echo héllo > out; exit 0", cpu=2, memory="64Mi", timeout=None)
    second = client.submit(["cat", here / "out"], after=first, timeout=None)
    assert second.wait(PATIENCE).state == "succeeded" and second.output() == "héllo\n"
    view = first.view()
    assert (view.name, view.resources) == ("echo", {"cpu_milli": 2000, "memory_bytes": 64 << 20})
    assert [each.job for each in client.wait(second, first)] == [second, first]
    assert not first.cancel()
    assert type(pickle.loads(pickle.dumps(first))) is str


def test_a_job_that_cannot_start_is_noted_once_and_can_be_cancelled(client, caplog):
    jobs = [client.submit("true", gpu=1, timeout=None) for _ in range(2)]
    [note] = caplog.messages
    assert f"{jobs[0]} is queued, but cannot start" in note
    with pytest.raises(TimeoutError):
        jobs[0].wait(0.01)
    assert client.poll(*jobs) == []
    assert jobs[0].cancel() and client.send(Cancel(jobs=jobs[1:])).jobs == jobs[1:]
    assert [view.state for view in client.poll(*jobs)] == ["cancelled"] * 2


def test_a_job_is_updated_and_retried_in_the_command_lines_words(client):
    job = client.submit("test $ROTA_CPUS = 2", gpu=1, timeout=None)
    for wrong in ({"queue": "lab"}, {"memory": "lots"}, {}):
        with pytest.raises(rota.BadInput):
            client.update(job, **wrong)
    assert client.update(job, gpu=0, time_limit="1h").jobs == [job]
    assert job.wait(PATIENCE).state == "failed"
    again = client.retry(job, cpu=2)
    [view] = client.wait(*again.jobs, timeout=PATIENCE)
    assert (again.retry_of, view.state, view.time_limit_us) == ([job], "succeeded", 3600 * 10**6)


def test_a_refusal_adds_no_job(client):
    specs = [rota.job_spec("true"), rota.job_spec("true", queue="nowhere")]
    with pytest.raises(rota.BadInput, match="nowhere"):
        client.submit_all(specs, key="refused", timeout=None)
    assert client.find(key="refused").jobs == []
    with pytest.raises(rota.BadInput, match="cpu cannot go with it"):
        client.submit(specs[0], cpu=2)


def test_threads_share_a_client(client):
    def echo(number):
        job = client.submit(["echo", number], timeout=None)
        job.wait(PATIENCE)
        return int(job.output())

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(echo, range(16))) == list(range(16))
    assert next(client.facts(follow=True)).seq == 1


def test_closing_ends_other_threads_calls_and_leaves_the_jobs(cluster, client):
    other = rota.connect(cluster.folder, patience=PATIENCE)
    job = other.submit("sleep 600", timeout=None)
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(job.wait)
        eventually(lambda: job.view().state == "running")
        other.close()
        assert isinstance(waiting.exception(PATIENCE), rota.Unreachable)
    with pytest.raises(rota.Unreachable, match="closed"):
        job.view()
    assert client.cancel(job).jobs == [job]


def test_no_thread_is_left_by_a_client_that_is_dropped_or_finds_no_cluster(cluster, tmp_path):
    before = set(threading.enumerate())
    rota.connect(cluster.folder)
    gc.collect()
    with pytest.raises(rota.Unreachable):
        rota.connect(tmp_path)
    eventually(lambda: set(threading.enumerate()) <= before)


def test_a_forked_process_gets_an_error_and_does_not_hang(cluster):
    program = """
import os, rota
client = rota.connect(patience=60)
if os.fork() == 0:
    try:
        client.nodes()
    except rota.Unreachable as error:
        print(error)
else:
    os.wait()
    print(len(client.nodes()))
"""
    command = [sys.executable, "-c", program]
    printed = subprocess.check_output(command, env=cluster.env, text=True, timeout=PATIENCE)
    assert printed.splitlines() == [
        "a client does not survive a fork: call `rota.connect` again",
        "1",
    ]


def test_a_submission_that_no_scheduler_takes_says_how_to_get_its_jobs(machine):
    with rota.connect(machine.bare().folder, patience=1) as client:
        machine.worker("queue-watcher")
        key = eventually(lambda: pending_key(client), "the work queue")
        machine.worker("scheduler")
        job = client.submit("true", key=key, timeout=None)
        assert [each.id for each in client.find(key=key).jobs] == [job]


def pending_key(client):
    with pytest.raises(rota.Unreachable) as raised:
        client.submit("true", timeout=0)
    found = re.match(r"pending: .* key='(\w+)'", str(raised.value))
    return found and found[1]


def test_it_works_in_jupyter_and_survives_an_interrupt(cluster, client, here):
    env = cluster.env | {"IPYTHONDIR": str(here), "JUPYTER_RUNTIME_DIR": str(here)}
    kernel = KernelManager(connection_file=str(here / "kernel.json"))
    kernel.start_kernel(env=env)
    cells = kernel.client()
    cells.start_channels()

    def run(code):
        return cells.execute_interactive(code, timeout=PATIENCE)["content"]

    try:
        cells.wait_for_ready(PATIENCE)
        opening = "import asyncio, rota; asyncio.get_running_loop(); c = rota.connect(patience=60)"
        assert run(opening)["status"] == "ok"
        assert run("job = c.submit('sleep 600', name='nb', timeout=None)")["status"] == "ok"
        cells.execute("open('waiting', 'w').close(); job.wait()", stop_on_error=False)
        eventually((here / "waiting").exists)
        kernel.interrupt_kernel()
        assert cells.get_shell_msg(timeout=PATIENCE)["content"]["ename"] == "KeyboardInterrupt"
        assert client.poll("nb") == []
        assert run("job.cancel(); assert job.wait().state == 'cancelled'")["status"] == "ok"
        assert run("def double(n): return 2 * n")["status"] == "ok"
        assert run("assert rota.Executor().submit(double, 4).result() == 8")["status"] == "ok"
    finally:
        cells.stop_channels()
        kernel.shutdown_kernel(now=True)

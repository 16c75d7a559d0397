"""The real submitit, with Rota's executor."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest
import submitit
from submitit.core import plugins
from submitit.core.utils import FailedJobError

import rota
from rota.integrations.submitit import RotaExecutor, RotaJob
from tests.support.cluster import eventually


def executor(folder="logs/%j", **parameters):
    made = submitit.AutoExecutor(folder, cluster="rota", rota_max_num_timeout=1)
    made.update_parameters(**parameters)
    return made


def finished(job):
    eventually(lambda: job.watcher.is_done(job.job_id, "force"), f"the end of {job.job_id}")
    return job


def training(attempts):
    """Return a function that runs until it has been checkpointed so many times."""

    class Training(submitit.helpers.Checkpointable):
        saved = 0

        def __call__(self):
            if self.saved == attempts:
                return self.saved, os.environ["ROTA_ATTEMPT"]
            self.saved += 1
            if os.fork() == 0:  # As a data loader does. It must not checkpoint too.
                self.saved = -100
            else:
                Path("begun").touch()
            time.sleep(600)
            return None

    return Training()


def test_an_array_runs_with_its_parameters_and_gives_results_and_output(client):
    def work(number):
        print("to stdout"), print("to stderr", file=sys.stderr)
        return 6 // number, submitit.JobEnvironment().job_id

    parameters = {"timeout_min": 60, "mem_gb": 0.5, "cpus_per_task": 2, "name": "sweep"}
    jobs = executor(**parameters, rota_queue="lab", rota_throttle=2).map_array(work, [1, 2, 0])
    assert [finished(job).state for job in jobs] == ["COMPLETED", "COMPLETED", "FAILED"]
    assert [job.result() for job in jobs[:2]] == [(6, jobs[0].job_id), (3, jobs[1].job_id)]
    assert "to stdout" in jobs[1].stdout() and jobs[1].stderr() == "to stderr\n"
    with pytest.raises(FailedJobError, match="ZeroDivisionError"):
        jobs[2].result()
    array = client.job("sweep")
    assert array.resources == {"cpu_milli": 2000, "memory_bytes": 512 << 20}
    assert (array.queue, array.tasks.size, array.spec.throttle) == ("lab", 3, 2)
    assert (array.spec.time_limit_us, array.spec.signal.before_us) == (3600_000_000, 90_000_000)


def test_a_preempted_job_goes_on_from_its_checkpoint(client, gpu_taken):
    job = executor(gpus_per_node=1).submit(training(1))
    eventually(Path("begun").exists)
    with gpu_taken():
        assert job.get_info()["State"] == "PENDING"
    assert finished(job).result() == (1, "2")


def test_the_time_limits_signal_requeues_a_job_as_often_as_is_allowed(client):
    class Endless(submitit.helpers.Checkpointable):
        def __call__(self):
            signal.raise_signal(signal.SIGUSR2)

    # The node sends the signal 8 s after the start, which leaves Python time to start.
    once = executor(timeout_min=10, rota_checkpoint_before="592s").submit(training(1))
    endless = executor(timeout_min=10).submit(Endless())
    with pytest.raises(FailedJobError, match="timed-out too many times"):
        finished(endless).result()
    assert client.job(endless.job_id).attempt == 2
    assert finished(once).result() == (1, "2")


def test_a_job_is_cancelled_and_another_clusters_result_is_not_taken_for_its_own(client):
    number = int(client.submit("true", timeout=None)[1:])
    Path("logs").mkdir()
    Path(f"logs/j{number + 1}_0_result.pkl").touch()
    RotaJob("logs", "j999999")  # Nor does a job of that cluster hide the states of the others.
    job = executor("logs").submit(time.sleep, 600)
    assert job.job_id == f"j{number + 1}" and not job.done(force_check=True)
    job.cancel()
    assert finished(job).state == "CANCELLED"


def test_nodes_make_a_gang_with_a_member_on_each():
    spec = RotaExecutor("logs")._spec({"nodes": 3, "gpus_per_node": 2}, calls=1)
    assert (spec.count, spec.one_per_node, spec.resources["gpu_milli"]) == (3, True, 2000)


@pytest.mark.parametrize(
    ("parameters", "complaint"),
    [({"tasks_per_node": 2}, "tasks_per_node"), ({"rota_memory": "lots"}, "expected memory")],
)
def test_what_cannot_be_done_is_refused_by_name(parameters, complaint):
    with pytest.raises(rota.BadInput, match=complaint):
        executor(**parameters)


def test_the_plug_in_changes_nothing_for_those_who_do_not_ask_for_it():
    assert submitit.AutoExecutor.which() != "rota"
    others = [each for each in plugins.get_executors().values() if each is not RotaExecutor]
    theirs = set().union(*(each._valid_parameters() for each in others))
    assert RotaExecutor._valid_parameters() & theirs <= submitit.AutoExecutor._valid_parameters()

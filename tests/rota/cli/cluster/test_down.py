"""`rota down`."""

import os

from rota_events.locks import lock_file
from tests.support.cluster import eventually


def test_down_stops_the_cluster_and_with_stop_jobs_its_jobs(machine):
    machine.up().rota("submit", "sleep 600")
    eventually(lambda: machine.facts("allocation.started"), "the job to start")
    assert "has stopped" in machine.rota("down", "--stop-jobs").stderr
    assert machine.process.wait(60) == 0
    assert len(machine.facts("job.unlocked")) == 1
    assert "is not running" in machine.rota("down").stderr


def test_down_signals_no_process_but_the_one_that_holds_the_lock(machine):
    machine.folder.mkdir()
    bystander = machine.spawn(["sleep", "600"])
    with lock_file(machine.folder / "up.lock") as lock:
        os.write(lock.fileno(), str(bystander.pid).encode())
        assert "stop it where it runs" in machine.rota("down", status=2).stderr
    assert bystander.poll() is None

"""What commands say while the scheduler cannot write its log, and so answers nobody."""

import asyncio
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

import psutil

from rota.cli.support import requests
from rota.doctor import cluster as doctor
from tests.support.cluster import PATIENCE, ROTA, eventually

NOTE = "waiting for the scheduler"


@contextmanager
def disk_full(machine):
    machine.bare().worker("queue-watcher")
    scheduler = psutil.Process(machine.worker("scheduler").pid)
    eventually(lambda: machine.rota("submit", "--key=a", "true", status=None).stdout, "j1")
    limits = scheduler.rlimit(psutil.RLIMIT_FSIZE)
    full = (machine.folder / "log.db-wal").stat().st_size
    scheduler.rlimit(psutil.RLIMIT_FSIZE, (full, limits[1]))
    machine.worker("hold", "j1")
    eventually(lambda: "append failed" in machine.output.read_text(), "a failed append")
    yield
    scheduler.rlimit(psutil.RLIMIT_FSIZE, limits)


def test_commands_say_what_they_wait_for_and_then_go_on(machine, monkeypatch):
    monkeypatch.setattr(doctor, "ANSWER_S", 0.2)
    with disk_full(machine):
        token = {"ROTA_TOKEN_FILE": str(machine.folder / "token")}
        commands = [
            subprocess.Popen(
                [*ROTA, *words],
                env=machine.env | token,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            for words in (["jobs"], ["why", "j1", "--url", machine.connection.url])
        ]
        cluster_check = doctor.ClusterCheck()
        asyncio.run(cluster_check.run(machine.folder, None))
        assert "no answer in 0.2 s" in cluster_check.findings[-1].message
        assert "the log cannot be written" in cluster_check.findings[-2].message
        for command in commands:
            assert f"{NOTE}, which does not answer: the log cannot be" in command.stderr.readline()
    for command in commands:
        printed, more_notes = command.communicate(timeout=PATIENCE)
        assert (command.returncode, "held" in printed, more_notes) == (0, True, "")


async def test_a_long_wait_on_a_scheduler_that_answers_is_quiet(monkeypatch, capsys):
    for name, seconds in {"FIRST_PROBE_S": 0, "PROBE_EVERY_S": 0, "SILENT_S": 0.05}.items():
        monkeypatch.setattr(requests, name, seconds)
    monkeypatch.setattr(requests, "TICK_S", 0.005)
    looks = asyncio.Queue()

    async def pools():
        time.sleep(0.06)  # As when `rota logs` writes to a pager.
        for _ in range(4):
            await asyncio.sleep(0)
        looks.put_nowait(None)

    warning = asyncio.create_task(
        requests.warn_if_scheduler_is_silent(SimpleNamespace(pools=pools))
    )
    while looks.qsize() < 3 and not warning.done():
        await asyncio.sleep(0.01)
    warning.cancel()
    assert capsys.readouterr().err == ""

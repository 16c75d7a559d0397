"""Jobs, and the truth about them, outlive the node-manager and the supervisor."""

import os
import signal
import subprocess
import time

import pytest
from msgspec.structs import replace

from rota_events.clocks import uptime_us
from rota_events.errors import BadInput
from rota_events.inputs import Report
from rota_events.times import HOUR, SECOND
from rota_services.node_manager.backends.commands import Forget, Renew, Terminate
from rota_services.node_manager.supervisor import client
from rota_services.node_manager.supervisor.groups import is_running
from rota_services.node_manager.supervisor.journal import SPARE_ENTRIES, Journal, SupervisedJob
from rota_services.node_manager.supervisor.protocol import MARKER, ProcessPlan
from tests.support.cluster import until
from tests.support.node import driving, supervisors

GATED = "echo $$; while [ ! -e gate ]; do sleep 0.02; done; exit 5"


@pytest.fixture
async def node(tmp_path):
    async with driving(tmp_path) as driver:
        yield driver


def written(allocation, **fields):
    plan = ProcessPlan(
        allocation=allocation,
        token=1,
        env={MARKER: f"{os.getpid()}/{allocation}"},
        cwd="/",
        output="",
        grace_us=HOUR,
        start_by_us=0,
    )
    return SupervisedJob(
        plan=plan, report=Report(allocation=allocation, token=1), stage="run", **fields
    )


async def test_an_exit_while_the_manager_is_away_keeps_its_code(node, tmp_path):
    job = node.launch(GATED, cwd=str(tmp_path))
    await node.first_line(job)
    await node.close()
    await node.open()
    assert node.reports[job].started and not node.reports[job].end
    await node.close()
    (tmp_path / "gate").touch()
    await until(lambda: not supervisors(tmp_path))
    await node.open()
    assert (node.reports[job].end.how, node.reports[job].end.exit_code) == ("exited", 5)


async def test_a_lease_ends_a_job_with_no_manager_and_renewal_delays_it(node):
    late = node.launch("echo ran", lease_until_us=uptime_us() - 1)
    assert (await node.end(late)).how == "stopped" and not node.reports[late].started
    renewed_us = uptime_us() + 4 * SECOND
    free = node.launch("sleep 300")
    job = node.launch("echo $$; exec sleep 300", lease_until_us=renewed_us - SECOND)
    node.tell(Renew(renewed_us))
    pid = int(await node.first_line(job))
    await node.close()
    await until(lambda: not is_running(pid))
    assert uptime_us() >= renewed_us
    await node.open()
    assert (await node.end(job)).how == "stopped" and not node.reports[free].end


async def test_jobs_outlive_a_killed_supervisor_and_none_runs_twice(node, tmp_path):
    finished = node.launch("exit 9")
    await node.end(finished)
    gated, stopped = node.launch(GATED, cwd=str(tmp_path)), node.launch("echo $$; exec sleep 300")
    pids = [int(await node.first_line(job)) for job in (gated, stopped)]
    [supervisor] = supervisors(tmp_path)
    supervisor.send_signal(signal.SIGSTOP)
    unheard = node.launch("echo once")
    supervisor.kill()
    assert (await node.end(unheard)).exit_code == 0 and node.output(unheard) == "once\n"
    assert all(map(is_running, pids)) and not node.reports[gated].end
    assert node.reports[finished].end.exit_code == 9
    node.tell(Terminate(stopped))
    (tmp_path / "gate").touch()
    assert (await node.end(stopped)).how == "stopped"
    assert (await node.end(gated)).how == "vanished"
    assert not any(map(is_running, pids)) and node.output(gated) == f"{pids[0]}\n"


async def test_a_reused_pid_is_left_alone_and_an_unrecorded_one_is_found(tmp_path):
    unrecorded = written("a2")
    stranger = subprocess.Popen(["sleep", "300"], start_new_session=True)
    ours = subprocess.Popen(["sleep", "300"], start_new_session=True, env=unrecorded.plan.env)
    try:
        (tmp_path / "supervisor").mkdir()
        journal = Journal(tmp_path / "supervisor/ledger")
        journal.write(written("a1", group=stranger.pid, started_s=time.time() - 3600))
        journal.write(unrecorded)
        async with driving(tmp_path) as node:
            assert node.reports["a1"].end.how == "vanished"
            assert node.reports["a2"].started and not node.reports["a2"].end
            node.tell(Terminate("a1"), Terminate("a2"))
            await node.end("a2")
        assert (stranger.poll(), ours.poll()) == (None, -signal.SIGTERM)
    finally:
        for process in (stranger, ours):
            process.kill()
            process.wait()


def test_the_ledger_stays_small_and_reads_past_a_torn_line(tmp_path):
    path = tmp_path / "ledger"
    journal = Journal(path)
    journal.write(written("a1", lease_until_us=5))
    for number in range(2, 2 * SPARE_ENTRIES):
        journal.write(written(f"a{number}"))
        journal.write(Forget(f"a{number}"))
    with path.open("ab") as file:
        file.write(b'\n{"type":"Job","pl')
    journal.write(Renew(9))
    assert path.read_bytes().count(b"\n") < SPARE_ENTRIES + 10
    assert Journal(path).jobs == {"a1": replace(written("a1"), lease_until_us=9)}


async def test_a_supervisor_of_another_version_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "VERSION", 99)
    with pytest.raises(BadInput, match="speaks version 1, and this Rota speaks 99"):
        await client.connect(tmp_path / "supervisor")
    await until(lambda: not supervisors(tmp_path))


def test_a_ledger_is_kept_in_a_folder_that_was_moved(tmp_path):
    (tmp_path / "here").mkdir()
    journal = Journal(tmp_path / "here/ledger")
    (tmp_path / "here").rename(tmp_path / "there")
    assert all(journal.write(Forget("a1")) for _ in range(5000))
    journal.write(written("a2"))
    assert list(Journal(tmp_path / "there/ledger").jobs) == ["a2"]

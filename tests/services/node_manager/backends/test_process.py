import os
import signal
import sys
import time

import pytest

from rota_events.model.resources import MEMORY
from rota_events.times import HOUR, SECOND
from rota_services.node_manager import cgroups
from rota_services.node_manager.backends.commands import Forget, Terminate
from rota_services.node_manager.output.files import CUT
from rota_services.node_manager.supervisor.groups import is_running
from tests.support.cluster import until
from tests.support.node import driving

needs_cgroups = pytest.mark.skipif(not cgroups.parent_for_jobs(), reason="cannot make cgroups")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change account")


@pytest.fixture
async def node(tmp_path):
    async with driving(tmp_path / ("long" * 30)) as driver:
        yield driver


@pytest.fixture(params=[{}, pytest.param({MEMORY: 1 << 30}, marks=needs_cgroups)], ids=str)
def resources(request):
    """A job with a memory limit is started another way."""
    return request.param


async def test_exit_codes_and_private_output(node):
    end, output = await node.run("echo out; echo err >&2; cat; exit 7")
    assert (end.how, end.exit_code, output) == ("exited", 7, "out\nerr\n")
    assert node.path("a1").stat().st_mode & 0o777 == 0o600
    end, _ = await node.run("kill -USR1 $$")
    assert (end.how, end.exit_code) == ("exited", 128 + signal.SIGUSR1)


async def test_a_job_sees_its_own_variables_and_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("ROTA_TOKEN", "hunter2")
    monkeypatch.setenv("SOMETHING_ELSE", "hunter2")
    gang = {"index": 4, "line": "a b", "nodes": ["n1", "n2"], "gpus": ["1", "3"]}
    async with driving(tmp_path) as node:
        _, output = await node.run(["env"], gang, env={"MINE": "$x", "ROTA_JOB": "forged"})
        _, plain = await node.run(["env"], env={"CUDA_VISIBLE_DEVICES": "0"})
    assert "hunter2" not in output
    assert set(output.splitlines()) >= {
        *("MINE=$x", "ROTA_JOB=j1", "ROTA_INDEX=4", "ROTA_LINE=a b", "ROTA_ATTEMPT=1"),
        *("ROTA_RANK=0", "ROTA_NODES=n1,n2", "CUDA_VISIBLE_DEVICES=1,3"),
    }
    assert "CUDA_VISIBLE_DEVICES=" in plain.splitlines()


async def test_the_jobs_own_path_and_folder_are_used(node, tmp_path, resources):
    tool = tmp_path / "env"
    tool.write_text('#!/bin/sh\npwd; echo "$1"')
    tool.chmod(0o755)
    spec = {"env": {"PATH": f"{tmp_path}:/usr/bin"}, "cwd": str(tmp_path), "resources": resources}
    _, output = await node.run(["env", "$HOME; *"], **spec)
    assert output == f"{tmp_path}\n$HOME; *\n"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
async def test_a_job_inherits_no_ignored_signal_and_no_open_file(tmp_path, resources):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        async with driving(tmp_path) as node:
            grep = ["grep", "-E", "Sig(Ign|Blk)", "/proc/self/status"]
            _, masks = await node.run(grep, resources=resources)
            _, files = await node.run(["ls", "/proc/self/fd"], resources=resources)
    finally:
        signal.signal(signal.SIGHUP, before)
    ordinary_signals = (1 << 31) - 1
    assert [int(mask, 16) & ordinary_signals for mask in masks.split()[1::2]] == [0, 0]
    assert files.split() == ["0", "1", "2", "3"]  # 3 is the folder being listed


async def test_a_job_that_cannot_start_is_told_why(node, resources):
    for command, cwd, exit_code, words in [
        (["no-such-program"], "/", 127, "no-such-program"),
        (["/etc/passwd"], "/", 126, "Permission denied"),
        (["true"], "/no/such/folder", 127, "/no/such/folder"),
        (["true", "a\0b"], "/", 126, "null"),
    ]:
        end, output = await node.run(command, cwd=cwd, resources=resources)
        assert (end.how, end.blame, end.exit_code) == ("start-failed", "job", exit_code)
        assert words in end.detail and words in output
    assert not any(report.started for report in node.reports.values())


async def test_a_broken_folder_is_the_nodes_fault(node):
    (node.folder / "output").touch()
    end = await node.end(node.launch("true"))
    assert (end.how, end.blame) == ("start-failed", "node")


async def test_term_reaches_the_whole_group_and_the_end_waits_for_it(node):
    child = "trap 'sleep 0.3; echo saved; exit' TERM; echo up; while :; do sleep 0.05; done"
    job = node.launch(f'sh -c "{child}" & wait', grace_us=HOUR)
    await node.first_line(job)
    node.tell(Terminate(job))
    end = await node.end(job)
    assert (end.how, end.exit_code, node.reports[job].signals) == ("stopped", 143, ["TERM"])
    assert "saved" in node.output(job)


async def test_kill_comes_only_after_the_grace(node):
    job = node.launch("trap '' TERM; echo up; sleep 300", grace_us=SECOND // 2)
    await node.first_line(job)
    began = time.monotonic()
    node.tell(Terminate(job))
    end = await node.end(job)
    assert time.monotonic() - began >= 0.5
    assert (end.how, end.exit_code, node.reports[job].signals) == ("stopped", 137, ["TERM", "KILL"])


async def test_children_left_behind_are_ended_and_the_exit_code_stands(node):
    end, output = await node.run("trap '' TERM; sleep 300 & echo $!; exit 3", grace_us=SECOND // 5)
    assert (end.how, end.exit_code) == ("exited", 3)
    assert not is_running(int(output))


async def test_a_placeholder_runs_nothing(node):
    kept, stopped = (node.launch("echo ran", {"placeholder": True}) for _ in range(2))
    node.tell(Terminate(stopped))
    assert (await node.end(stopped)).how == "stopped"
    assert node.reports[kept].prepared and not node.reports[kept].started
    node.tell(Forget(kept))
    await node.close()
    await node.open()
    assert list(node.reports) == [stopped]


async def test_memory_and_cpu_time_are_measured(node):
    work = "import time; x = b'x' * (80 << 20)\nwhile time.process_time() < 0.2: pass"
    end, _ = await node.run([sys.executable, "-c", work])
    assert 80 << 20 < end.peak_memory_bytes < 160 << 20
    assert 0.2 * SECOND <= end.cpu_us < 10 * SECOND


@needs_cgroups
async def test_memory_is_enforced_and_the_cgroup_removed(node):
    greedy = [sys.executable, "-c", "x = b'x' * (200 << 20)"]
    end, _ = await node.run(greedy, resources={MEMORY: 32 << 20})
    assert (end.exit_code, end.detail) == (137, "out of memory (it asked for memory 32Mi)")
    assert not list(cgroups.parent_for_jobs().glob(f"rota-{node.cluster}-*"))


@needs_cgroups
async def test_a_cgroup_catches_a_child_that_left_the_group(node):
    leave = "import subprocess as s; print(s.Popen(['sleep', '300'], start_new_session=True).pid)"
    _, output = await node.run([sys.executable, "-c", leave], resources={MEMORY: 1 << 30})
    assert not is_running(int(output))


async def test_bounded_output_keeps_both_ends_and_the_job(tmp_path):
    async with driving(tmp_path, max_output_bytes=4096) as node:
        end, output = await node.run("seq 100000")
        running = node.launch("seq 100000; sleep 300")
        await until(lambda: CUT.decode() in node.output(running))
    assert end.exit_code == 0 and len(output) <= 4096
    assert output.startswith("1\n2\n") and output.endswith("\n100000\n") and CUT.decode() in output


@needs_root
async def test_a_job_runs_under_its_submitters_account(tmp_path):
    async with driving(tmp_path, as_submitter=True) as node:
        _, output = await node.run("id -un; id -G; echo $USER", {"user": "nobody"}, cwd="/")
        barred, _ = await node.run("true", {"user": "nobody"}, cwd=str(tmp_path))
        unknown, _ = await node.run("true", {"user": "no-such-user"})
    name, groups, variable = output.splitlines()
    assert name == variable == node.path("a1").owner() == "nobody" and "0" not in groups.split()
    assert (barred.how, barred.exit_code) == ("start-failed", 126)
    assert (unknown.how, unknown.blame) == ("start-failed", "job")

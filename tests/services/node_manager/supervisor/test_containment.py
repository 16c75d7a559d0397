"""A job's processes, output, umask and limits are its own, with cgroups and without."""

import asyncio
import os
import resource
import subprocess
import sys

import pytest

from rota_events.model.resources import CPU, MEMORY
from rota_events.model.spec import Inherited
from rota_events.times import HOUR, SECOND
from rota_services.node_manager import cgroups
from rota_services.node_manager.backends import process
from rota_services.node_manager.backends.commands import Terminate
from rota_services.node_manager.supervisor.groups import is_running
from tests.support.cluster import until
from tests.support.node import driving, supervisors

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux labels processes")
needs_cgroups = pytest.mark.skipif(not cgroups.parent_for_jobs(), reason="cannot make cgroups")

SLEEPER = "sh -c 'echo $$ >pid; exec sleep 300 >/dev/null 2>&1'"
WAYS_OUT = {
    "group": f"timeout 300 {SLEEPER} &",
    "session": f"setsid {SLEEPER} &",
    "daemon": f"(env -i setsid {SLEEPER} &);",
    "deaf": f"(trap '' TERM; setsid {SLEEPER} &);",
}
UNTIL_OUT = "until [ -s pid ]; do sleep 0.01; done; echo out"


@pytest.fixture
async def node(tmp_path):
    async with driving(tmp_path / "node") as driver:
        yield driver


@pytest.fixture
async def bare_node(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "parent_for_jobs", lambda: None)
    async with driving(tmp_path / "node") as driver:
        yield driver


def escapee(folder):
    return int((folder / "pid").read_text())


async def test_every_way_out_ends_with_its_own_job_and_no_other(bare_node, tmp_path):
    jobs = {}
    for name, way in WAYS_OUT.items():
        (folder := tmp_path / name).mkdir()
        command = f"{way} {UNTIL_OUT}; sleep 300"
        jobs[folder] = bare_node.launch(command, cwd=str(folder), grace_us=SECOND // 5)
        await bare_node.first_line(jobs[folder])
    for folder, job in jobs.items():
        assert is_running(escapee(folder))
        bare_node.tell(Terminate(job))
        assert (await bare_node.end(job)).how == "stopped" and not is_running(escapee(folder))


async def test_a_daemon_hears_term_when_its_job_exits(bare_node, tmp_path):
    command = f"{WAYS_OUT['daemon']} {UNTIL_OUT}; exit 3"
    end, _ = await bare_node.run(command, cwd=str(tmp_path), grace_us=HOUR)
    assert end.exit_code == 3 and not is_running(escapee(tmp_path))


async def test_a_killed_supervisors_job_keeps_its_output_and_its_daemon_ends(bare_node, tmp_path):
    later = "until [ -e go ]; do sleep 0.01; done; seq 100000; touch done; sleep 300"
    job = bare_node.launch(f"{WAYS_OUT['daemon']} {UNTIL_OUT}; {later}", cwd=str(tmp_path))
    await bare_node.first_line(job)
    await bare_node.close()
    supervisors(bare_node.folder)[0].kill()
    (tmp_path / "go").touch()
    await until(lambda: bare_node.output(job).endswith("\n100000\n"))
    await bare_node.open()
    bare_node.tell(Terminate(job))
    await bare_node.end(job)
    assert not is_running(escapee(tmp_path))


@needs_cgroups
async def test_a_cgroup_catches_a_daemon_that_drops_its_label(node, tmp_path):
    moved = "until grep -q rota-c /proc/self/cgroup; do sleep 0.1; done"
    drop = f"(prlimit --locks=unlimited env -i setsid {SLEEPER} &)"
    await node.run(f"{moved}; {drop}; {UNTIL_OUT}", cwd=str(tmp_path))
    assert not is_running(escapee(tmp_path))
    assert not list(cgroups.parent_for_jobs().glob(f"rota-{node.cluster}-*"))


@needs_cgroups
async def test_cgroups_that_a_job_makes_go_with_it(node, tmp_path):
    own = cgroups.parent_for_jobs() / f"rota-{node.cluster}-a1"
    drop = f"(prlimit --locks=unlimited setsid {SLEEPER} &)"
    command = f"{drop}; {UNTIL_OUT}; mkdir {own}/inner && cat pid >{own}/inner/cgroup.procs"
    end, _ = await node.run(command, cwd=str(tmp_path), resources={MEMORY: 1 << 30})
    assert end.exit_code == 0 and not is_running(escapee(tmp_path)) and not own.exists()


@needs_cgroups
@pytest.mark.parametrize("then", ["true", "sleep 300"])
async def test_a_job_fails_as_a_whole_when_a_child_runs_out_of_memory(node, then):
    command = f"dd if=/dev/zero bs=100M count=1 | cat >/dev/null; {then}"
    end, _ = await node.run(command, resources={MEMORY: 32 << 20})
    assert (end.exit_code, end.detail) == (137, "out of memory (it asked for memory 32Mi)")


@needs_cgroups
async def test_a_job_within_its_limit_is_not_blamed_for_the_nodes_shortage(tmp_path, monkeypatch):
    small = cgroups.parent_for_jobs() / f"rota-test-{os.getpid()}"
    cgroups.create(str(small), 32 << 20)
    try:
        if (small / "cgroup.subtree_control").exists():
            (small / "cgroup.subtree_control").write_text("+memory")
        monkeypatch.setattr(cgroups, "parent_for_jobs", lambda: small)
        async with driving(tmp_path) as node:
            greedy = "dd if=/dev/zero of=/dev/null bs=100M count=1"
            end, _ = await node.run(greedy, resources={MEMORY: 1 << 30})
    finally:
        cgroups.remove(str(small))
    assert (end.exit_code, end.blame) == (137, "node") and "its node ran out" in end.detail


@pytest.mark.parametrize("pause", ["", "sleep 0.2;"])
async def test_opening_dev_stderr_erases_nothing(node, pause):
    _, output = await node.run(f"echo a; {pause} echo b >/dev/stderr; echo c >/dev/stdout; echo d")
    assert output == "a\nb\nc\nd\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change account")
async def test_another_account_can_open_dev_stderr(tmp_path):
    async with driving(tmp_path, as_submitter=True) as node:
        _, output = await node.run("echo a; echo b >/dev/stderr", {"user": "nobody"}, cwd="/")
    assert output == "a\nb\n"


async def test_all_output_is_there_when_the_end_is_reported(node):
    jobs = [node.launch(["seq", str(count)]) for count in [3] * 60 + [300_000] * 3]
    await asyncio.gather(*map(node.end, jobs))
    assert [node.output(job).count("\n") for job in jobs] == [3] * 60 + [300_000] * 3


@pytest.mark.parametrize("command", ["seq 9000", "sleep 0.2; seq 300000"])
async def test_a_job_whose_output_is_lost_runs_to_its_end_and_does_not_succeed(node, command):
    [supervisor] = supervisors(node.folder)
    supervisor.rlimit(resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
    end, _ = await node.run(command)
    assert end.exit_code == 74 and "output could not be written" in end.detail


@pytest.mark.parametrize("files", [64, 512])
async def test_a_job_has_its_submitters_umask_and_limits_and_the_next_does_not(node, files):
    show = "umask; ulimit -n; ulimit -c; ulimit -t"
    inherited = Inherited(umask=0o077, ulimits={"nofile": files, "core": 0})
    _, output = await node.run(show, inherited=inherited)
    assert output.split() == ["0077", str(files), "0", "unlimited"]
    _, output = await node.run(show)
    assert output == subprocess.check_output(show, shell=True, text=True)


async def test_a_limit_is_kept_within_the_nodes(node):
    _, output = await node.run("ulimit -n", inherited=Inherited(umask=0, ulimits={"nofile": 2**40}))
    assert int(output) == resource.getrlimit(resource.RLIMIT_NOFILE)[1]


async def test_a_job_is_told_its_cores_and_memory(node):
    show = "echo $ROTA_CPUS ${ROTA_MEMORY_BYTES-none} $OMP_NUM_THREADS $MKL_NUM_THREADS"
    _, output = await node.run(show, resources={CPU: 2500, MEMORY: 1 << 30})
    assert output.split() == ["3", str(1 << 30), "3", "3"]
    _, output = await node.run(show, resources={CPU: 4000}, env={"OMP_NUM_THREADS": "1"})
    assert output.split() == ["4", "none", "1", "1"]


async def test_an_older_supervisor_is_replaced_once_it_has_no_job(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "REVISION", 99)
    async with driving(tmp_path) as node:
        [old] = supervisors(tmp_path)
        long = node.launch("sleep 300")
        assert (await node.run("echo $PPID"))[1] == f"{old.pid}\n"
        node.tell(Terminate(long))
        await node.end(long)
        end, parent = await node.run("echo $PPID; exit 4")
        assert end.exit_code == 4 and int(parent) != old.pid
        monkeypatch.undo()
        await node.close()

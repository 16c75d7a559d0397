import os
from pathlib import Path

import pytest

from rota_events.model.resources import CPU, MEMORY
from rota_events.model.spec import Inherited, JobSpec, Signal
from rota_events.times import HOUR, SECOND
from rota_services.node_manager.backends.commands import Terminate
from rota_services.node_manager.backends.container_runtime import MARKER, find_runtime
from rota_services.node_manager.supervisor.protocol import ProcessPlan
from tests.support.cluster import until
from tests.support.node import driving, start, supervisors
from tests.support.podman import IMAGE, podman, private_podman

pytestmark = pytest.mark.containers


@pytest.fixture(scope="module")
def runtime():
    with private_podman():
        yield find_runtime("podman")


@pytest.fixture
async def node(runtime, tmp_path):
    async with driving(tmp_path / "node", runtime=runtime) as driver:
        yield driver
    assert podman("ps", "--all", "--quiet") == ""


async def test_a_job_has_its_folder_mounts_variables_and_limits(node, tmp_path):
    work, data = tmp_path / "work", tmp_path / "data"
    work.mkdir()
    data.write_text("given\n")
    command = """
        cat /data; echo no 2>/dev/null >/data; echo "$MINE $ROTA_JOB" >&2; touch made
        cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us 2>/dev/null; exit 7
    """
    spec = {"cwd": str(work), "mounts": [f"{data}:/data:ro"], "env": {"MINE": "$(a) 'b'"}}
    end, output = await node.run(command, image=IMAGE, resources={CPU: 500}, **spec)
    assert (end.how, end.exit_code, end.detail) == ("exited", 7, "")
    assert {"given", "$(a) 'b' j1"} <= set(output.splitlines()) and "50000" in output.split()
    assert (work / "made").exists() and data.read_text() == "given\n"
    assert node.backend.capabilities.as_labels() == {"containers": "podman"}


async def test_a_job_has_its_submitters_umask_and_limits_and_room_for_shared_memory(node):
    command = "umask; ulimit -n; echo $ROTA_CPUS; dd if=/dev/zero of=/dev/shm/x bs=1M count=80"
    inherited = Inherited(umask=0o077, ulimits={"nofile": 99})
    end, output = await node.run(["sh", "-c", command], image=IMAGE, inherited=inherited)
    assert (end.exit_code, output.split()[:3]) == (0, ["0077", "99", "1"]), output


async def test_a_warning_reaches_its_handler_and_spares_the_shell_above(node):
    command = """sh -c 'trap "exit 85" USR1; while :; do sleep 0.1; done'; exit $?"""
    warned = {"time_limit_us": HOUR, "signal": Signal(name="USR1", before_us=HOUR - 3 * SECOND)}
    end, output = await node.run(command, image=IMAGE, **warned)
    assert (end.how, end.exit_code) == ("exited", 85), output


@pytest.mark.parametrize("one_per_node", [True, False])
def test_only_a_gang_with_a_node_for_each_member_gets_the_nodes_network(runtime, one_per_node):
    spec = JobSpec(command="true", image=IMAGE, count=2, one_per_node=one_per_node)
    order = start(spec=spec, nodes=["a", "b"], addresses=["", ""])
    plan = ProcessPlan(
        allocation="a1", token=1, env={}, cwd="", output="", grace_us=0, start_by_us=0
    )
    wrapped = runtime.wrap(plan, "name", order, {MARKER: "a1"}, {})
    assert ("--network=host" in wrapped.prepare) == one_per_node


async def test_a_folder_may_have_any_name_and_a_job_ask_for_little(node, tmp_path):
    work = tmp_path / '12:30, "x=y"'
    work.mkdir()
    (work / "data").write_text("given\n")
    spec = {"cwd": str(work), "mounts": ["./data:/data:ro"], "resources": {MEMORY: 1 << 20}}
    end, output = await node.run("echo no >/data; cat /data >made", image=IMAGE, **spec)
    assert end.exit_code == 0 and "Read-only" in output
    assert (work / "made").read_text() == "given\n"


async def test_term_reaches_a_shells_children_and_they_may_finish(node):
    child = "trap 'sleep 0.3; echo saved; exit' TERM; echo up; while :; do sleep 0.05; done"
    job = node.launch(f'sh -c "{child}"; echo next', image=IMAGE, grace_us=HOUR)
    await node.first_line(job)
    node.tell(Terminate(job))
    end = await node.end(job)
    assert (end.how, end.exit_code, node.reports[job].signals) == ("stopped", 143, ["TERM"])
    assert "saved" in node.output(job) and "next" not in node.output(job)


async def test_kill_follows_the_grace_across_a_restart(node):
    deaf = ["sh", "-c", "trap '' TERM; echo up; sleep 300"]
    job = node.launch(deaf, image=IMAGE, grace_us=SECOND // 2)
    await node.first_line(job)
    await node.close()
    await node.open()
    node.tell(Terminate(job))
    end = await node.end(job)
    assert (end.how, end.exit_code, node.reports[job].signals) == ("stopped", 137, ["TERM", "KILL"])


async def test_a_container_is_still_stopped_after_the_supervisor_is_killed(node):
    job = node.launch("echo up; sleep 300", image=IMAGE)
    await node.first_line(job)
    supervisors(node.folder)[0].kill()
    node.tell(Terminate(job))
    assert (await node.end(job)).how == "stopped"


async def test_what_a_container_used_is_recorded(node):
    command = "dd if=/dev/zero of=/dev/null bs=40M count=1; sleep 2"
    end, _ = await node.run(command, image=IMAGE)
    assert 40 << 20 <= end.peak_memory_bytes < 80 << 20 and 0 < end.cpu_us < 10 * SECOND


async def test_a_node_that_can_run_no_container_is_at_fault(runtime, tmp_path, monkeypatch):
    settings = Path(os.environ["CONTAINERS_CONF"]).read_text()
    (tmp_path / "conf").write_text(settings.replace("nofile=4096:4096", "nofile=4096:2000000000"))
    monkeypatch.setenv("CONTAINERS_CONF", str(tmp_path / "conf"))
    async with driving(tmp_path / "node", runtime=runtime) as node:
        end, output = await node.run("true", image=IMAGE)
    assert (end.how, end.blame) == ("start-failed", "node") and "rlimit" in output
    assert podman("ps", "--all", "--quiet") == ""


async def test_running_out_of_memory_is_named(node):
    greedy = ["dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1"]
    end, _ = await node.run(greedy, image=IMAGE, resources={MEMORY: 32 << 20})
    assert (end.exit_code, end.detail) == (137, "out of memory (it asked for memory 32Mi)")


async def test_a_bad_image_or_mount_is_the_jobs_fault(node):
    for spec in ({"image": "Not An Image"}, {"mounts": ["/no/such:/x"]}, {"cwd": "/no/such"}):
        end, output = await node.run("true", **{"image": IMAGE} | spec)
        assert (end.how, end.blame) == ("start-failed", "job") and "Error" in output


async def test_a_missing_program_fails_and_the_output_says_why(node):
    end, output = await node.run(["no-such-program"], image=IMAGE)
    assert end.exit_code != 0 and "No such file" in output


async def test_a_placeholder_fetches_the_image_and_runs_nothing(node):
    job = node.launch("echo ran", {"placeholder": True}, image=IMAGE)
    await until(lambda: job in node.reports)
    assert node.reports[job].prepared and node.output(job) == ""

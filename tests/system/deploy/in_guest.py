"""Docker, rootless podman and the systemd units. Only scripts/test-guest runs this file.

It adds accounts and restarts services, so it is not named as a test, and refuses other machines.
"""

import os
import shutil
import socket
import subprocess
import tarfile
from pathlib import Path

import pytest

from rota.client import Client
from rota_events.model.resources import CPU, MEMORY
from rota_events.model.spec import Inherited, JobSpec
from rota_services.node_manager.backends.commands import Terminate
from rota_services.node_manager.backends.container_runtime import find_runtime
from tests.support import node as support
from tests.support.cluster import until
from tests.support.paths import REPOSITORY

assert socket.gethostname() == "guest", "run scripts/test-guest"

IMAGE = "localhost/busybox"
ANN, BOB = {"user": "ann"}, {"user": "bob"}
PRIVATE = Inherited(umask=0o077, ulimits={"nofile": 500, "stack": 8 << 20})
GREEDY = "dd if=/dev/zero bs=100M count=1 | cat >/dev/null"
SLOW_S = 600


def sh(script):
    return subprocess.run(
        ["sh", "-ec", script], stdout=subprocess.PIPE, text=True, check=True
    ).stdout


@pytest.fixture(scope="module", autouse=True)
def machine():
    """ann may use Docker and the group lab's folder, and bob may not."""
    sh("""
        groupadd lab; useradd -m -G lab,docker ann; useradd -m bob
        install -d -m 2770 -g lab /srv/lab
        mkdir -p /srv/image/bin /srv/image/etc; mkdir -m 1777 /srv/image/tmp
        echo root:x:0:0::/:/bin/sh >/srv/image/etc/passwd
        cp /usr/bin/busybox /srv/image/bin; chroot /srv/image /bin/busybox --install -s /bin
        printf '[containers]\\nnetns = "none"\\n' >/etc/containers/containers.conf
    """)
    with tarfile.open("/srv/image.tar", "w") as archive:
        archive.add("/srv/image", ".")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(support, "until", lambda condition: until(condition, SLOW_S))
        yield


@pytest.fixture(scope="module")
def docker_runtime():
    sh(f"""
        mkdir -p /etc/docker
        echo '{{"bridge": "none", "iptables": false}}' >/etc/docker/daemon.json
        systemctl start docker; docker import /srv/image.tar {IMAGE}
    """)
    yield find_runtime("docker")
    sh("systemctl stop docker.socket docker containerd")


@pytest.fixture
async def docker(docker_runtime, tmp_path):
    async with support.driving(tmp_path, runtime=docker_runtime, as_submitter=True) as node:
        yield node
    assert sh("docker ps --all --quiet") == ""


async def test_docker_gives_the_account_its_name_groups_home_and_limits(docker, docker_runtime):
    command = """
        whoami; touch made ~/made && stat -c %a made; ulimit -n
        df -m /dev/shm | awk 'NR == 2 {print $2}'; echo end >/dev/stderr; exit 7
    """
    spec = {"cwd": "/srv/lab", "resources": {CPU: 8000, MEMORY: 256 << 20}, "inherited": PRIVATE}
    end, output = await docker.run(command, ANN, image=IMAGE, **spec)
    assert (end.how, end.exit_code) == ("exited", 7), output
    assert sorted(output.split()) == sorted(["ann", "600", "500", "256", "end"])
    assert docker.reports["a1"].started and docker_runtime.cores == 1


async def test_docker_refuses_a_missing_mount(docker):
    end, output = await docker.run("true", ANN, image=IMAGE, mounts=["/srv/lab/typo:/data"])
    assert (end.how, end.exit_code, end.blame) == ("start-failed", 125, "job")
    assert "/srv/lab/typo" in output and not os.path.exists("/srv/lab/typo")


async def test_docker_blames_whoever_keeps_a_container_from_starting(docker):
    for order, spec, blame in [
        (ANN | {"gpus": ["0"]}, {}, "node"),
        (ANN, {"mounts": ["/srv/lab:/bin/busybox"]}, "job"),
        (BOB, {}, "job"),
    ]:
        end, output = await docker.run("true", order, image=IMAGE, **spec)
        assert (end.how, end.blame) == ("start-failed", blame), output
    assert not any(report.started for report in docker.reports.values())


async def test_docker_fails_a_job_whose_child_ran_out_of_memory(docker):
    end, _ = await docker.run(GREEDY, ANN, image=IMAGE, resources={MEMORY: 32 << 20})
    assert end.exit_code == 137 and "out of memory" in end.detail


async def test_docker_stops_a_job_and_its_restart_is_not_the_jobs_exit(docker):
    stopped, lost = (docker.launch("echo up; sleep 3000", ANN, image=IMAGE) for _ in range(2))
    for job in (stopped, lost):
        await docker.first_line(job)
    await until(lambda: stopped in docker.reports and docker.reports[stopped].started)
    docker.tell(Terminate(stopped))
    assert (await docker.end(stopped)).how == "stopped"
    sh("systemctl restart docker")
    end = await docker.end(lost)
    assert (end.how, end.detail) == ("vanished", "the container runtime was stopped or restarted")


async def test_rootless_podman_has_limits_and_groups_with_no_login_session(tmp_path):
    sh(f"""
        cd /; setpriv --reuid=ann --regid=ann --init-groups env -i HOME=/home/ann PATH=/usr/bin \\
            podman --cgroup-manager=cgroupfs import /srv/image.tar {IMAGE}
    """)
    async with support.driving(tmp_path, runtime=find_runtime("podman"), as_submitter=True) as node:
        spec = {"image": IMAGE, "resources": {MEMORY: 32 << 20}}
        command = ["sh", "-c", "touch /lab/boxed; stat -c %a /lab/boxed; ulimit -n; sleep 1"]
        mounts = ["/srv/lab:/lab"]
        end, output = await node.run(command, ANN, mounts=mounts, inherited=PRIVATE, **spec)
        assert (end.exit_code, output.split()) == (0, ["600", "500"]), output
        assert end.peak_memory_bytes and end.cpu_us
        end, _ = await node.run(GREEDY, ANN, **spec)
        assert (end.exit_code, end.detail) == (137, "out of memory (it asked for memory 32Mi)")


@pytest.fixture
def units_journal():
    """A failure shows what the units logged."""
    yield
    print(sh("journalctl -u 'rota-*' -n 150"))


@pytest.mark.usefixtures("units_journal")
async def test_the_units_enforce_memory_and_restart_while_jobs_run(monkeypatch):
    """Without `DelegateSubgroup`, the unit starts as it does before systemd 254."""
    for unit in (REPOSITORY / "deploy/systemd").iterdir():
        shutil.copy(unit, "/etc/systemd/system")
    sh("""
        sed -i /^DelegateSubgroup/d /etc/systemd/system/rota-node-manager.service
        useradd --system --home-dir /var/lib/rota --create-home rota
        as_rota="setpriv --reuid=rota --regid=rota --clear-groups /opt/rota/bin/rota"
        $as_rota cluster init 127.0.0.1 --dir /var/lib/rota --admin ann
        $as_rota cluster enrol n1 --dir /var/lib/rota -o /var/lib/rota/n1.rota
        install -D -m 600 /var/lib/rota/n1.rota /etc/rota/node.rota
        systemctl daemon-reload
        systemctl start rota-nats rota-scheduler rota-queue-watcher rota-node-manager
    """)
    journal = "journalctl -u rota-node-manager -o cat"
    await until(lambda: '"joined"' in sh(f"sleep 5; {journal}"), SLOW_S)
    monkeypatch.chdir("/srv/lab")
    small = {"cpu": 0, MEMORY: 32 << 20}
    gated = "ulimit -l >limits; ulimit -Hn >>limits; until [ -e go ]; do sleep 1; done; exit 5"
    async with Client("/var/lib/rota", patience=SLOW_S) as client:
        specs = [JobSpec(command=command, resources=small) for command in (gated, GREEDY)]
        kept, greedy = (await client.submit(specs, timeout=None)).jobs
        [view] = await client.wait(greedy)
        assert view.state == "failed" and "out of memory" in view.reason
        sh("systemctl restart rota-node-manager")
        await until(lambda: sh(f"sleep 5; {journal}").count('"joined"') >= 2, SLOW_S)
        Path("go").touch()
        assert (await client.wait(kept))[0].exit_code == 5
    assert Path("limits").read_text().split() == ["unlimited", "1048576"]
    sh("systemctl stop rota-node-manager rota-jobs rota-queue-watcher rota-scheduler rota-nats")

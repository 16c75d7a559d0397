"""The image and the compose files, under podman-compose. Run by scripts/test-containers.

Two things differ from a user's stack. The containers share the host's loopback, so each server gets
a free port, and each node its container's id for want of a host name of its own.
And NATS's image is made here, of Debian 13's nats-server and busybox's wget.
"""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager, suppress

import pytest
import yaml

from rota_events.log.sqlite.reader import LogReader
from rota_replay.check import check
from rota_services.access.servers import MONITOR_ABOVE
from tests.support.cluster import eventually
from tests.support.paths import REPOSITORY
from tests.support.podman import podman, private_podman
from tests.support.ports import free_ports
from tests.support.replicas import recent_server

pytestmark = [
    pytest.mark.skipif(not os.environ.get("TEST_STACK"), reason="run scripts/test-containers"),
    pytest.mark.timeout(900),
]

BASE, IMAGE, NATS = "localhost/base", "localhost/rota", "localhost/nats"
PATIENCE = 180
UNITE_S, MOST_STARTS = 60, 4
NAMED_BY_CONTAINER = (
    "exec rota node-manager --name "
    "`grep -oE -m1 '[0-9a-f]{64}/userdata' /proc/self/mountinfo | cut -c-12`"
)
SCENARIO = """
steps:
  - {at: 0, type: node.join, node: fake, capacity: {cpu: 8}}
  - {at: 0, type: job.submit, name: pretend, resources: {cpu: 8}, duration: 0.2}
"""


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    context = tmp_path_factory.mktemp("nats")
    shutil.copy(recent_server(), context / "nats-server")
    with private_podman("overlay"):
        podman("import", "-c", "ENV PATH=/usr/bin", REPOSITORY / ".cache/bookworm-python.tar", BASE)
        arguments = [f"BASE={BASE}", "PIP_NO_INDEX=1", "PIP_FIND_LINKS=/wheels"]
        build(
            IMAGE,
            *(f"--build-arg={each}" for each in arguments),
            f"--volume={REPOSITORY}/.cache/wheels:/wheels:ro",
            f"--file={REPOSITORY}/deploy/Dockerfile",
            REPOSITORY,
        )
        shutil.copy(shutil.which("busybox"), context / "wget")
        (context / "Dockerfile").write_text(f"FROM {BASE}\nCOPY nats-server wget /usr/bin/\n")
        build(NATS, context)
        yield


def build(tag, *arguments):
    command = ["podman", "build", "--pull-never", "--network=host", "--tag", tag, *arguments]
    subprocess.run(command, check=True, timeout=600)


class Stack:
    def __init__(self, folder, project, files):
        self.project = project
        paths = [REPOSITORY / "deploy" / name for name in files]
        changes = yaml.safe_dump(on_loopback(paths)).replace(
            "healthcheck:", "healthcheck: !override"
        )
        (folder / "loopback.yaml").write_text(changes)
        self._options = [f"--file={path}" for path in (*paths, folder / "loopback.yaml")]
        self._options += [f"--project-name={project}", "--in-pod=false"]
        self._env = os.environ | {"ROTA_IMAGE": IMAGE, "ROTA_NATS_IMAGE": NATS}
        self._env |= {"ROTA_ALLOW_TEST_EVENTS": "true", "ROTA_NODE_MEM_LIMIT": "300m"}

    def compose(self, *arguments, status=0, **options):
        command = ["podman-compose", *self._options, *arguments]
        result = subprocess.run(
            command, env=self._env, capture_output=True, text=True, timeout=PATIENCE, **options
        )
        assert status in (None, result.returncode), result.stderr
        return result

    def rota(self, *arguments, **options):
        run = ["--profile=client", "run", "--rm", "--no-deps", "-T", "rota"]
        return self.compose(*run, *arguments, **options).stdout

    def view(self, *arguments):
        """Empty while the cluster does not answer."""
        return json.loads(self.rota(*arguments, "--json", status=None) or "[]")

    def container(self, service, number=1):
        return f"{self.project}_{service}_{number}"

    def running(self):
        return podman("ps", "--format={{.Names}}").split()

    def await_state(self, job, *states):
        def reached():
            return [
                j for j in self.view("jobs", "--all") if j["name"] == job and j["state"] in states
            ]

        return eventually(reached, f"{job} to be {states}", PATIENCE)[0]

    def await_health(self):
        for name in self.running():
            command = ["podman", "healthcheck", "run", name]
            eventually(lambda c=command: subprocess.run(c).returncode == 0, name, PATIENCE)

    def copy_log(self, service, path):
        name = self.container(service)
        podman("exec", name, "rota", "log", "backup", "/data/log.db", "-o", "/tmp/copy.db")
        podman("cp", f"{name}:/tmp/copy.db", path)
        with LogReader(path) as log:
            assert check(log.entries()).violations == []
            return [entry.fact for entry in log.entries()]


def on_loopback(paths):
    names = {name for path in paths for name in yaml.safe_load(path.read_text())["services"]}
    services = {name: {"network_mode": "host"} for name in names}
    ports = free_ports(3)
    servers = dict(zip(sorted(n for n in names if n.startswith("nats")), ports, strict=False))
    for name, port in servers.items():
        url = f"http://127.0.0.1:{port + MONITOR_ABOVE}/healthz"
        services[name]["healthcheck"] = {"test": f"wget -q -O /dev/null {url}"}
    addresses = " ".join(f"127.0.0.1:{port}" for port in servers.values())
    services["set-up"]["environment"] = {"ROTA_SERVERS": addresses}
    services["node-manager"] |= {"entrypoint": ["sh", "-c"], "command": [NAMED_BY_CONTAINER]}
    return {"services": services}


@contextmanager
def running(folder, project, files, *options):
    stack = Stack(folder, project, files)
    try:
        stack.compose("up", "--detach", *options)
        yield stack
    finally:
        for name in podman("ps", "--all", "--format={{.Names}}").split():
            subprocess.run(["podman", "logs", "--names", "--tail=15", name])
        # One round may fail on a container that another still requires.
        remove = ["podman", "rm", "--all", "--force", "--time=0"]
        eventually(lambda: subprocess.run(remove).returncode == 0, "containers to be removed")
        podman("volume", "rm", "--all", "--force")


def restart(*containers):
    for name in containers:
        podman("kill", name)
        podman("wait", name)
        podman("start", name)


def test_the_stack_runs_jobs_and_outlives_its_containers(images, tmp_path):
    with running(tmp_path, "one", ["compose.yaml"], "--scale=node-manager=2") as stack:
        eventually(lambda: len(stack.view("nodes")) == 2, "two nodes", PATIENCE)
        limits = {"cpu_milli": 1000, "memory_bytes": 300 << 20}
        assert [node["capacity"] for node in stack.view("nodes")] == [limits, limits]
        stack.await_health()

        stack.rota("submit", "--wait", "--name=who", "--", "sh", "-c", "id -u; ls /keys/*")
        assert stack.rota("logs", "who").split() == [
            *("10001", "/keys/node:", "fleet.rota", "/keys/worker:")
        ]

        long = ["sh", "-c", "echo ran >> $ROTA_JOB; until [ -e $ROTA_JOB.go ]; do sleep .2; done"]
        nodes = [stack.container("node-manager", number) for number in (1, 2)]

        def finish(job):
            podman("exec", nodes[0], "touch", f"/work/{job['job']}.go")
            assert stack.await_state(job["name"], "succeeded", "failed")["state"] == "succeeded"
            return podman("exec", nodes[0], "cat", f"/work/{job['job']}").count("ran")

        stack.rota("submit", "--name=survivor", "--", *long)
        survivor = stack.await_state("survivor", "running")
        restart(*map(stack.container, ("scheduler", "queue-watcher", "nats")))
        assert finish(survivor) == 1

        stack.rota("submit", "--name=again", "--retries=1", "--", *long)
        stack.rota("submit", "--name=once", "--", *long)
        again, _ = (stack.await_state(name, "running") for name in ("again", "once"))
        restart(*nodes)
        assert finish(again) == 2
        stack.await_state("once", "failed")
        assert len(stack.view("nodes")) == 2

        stack.rota("cluster", "add", "ann", status=1)
        podman("exec", stack.container("nats"), "sh", "-c", "kill -HUP 1; sleep 1; kill -HUP 1")
        as_ann = ["exec", "--env=ROTA_CREDENTIALS=/work/ann.rota", nodes[0], "rota"]
        assert "survivor" in podman(*as_ann, "jobs", "--all")

        assert "published seq" in stack.rota("publish", "--wait", "/dev/stdin", input=SCENARIO)
        facts = stack.copy_log("scheduler", tmp_path / "log.db")
        names = [fact.name for fact in facts if fact.type == "job.submitted"]
        assert names[:4] == ["who", "survivor", "again", "once"]
        assert "pretend" in names[4]


def await_node_on_three_servers(stack):
    """No scheduler leads while NATS has left a server out: see `Site.unite`."""
    for _ in range(MOST_STARTS - 1):
        with suppress(AssertionError):
            return eventually(lambda: stack.view("nodes"), "the node", UNITE_S)
        restart(*map(stack.container, ("nats", "nats-2", "nats-3")))
    return eventually(lambda: stack.view("nodes"), "the node", PATIENCE)


def test_three_servers_and_a_standby_lose_one_of_each(images, tmp_path):
    with running(tmp_path, "three", ["compose.yaml", "compose.replicated.yaml"]) as stack:
        await_node_on_three_servers(stack)
        stack.await_health()
        stack.rota("submit", "--wait", "--name=before", "--", "true")

        def leads(service):
            command = ["podman", "logs", stack.container(service)]
            return '"leading"' in subprocess.run(command, capture_output=True, text=True).stderr

        survivor, leader = sorted(("scheduler", "standby"), key=leads)
        assert leads(leader)
        podman("kill", stack.container(leader), stack.container("nats"))
        submit = ["submit", "--key=k", "--name=after", "--", "true"]
        eventually(lambda: stack.rota(*submit, status=None), "a submission", PATIENCE)
        stack.await_state("after", "succeeded")
        facts = stack.copy_log(survivor, tmp_path / "log.db")
        assert [fact.name for fact in facts if fact.type == "job.submitted"] == ["before", "after"]

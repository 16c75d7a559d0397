"""The image and the compose files, under podman-compose. Run by scripts/test-containers.

Two things differ from a user's stack. The containers share the host's loopback, so each server and
each worker gets a free port. And NATS's image is made here.
"""

import json
import os
import subprocess
from contextlib import contextmanager, suppress

import pytest
import yaml

from rota.doctor.workers import fetch
from rota_events.folder import write_private
from rota_events.log.sqlite.reader import LogReader
from rota_replay.check import check
from rota_services.access.servers import MONITOR_ABOVE
from tests.support.cluster import Cluster, eventually
from tests.support.images import NATS_IMAGE, ROTA_IMAGE, build_images
from tests.support.paths import REPOSITORY
from tests.support.podman import podman, private_podman
from tests.support.ports import free_ports

pytestmark = [
    pytest.mark.skipif(not os.environ.get("TEST_STACK"), reason="run scripts/test-containers"),
    pytest.mark.timeout(1500),
]

PATIENCE = 180
UNITE_S, MOST_STARTS = 60, 4
SCENARIO = """
steps:
  - {at: 0, type: node.join, node: fake, capacity: {cpu: 8}}
  - {at: 0, type: job.submit, name: pretend, resources: {cpu: 8}, duration: 0.2}
"""


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    with private_podman("overlay"):
        build_images(tmp_path_factory.mktemp("nats"))
        yield


class Stack:
    def __init__(self, folder, project, files):
        self.project = project
        paths = [REPOSITORY / "deploy" / name for name in files]
        self.services = on_loopback(paths)
        changes = yaml.safe_dump({"services": self.services})
        changes = changes.replace("healthcheck:", "healthcheck: !override")
        (folder / "loopback.yaml").write_text(changes)
        self._options = [f"--file={path}" for path in (*paths, folder / "loopback.yaml")]
        self._options += [f"--project-name={project}", "--in-pod=false"]
        self.env = os.environ | {"ROTA_IMAGE": ROTA_IMAGE, "ROTA_NATS_IMAGE": NATS_IMAGE}
        self.env |= {"ROTA_ALLOW_TEST_EVENTS": "true", "ROTA_NODE_MEM_LIMIT": "300m"}
        self.env["CONTAINERS_HOST_NAME"] = "first"

    def compose(self, *arguments, status=0, **options):
        command = ["podman-compose", *self._options, *arguments]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        result = subprocess.run(command, env=self.env, text=True, timeout=PATIENCE, **options)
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

    def metrics(self, service):
        address = self.services[service]["environment"]["ROTA_LISTEN"]
        return fetch(f"http://{address}", "/metrics").decode()

    def copy_log(self, service, path):
        with path.open("wb") as copy:
            self.compose("exec", "-T", service, "rota", "log", "backup", "-o", "-", stdout=copy)
        with LogReader(path) as log:
            assert check(log.entries()).violations == []
            return [entry.fact for entry in log.entries()]


def on_loopback(paths):
    names = {name for path in paths for name in yaml.safe_load(path.read_text())["services"]}
    services = {name: {"network_mode": "host"} for name in names}
    ports = free_ports(6)
    servers = dict(zip(sorted(n for n in names if n.startswith("nats")), ports, strict=False))
    for name, port in servers.items():
        url = f"http://127.0.0.1:{port + MONITOR_ABOVE}/healthz"
        services[name]["healthcheck"] = {"test": f"wget -q -O /dev/null {url}"}
    addresses = " ".join(f"127.0.0.1:{port}" for port in servers.values())
    services["set-up"]["environment"] = {"ROTA_SERVERS": addresses}
    for name, port in zip(("scheduler", "queue-watcher", "standby"), ports[3:], strict=True):
        if name in services:
            services[name]["environment"] = {"ROTA_LISTEN": f"127.0.0.1:{port}"}
    for name in ("scheduler", "node-manager"):  # On a bridge, a new container has a new host name.
        services[name]["hostname"] = "${CONTAINERS_HOST_NAME}"
    services["node-manager"]["environment"] = {"ROTA_LISTEN": "0"}
    return services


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
        assert 'rota_nodes{state="up"} 2.0' in stack.metrics("scheduler")
        assert "rota_submissions_in_hand" in stack.metrics("queue-watcher")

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

        first_copy = stack.copy_log("scheduler", tmp_path / "log.db")

        old = set(podman("ps", "--quiet").split())
        podman("rm", "--force", nodes[1])  # podman-compose forgets that it has scaled a service.
        stack.compose("down")
        stack.env["CONTAINERS_HOST_NAME"] = "second"
        stack.compose("up", "--detach", "--scale=node-manager=2")
        assert old.isdisjoint(podman("ps", "--quiet").split())
        assert podman("exec", nodes[0], "uname", "-n") == "second\n"
        stack.await_health()
        states = {node["node"]: node["state"] for node in stack.view("nodes")}
        assert states == {"node-1": "up", "node-2": "up"}
        assert stack.rota("logs", "who").startswith("10001")

        write_private(tmp_path / "ann.rota", stack.rota("cluster", "add", "ann"))
        assert ".rota" not in podman("exec", nodes[0], "ls", "/work")
        ann = Cluster(tmp_path / "ann")
        ann.env["ROTA_CREDENTIALS"] = str(tmp_path / "ann.rota")
        assert "survivor" in ann.rota("jobs", "--all").stdout
        stack.rota("cluster", "revoke", "ann")
        assert "revoked" in ann.rota("jobs", status=3).stderr

        assert "published seq" in stack.rota("publish", "--wait", "/dev/stdin", input=SCENARIO)
        facts = stack.copy_log("scheduler", tmp_path / "log.db")
        assert facts[: len(first_copy)] == first_copy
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
        assert json.loads(stack.rota("cluster", "add", "ann"))["name"] == "ann"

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

"""The Helm chart, installed on a real Kubernetes in a namespace that admits only restricted pods.

The tests use one release in turn, with the commands of docs/how-to/helm.md.
"""

import json
import subprocess
import time
from contextlib import contextmanager

import pytest
import yaml

from rota.doctor.workers import fetch
from rota_events.folder import write_private
from rota_events.log.sqlite.reader import LogReader
from rota_replay.check import check
from rota_services.node_manager.backends.kubernetes.rights import RIGHTS
from tests.support.cluster import Cluster, eventually
from tests.support.images import NATS_IMAGE, ROTA_IMAGE, build_images
from tests.support.kubernetes import IMAGE, NAMESPACE, needs_kubernetes
from tests.support.kubernetes.complete import CompleteKubernetes
from tests.support.paths import REPOSITORY
from tests.support.podman import podman, private_podman

pytestmark = [needs_kubernetes, pytest.mark.timeout(2400)]

CHART = REPOSITORY / "deploy/helm/rota"
PATIENCE = 600
SMALL = {"resources": {"requests": {"cpu": "10m"}}}
VALUES = {
    "image": dict(zip(("repository", "tag"), ROTA_IMAGE.split(":"), strict=True)),
    "nats": {"image": NATS_IMAGE, **SMALL},
    "scheduler": SMALL,
    "queueWatcher": SMALL,
    "nodeManager": {"namespace": "jobs", **SMALL},
    "allowTestEvents": True,
    "config": "queues: {default: {}, lab: {}}",
}
SCENARIO = """
steps:
  - {at: 0, type: node.join, node: fake, capacity: {cpu: 8}}
  - {at: 0, type: job.submit, name: pretend, resources: {cpu: 8}, duration: 0.2}
"""


class Release:
    def __init__(self, kubernetes, name):
        self.kubernetes, self.name = kubernetes, name
        self.values = kubernetes.folder / "values.json"
        self.values.write_text(json.dumps(VALUES))
        self._place = [f"--kubeconfig={kubernetes.admin}", f"--namespace={NAMESPACE}"]

    def run(self, program, *arguments, status=0, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        home = f"HOME={self.kubernetes.folder}"
        command = ["env", home, program, *self._place, *map(str, arguments)]
        done = subprocess.run(command, timeout=2 * PATIENCE, **options)
        assert status in (None, done.returncode), done.stderr
        return done

    def upgrade(self, *options, status=0):
        """Install or upgrade the release, and wait until its pods are ready."""
        waiting = ("--wait", f"--timeout={PATIENCE}s")
        command = ("upgrade", "--install", self.name, CHART, f"--values={self.values}", *waiting)
        return self.run("helm", *command, *options, status=status)

    def uninstall(self):
        self.run("helm", "uninstall", self.name, "--wait")
        self.wait(lambda: not self.pods(), "the pods to go")

    def rota(self, *arguments, pod="admin-0", **options):
        command = ("exec", "--stdin", f"{self.name}-{pod}", "--", "rota", *arguments)
        return self.run("kubectl", *command, **{"input": ""} | options).stdout

    def wait(self, condition, what):
        return eventually(lambda: condition() or time.sleep(2), what, PATIENCE)

    def pods(self):
        pods = self.kubernetes.get("pods", f"--selector=app.kubernetes.io/instance={self.name}")
        return {p["metadata"]["name"].removeprefix(f"{self.name}-"): p for p in pods["items"]}

    def metrics(self, pod):
        """Return a pod's metrics from where its annotations say they are, or "" for no answer."""
        try:
            port = pod["metadata"]["annotations"]["prometheus.io/port"]
            return fetch(f"http://{pod['status']['podIP']}:{port}", "/metrics").decode()
        except (KeyError, OSError):
            return ""

    def leader(self):
        def find():
            return [name for name, pod in self.pods().items() if "rota_epoch" in self.metrics(pod)]

        return self.wait(find, "a leader")[0]

    def kill(self, *pods):
        names = (f"{self.name}-{pod}" for pod in pods)
        self.kubernetes.kubectl("delete", "pod", "--grace-period=1", *names)

    def submit(self, name, script, *options):
        self.rota(
            "submit", f"--name={name}", f"--image={IMAGE}", "--cpu=0.1", *options, "--", script
        )

    def running_job(self):
        """Return the pod of the one job that runs."""
        running = ("get", "pods", "-n", "jobs", "-o=name", "--field-selector=status.phase=Running")
        return self.wait(lambda: self.kubernetes.kubectl(*running), "the job's pod").strip()

    def checked_log(self, path, pod):
        with path.open("wb") as copy:
            self.rota("log", "backup", "-o", "-", pod=pod, stdout=copy)
        with LogReader(path) as log:
            assert check(log.entries()).violations == []
            return [entry.fact for entry in log.entries()]

    @contextmanager
    def forwarded(self):
        """Forward the clients' Service to port 4222 of the tests' own network namespace."""
        command = ["kubectl", *self._place, "port-forward", f"service/{self.name}-clients", "4222"]
        command.append(f"--cache-dir={self.kubernetes.folder}/cache")
        with subprocess.Popen(command, stdout=subprocess.PIPE) as forwarding:
            try:
                assert b"Forwarding" in forwarding.stdout.readline()
                yield "tls://127.0.0.1:4222"
            finally:
                forwarding.kill()

    def keys(self):
        data = self.kubernetes.get("secret", f"{self.name}-keys")["data"]
        return {name: data[name] for name in ("credentials", "worker.rota", "server.key")}


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chart")
    with private_podman("overlay"):
        build_images(folder)
        podman("save", "--multi-image-archive", "-o", folder / "images.tar", ROTA_IMAGE, NATS_IMAGE)
    with CompleteKubernetes(folder / "k").up() as kubernetes:
        kubernetes.import_image(folder / "images.tar")
        kubernetes.add_volumes(10)
        kubernetes.kubectl("create", "namespace", "jobs")
        restricted = "pod-security.kubernetes.io/enforce=restricted"
        kubernetes.kubectl("label", "namespace", NAMESPACE, restricted)
        yield kubernetes


@pytest.fixture(scope="class")
def release(kubernetes):
    release = Release(kubernetes, "rota")
    release.upgrade()
    yield release
    release.uninstall()


def test_the_operators_objects_hold_the_alerts_and_select_the_workers():
    on = "--set=metrics.podMonitor=true,metrics.alerts=true,metrics.dashboard=true"
    command = ["helm", "template", "a", CHART, "--kubeconfig=/dev/null", on]
    rendered = subprocess.check_output([*command, "--set=metrics.labels.release=mine"])
    objects = {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(rendered) if o}
    rule, monitor = (
        objects["PrometheusRule", "a-rota-alerts"],
        objects["PodMonitor", "a-rota-metrics"],
    )
    assert rule["spec"] == yaml.safe_load((CHART / "files/alerts.yaml").read_text())
    assert {each["metadata"]["labels"]["release"] for each in (rule, monitor)} == {"mine"}
    workers = objects["Service", "a-rota-metrics"]["spec"]["selector"]
    assert monitor["spec"]["selector"]["matchLabels"] == workers
    assert json.loads(objects["ConfigMap", "a-rota-dashboard"]["data"]["rota.json"])["panels"]


class TestOneServer:
    def test_a_job_outlives_the_schedulers_pod_and_the_log_checks(self, release, tmp_path):
        kubectl = release.kubernetes.kubectl
        release.submit("long", "echo ran; until [ -e /tmp/go ]; do sleep 1; done", "--queue=lab")
        pod = release.running_job()
        first_copy = release.checked_log(tmp_path / "copy.db", "scheduler-0")

        release.kill("scheduler-0")
        kubectl("exec", "-n", "jobs", pod, "--", "touch", "/tmp/go")
        assert release.leader() == "scheduler-0"
        release.rota("wait", "long")
        assert release.rota("logs", "long") == "ran\n"
        assert "published seq" in release.rota("publish", "--wait", "/dev/stdin", input=SCENARIO)

        facts = release.checked_log(tmp_path / "copy.db", "scheduler-0")
        assert facts[: len(first_copy)] == first_copy
        names = [fact.name for fact in facts if fact.type == "job.submitted"]
        assert names[0] == "long" and "pretend" in names[1]
        assert [fact.type for fact in facts].count("job.locked") == 2

    def test_every_worker_can_be_scraped_and_no_pod_has_restarted(self, release):
        pods = release.pods()
        scraped = [name for name, pod in pods.items() if "rota_healthy 1" in release.metrics(pod)]
        assert [name.partition("-")[0] for name in scraped] == ["node", "queue", "scheduler"]
        [service] = release.kubernetes.get(
            "endpointslices", "--selector=kubernetes.io/service-name=rota-metrics"
        )["items"]
        assert len(service["endpoints"]) == 3
        assert {p["status"]["containerStatuses"][0]["restartCount"] for p in pods.values()} == {0}

    def test_the_node_manager_has_just_the_rights_that_it_needs(self, release):
        name = f"rota-node-manager-{NAMESPACE}"
        granted = {
            (verb, resource, kind == "clusterrole")
            for kind in ("clusterrole", "role")
            for rule in release.kubernetes.get(kind, name, "-n", "jobs")["rules"]
            for verb in rule["verbs"]
            for resource in rule["resources"]
        }
        assert granted == set(RIGHTS)

    def test_keys_and_members_survive_an_upgrade_to_two_schedulers(self, release, tmp_path):
        keys = release.keys()
        write_private(tmp_path / "ann.rota", release.rota("cluster", "add", "ann"))

        release.kill("admin-0", "nats-0")
        release.upgrade("--set=scheduler.replicas=2", "--set=queueWatcher.replicas=2")
        assert release.keys() == keys
        ann = Cluster(tmp_path / "ann")
        ann.env["ROTA_CREDENTIALS"] = str(tmp_path / "ann.rota")
        with release.forwarded() as ann.env["ROTA_URL"]:
            assert ann.rota("logs", "long", status=2).stdout == ""  # It is the admin's job.
            assert "long" in ann.rota("jobs", "--all").stdout

        release.kill(release.leader())
        release.leader()
        release.submit("after", "true", "--wait")
        for pod in ("scheduler-0", "scheduler-1"):
            facts = release.checked_log(tmp_path / "copy.db", pod)
            assert "long" in [fact.name for fact in facts if fact.type == "job.submitted"]

    def test_an_upgrade_with_a_mistake_fails_and_the_cluster_goes_on(self, release):
        for mistake, said in [
            ("nats.replicas=3", "nats.replicas must stay 1"),
            ("scheduler.replica=2", "replica"),
            ("config=queus: 1", "rota-configure"),
        ]:
            assert said in release.upgrade(f"--set={mistake}", status=1).stderr
        assert "queus" in release.kubernetes.kubectl("logs", "job/rota-configure")
        release.kubernetes.kubectl("delete", "job/rota-configure")
        # That upgrade also went back to one scheduler.
        release.submit("still", "true", "--wait", "--queue=lab")

    def test_a_new_release_goes_on_from_the_secret_and_the_volumes(self, release):
        keys = release.keys()
        release.submit("across", "until [ -e /tmp/go ]; do sleep 1; done; exit 4")
        pod = release.running_job()
        release.uninstall()
        release.kubernetes.kubectl("exec", "-n", "jobs", pod, "--", "touch", "/tmp/go")
        release.upgrade()
        assert release.keys() == keys
        assert "exit code 4" in release.rota("wait", "across", status=1)
        assert release.rota("logs", "long") == "ran\n"


def test_three_servers_and_a_standby_lose_one_of_each(kubernetes, tmp_path):
    release = Release(kubernetes, "three-rota")
    release.upgrade("--set=nats.replicas=3,scheduler.replicas=2")
    release.submit("before", "true", "--wait")
    release.kill(release.leader(), "nats-0")
    leader = release.leader()
    release.submit("after", "true", "--wait")
    facts = release.checked_log(tmp_path / "copy.db", leader)
    assert [fact.name for fact in facts if fact.type == "job.submitted"] == ["before", "after"]

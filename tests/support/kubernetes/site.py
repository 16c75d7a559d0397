"""A Rota cluster whose node-manager runs jobs on the tests' Kubernetes, with least rights."""

import json
from contextlib import contextmanager

import rota
from rota_events.model.spec import JobSpec
from rota_services.node_manager.backends.kubernetes.rights import RIGHTS
from tests.support.cluster import Cluster, eventually
from tests.support.kubernetes.cluster import NAMESPACE, PATIENCE, Kubernetes
from tests.support.kubernetes.image import IMAGE

RBAC = "rbac.authorization.k8s.io"


def make_account(kubernetes, name, rights):
    """Return the kubeconfig of a new service account that has just these rights."""
    objects = [{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}]
    for kind, everywhere in (("ClusterRole", True), ("Role", False)):
        rules = [
            {"apiGroups": [""], "resources": [each.resource], "verbs": [each.verb]}
            for each in rights
            if each.everywhere == everywhere
        ]
        binding = {
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": NAMESPACE}],
        }
        common = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name}}
        objects += [{**common, "kind": kind, "rules": rules}]
        objects += [{**common, "kind": f"{kind}Binding", **binding}]
    kubernetes.create(*objects)
    return kubernetes.kubeconfig_of(name)


class Site:
    """`shared` is a folder that every pod has, at the same path, from the pod template."""

    def __init__(self, folder, kubernetes, cluster):
        self.kubernetes, self.cluster = kubernetes, cluster
        self.shared = folder / "shared"
        self.shared.mkdir()
        spec = {
            "hostNetwork": True,
            "volumes": [{"name": "shared", "hostPath": {"path": str(self.shared)}}],
            "containers": [{"volumeMounts": [{"name": "shared", "mountPath": str(self.shared)}]}],
        }
        self.template = folder / "template.json"
        self.template.write_text(json.dumps({"metadata": {"labels": {"site": "x"}}, "spec": spec}))
        cluster.env["KUBECONFIG"] = str(make_account(kubernetes, "manager", RIGHTS))
        self.manager = self.client = None

    def start_manager(self):
        flags = ("--pod-template", str(self.template), "--selector", "rota!=no")
        self.manager = self.cluster.worker("node-manager", "--backend", "kubernetes", *flags)

    def kill_manager(self):
        self.manager.kill()
        self.manager.wait()

    def restart_manager(self, template):
        self.kill_manager()
        self.template.write_text(template)
        self.start_manager()

    def submit(self, command, **fields):
        fields = {"resources": {"cpu_milli": 100}, "image": IMAGE, **fields}
        return self.client.submit(JobSpec(command=command, **fields))

    def wait(self, condition, what):
        return eventually(condition, what, PATIENCE)

    def wait_for_line(self, job, line):
        self.wait(lambda: job.view().state == "running" and line in job.output(), line)

    def facts_of(self, job, *types):
        """Return the facts of these types about the job and its allocations."""
        made = {f.allocation for f in self.cluster.facts("allocation.made") if f.job == job}
        return [
            each
            for each in self.cluster.facts(*types)
            if getattr(each, "job", "") == job or getattr(each, "allocation", "") in made
        ]

    def pod_of(self, job):
        """Return the name of the job's latest pod."""
        dispatched = self.wait(lambda: self.facts_of(job, "allocation.dispatched"), "a pod")
        return dispatched[-1].external.partition("/")[2]

    def node(self, name):
        return next((each for each in self.client.nodes() if each.node == name), None)

    def wait_for_nodes(self):
        def all_up():
            states = {each.node: each.state for each in self.client.nodes()}
            return states == dict.fromkeys(self.kubernetes.nodes, "up")

        self.wait(all_up, "the nodes")

    def create_stranger(self, name, node, cpu, labels=None):
        """Create somebody else's pod, and wait until it runs."""
        container = {"name": "c", "image": IMAGE, "resources": {"requests": {"cpu": cpu}}}
        spec = {"nodeName": node, "hostNetwork": True, "terminationGracePeriodSeconds": 1}
        metadata = {"name": name, "labels": labels or {}}
        pod = {"metadata": metadata, "spec": spec | {"containers": [container]}}
        self.kubernetes.create({"apiVersion": "v1", "kind": "Pod", **pod})
        self.kubernetes.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=170s")


@contextmanager
def kubernetes_site(folder, config):
    """Give a `Site` with the nodes `one` and `two`. Its log must pass the checker."""
    (folder / "config.yaml").write_text(config)
    with (
        Kubernetes(folder / "kubernetes").up("one", "two") as kubernetes,
        Cluster(folder / "rota").bare() as cluster,
    ):
        site = Site(folder, kubernetes, cluster)
        cluster.worker("scheduler", "--config", str(folder / "config.yaml"))
        cluster.worker("queue-watcher")
        site.start_manager()
        eventually(lambda: cluster.rota("nodes", status=None).returncode == 0, "Rota", PATIENCE)
        with rota.connect(cluster.folder) as site.client:
            site.wait_for_nodes()
            yield site

"""Starts and stops the programs of a Kubernetes cluster."""

import json
import os
import secrets
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.cluster import eventually
from tests.support.kubernetes.image import IMAGE, write_busybox_image

ADDRESS = "192.0.2.1"
"""That of every node, and of the API server. `isolate` makes it."""
SERVER = f"https://{ADDRESS}:6443"
NAMESPACE = "rota"
PATIENCE = 180
CONTAINERD = """
version = 2
root = "{folder}/root"
state = "{run}/state"
[grpc]
address = "{run}/containerd.sock"
[plugins."io.containerd.internal.v1.opt"]
path = "{folder}/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{image}"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "{folder}/cni"
"""
LOOPBACK = {"cniVersion": "0.3.1", "name": "loopback", "plugins": [{"type": "loopback"}]}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "evictionHard": {"memory.available": "0%", "nodefs.available": "0%", "imagefs.available": "0%"},
    "failSwapOn": False,
    "featureGates": {"KubeletInUserNamespace": True},
    "healthzPort": 0,
    "imageGCHighThresholdPercent": 100,
    "makeIPTablesUtilChains": False,
}

needs_kubernetes = pytest.mark.skipif(
    not os.environ.get("TEST_KUBERNETES"), reason="run scripts/test-kubernetes"
)


class Kubernetes:
    """A cluster in `folder`, as a context manager. `admin` is a kubeconfig with every right.

    Each program's messages are in `folder`, as NAME.log. The namespace `NAMESPACE` exists, and
    every node has `IMAGE`.
    """

    network = LOOPBACK
    # Both need the controller manager, to make accounts and to lift taints.
    admission_disabled = "ServiceAccount,TaintNodesByCondition"

    def __init__(self, folder):
        assert os.environ.get("TEST_KUBERNETES"), "Kubernetes starts only under `isolate`"
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.nodes = []
        self._commands = {}
        self._running = {}
        self._token = secrets.token_hex(16)
        self.admin = self._write_kubeconfig("admin", self._token)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def up(self, *nodes, apiserver_flags=()):
        """Start the control plane and these nodes, or one called `one`, and return self."""
        try:
            self._start_control_plane(apiserver_flags)
            for name in nodes or ["one"]:
                self.add_node(name)
        except BaseException:
            self.close()
            raise
        return self

    def start(self, name, *command):
        """Start a program that stops with the cluster. With no command, start it again."""
        command = self._commands.setdefault(name, [str(word) for word in command])
        with (self.folder / f"{name}.log").open("ab") as log:
            self._running[name] = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def stop(self, name):
        """Kill a program, such as `apiserver` or `kubelet-one`."""
        process = self._running.pop(name)
        process.kill()
        process.wait()

    @contextmanager
    def frozen(self, name):
        """Freeze a program for the length of a `with` block."""
        self._running[name].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._running[name].send_signal(signal.SIGCONT)

    def kubectl(self, *arguments, input=None, check=True):
        """Run kubectl as an admin in `NAMESPACE`, and return its output."""
        own = [f"--kubeconfig={self.admin}", f"--cache-dir={self.folder}/cache", "-n", NAMESPACE]
        return _run("kubectl", *own, *arguments, input=input, check=check)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", "--output=json", *arguments))

    def create(self, *objects):
        items = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("create", "--validate=false", "--filename=-", input=json.dumps(items))

    def kubeconfig_of(self, account):
        """Return the path of a kubeconfig for a service account of `NAMESPACE`."""
        token = self.kubectl("create", "token", account, "--duration=24h").strip()
        return self._write_kubeconfig(account, token)

    def import_image(self, archive, node=None):
        """Give a node, or every node, an image from `docker save` or `podman save`."""
        for name in [node] if node else self.nodes:
            self._ctr(name, "images", "import", archive)

    def wait_for_apiserver(self):
        def is_ready():
            return self.kubectl("get", "--raw=/readyz", check=False) == "ok"

        eventually(is_ready, "the API server", PATIENCE)

    def add_node(self, name, **kubelet_settings):
        """Start containerd and a kubelet, and wait until their node is ready."""
        folder, run = self.folder / name, Path("/run", name)
        (folder / "cni").mkdir(parents=True)
        (folder / "cni/pods.conflist").write_text(json.dumps(self.network))
        settings = folder / "containerd.toml"
        settings.write_text(CONTAINERD.format(folder=folder, run=run, image=IMAGE))
        self.start(f"containerd-{name}", "containerd", f"--config={settings}")
        eventually(lambda: self._ctr(name, "namespaces", "list", check=False), "containerd")
        self.nodes.append(name)
        self.import_image(write_busybox_image(folder / "busybox.tar"), name)

        own = {
            "containerRuntimeEndpoint": f"unix://{run}/containerd.sock",
            "port": 10249 + len(self.nodes),
            "podLogsDir": f"/var/log/pods-{name}",
            "volumePluginDir": f"{folder}/volume-plugins",
        }
        (folder / "kubelet.json").write_text(json.dumps(KUBELET | own | kubelet_settings))
        self.start(
            f"kubelet-{name}",
            *("kubelet", f"--config={folder}/kubelet.json", f"--kubeconfig={self.admin}"),
            *(f"--hostname-override={name}", f"--node-ip={ADDRESS}"),
            *(f"--root-dir=/var/lib/kubelet/{name}", f"--cert-dir={folder}/certificates"),
        )
        ready = 'jsonpath={.status.conditions[?(@.type=="Ready")].status}'
        eventually(
            lambda: self.kubectl("get", "node", name, "-o", ready, check=False) == "True",
            f"node {name}",
            PATIENCE,
        )

    def close(self):
        """Stop every program, and remove the containers, whose cgroups would stay behind."""
        for name in reversed(list(self._running)):
            if name.startswith("containerd-"):
                node = name.removeprefix("containerd-")
                if tasks := self._ctr(node, "tasks", "list", "--quiet", check=False).split():
                    self._ctr(node, "tasks", "delete", "--force", *tasks, check=False)
            self.stop(name)

    def _start_control_plane(self, apiserver_flags):
        folder = self.folder
        key = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        (folder / "accounts.key").write_bytes(key)
        (folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        self.start("etcd", "etcd", f"--data-dir={folder}/etcd", "--unsafe-no-fsync")
        self.start(
            "apiserver",
            *("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379"),
            *(f"--advertise-address={ADDRESS}", f"--cert-dir={folder}/certificates"),
            *(f"--token-auth-file={folder}/tokens.csv", "--authorization-mode=RBAC"),
            f"--service-account-key-file={folder}/accounts.key",
            f"--service-account-signing-key-file={folder}/accounts.key",
            f"--service-account-issuer={SERVER}",
            "--service-cluster-ip-range=198.51.100.0/24",
            "--endpoint-reconciler-type=none",
            "--kubelet-preferred-address-types=InternalIP",
            f"--disable-admission-plugins={self.admission_disabled}",
            *apiserver_flags,
        )
        self.wait_for_apiserver()
        self.kubectl("create", "namespace", NAMESPACE)

    def _write_kubeconfig(self, user, token):
        cluster = {
            "server": SERVER,
            "certificate-authority": f"{self.folder}/certificates/apiserver.crt",
        }
        context = {"cluster": "test", "user": user, "namespace": NAMESPACE}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        }
        path = self.folder / f"{user}.kubeconfig"
        path.write_text(json.dumps(kubeconfig))
        return path

    def _ctr(self, node, *arguments, check=True):
        socket = f"--address=/run/{node}/containerd.sock"
        return _run("ctr", socket, "--namespace=k8s.io", *arguments, check=check)


def _run(*command, input=None, check=True):
    words = [str(word) for word in command]
    done = subprocess.run(words, input=input, capture_output=True, text=True, timeout=PATIENCE)
    assert not (check and done.returncode), f"{' '.join(words)}: {done.stderr}"
    return done.stdout

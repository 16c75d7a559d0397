"""Adds what a chart needs: controllers, kube-scheduler, a pod network, DNS and volumes."""

import subprocess

from tests.support.kubernetes.cluster import ADDRESS, PATIENCE, Kubernetes

NODE = "one"
API_SERVICE = "198.51.100.1"
CONTROLLERS = (
    *("deployment", "replicaset", "statefulset", "job", "garbagecollector", "endpointslice"),
    *("persistentvolume-binder", "pvc-protection", "serviceaccount", "root-ca-cert-publisher"),
)
COREFILE = """
cluster.local {{
    bind {address}
    kubernetes {{
        kubeconfig {kubeconfig} test
    }}
}}
"""


class CompleteKubernetes(Kubernetes):
    """One node. There is no kube-proxy, so only headless Services and the API server's work."""

    admission_disabled = "TaintNodesByCondition"

    @property
    def network(self):
        addresses = {"subnet": "192.0.2.0/24", "rangeStart": "192.0.2.10", "gateway": ADDRESS}
        ipam = {"type": "host-local", "dataDir": "/run/addresses", "ranges": [[addresses]]}
        ipam["routes"] = [{"dst": "0.0.0.0/0"}]
        bridge = {"type": "bridge", "bridge": "nodes", "ipam": ipam}
        return {"cniVersion": "0.3.1", "name": "pods", "plugins": [bridge]}

    def up(self):
        super().up(NODE)
        try:
            self._start_the_rest()
        except BaseException:
            self.close()
            raise
        return self

    def add_node(self, name):
        super().add_node(name, clusterDNS=[ADDRESS], clusterDomain="cluster.local", resolvConf="")

    def add_volumes(self, count):
        """Make local volumes for claims with no class. Unlike a hostPath, they obey fsGroup."""
        here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}
        volumes = []
        for number in range(count):
            (path := self.folder / f"volumes/{number}").mkdir(parents=True)
            spec = {"capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"]}
            spec["local"] = {"path": str(path)}
            spec["nodeAffinity"] = {
                "required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}
            }
            kind = {"apiVersion": "v1", "kind": "PersistentVolume"}
            volumes.append(kind | {"metadata": {"name": f"local-{number}"}, "spec": spec})
        self.create(*volumes)

    def _start_the_rest(self):
        alone = (f"--kubeconfig={self.admin}", "--leader-elect=false", "--secure-port=0")
        self.start(
            "controllers",
            *("kube-controller-manager", *alone, f"--controllers={','.join(CONTROLLERS)}"),
            f"--root-ca-file={self.folder}/certificates/apiserver.crt",
            f"--flex-volume-plugin-dir={self.folder}/volume-plugins",
        )
        self.start("kube-scheduler", "kube-scheduler", *alone)
        (self.folder / "Corefile").write_text(
            COREFILE.format(address=ADDRESS, kubeconfig=self.admin)
        )
        self.start("coredns", "coredns", "-conf", self.folder / "Corefile")
        rule = f"-t nat -A PREROUTING -p tcp -d {API_SERVICE} -j DNAT --to {ADDRESS}:6443"
        subprocess.run(["iptables", *rule.split()], check=True, timeout=PATIENCE)

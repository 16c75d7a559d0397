"""The tests' own Kubernetes runs real pods on each of its nodes."""

from tests.support.cluster import eventually
from tests.support.kubernetes import IMAGE, Kubernetes, needs_kubernetes

pytestmark = needs_kubernetes


def test_each_node_runs_a_pod(tmp_path):
    with Kubernetes(tmp_path).up("one", "two") as kubernetes:
        for node in kubernetes.nodes:
            container = {"name": "c", "image": IMAGE, "command": ["echo", f"on {node}"]}
            spec = {"nodeName": node, "hostNetwork": True, "restartPolicy": "Never"}
            pod = {"metadata": {"name": node}, "spec": spec | {"containers": [container]}}
            kubernetes.create({"apiVersion": "v1", "kind": "Pod", **pod})
        eventually(
            lambda: all(
                p["status"]["phase"] == "Succeeded" for p in kubernetes.get("pods")["items"]
            )
        )
        assert [kubernetes.kubectl("logs", node) for node in ("one", "two")] == [
            "on one\n",
            "on two\n",
        ]

"""A real Kubernetes for tests: etcd, the API server, and containerd and a kubelet for each node.

    with Kubernetes(folder).up() as kubernetes:
        kubernetes.kubectl("get", "pods")

It starts only under `isolate`, which is how `scripts/test-kubernetes` runs pytest. There is no
kube-scheduler, controller manager or pod network: a pod names its node, and uses `hostNetwork`.
`complete.CompleteKubernetes` adds those, for the chart.
"""

from tests.support.kubernetes.cluster import ADDRESS, NAMESPACE, Kubernetes, needs_kubernetes
from tests.support.kubernetes.image import IMAGE

__all__ = ["ADDRESS", "IMAGE", "NAMESPACE", "Kubernetes", "needs_kubernetes"]

import pytest

from rota_services.node_manager.backends.kubernetes.objects import (
    amounts_of,
    drops_output,
    read_node,
    read_pod,
    requests_of,
)


@pytest.mark.parametrize(
    ("given", "amounts"),
    [
        ({"cpu": "250m", "memory": "1.5Gi"}, {"cpu_milli": 250, "memory_bytes": 3 << 29}),
        ({"cpu": "2", "memory": "129e6"}, {"cpu_milli": 2000, "memory_bytes": 129_000_000}),
        ({"cpu": "100u", "memory": "1E"}, {"cpu_milli": 1, "memory_bytes": 10**18}),
        ({"nvidia.com/gpu": "2", "a.org/b": "1k"}, {"gpu_milli": 2000, "a.org/b": 1000}),
        ({"pods": "110", "ephemeral-storage": "5Gi"}, {}),
    ],
)
def test_quantities(given, amounts):
    assert amounts_of(given) == amounts


def cpu(cores, **fields):
    return {"resources": {"requests": {"cpu": str(cores)}}, **fields}


@pytest.mark.parametrize(
    ("spec", "cores"),
    [
        ({"containers": [cpu(1), cpu(2), {}]}, 3),
        ({"containers": [cpu(1)], "initContainers": [cpu(4), cpu(2)]}, 4),
        ({"containers": [cpu(1)], "initContainers": [cpu(2, restartPolicy="Always"), cpu(3)]}, 5),
        ({"containers": [cpu(2)], "initContainers": [cpu(3), cpu(2, restartPolicy="Always")]}, 4),
        (cpu(6, containers=[cpu(1)], overhead={"cpu": "1"}), 7),
    ],
)
def test_a_pod_takes_what_a_kubelet_counts(spec, cores):
    assert requests_of(spec) == {"cpu_milli": cores * 1000}


@pytest.mark.parametrize(
    ("grace_s", "status", "at_s"),
    [
        (30, {"observedGeneration": 2}, 20),
        (0, {"observedGeneration": 1}, 50),
        (0, {"observedGeneration": 2}, 0),
        (0, {}, 0),
    ],
)
def test_the_time_of_a_deletion_counts_only_if_the_kubelet_has_not_moved_it(grace_s, status, at_s):
    metadata = {"uid": "u", "name": "p", "namespace": "n", "deletionGracePeriodSeconds": grace_s}
    metadata["deletionTimestamp"] = "1970-01-01T00:00:50Z"
    pod = read_pod({"metadata": metadata, "spec": {}, "status": status}, "n")
    assert pod.deleted_us == at_s * 1_000_000


def test_the_containerds_that_drop_output_are_known():
    def drops(runtime):
        return drops_output({"status": {"nodeInfo": {"containerRuntimeVersion": runtime}}})

    assert all(drops(f"containerd://{each}") for each in ("1.6.20~ds1", "1.7.2"))
    assert not any(drops(f"containerd://{each}") for each in ("1.6.22", "1.7.24-k3s1", "2.0.0"))
    assert not drops("cri-o://1.6.0")


def test_only_taints_that_bar_the_templates_pods_count():
    taints = [
        {"key": "team", "value": "ml", "effect": "NoSchedule"},
        {"key": "spot", "effect": "NoExecute"},
        {"key": "gpu", "value": "yes", "effect": "NoSchedule"},
        {"key": "rather-not", "effect": "PreferNoSchedule"},
        {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"},
    ]
    tolerations = [
        {"key": "gpu", "operator": "Exists"},
        {"key": "team", "value": "web"},
        {"key": "spot", "effect": "NoSchedule"},
    ]
    node = read_node({"metadata": {"name": "n"}, "spec": {"taints": taints}}, tolerations)
    assert node.taints == ["spot", "team=ml"]
    assert node.trouble == "its Kubernetes node is not ready"

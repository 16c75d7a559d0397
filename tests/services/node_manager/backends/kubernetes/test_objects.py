import pytest

from rota_services.node_manager.backends.kubernetes.objects import (
    amounts_of,
    read_node,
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

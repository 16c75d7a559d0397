import pytest

from rota_events.errors import BadInput
from rota_events.model.spec import JobSpec
from rota_services.node_manager.backends.kubernetes.pods import pod_of
from tests.support.node import start

HOME = {"name": "home", "mountPath": "/home", "subPath": "users", "readOnly": True}
TEMPLATE = {
    "spec": {"containers": [{"volumeMounts": [HOME], "env": [{"name": "A", "value": "site"}]}]}
}


def container_of(**fields):
    order = start(spec=JobSpec(command=["x"], image="i", cwd="/home/ada", **fields))
    return pod_of(TEMPLATE, "name", "owner", "c", order)["spec"]["containers"][0]


def test_the_jobs_settings_go_over_the_templates():
    amounts = {"cpu_milli": 1500, "memory_bytes": 1024, "gpu_milli": 2000, "a.org/b": 3}
    container = container_of(resources=amounts, env={"A": "own"}, mounts=["data:/data:rw"])
    asked = {"cpu": "1500m", "memory": "1024", "nvidia.com/gpu": "2", "a.org/b": "3"}
    assert container["resources"] == {"requests": asked, "limits": asked}
    assert [each["value"] for each in container["env"] if each["name"] == "A"] == ["own"]
    assert HOME | {"mountPath": "/data", "subPath": "users/ada/data"} in container["volumeMounts"]


def test_a_template_can_decline_the_finalizer_and_a_gang_keeps_the_clusters_dns():
    order = start(spec=JobSpec(command=["x"], image="i", count=2))
    for given, kept in [(["a.org/b"], ["a.org/b", "rota/exit-status"]), ([], [])]:
        pod = pod_of({"metadata": {"finalizers": given}}, "name", "owner", "c", order)
        assert pod["metadata"]["finalizers"] == kept
    assert pod["spec"]["dnsPolicy"] == "ClusterFirstWithHostNet"


@pytest.mark.parametrize(
    "fields",
    [
        {"mounts": ["/etc"]},
        {"mounts": ["../../etc:/x"]},
        {"mounts": ["a:/b:z"]},
        {"error": "/homes"},
    ],
)
def test_a_path_outside_the_templates_volumes_is_refused_by_name(fields):
    with pytest.raises(BadInput, match=f"`{next(iter(fields))}`"):
        container_of(**fields)

"""Settings and templates that are refused before any cluster is asked."""

import pytest

from rota_events.errors import BadInput
from rota_services.node_manager.backends.interface import NodeSettings
from rota_services.node_manager.backends.kubernetes.template import read_template
from rota_services.node_manager.backends.registry import prepare_backend

TEMPLATE = """\
spec:
  hostNetwork: true
  securityContext: {runAsUser: 1000}
  volumes:
    - {name: keys, secret: {secretName: "007", defaultMode: 0400}}
"""


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, "there is no kubeconfig at .*absent. Set KUBECONFIG"),
        ({"capacity": {"cpu_milli": 1}}, "leave out --cpu"),
        ({"backend_flags": {"--namespace": ["a/b"]}}, "--namespace has lower-case letters"),
        ({"backend": "fake", "backend_flags": {"--selector": ["a"]}}, "needs --backend kubernetes"),
    ],
)
def test_a_wrong_setting(tmp_path, monkeypatch, settings, said):
    pytest.importorskip("kubernetes_asyncio")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(BadInput, match=said):
        prepare_backend(
            NodeSettings(name="n", folder=tmp_path, **{"backend": "kubernetes"} | settings)
        )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_template_keeps_yamls_types(tmp_path, encoding):
    (tmp_path / "t").write_text(TEMPLATE, encoding, newline="\r\n")
    volume = {"name": "keys", "secret": {"secretName": "007", "defaultMode": 0o400}}
    spec = {"hostNetwork": True, "securityContext": {"runAsUser": 1000}, "volumes": [volume]}
    assert read_template(str(tmp_path / "t")) == {"spec": spec}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("spec:\n  nodeName: x", "t:2:3: Rota decides a pod's `nodeName`"),
        ("spec: {containers: [{image: x}]}", "Rota decides a pod's `image`"),
        ("spec: {containers: [{}, {}]}", "put a sidecar in `initContainers`"),
        ("", "is empty"),
        ("kind: Job", "kind is Pod"),
        ("volumes: []", "has `metadata` and `spec`"),
        ("spec: [1]", "expected a mapping|not a list"),
    ],
)
def test_a_wrong_template(tmp_path, text, said):
    (tmp_path / "t").write_text(text)
    with pytest.raises(BadInput, match=said):
        read_template(str(tmp_path / "t"))

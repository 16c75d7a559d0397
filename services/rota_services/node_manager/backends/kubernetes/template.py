"""Reads a site's pod template."""

from typing import Any

import yaml

from rota_events.files.document import read_document
from rota_events.files.document_node import DocumentNode
from rota_services.node_manager.backends.kubernetes.objects import Object

SET_BY_ROTA = {
    "metadata": ("name", "generateName", "namespace"),
    "spec": (
        *("nodeName", "nodeSelector", "affinity", "schedulerName", "schedulingGates"),
        *("restartPolicy", "terminationGracePeriodSeconds", "activeDeadlineSeconds"),
        *("hostPID", "shareProcessNamespace", "resources"),
    ),
    "container": (
        "image",
        "command",
        "args",
        "workingDir",
        "tty",
        "stdin",
        "terminationMessagePath",
    ),
}


def read_template(path: str) -> Object:
    """Return the pod in a YAML or JSON file, or raise BadInput. Kubernetes checks the rest."""
    document = read_document(path)
    if document.is_null:
        raise document.error("the pod template is empty")
    for key, value in document.pairs():
        if key.text() not in ("apiVersion", "kind", "metadata", "spec"):
            raise key.error(f"a pod template has `metadata` and `spec`, and no {key.text()!r}")
        if key.text() == "kind" and value.text() != "Pod":
            raise value.error("a pod template's kind is Pod")
    metadata, spec = document.get("metadata"), document.get("spec")
    listed = spec.get("containers") if spec else None
    containers = listed.items() if listed else []
    if len(containers) > 1:
        raise containers[1].error(
            "a pod template has one container, the job's: put a sidecar in `initContainers`, "
            "with `restartPolicy: Always`"
        )
    parts = [("metadata", metadata), ("spec", spec), *(("container", each) for each in containers)]
    for part, node in parts:
        for key, _ in node.pairs() if node else ():
            if key.text() in SET_BY_ROTA[part]:
                raise key.error(f"Rota decides a pod's `{key.text()}`: leave it out")
    template: Object = _plain(document)
    return template


def _plain(node: DocumentNode) -> Any:
    """Return the node's value, with the types that YAML gives to unquoted scalars."""
    if node.is_list:
        return [_plain(each) for each in node.items()]
    if node.is_mapping:
        return {key.text(): _plain(value) for key, value in node.pairs() if not value.is_null}
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, node.value, (not node.quoted, False))  # type: ignore[no-untyped-call]
    is_typed = tag.rpartition(":")[2] in ("int", "float", "bool")
    return yaml.safe_load(node.text()) if is_typed else node.value

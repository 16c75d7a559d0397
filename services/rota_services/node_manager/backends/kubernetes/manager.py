"""The back end's module, which checks the settings before it loads the client library."""

import re
from importlib.util import find_spec

from rota_events.bus import Bus
from rota_events.errors import BadInput
from rota_services.node_manager.backends.interface import NodeSettings, Serve
from rota_services.node_manager.backends.kubernetes.template import read_template
from rota_services.node_manager.output.files import check_output_limit

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def prepare(settings: NodeSettings) -> Serve:
    for given, flags in (
        (settings.capacity, "--cpu, --memory, --gpu and --resource"),
        (settings.address, "--address"),
        (settings.lifetime_us is not None, "--lifetime"),
        (settings.cgroup, "--cgroup"),
        (settings.containers != "auto", "--containers"),
    ):
        if given:
            raise BadInput(f"--backend kubernetes takes its nodes as they are: leave out {flags}")
    check_output_limit(settings.max_output_bytes)
    namespace, selector, path = (
        "".join(settings.backend_flags.get(flag, ()))
        for flag in ("--namespace", "--selector", "--pod-template")
    )
    if namespace and not _NAMESPACE.fullmatch(namespace):
        raise BadInput(f"--namespace has lower-case letters, digits and hyphens, not {namespace!r}")
    template = read_template(path) if path else {}
    if not find_spec("kubernetes_asyncio"):
        raise BadInput("--backend kubernetes needs an extra: pip install 'rota[kubernetes]'")
    from rota_services.node_manager.backends.kubernetes import api, nodes

    kubeconfig = api.find_kubeconfig()

    async def serve(bus: Bus) -> None:
        async with api.connect(kubeconfig, namespace) as connected:
            await nodes.KubernetesNodes(bus, settings, connected, template, selector).run()

    return serve

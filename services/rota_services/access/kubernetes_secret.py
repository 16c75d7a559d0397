"""Keeps a cluster's keys and members in a Kubernetes Secret. The chart's admin pod runs this.

    python -m rota_services.access.kubernetes_secret FOLDER NAMESPACE SECRET ADMIN SERVER...

The folder is filled from the Secret, or set up anew if there is none, so that `rota cluster` works
in it as anywhere else. Each change is then copied to the Secret, from which the other pods mount
their own files. Helm does not own the Secret, so no upgrade or rollback can change the keys.
"""

import asyncio
import signal
import sys
from base64 import b64decode, b64encode
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp
import structlog
from kubernetes_asyncio import client, config

from rota_events.errors import BadInput
from rota_events.folder import CREDENTIALS_FILE, write_private
from rota_events.locks import lock_file
from rota_services import logs
from rota_services.access import servers
from rota_services.access.members import MemberRegistry
from rota_services.access.servers import ServerAddress, parse_server

log = structlog.get_logger()

LOOK_AGAIN_S = 0.5
TRY_AGAIN_S = 5
CALL_TIMEOUT_S = 20
FLEET_FILE = "fleet.rota"
SAVED_FILE = "saved"
"""It exists while the Secret has all that the folder has. The pod's readiness probe reads it."""


class SecretCopy:
    """Copies between one Secret and a cluster's folder. Each file's name is its key."""

    def __init__(self, api: Any, namespace: str, name: str, registry: MemberRegistry) -> None:
        self._api, self._namespace, self._name, self._registry = api, namespace, name, registry

    async def restore(self) -> None:
        """Write the Secret's files into the folder, if the Secret exists."""
        try:
            secret = await self._api.read_namespaced_secret(
                self._name, self._namespace, _request_timeout=CALL_TIMEOUT_S
            )
        except client.ApiException as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return
            raise BadInput(f"cannot read the Secret {self._name}: {error.body}") from None
        self._registry.nats_folder.mkdir(0o700, parents=True, exist_ok=True)
        for path in self._originals():
            if path.name not in (secret.data or {}):
                raise BadInput(f"the Secret {self._name} lacks {path.name}: restore or delete it")
            write_private(path, b64decode(secret.data[path.name]).decode())

    async def save(self) -> None:
        """Create or update the Secret. Unlike a POST, an apply can be allowed for just one name."""
        registry = self._registry
        with lock_file(registry.members_file.with_name("lock"), wait=True):
            paths = [*self._originals(), *registry.nats_folder.glob("*.conf")]
            data = {path.name: b64encode(path.read_bytes()).decode() for path in paths}
        await self._api.patch_namespaced_secret(
            self._name,
            self._namespace,
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": self._name}, "data": data},
            field_manager="rota",
            force=True,
            _content_type="application/apply-patch+yaml",
            _request_timeout=CALL_TIMEOUT_S,
        )

    def _originals(self) -> list[Path]:
        """Return the files that cannot be made again from the others."""
        registry = self._registry
        certificates = (servers.AUTHORITY_FILE, servers.CERTIFICATE_FILE, servers.KEY_FILE)
        return [
            *(registry.nats_folder / name for name in certificates),
            *(registry.folder / name for name in (CREDENTIALS_FILE, FLEET_FILE)),
            registry.worker_credentials,
            registry.members_file,
        ]


def set_up(registry: MemberRegistry, admin: str, hosts: list[ServerAddress]) -> None:
    """Make the keys if there are none, and write the servers' configuration for this version."""
    if not registry.exists():
        registry.create(hosts, admin)
        registry.add("kubernetes", "fleet", registry.folder / FLEET_FILE)
    if (known := registry.read().servers) != hosts:
        raise BadInput(
            f"the cluster's certificates are for {', '.join(each.host for each in known)}: "
            "set nats.replicas to their number, or uninstall and delete the Secret for new keys"
        )
    registry.rewrite()


async def _save_changes(copy: SecretCopy, registry: MemberRegistry) -> None:
    """Save the folder now and after each change of its members, until TERM."""
    ending, saved, marker = asyncio.Event(), b"", registry.folder / SAVED_FILE
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, ending.set)
    while True:
        is_last, pause_s = ending.is_set(), LOOK_AGAIN_S
        if (members := registry.members_file.read_bytes()) != saved:
            try:
                await copy.save()
            except (client.ApiException, aiohttp.ClientError, OSError) as error:
                log.error("cannot save the members", reason=getattr(error, "body", repr(error)))
                marker.unlink(missing_ok=True)
                pause_s = TRY_AGAIN_S
            else:
                log.info("saved the members")
                marker.touch()
                saved = members
        if is_last:
            return
        with suppress(TimeoutError):
            await asyncio.wait_for(ending.wait(), pause_s)


async def _keep(folder: str, namespace: str, secret: str, admin: str, *hosts: str) -> None:
    registry = MemberRegistry(Path(folder))
    config.load_incluster_config()
    async with client.ApiClient() as connection:
        copy = SecretCopy(client.CoreV1Api(connection), namespace, secret, registry)
        # After a restart of the container alone, the folder may be ahead of the Secret.
        if not registry.exists():
            await copy.restore()
        set_up(registry, admin, [parse_server(host, monitor=True) for host in hosts])
        await _save_changes(copy, registry)


if __name__ == "__main__":
    logs.set_up("admin")
    try:
        asyncio.run(_keep(*sys.argv[1:]))
    except BadInput as error:
        log.error(str(error))
        sys.exit(2)

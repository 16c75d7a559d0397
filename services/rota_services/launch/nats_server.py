"""Sets up a private nats-server on loopback, with a secret that only this user can read.

The port and the secret are kept from one start to the next, so that other workers reconnect. In a
folder that `rota cluster init` has set up, the server described there is used instead.
"""

import os
import random
import re
import secrets
import shutil
import socket
from contextlib import suppress
from pathlib import Path

from tenacity import retry, retry_if_exception_type, wait_fixed

from rota_events.bus import MAX_MESSAGE_BYTES
from rota_events.bus.connection import TOKEN_FILE, Connection, local_user, read_connection
from rota_events.bus.nats import NatsBus
from rota_events.errors import BadInput, Unreachable
from rota_events.folder import write_private
from rota_services.access.members import MemberRegistry
from rota_services.access.reloading import reload_servers
from rota_services.access.servers import STORE_BYTES

HOST = "127.0.0.1"
PORTS = range(20_000, 32_768)
"""These lie below outgoing connections' ports, which could take one while the server restarts."""

CONFIGURATION = """\
# Written by `rota up` at each start.
listen: "{host}:{port}"
authorization {{ token: "{token}" }}
max_pending: {max_pending}
jetstream {{ max_file_store: {store} }}
"""


def find_nats_server() -> str:
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin"])
    if found := shutil.which("nats-server", path=path):
        return found
    raise BadInput(
        "nats-server is not on PATH or in /usr/sbin. Install it with "
        "`sudo apt-get install nats-server` or `brew install nats-server`. "
        "`rota run` needs no server."
    )


class NatsServer:
    """Writes the server's files into `folder`. The caller starts it by running `command`."""

    def __init__(self, folder: Path) -> None:
        program, configuration = find_nats_server(), folder / "nats.conf"
        self._folder = folder
        token = _read_saved(folder / TOKEN_FILE, r"^([0-9a-f]{64})$") or secrets.token_hex(32)
        port = int(_read_saved(configuration, r'^listen: ".*:(\d{4,5})"$') or random.choice(PORTS))
        while not _is_free(port):
            port = random.choice(PORTS)
        write_private(folder / TOKEN_FILE, token + "\n")
        write_private(
            configuration,
            CONFIGURATION.format(
                host=HOST, port=port, token=token, max_pending=MAX_MESSAGE_BYTES, store=STORE_BYTES
            ),
        )
        store = folder / "nats"
        store.mkdir(mode=0o700, exist_ok=True)
        self.command = [program, "--config", str(configuration), "--store_dir", str(store)]
        self.connection = Connection(url=f"nats://{HOST}:{port}", user=local_user(), token=token)

    @retry(retry=retry_if_exception_type(Unreachable), wait=wait_fixed(0.02))
    async def connect(self) -> NatsBus:
        """Return a connection, as soon as the server answers."""
        return await NatsBus.connect(self.connection)

    async def admit(self, nodes: list[str]) -> None:
        """Let these nodes connect. A private server has nothing to do, as its secret admits any."""

    def secrets(self, node: str = "") -> dict[str, str]:
        """Return the variables that let a worker connect, or a node that has been admitted."""
        return {"ROTA_TOKEN_FILE": str(self._folder / TOKEN_FILE)}


class MembersServer(NatsServer):
    """The server of a folder that `rota cluster init` has set up, where each member has a key."""

    def __init__(self, registry: MemberRegistry) -> None:
        program, (server, *others) = find_nats_server(), registry.read().servers
        if others:
            raise BadInput(f"`rota up` runs one server, and {registry.folder} is set up for more")
        registry.rewrite()
        self._registry = registry
        self.command = [program, "--config", str(registry.configuration(1))]
        self.connection = read_connection(registry.worker_credentials, server.local_url)

    async def admit(self, nodes: list[str]) -> None:
        for name in nodes:
            self._registry.local_node(name)
        await reload_servers(self._registry)

    def secrets(self, node: str = "") -> dict[str, str]:
        path = self._registry.local_node(node) if node else self._registry.worker_credentials
        return {"ROTA_CREDENTIALS": str(path)}


def server_in(folder: Path) -> NatsServer:
    registry = MemberRegistry(folder)
    return MembersServer(registry) if registry.exists() else NatsServer(folder)


def _read_saved(path: Path, pattern: str) -> str:
    with suppress(FileNotFoundError):
        if match := re.search(pattern, path.read_text(errors="replace"), re.MULTILINE):
            return match[1]
    return ""


def _is_free(port: int) -> bool:
    with suppress(OSError, OverflowError), socket.create_server((HOST, port)):
        return True
    return False

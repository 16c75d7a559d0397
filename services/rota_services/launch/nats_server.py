"""A private nats-server: on loopback, with a secret that only this user can read.

The port and the secret are kept from one start to the next, so that other workers reconnect.
"""

import asyncio
import os
import random
import re
import secrets
import shutil
import socket
from contextlib import suppress
from pathlib import Path

from rota_events.bus import MAX_MESSAGE_BYTES
from rota_events.bus.connection import TOKEN_FILE, Connection, local_user
from rota_events.bus.nats import NatsBus
from rota_events.errors import BadInput, Unreachable

HOST = "127.0.0.1"
PORTS = range(20_000, 32_768)
"""Below those of outgoing connections, one of which could take it while the server restarts."""

CONFIGURATION = """\
# Written by `rota up` at each start.
listen: "{host}:{port}"
authorization {{ token: "{token}" }}
max_pending: {max_pending}
jetstream {{}}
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


def write_private(path: Path, text: str) -> None:
    scratch = path.with_name(f"{path.name}.new")
    scratch.unlink(missing_ok=True)
    with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)
    scratch.replace(path)


class NatsServer:
    """Writes the server's files into `folder`. Whoever runs `command` is its parent."""

    def __init__(self, folder: Path) -> None:
        program, configuration = find_nats_server(), folder / "nats.conf"
        token = _kept(folder / TOKEN_FILE, r"^([0-9a-f]{64})$") or secrets.token_hex(32)
        port = int(_kept(configuration, r'^listen: ".*:(\d{4,5})"$') or random.choice(PORTS))
        while not _is_free(port):
            port = random.choice(PORTS)
        write_private(folder / TOKEN_FILE, token + "\n")
        write_private(
            configuration,
            CONFIGURATION.format(host=HOST, port=port, token=token, max_pending=MAX_MESSAGE_BYTES),
        )
        store = folder / "nats"
        store.mkdir(mode=0o700, exist_ok=True)
        self.command = [program, "--config", str(configuration), "--store_dir", str(store)]
        self.connection = Connection(url=f"nats://{HOST}:{port}", user=local_user(), token=token)

    async def connect(self) -> NatsBus:
        """As soon as the server answers."""
        while True:
            with suppress(Unreachable):
                return await NatsBus.connect(self.connection)
            await asyncio.sleep(0.02)


def _kept(path: Path, pattern: str) -> str:
    with suppress(FileNotFoundError):
        if match := re.search(pattern, path.read_text(errors="replace"), re.MULTILINE):
            return match[1]
    return ""


def _is_free(port: int) -> bool:
    with suppress(OSError, OverflowError), socket.create_server((HOST, port)):
        return True
    return False

"""Writes the configuration files of a cluster's NATS servers."""

import ipaddress
import re
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from rota_events.bus import MAX_MESSAGE_BYTES
from rota_events.errors import BadInput
from rota_services.access.roles import Block

AUTHORITY_FILE = "authority.pem"
CERTIFICATE_FILE = "server.pem"
KEY_FILE = "server.key"

DEFAULT_PORT = 4222
ROUTES_ABOVE = 2000
MONITOR_ABOVE = 4000
LOOPBACK = "127.0.0.1"
EVERYWHERE = "0.0.0.0"
HANDSHAKE_S = 10
STORE_BYTES = 1 << 50
"""Each stream has its own bound. By default, NATS refuses one whose bound the free disk lacks."""
HEADING = "# Written by `rota cluster`, anew at each change. It holds no secret.\n"

_ADDRESS = re.compile(
    r"(?:([A-Za-z0-9_][A-Za-z0-9_.-]{0,252})|\[([0-9A-Fa-f:]+)\])(?::([0-9]{1,5}))?"
)
_ESCAPED = re.compile(r"[^ -~]|[\"\\]")


class ServerAddress(Struct, frozen=True, kw_only=True):
    """Where one server is. Members reach it at `host`, and it binds to `listen`."""

    host: str
    port: int
    listen: str
    monitor: bool = False

    @property
    def url(self) -> str:
        return f"tls://{_joined(self.host, self.port)}"

    @property
    def local_url(self) -> str:
        """The URL to use on the server's own machine, which may not know itself by `host`."""
        host = {EVERYWHERE: LOOPBACK, "::": "::1"}.get(self.listen, self.listen)
        return f"tls://{_joined(host, self.port)}"


def parse_server(address: str, listen: str | None = None, monitor: bool = False) -> ServerAddress:
    match = _ADDRESS.fullmatch(address)
    port = int(match[3] or DEFAULT_PORT) if match else 0
    if not match or not 0 < port < 65536 - MONITOR_ABOVE:
        raise BadInput(
            f"a server is HOST or HOST:PORT, with a port below {65536 - MONITOR_ABOVE}, "
            f"not {address!r}"
        )
    host = match[1] or match[2]
    try:
        listen = str(ipaddress.ip_address(listen)) if listen else _where_to_listen(host)
    except ValueError:
        raise BadInput(f"--bind takes an IP address, not {listen!r}") from None
    return ServerAddress(host=host, port=port, listen=listen, monitor=monitor)


def _where_to_listen(host: str) -> str:
    with suppress(ValueError):
        if ipaddress.ip_address(host).is_loopback:
            return host
    return LOOPBACK if host == "localhost" else "::" if ":" in host else EVERYWHERE


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def configuration(
    servers: list[ServerAddress], number: int, folder: Path, store: Path, accounts: Block
) -> str:
    """Return the configuration of server `number`, counted from 1.

    `folder` has its certificates.
    """
    server = servers[number - 1]
    tls = {
        "cert_file": str(folder / CERTIFICATE_FILE),
        "key_file": str(folder / KEY_FILE),
        "timeout": HANDSHAKE_S,
    }
    settings: Block = {
        "server_name": f"rota-{number}",
        "listen": _joined(server.listen, server.port),
        "max_pending": MAX_MESSAGE_BYTES,
        # Not an option of the command: 2.9 would then refuse to reload.
        "jetstream": {"store_dir": str(store), "max_file_store": STORE_BYTES},
        "tls": tls,
        "authorization": {"timeout": HANDSHAKE_S},
    }
    if server.monitor:
        settings["http"] = _joined(LOOPBACK, server.port + MONITOR_ABOVE)
    if len(servers) > 1:
        # A route must show a certificate of the cluster's, and only servers have one.
        settings["cluster"] = {
            "name": "rota",
            "listen": _joined(server.listen, server.port + ROUTES_ABOVE),
            "routes": [
                f"nats://{_joined(each.host, each.port + ROUTES_ABOVE)}" for each in servers
            ],
            "tls": tls | {"ca_file": str(folder / AUTHORITY_FILE)},
        }
    return HEADING + _entries(settings | {"accounts": accounts}, "")


def _entries(block: Block, indent: str) -> str:
    return "".join(f"{indent}{key}: {_written(value, indent)}\n" for key, value in block.items())


def _written(value: object, indent: str) -> str:
    inner = indent + "  "
    if isinstance(value, dict):
        return f"{{\n{_entries(value, inner)}{indent}}}"
    if isinstance(value, list):
        items = "".join(f"{inner}{_written(each, inner)}\n" for each in value)
        return f"[\n{items}{indent}]"
    return f'"{_ESCAPED.sub(_as_bytes, value)}"' if isinstance(value, str) else str(value)


def _as_bytes(match: re.Match[str]) -> str:
    """Return the match as hexadecimal byte escapes, since NATS does not read JSON's escapes."""
    return "".join(f"\\x{byte:02x}" for byte in match[0].encode(errors="surrogateescape"))

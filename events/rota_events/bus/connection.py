"""Which NATS server to talk to, and as whom. A secret comes from a file or the environment.

`rota up` leaves its server's address in the cluster's folder as `url`, and its secret as `token`.
A folder may hold `credentials` instead, as `rota cluster` writes them.
"""

import os
import pwd
import re
from pathlib import Path
from typing import cast, get_args

from msgspec import Struct

from rota_events.bus.credentials import SERVER_NAME, Role, parse_credentials
from rota_events.errors import BadInput, Unreachable
from rota_events.files.text import decode_text
from rota_events.folder import CREDENTIALS_FILE, cluster_folder

URL_FILE = "url"
TOKEN_FILE = "token"
SECRET_VARIABLES = (
    "ROTA_CREDENTIALS",
    "ROTA_PASSWORD",
    "ROTA_PASSWORD_FILE",
    "ROTA_TLS_KEY",
    "ROTA_TOKEN",
    "ROTA_TOKEN_FILE",
)

_USER_INFO = re.compile(r"(?:(?<=://)|(?<=,)|^)(?![^,@]*://)[^,]*@")
_NATS_CREDENTIALS = re.compile(r"USER JWT-+\s+(\S+)\s.*?USER NKEY SEED-+\s+(\S+)\s", re.DOTALL)


class Tls(Struct, frozen=True, kw_only=True):
    """The settings for TLS. `certificate` and `key` are paths.

    `authority` is PEM text. Without it, the system's authorities are trusted.
    """

    authority: str = ""
    server_name: str = ""
    certificate: str = ""
    key: str = ""


class Connection(Struct, frozen=True, kw_only=True):
    """Where a cluster's NATS is, and how to log in. `url` may list servers with commas between.

    With no `role`, nothing is known to be forbidden. `enrolled` says that `rota cluster` set the
    server up, so that every name in a subject is proven.
    """

    url: str
    user: str
    token: str = ""
    password: str = ""
    seed: str = ""
    jwt: str = ""
    tls: Tls | None = None
    role: Role | None = None
    enrolled: bool = False

    def __repr__(self) -> str:
        return without_secret(self.url)

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.url.split(",")]

    @property
    def admin(self) -> bool:
        return self.role in (None, "admin", "worker")


def without_secret(url: str) -> str:
    return _USER_INFO.sub("", url)


def local_user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def default_user() -> str:
    """Return the user's name for a connection that has no credentials file to give one."""
    return os.environ.get("ROTA_USER") or local_user()


def credentials_path(folder: Path | str | None = None) -> Path | None:
    """Return the file that ROTA_CREDENTIALS names, or else the folder's own, if it has one."""
    if named := os.environ.get("ROTA_CREDENTIALS"):
        return Path(named).expanduser()
    path = cluster_folder(folder) / CREDENTIALS_FILE
    return path if os.path.exists(path) else None


def find_connection(folder: Path | str | None = None, url: str | None = None) -> Connection:
    """Work out the connection from the arguments, the environment and the cluster's folder.

    A URL wins over a folder. A folder's secret goes only to that folder's own server.
    """
    home = cluster_folder(folder)
    url = url or os.environ.get("ROTA_URL")
    if named := os.environ.get("ROTA_CREDENTIALS"):
        text = _read_named("ROTA_CREDENTIALS", named)
        if found := _NATS_CREDENTIALS.search(text + "\n"):
            return _from_environment(url or _local_url(home), jwt=found[1], seed=found[2])
        return read_connection(Path(named).expanduser(), url)
    local_url = _read(home / URL_FILE)
    if os.path.exists(home / CREDENTIALS_FILE):
        connection = read_connection(home / CREDENTIALS_FILE, url or local_url)
        if not url or url in (local_url, read_connection(home / CREDENTIALS_FILE).url):
            return connection
    url = url or _local_url(home)
    return _from_environment(url, token=_read(home / TOKEN_FILE) if url == local_url else "")


def read_connection(path: Path, url: str | None = None) -> Connection:
    """Read a credentials file that `rota cluster` wrote.

    Whatever `url` is given, only a server with the cluster's own certificate is trusted.
    """
    credentials = parse_credentials(_read(path), path)
    if path.stat().st_mode & 0o007:
        raise BadInput(f"anybody on this machine may read {path}: run `chmod 600` on it")
    return Connection(
        url=url or credentials.url,
        user=credentials.name,
        seed=credentials.seed,
        tls=Tls(authority=credentials.authority, server_name=SERVER_NAME),
        role=credentials.role,
        enrolled=True,
    )


def forget_secrets() -> None:
    """Remove the secrets from the environment, so that no child of a worker inherits them."""
    for variable in SECRET_VARIABLES:
        os.environ.pop(variable, None)
    if "ROTA_URL" in os.environ:
        os.environ["ROTA_URL"] = without_secret(os.environ["ROTA_URL"])


def _local_url(home: Path) -> str:
    if url := _read(home / URL_FILE):
        return url
    raise Unreachable(
        f"no cluster in {home}: start one with `rota up`, or name one with --dir or --url"
    )


def _from_environment(url: str, *, token: str = "", jwt: str = "", seed: str = "") -> Connection:
    role = os.environ.get("ROTA_ROLE") or None
    if role not in (None, *get_args(Role)):
        raise BadInput(f"ROTA_ROLE is one of {', '.join(get_args(Role))}, not {role!r}")
    return Connection(
        url=url,
        user=default_user(),
        token=token or _given_secret("ROTA_TOKEN"),
        password="" if token else _given_secret("ROTA_PASSWORD"),
        seed=seed,
        jwt=jwt,
        tls=None if token else _given_tls(),
        role=cast(Role | None, role),
    )


def _given_tls() -> Tls | None:
    authority, certificate, key = (
        os.path.expanduser(os.environ.get(f"ROTA_TLS_{what}", "")) for what in ("CA", "CERT", "KEY")
    )
    if key and not certificate:
        raise BadInput("ROTA_TLS_KEY needs ROTA_TLS_CERT")
    if not (authority or certificate):
        return None
    pem = _read_named("ROTA_TLS_CA", authority) if authority else ""
    return Tls(authority=pem, certificate=certificate, key=key)


def _given_secret(variable: str) -> str:
    if path := os.environ.get(f"{variable}_FILE"):
        return _read_named(f"{variable}_FILE", path)
    return os.environ.get(variable, "")


def _read_named(variable: str, path: str) -> str:
    if text := _read(Path(path).expanduser()):
        return text
    # Not the value: it may be the secret itself, put there by mistake.
    raise BadInput(f"{variable} names a file that is missing or empty")


def _read(path: Path) -> str:
    try:
        data = path.read_bytes() if os.path.lexists(path) else b""
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    return decode_text(data, str(path), errors="replace").strip()

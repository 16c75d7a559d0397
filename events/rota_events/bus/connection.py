"""Which NATS server to talk to, and as whom. A secret comes from a file or the environment.

`rota up` leaves its server's address and secret in the cluster's folder, as `url` and `token`.
"""

import os
import pwd
import re
from pathlib import Path

from msgspec import Struct

from rota_events.errors import BadInput, Unreachable
from rota_events.folder import cluster_folder

URL_FILE = "url"
TOKEN_FILE = "token"
SECRET_VARIABLES = ("ROTA_TOKEN", "ROTA_TOKEN_FILE")

_USER_INFO = re.compile(r"(?:(?<=://)|(?<=,)|^)[^,/]*@")


class Connection(Struct, frozen=True, kw_only=True):
    """`url` may list several servers, with commas between."""

    url: str
    user: str
    token: str = ""
    admin: bool = True

    def __repr__(self) -> str:
        return without_secret(self.url)

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.url.split(",")]


def without_secret(url: str) -> str:
    return _USER_INFO.sub("", url)


def local_user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def find_connection(folder: Path | str | None = None, url: str | None = None) -> Connection:
    """A URL wins over a folder, whose secret goes only to that folder's own server."""
    home = cluster_folder(folder)
    local_url = _read(home / URL_FILE)
    url = url or os.environ.get("ROTA_URL") or local_url
    if not url:
        raise Unreachable(
            f"no cluster in {home}: start one with `rota up`, or name one with --dir or --url"
        )
    token = _read(home / TOKEN_FILE) if url == local_url else ""
    return Connection(url=url, user=local_user(), token=token or _given_token())


def forget_secrets() -> None:
    """For a worker that has read them, so that nothing it starts inherits them."""
    for variable in SECRET_VARIABLES:
        os.environ.pop(variable, None)
    if "ROTA_URL" in os.environ:
        os.environ["ROTA_URL"] = without_secret(os.environ["ROTA_URL"])


def _given_token() -> str:
    if path := os.environ.get("ROTA_TOKEN_FILE"):
        if token := _read(Path(path)):
            return token
        raise BadInput(f"ROTA_TOKEN_FILE names {path}, which is missing or empty")
    return os.environ.get("ROTA_TOKEN", "")


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None

"""Records where workers listen. Each writes its URL in DIR/listen/NAME@HOST, and locks that file.

A file that is not locked is a dead worker's, and its port may be anybody's by now.
"""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from rota_events.errors import BadInput
from rota_events.locks import is_locked, lock_file
from rota_events.protocol.subjects import escape

FOLDER = "listen"
LOOPBACK = "127.0.0.1"
LONGEST_NAME = 150


def parse_address(text: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if (colon and not host) or not (port.isascii() and port.isdigit() and len(port) <= 5):
        raise BadInput(f"--listen takes PORT, HOST:PORT or off, not {text!r}")
    if int(port) > 65535:
        raise BadInput(f"--listen: there is no port {port}")
    return host.strip("[]") or LOOPBACK, int(port)


def url_of(host: str, port: int) -> str:
    """Return the URL by which a client on this machine reaches the address."""
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def announced(folder: Path, name: str, url: str) -> Iterator[None]:
    """Record a worker's URL while the block runs. A second worker of the same name is NAME.2."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / FOLDER).mkdir(exist_ok=True)
    for number in count(1):
        suffix = f".{number}" if number > 1 else ""
        path = folder / FOLDER / f"{escape(name)[:LONGEST_NAME]}{suffix}{_here()}"
        try:
            file = lock_file(path, mode=0o666)
        except BlockingIOError:
            continue
        with file:
            file.truncate(0)
            file.write(url + "\n")
            file.flush()
            try:
                yield
            finally:
                with suppress(OSError):
                    path.unlink()
            return


def live_workers(folder: Path) -> dict[str, str]:
    """Return the URLs of the workers that run on this host with this folder, by name."""
    found = {}
    for path in sorted((folder / FOLDER).glob(f"*{_here()}")):
        with suppress(OSError):
            if is_locked(path) and (url := path.read_text(errors="replace").strip()):
                found[path.name.removesuffix(_here())] = url
    return found


def _here() -> str:
    return f"@{escape(socket.gethostname())}"

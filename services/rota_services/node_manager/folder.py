"""Keeps a node's identity in its folder, and locks a second node-manager out of that folder."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from pathlib import Path

import msgspec

from rota_events.clocks import wall_us
from rota_events.errors import BadInput
from rota_events.folder import write_private
from rota_events.locks import lock_file
from rota_events.protocol.subjects import escape

IDENTITY_FILE = "node.json"
LONGEST_FILE_NAME = 128


class NodeIdentity(msgspec.Struct):
    """Who a node is. `home` is a random id of its folder, and `incarnation` rises at each start."""

    home: str
    incarnation: int = 0
    cluster: str = ""


def file_name(name: str) -> str:
    """Return a form of the name that is safe as one part of a path, and is unique to it."""
    escaped = escape(name)
    if len(escaped) <= LONGEST_FILE_NAME:
        return escaped
    return f"{escaped[:32]}+{sha256(escaped.encode()).hexdigest()}"


def node_folder(cluster_folder: Path, node: str) -> Path:
    """Return a node's own folder. Several nodes of one machine may be given the same `--dir`."""
    return cluster_folder / "nodes" / file_name(node)


@contextmanager
def lock_node_folder(folder: Path) -> Iterator[NodeIdentity]:
    """Lock the folder, and give the node's identity with a new incarnation."""
    with ExitStack() as stack:
        try:
            folder.mkdir(0o711, parents=True, exist_ok=True)
            stack.enter_context(lock_file(folder / "lock"))
        except BlockingIOError:
            raise BadInput(f"another node-manager is running in {folder}") from None
        except OSError as error:
            raise BadInput(f"cannot use the folder {folder}: {error.strerror}") from None
        identity = _load(folder / IDENTITY_FILE)
        # Two nodes given one name hear each other's orders, and tell them apart by this number.
        identity.incarnation = max(identity.incarnation + 1, wall_us())
        save_identity(folder, identity)
        yield identity


def save_identity(folder: Path, identity: NodeIdentity) -> None:
    try:
        write_private(folder / IDENTITY_FILE, msgspec.json.encode(identity).decode())
    except OSError as error:
        raise BadInput(f"cannot write in {folder}: {error.strerror}") from None


def _load(path: Path) -> NodeIdentity:
    try:
        return msgspec.json.decode(path.read_bytes(), type=NodeIdentity)
    except FileNotFoundError:
        return NodeIdentity(home=os.urandom(8).hex())
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise BadInput(f"cannot read {path} ({error}); delete it to join as a new node") from None
